package app_test

import (
	"testing"

	"arclight/app"
)

func TestTextIsReadAsEditorsSaveIt(t *testing.T) {
	for saved, want := range map[string]string{
		"a\r\nb\rc\n\rd":           "a\nb\nc\n\nd",
		"\ufeffcafé":               "café",
		"\xfe\xff\x00\xe9\x00\r":   "é\n",
		"\x93caf\xe9\x94":          "“café”",
		"café, cut in the mid\xc3": "café, cut in the mid\ufffd",
		"\ufffd":                   "\ufffd",
	} {
		if got := app.PlainLines(app.DecodeText([]byte(saved))); got != want {
			t.Errorf("%q is read as %q, want %q", saved, got, want)
		}
	}
}
