// Package hush silences the standard log from before Fyne's packages initialise.
//
// Fyne logs a complaint there about locales such as C.UTF-8, which would land on the stderr of every command.
// Go initialises ready packages in the order of their paths, so this one runs first as long as it imports nothing
// that Fyne does not.
package hush

import (
	"bytes"
	"io"
	"log"
	"os"
)

func init() { log.SetOutput(io.Discard) }

// End lets the log speak again.
func End() { log.SetOutput(&filter{out: os.Stderr}) }

// filter drops Fyne's complaint about its own preferences file, which holds nothing of ours. Fyne empties the file
// before each save, and meanwhile reads it again, in this window or another. It also drops that of a file dialog
// on a PC without a folder such as Videos.
type filter struct {
	out      io.Writer
	dropping bool
}

// Write gets one entry of the log at a time.
func (f *filter) Write(entry []byte) (int, error) {
	has := func(words string) bool { return bytes.Contains(entry, []byte(words)) }
	if f.dropping = has("Preferences load error") || has("Getting favorite locations") || f.dropping && (has("  Cause: ") || has("  At: ")); f.dropping {
		return len(entry), nil
	}
	return f.out.Write(entry)
}

// During silences the log again while f runs.
func During(f func()) {
	log.SetOutput(io.Discard)
	defer End()
	f()
}
