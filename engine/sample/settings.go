package sample

import (
	"fmt"
	"math"
	"strings"

	"arclight/engine/weights"
)

// Settings shape the choice of each token. They apply in transformers' order:
// penalties, temperature, top-k, top-p, min-p.
type Settings struct {
	// Temperature 0 is plain argmax: no other setting applies.
	Temperature float64
	// TopK keeps that many of the likeliest tokens; 0 keeps all.
	TopK int
	// TopP keeps the fewest of the likeliest tokens that reach this probability together; 1 keeps all.
	TopP float64
	// MinP drops tokens less likely than this fraction of the likeliest.
	MinP float64
	// PresencePenalty is taken once from the logit of each token already in the reply,
	// and FrequencyPenalty once for each time that it is there.
	PresencePenalty, FrequencyPenalty float64
	// RepetitionPenalty divides the positive logits, and multiplies the negative ones,
	// of the tokens in the prompt or the reply. Both 1 and 0 turn it off.
	RepetitionPenalty float64
	Seed              uint64
}

// Validate names the first setting that is out of range.
func (s Settings) Validate() error {
	if s.TopK < 0 {
		return fmt.Errorf("top-k cannot be %d; give a positive number, or 0 to keep every token", s.TopK)
	}
	for _, setting := range []struct {
		name             string
		value, low, high float64
	}{
		{"temperature", s.Temperature, 0, 100},
		{"top-p", s.TopP, 0, 1},
		{"min-p", s.MinP, 0, 1},
		{"the presence penalty", s.PresencePenalty, -100, 100},
		{"the frequency penalty", s.FrequencyPenalty, -100, 100},
		{"the repetition penalty", s.RepetitionPenalty, 0, 100},
	} {
		if !(setting.value >= setting.low && setting.value <= setting.high) {
			return fmt.Errorf("%s cannot be %v; give a number from %v to %v", setting.name, setting.value, setting.low, setting.high)
		}
	}
	return nil
}

// Defaults returns the settings that the model's maker advises, with seed 0: those that the file records,
// over those of the model card. For thinking, pass the rendered prompt's Reasons.
func Defaults(meta weights.Metadata, thinking bool) Settings {
	card, thinkingCard := modelCard(meta, thinking), modelCard(meta, true)
	s := recorded(meta, card)
	// A file has room for one set, and a model with two modes records that for thinking.
	otherMode := card != thinkingCard && s.Temperature == thinkingCard.Temperature
	if otherMode || s.Validate() != nil {
		return card
	}
	return s
}

// recorded overrides s with the file's own settings.
func recorded(meta weights.Metadata, s Settings) Settings {
	const prefix = "general.sampling."
	for key, field := range map[string]*float64{
		"temp": &s.Temperature, "top_p": &s.TopP, "min_p": &s.MinP, "penalty_repeat": &s.RepetitionPenalty,
	} {
		if value, ok := meta.Float(prefix + key); ok {
			*field = math.Round(value*1e6) / 1e6 // stored as float32, 0.6 comes back as 0.60000002
		}
	}
	if k, ok := meta.Int(prefix + "top_k"); ok {
		s.TopK = max(k, 0) // -1 also means all
	}
	return s
}

func modelCard(meta weights.Metadata, thinking bool) Settings {
	const smallQwen35Width = 2048 // the 0.8B and the 2B
	architecture, _ := meta.String("general.architecture")
	width, _ := meta.Int(architecture + ".embedding_length")
	splitRule, _ := meta.String("tokenizer.ggml.pre")
	template, _ := meta.String("tokenizer.chat_template")
	qwen35 := strings.HasPrefix(architecture, "qwen35")
	card := func(temperature float64, topK int, topP, presence float64) Settings {
		return Settings{Temperature: temperature, TopK: topK, TopP: topP, PresencePenalty: presence, RepetitionPenalty: 1}
	}
	switch {
	case qwen35 && thinking:
		return card(1, 20, 0.95, 1.5)
	case architecture == "qwen35" && width <= smallQwen35Width:
		return card(1, 20, 1, 2)
	case qwen35:
		return card(0.7, 20, 0.8, 1.5)
	case strings.HasPrefix(architecture, "qwen3") && thinking:
		return card(0.6, 20, 0.95, 0)
	case strings.HasPrefix(architecture, "qwen3"):
		return card(0.7, 20, 0.8, 0)
	case strings.Contains(template, "<end_of_utterance>"): // SmolVLM, whose text model is a plain llama
		return card(0, 50, 1, 0)
	case splitRule == "smollm":
		return card(0.2, 50, 0.9, 0)
	}
	return card(0.7, 40, 0.95, 0)
}
