package phrase

import (
	"errors"
	"testing"
)

func TestSentence(t *testing.T) {
	for text, want := range map[string]string{
		"the model is cut short":   "The model is cut short.",
		"cat.png is not a picture": "cat.png is not a picture.",
		"qwen35 is unknown.":       "qwen35 is unknown.",
		"模型 is missing":            "模型 is missing.",
		"one\ntwo\n":               "one; two.",
		"it failed\nso did that":   "It failed; so did that.",
	} {
		if got := Sentence(errors.New(text)); got != want {
			t.Errorf("Sentence(%q) = %q, want %q", text, got, want)
		}
	}
}
