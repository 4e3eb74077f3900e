package weights

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// stage is a normaliser, pre-tokenizer or post-processor of tokenizer.json, or a sequence of them.
type stage struct {
	Type        string  `json:"type"`
	Normalisers []stage `json:"normalizers"`
	Splitters   []stage `json:"pretokenizers"`
	Processors  []stage `json:"processors"`

	Pattern     struct{ Regex string } `json:"pattern"`
	Behaviour   string                 `json:"behavior"`
	Invert      bool                   `json:"invert"`
	EachDigit   bool                   `json:"individual_digits"`
	PrefixSpace bool                   `json:"add_prefix_space"`
	GPT2Pattern *bool                  `json:"use_regex"`

	Single []struct{ SpecialToken struct{ ID string } } `json:"single"`
}

// splitRules maps a pre-tokenizer's summary to its name in tokenizer.ggml.pre.
var splitRules = map[string]string{
	"ByteLevel":         "gpt-2",
	"Digits, ByteLevel": "smollm",
	`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+, bytes`:        "llama-bpe",
	`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+, bytes`:             "qwen2",
	`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+, bytes`: "qwen35",
}

// steps flattens sequences.
func (s *stage) steps() (steps []stage) {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []stage{*s}
	}
	for _, inner := range slices.Concat(s.Normalisers, s.Splitters, s.Processors) {
		steps = append(steps, inner.steps()...)
	}
	return steps
}

// summary words all that decides how a stage changes or splits text.
func (s *stage) summary() string {
	var words []string
	for _, step := range s.steps() {
		word := step.Type
		switch {
		case step.Type == "Split" && step.Behaviour == "Isolated" && !step.Invert:
			word = step.Pattern.Regex
		case step.Type == "Digits" && !step.EachDigit:
			word = "runs of digits"
		case step.Type == "ByteLevel" && step.PrefixSpace:
			word = "ByteLevel with a leading space"
		case step.Type == "ByteLevel" && step.GPT2Pattern != nil && !*step.GPT2Pattern:
			word = "bytes"
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

// firstToken returns the token that a post-processor puts before every text,
// and whether there is a post-processor to decide that.
func (s *stage) firstToken() (token string, decided bool) {
	for _, step := range s.steps() {
		if len(step.Single) > 0 {
			token = step.Single[0].SpecialToken.ID
		}
	}
	return token, s != nil
}

func (t *tokenizerFile) describeSplitting(f *File) error {
	splitter, normaliser := t.Splitter.summary(), t.Normaliser.summary()
	switch {
	case cmp.Or(t.Model.Type, "BPE") != "BPE":
		return unsupported(f.Path, "a tokenizer of the type %.80q", t.Model.Type)
	case splitter == "" || splitter == "Metaspace":
		return fmt.Errorf("%s has a SentencePiece tokenizer, which Arclight reads only from GGUF: choose a GGUF file of the model", f.Path)
	case splitRules[splitter] == "":
		return unsupported(f.Path, "the pre-tokenizer %#.200q", splitter)
	case normaliser != "" && normaliser != "NFC":
		return unsupported(f.Path, "the text normaliser %.80q", normaliser)
	}
	f.Meta["tokenizer.ggml.model"], f.Meta["tokenizer.ggml.pre"] = "gpt2", splitRules[splitter]
	f.Meta["tokenizer.ggml.normalizer.nfc"] = normaliser == "NFC"
	return nil
}
