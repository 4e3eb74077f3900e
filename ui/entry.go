package ui

import (
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/widget"
)

const (
	fewestLines, mostLines = 2, 6
	// lineLength is about how many characters fit on a line, to guess the entry's height by.
	lineLength = 90
	// longestPaste is the most that goes into the entry, which wraps all its text again at every key.
	longestPaste = 4000
)

// messageEntry is a multi-line entry in which Enter sends and Shift+Enter breaks the line.
type messageEntry struct {
	widget.Entry
	composer *composer
	shifted  bool
	lines    int
}

func newMessageEntry(c *composer) *messageEntry {
	e := &messageEntry{composer: c, lines: fewestLines}
	e.MultiLine, e.Wrapping, e.PlaceHolder = true, fyne.TextWrapWord, "Write a message"
	e.ExtendBaseWidget(e)
	e.SetMinRowsVisible(fewestLines)
	e.OnChanged = func(text string) {
		e.fit(text)
		c.update()
	}
	return e
}

func (e *messageEntry) fit(text string) {
	lines := 0
	for line := range strings.SplitSeq(text, "\n") {
		lines += 1 + len(line)/lineLength
	}
	if lines = min(max(lines, fewestLines), mostLines); lines != e.lines {
		e.lines = lines
		e.SetMinRowsVisible(lines)
	}
}

func (e *messageEntry) moveToEnd() { e.Entry.TypedKey(&fyne.KeyEvent{Name: fyne.KeyPageDown}) }

func isShift(key *fyne.KeyEvent) bool {
	return key.Name == desktop.KeyShiftLeft || key.Name == desktop.KeyShiftRight
}

func (e *messageEntry) KeyDown(key *fyne.KeyEvent) {
	e.shifted = e.shifted || isShift(key)
	e.Entry.KeyDown(key)
}

func (e *messageEntry) KeyUp(key *fyne.KeyEvent) {
	e.shifted = e.shifted && !isShift(key)
	e.Entry.KeyUp(key)
}

func (e *messageEntry) FocusLost() {
	e.shifted = false
	e.Entry.FocusLost()
}

// AcceptsTab lets Tab move on to the buttons.
func (e *messageEntry) AcceptsTab() bool { return false }

func (e *messageEntry) TypedKey(key *fyne.KeyEvent) {
	switch {
	case key.Name == fyne.KeyEscape:
		e.composer.chat.stop()
	case (key.Name == fyne.KeyReturn || key.Name == fyne.KeyEnter) && !e.shifted:
		e.composer.submit()
	default:
		e.Entry.TypedKey(key)
	}
}

// TypedShortcut passes the window's shortcuts on, since a focused entry gets them all.
func (e *messageEntry) TypedShortcut(s fyne.Shortcut) {
	if paste, pasting := s.(*fyne.ShortcutPaste); pasting {
		if text := paste.Clipboard.Content(); len(text) > longestPaste {
			e.composer.attachText(text)
			return
		}
	}
	e.Entry.TypedShortcut(s)
	e.composer.chat.w.shortcut(s)
}
