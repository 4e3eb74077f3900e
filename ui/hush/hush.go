// Package hush silences the standard log from before Fyne's packages initialise.
//
// Fyne logs a complaint there about locales such as C.UTF-8, which would land on the stderr of every command.
// Go initialises ready packages in the order of their paths, so this one runs first as long as it imports nothing
// that Fyne does not.
package hush

import (
	"io"
	"log"
	"os"
)

func init() { log.SetOutput(io.Discard) }

// End lets the log speak again.
func End() { log.SetOutput(os.Stderr) }

// During silences the log again while f runs.
func During(f func()) {
	log.SetOutput(io.Discard)
	defer End()
	f()
}
