package ui

import (
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/ui/kit"
)

const (
	// longestLine is the most that is pasted into a field of one line.
	longestLine = 200
	longestKey  = 8000
	// lineLength is about how many characters fit on a line, to guess a field's height by.
	lineLength = 70
)

// field is an entry that leaves Tab to the window and lets its owner take keys first. An entry wraps all its text
// again at every key, so a field takes no long paste.
type field struct {
	widget.Entry
	// keys are dealt with by their functions, unless Shift is down.
	keys map[fyne.KeyName]func()
	// pasting reports whether it has dealt with what is about to be pasted.
	pasting func(text string) bool
	// focused, if set, is called when the field gains the focus.
	focused func()
	shifted bool
}

func newField(placeholder string, keys map[fyne.KeyName]func()) *field {
	f := &field{keys: keys}
	f.PlaceHolder, f.Wrapping = placeholder, fyne.TextWrap(fyne.TextTruncateClip)
	f.pasting = func(text string) bool {
		if len(text) > longestLine {
			f.SetText(kit.Shorten(firstLine(text), longestLine))
		}
		return len(text) > longestLine
	}
	f.ExtendBaseWidget(f)
	return f
}

// newKeyField hides its text, and takes a key of any usual length whole.
func newKeyField(placeholder string, keys map[fyne.KeyName]func()) *field {
	f := newField(placeholder, keys)
	f.Password = true
	f.pasting = func(text string) bool {
		f.replace(kit.Shorten(firstLine(text), longestKey))
		return true
	}
	return f
}

func newTextArea(placeholder string, keys map[fyne.KeyName]func(), pasting func(string) bool) *field {
	f := newField(placeholder, keys)
	f.MultiLine, f.Wrapping, f.pasting = true, fyne.TextWrapWord, pasting
	return f
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(line)
}

// lines guesses how many lines a text fills.
func lines(text string) int { return 1 + strings.Count(text, "\n") + len(text)/lineLength }

// replace sets the text and puts the cursor after it.
func (f *field) replace(text string) {
	f.SetText(text)
	f.Entry.TypedKey(&fyne.KeyEvent{Name: fyne.KeyPageDown})
}

func isShift(key *fyne.KeyEvent) bool {
	return key.Name == desktop.KeyShiftLeft || key.Name == desktop.KeyShiftRight
}

func (f *field) KeyDown(key *fyne.KeyEvent) {
	f.shifted = f.shifted || isShift(key)
	f.Entry.KeyDown(key)
}

func (f *field) KeyUp(key *fyne.KeyEvent) {
	f.shifted = f.shifted && !isShift(key)
	f.Entry.KeyUp(key)
}

// FocusLost lets go of Shift, whose release will go elsewhere.
func (f *field) FocusLost() {
	f.KeyUp(&fyne.KeyEvent{Name: desktop.KeyShiftLeft})
	f.Entry.FocusLost()
}

func (f *field) AcceptsTab() bool { return false }

func (f *field) TypedKey(key *fyne.KeyEvent) {
	name := key.Name
	if kit.IsEnter(key) {
		name = fyne.KeyReturn
	}
	if act := f.keys[name]; act != nil && !f.shifted {
		act()
	} else {
		f.Entry.TypedKey(key)
	}
}

func (f *field) TypedShortcut(s fyne.Shortcut) {
	if paste, is := s.(*fyne.ShortcutPaste); !is {
		f.Entry.TypedShortcut(s)
	} else if text := app.PlainLines(paste.Clipboard.Content()); !f.pasting(text) {
		f.insert(text)
	}
}

// insert puts text at the cursor, which an entry does only for a paste.
func (f *field) insert(text string) {
	f.Entry.TypedShortcut(&fyne.ShortcutPaste{Clipboard: copied{text: text}})
}

// copied is a clipboard that can only be read.
type copied struct {
	fyne.Clipboard
	text string
}

func (c copied) Content() string { return c.text }

func (f *field) FocusGained() {
	if f.Entry.FocusGained(); f.focused != nil {
		f.focused()
	}
}
