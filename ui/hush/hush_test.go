package hush

import (
	"io"
	"log"
	"strings"
	"testing"

	"fyne.io/fyne/v2"
)

func TestOnlyTheHarmlessComplaintsAreDropped(t *testing.T) {
	var said strings.Builder
	log.SetOutput(&filter{out: &said})
	defer End()
	fyne.LogError("Preferences load error:", io.EOF)
	fyne.LogError("Getting favorite locations", io.EOF)
	fyne.LogError("Something else", io.ErrClosedPipe)
	if got := said.String(); strings.Count(got, "\n") != 3 || !strings.Contains(got, "Something else") || !strings.Contains(got, "closed pipe") {
		t.Errorf("the log has %q", got)
	}
}
