package store

import (
	"database/sql/driver"
	"encoding/json"
	"time"

	"arclight/app"
	"arclight/app/config"
)

// The records are the JSON of the database and of exports. Their names belong to those formats and never change.

type optionsRecord struct {
	System            string   `json:"system,omitempty"`
	Think             *bool    `json:"think,omitempty"`
	Effort            string   `json:"effort,omitempty"`
	Temperature       *float64 `json:"temperature,omitempty"`
	TopK              *int     `json:"top_k,omitempty"`
	TopP              *float64 `json:"top_p,omitempty"`
	MinP              *float64 `json:"min_p,omitempty"`
	PresencePenalty   *float64 `json:"presence_penalty,omitempty"`
	FrequencyPenalty  *float64 `json:"frequency_penalty,omitempty"`
	RepetitionPenalty *float64 `json:"repetition_penalty,omitempty"`
	Seed              *uint64  `json:"seed,omitempty"`
}

func optionsOf(o Options) optionsRecord {
	s := o.Sampling
	return optionsRecord{
		System: o.System, Think: o.Think, Effort: o.Effort,
		Temperature: s.Temperature, TopK: s.TopK, TopP: s.TopP, MinP: s.MinP, Seed: s.Seed,
		PresencePenalty: s.PresencePenalty, FrequencyPenalty: s.FrequencyPenalty, RepetitionPenalty: s.RepetitionPenalty,
	}
}

func (r optionsRecord) options() Options {
	return Options{System: r.System, Think: r.Think, Effort: r.Effort, Sampling: app.Sampling{
		Temperature: r.Temperature, TopK: r.TopK, TopP: r.TopP, MinP: r.MinP, Seed: r.Seed,
		PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty, RepetitionPenalty: r.RepetitionPenalty,
	}}
}

func decodeOptions(data []byte, o *Options) error {
	var r optionsRecord
	err := json.Unmarshal(data, &r)
	*o = r.options()
	return err
}

// Stats are a reply's speed and the settings that gave it.
type Stats struct {
	// Model and Card are names for people.
	Model, Card string
	Settings    app.Settings
	Options     Options

	// Tokens is the reply's length, and Dropped is app.Reply's.
	Tokens, Dropped int
	// Thinking is how long the reasoning took.
	Thinking time.Duration
	Speed    app.Speed
}

type statsRecord struct {
	Model         string        `json:"model"`
	Card          string        `json:"card,omitempty"`
	Device        string        `json:"device,omitempty"`
	Settings      config.Engine `json:"engine"`
	Options       optionsRecord `json:"options"`
	Tokens        int           `json:"tokens"`
	Dropped       int           `json:"dropped_messages,omitempty"`
	PromptTokens  int           `json:"prompt_tokens"`
	ReusedTokens  int           `json:"reused_tokens"`
	PrefillRate   float64       `json:"prefill_tok_s"`
	DecodeRate    float64       `json:"decode_tok_s"`
	FirstToken    time.Duration `json:"first_token_ns"`
	Thinking      time.Duration `json:"thinking_ns,omitempty"`
	PictureTime   time.Duration `json:"picture_ns,omitempty"`
	Drafted       int           `json:"drafted,omitempty"`
	Accepted      int           `json:"accepted,omitempty"`
	ExpertHitRate float64       `json:"expert_hit_rate,omitempty"`
}

func statsOf(s Stats) statsRecord {
	v := s.Speed
	return statsRecord{
		Model: s.Model, Card: s.Card, Device: v.Device, Settings: config.EngineOf(s.Settings), Options: optionsOf(s.Options),
		Tokens: s.Tokens, Dropped: s.Dropped, PromptTokens: v.PromptTokens, ReusedTokens: v.ReusedTokens,
		PrefillRate: v.PrefillRate, DecodeRate: v.DecodeRate, FirstToken: v.FirstToken, Thinking: s.Thinking, PictureTime: v.PictureTime,
		Drafted: v.Drafted, Accepted: v.Accepted, ExpertHitRate: v.ExpertHitRate,
	}
}

func (r statsRecord) stats() Stats {
	return Stats{
		Model: r.Model, Card: r.Card, Settings: r.Settings.Settings(), Options: r.Options.options(),
		Tokens: r.Tokens, Dropped: r.Dropped, Thinking: r.Thinking,
		Speed: app.Speed{
			PromptTokens: r.PromptTokens, ReusedTokens: r.ReusedTokens, PrefillRate: r.PrefillRate, DecodeRate: r.DecodeRate,
			FirstToken: r.FirstToken, PictureTime: r.PictureTime,
			Drafted: r.Drafted, Accepted: r.Accepted, ExpertHitRate: r.ExpertHitRate, Device: r.Device,
		},
	}
}

// asJSON is a record as a statement's argument.
type asJSON struct{ record any }

func (j asJSON) Value() (driver.Value, error) {
	data, err := json.Marshal(j.record)
	return string(data), err
}
