// Package markdown shows a message, as Markdown or as typed, in a widget whose text can be selected.
// It reads nothing from the disk or the network.
package markdown

import (
	"math"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"
)

// View shows one message. It has no margins, and does its work when it is next measured or drawn.
type View struct {
	widget.BaseWidget

	text                    string
	plain, quiet, streaming bool
	top, bottom             float32

	document document
	// parsed and drawn are true while the blocks and the canvas objects are up to date.
	parsed, drawn bool
	// The first placed blocks are laid out, for this width and size of text.
	placed      int
	width, size float32

	pointer
}

// New returns an empty view.
func New() *View {
	v := &View{bottom: math.MaxFloat32}
	v.ExtendBaseWidget(v)
	return v
}

// Text returns the text as it was set.
func (v *View) Text() string { return v.text }

// SetText replaces the text. It is cheap, and keeps the selection, if the text has only grown.
func (v *View) SetText(text string) {
	if text == v.text {
		return
	}
	if !strings.HasPrefix(text, v.text) {
		v.forget()
	}
	v.text, v.parsed = text, false
	v.redraw()
}

// SetPlain shows the text as typed.
func (v *View) SetPlain(plain bool) {
	if plain != v.plain {
		v.plain = plain
		v.forget()
		v.redraw()
	}
}

// SetQuiet draws the text smaller and dimmer, for a model's thinking.
func (v *View) SetQuiet(quiet bool) {
	if quiet != v.quiet {
		v.quiet = quiet
		v.redraw()
	}
}

// SetStreaming says that more text may follow, so that half-written marks are not shown. Turn it off when the text is complete.
func (v *View) SetStreaming(streaming bool) {
	if streaming != v.streaming {
		v.streaming, v.parsed = streaming, false
		v.redraw()
	}
}

// SetViewport limits drawing to a band of the view, counted from its top.
func (v *View) SetViewport(top, bottom float32) {
	if top != v.top || bottom != v.bottom {
		v.top, v.bottom = top, bottom
		v.redraw()
	}
}

// Height is the height that the text needs at a width.
func (v *View) Height(width float32) float32 {
	blocks := v.layOut(width)
	if len(blocks) == 0 {
		return 0
	}
	last := blocks[len(blocks)-1]
	return last.top + last.height
}

// Width is the width that a plain text needs, up to a limit. Markdown takes all of it.
func (v *View) Width(limit float32) float32 {
	blocks := v.blocks()
	if !v.plain || len(blocks) == 0 || len(v.text) > inlineBytes {
		return limit
	}
	_, whole := blocks[0].cells[0].extent(font{size: v.textSize()})
	return min(max(round(whole), narrowest), limit)
}

func (v *View) forget() {
	v.document, v.parsed, v.placed, v.pointer = document{}, false, 0, pointer{}
}

func (v *View) redraw() {
	v.drawn = false
	canvas.Refresh(v)
}

// textSize is that of controls. At one size larger, OpenGL cuts the last row off descenders.
func (v *View) textSize() float32 {
	if v.quiet {
		return round(theme.TextSize()) - 1
	}
	return round(theme.TextSize())
}

func (v *View) blocks() []*block {
	if !v.parsed {
		v.parsed, v.placed = true, min(v.placed, v.document.settled)
		if !v.plain {
			v.document.update(v.text, v.streaming)
		} else if v.text != "" {
			v.document.blocks = []*block{{cells: []cell{{prose: verbatim(v.text)}}}}
		}
	}
	return v.document.blocks
}

func (v *View) layOut(width float32) []*block {
	blocks := v.blocks()
	if width, size := max(width, narrowest), v.textSize(); width != v.width || size != v.size {
		v.width, v.size, v.placed = width, size, 0
	}
	stackBlocks(blocks, v.placed, v.width, v.size)
	v.placed = len(blocks)
	return blocks
}

// CreateRenderer implements fyne.Widget.
func (v *View) CreateRenderer() fyne.WidgetRenderer {
	v.drawn = false
	return &renderer{view: v}
}
