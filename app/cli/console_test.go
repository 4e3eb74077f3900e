package cli

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"arclight/app"
)

func printed(t rapid.TB, terminal bool, write func(stream) error) string {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	if err := write(stream{w, terminal}); err != nil {
		t.Fatal(err)
	}
	_ = w.Close()
	text, _ := io.ReadAll(r)
	return string(text)
}

func TestATerminalObeysNothingThatAModelWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("a模\"\\\n\r\t\x1b\a\b\x7f\u009b")), 0, 100, -1).Draw(t, "text")
		plain := func(s stream) error { return s.print(text) }
		if piped := printed(t, false, plain); piped != text {
			t.Fatalf("a pipe got %q", piped)
		}
		asJSON := printed(t, true, func(s stream) error { return s.printJSON(text) })
		if shown := printed(t, true, plain) + asJSON; strings.ContainsFunc(shown, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Fatalf("a terminal got %q", shown)
		}
		var back string
		if err := json.Unmarshal([]byte(asJSON), &back); err != nil || back != text {
			t.Fatalf("the JSON %q reads back as %q (%v)", asJSON, back, err)
		}
	})
}

func TestAnEmptyReplyHasEmptyLists(t *testing.T) {
	got := printed(t, false, func(s stream) error { return s.printJSON(newReplyReport(app.Reply{})) })
	if !strings.Contains(got, `"tokens":[],"logprobs":[]`) {
		t.Errorf("got %s", got)
	}
}
