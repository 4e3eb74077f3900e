package kit

import (
	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/widget"
)

// Fyne gives keys only to the control that has the focus, and its controls drop those that they have no use for.
// These hand them on, so that Esc always works and typing always reaches the message field.

// PassKey hands a key to the window, as if nothing had the focus.
func PassKey(key *fyne.KeyEvent) {
	if take := onlyCanvas().OnTypedKey(); take != nil {
		take(key)
	}
}

// PassRune is PassKey for typing.
func PassRune(r rune) {
	if take := onlyCanvas().OnTypedRune(); take != nil {
		take(r)
	}
}

// passLetter keeps back a space, which presses the control.
func passLetter(r rune) {
	if r != ' ' {
		PassRune(r)
	}
}

// onlyCanvas is that of the program's one window. Fyne cannot find it from a widget that another embeds.
func onlyCanvas() fyne.Canvas {
	windows := fyne.CurrentApp().Driver().AllWindows()
	return windows[len(windows)-1].Canvas()
}

// IsEnter is true of both keys of that name.
func IsEnter(key *fyne.KeyEvent) bool { return key.Name == fyne.KeyReturn || key.Name == fyne.KeyEnter }

// Button is pressed by Space and by Enter.
type Button struct{ widget.Button }

// NewButton takes an icon, or nil.
func NewButton(text string, icon fyne.Resource, tapped func()) *Button {
	b := &Button{widget.Button{Text: text, Icon: icon, OnTapped: tapped}}
	b.ExtendBaseWidget(b)
	return b
}

// MainButton stands out.
func MainButton(text string, tapped func()) *Button {
	b := NewButton(text, nil, tapped)
	b.Importance = widget.HighImportance
	return b
}

// QuietButton has no background until the pointer is on it.
func QuietButton(text string, icon fyne.Resource, tapped func()) *Button {
	b := NewButton(text, icon, tapped)
	b.Importance = widget.LowImportance
	return b
}

// TypedKey implements fyne.Focusable.
func (b *Button) TypedKey(key *fyne.KeyEvent) {
	if IsEnter(key) || key.Name == fyne.KeySpace {
		b.Tapped(nil)
	} else {
		PassKey(key)
	}
}

// TypedRune implements fyne.Focusable.
func (b *Button) TypedRune(r rune) { passLetter(r) }

// Check is a box to tick.
type Check struct{ widget.Check }

// NewCheck calls changed only for later changes.
func NewCheck(text string, checked bool, changed func(bool)) *Check {
	c := &Check{widget.Check{Text: text, Checked: checked, OnChanged: changed}}
	c.ExtendBaseWidget(c)
	return c
}

// TypedKey implements fyne.Focusable.
func (c *Check) TypedKey(key *fyne.KeyEvent) { PassKey(key) }

// TypedRune implements fyne.Focusable.
func (c *Check) TypedRune(r rune) {
	c.Check.TypedRune(r)
	passLetter(r)
}

// Slider moves by the arrow keys.
type Slider struct{ widget.Slider }

// TypedKey implements fyne.Focusable.
func (s *Slider) TypedKey(key *fyne.KeyEvent) {
	s.Slider.TypedKey(key)
	PassKey(key)
}

// TypedRune implements fyne.Focusable.
func (s *Slider) TypedRune(r rune) { PassRune(r) }

// Select is a list to pick from.
type Select struct{ widget.Select }

// NewSelect starts empty.
func NewSelect(placeholder string) *Select {
	s := &Select{widget.Select{PlaceHolder: placeholder}}
	s.ExtendBaseWidget(s)
	return s
}

// TypedKey implements fyne.Focusable.
func (s *Select) TypedKey(key *fyne.KeyEvent) {
	s.Select.TypedKey(key)
	PassKey(key)
}

// TypedRune implements fyne.Focusable.
func (s *Select) TypedRune(r rune) { passLetter(r) }

// Entry is a field of one line.
type Entry struct{ widget.Entry }

// NewEntry starts empty.
func NewEntry() *Entry {
	e := &Entry{widget.Entry{Wrapping: fyne.TextWrap(fyne.TextTruncateClip)}}
	e.ExtendBaseWidget(e)
	return e
}

// TypedKey implements fyne.Focusable.
func (e *Entry) TypedKey(key *fyne.KeyEvent) {
	if e.Entry.TypedKey(key); key.Name == fyne.KeyEscape {
		PassKey(key)
	}
}
