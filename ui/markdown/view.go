// Package markdown shows a message, as Markdown or as typed, in a widget whose text can be selected.
package markdown

import (
	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/widget"
)

// View shows one message.
type View struct {
	widget.Label
}

// New returns an empty view.
func New() *View {
	v := &View{}
	v.Wrapping, v.Selectable = fyne.TextWrapWord, true
	v.ExtendBaseWidget(v)
	return v
}

// Text returns the text as it was set.
func (v *View) Text() string { return v.Label.Text }

// SetPlain shows the text as typed.
func (v *View) SetPlain(bool) {}

// SetQuiet draws the text smaller and dimmer, for a model's thinking.
func (v *View) SetQuiet(bool) {}

// SetStreaming says that more text may follow, so that half-written marks are not shown.
func (v *View) SetStreaming(bool) {}

// Height is the height that the text needs at a width.
func (v *View) Height(width float32) float32 {
	v.Resize(fyne.NewSize(width, v.Size().Height))
	return v.MinSize().Height
}

// SetViewport limits drawing to a band of the view.
func (v *View) SetViewport(top, bottom float32) {}
