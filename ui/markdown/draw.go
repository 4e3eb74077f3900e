package markdown

import (
	"image/color"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/theme"

	"arclight/ui/kit"
)

const cornerRadius = 8

// renderer makes canvas objects for the lines in the viewport. It does so when Fyne asks for them, so that new text,
// a new size and a new viewport cost one drawing between them.
type renderer struct {
	shapes
	view        *View
	highlighter highlighter
	drawnWidth  float32
}

func (r *renderer) Destroy()         {}
func (r *renderer) Layout(fyne.Size) {}

func (r *renderer) Refresh() {
	for _, c := range r.buttons.all {
		c.button.Refresh()
	}
	r.view.redraw()
}

func (r *renderer) MinSize() fyne.Size {
	if width := r.view.Size().Width; width > 0 {
		return fyne.NewSize(narrowest, r.view.Height(width))
	}
	return fyne.NewSize(narrowest, 0)
}

func (r *renderer) Objects() []fyne.CanvasObject {
	v := r.view
	if width := v.Size().Width; width > 0 && (!v.drawn || width != r.drawnWidth) {
		v.drawn, r.drawnWidth, r.objects = true, width, make([]fyne.CanvasObject, 0, len(r.objects))
		r.highlighter.begin()
		blocks := v.layOut(width)
		for i := blockAt(blocks, v.top); i < len(blocks); i++ {
			if r.nest(blocks, i); blocks[i].top >= v.bottom {
				break
			}
			r.block(blocks[i], i)
		}
		r.address()
		r.finish()
	}
	return r.objects
}

func dim() color.Color    { return theme.Color(theme.ColorNameDisabled) }
func border() color.Color { return theme.Color(theme.ColorNameInputBorder) }

func (r *renderer) ink(b *block) color.Color {
	if r.view.quiet || b.kind != listing && strings.ContainsRune(b.nest, inQuote) {
		return dim()
	}
	return theme.Color(theme.ColorNameForeground)
}

// band draws a box that may be far taller than the screen, as far as it can be seen.
func (r *renderer) band(fill color.Color, radius, x, top, width, bottom float32) {
	top, bottom = max(top, r.view.top-2*cornerRadius), min(bottom, r.view.bottom+2*cornerRadius)
	if bottom > top {
		r.box(fill, radius, x, top, width, bottom-top)
	}
}

// nest draws the bars of quotes and the markers of lists.
func (r *renderer) nest(blocks []*block, index int) {
	v, b := r.view, blocks[index]
	shared := len(b.sharedNest())
	baseline := b.top + b.cells[0].y + b.cells[0].lines[0].baseline
	if b.kind == listing {
		baseline = b.top + listingHeader/2 + 5
	}
	for depth, letter := range b.nest {
		switch {
		case letter == inQuote:
			top := b.top
			if depth < shared {
				top = blocks[index-1].top + blocks[index-1].height
			}
			r.band(border(), 0, indent(b.nest[:depth], v.width, v.size), top, 3, b.top+b.height)
		case depth == len(b.nest)-1 && depth >= shared:
			r.marker(b, depth, b.left(v.width, v.size), baseline)
		case depth >= shared:
			r.marker(b, depth, indent(b.nest[:depth+1], v.width, v.size), baseline)
		}
	}
}

// marker draws the marker of an item whose text begins at x.
func (r *renderer) marker(b *block, depth int, x, baseline float32) {
	size := r.view.size
	middle := round(baseline - size*0.33)
	switch marker := b.markers[depth-len(b.sharedNest())]; marker {
	case bullet:
		if dot := r.box(dim(), 2.5, x-size, middle-2, 5, 5); strings.Count(b.nest[:depth], string(inBullet))%2 == 1 {
			dot.FillColor, dot.StrokeColor, dot.StrokeWidth = color.Transparent, dim(), 1
		}
	case unticked:
		box := r.box(color.Transparent, 3, x-21, middle-7, 14, 14)
		box.StrokeColor, box.StrokeWidth = dim(), 1
	case ticked:
		r.box(theme.Color(theme.ColorNamePrimary), 3, x-21, middle-7, 14, 14)
		ink, foot := theme.Color(theme.ColorNameForegroundOnPrimary), fyne.NewPos(x-15, middle+3)
		r.line(ink, foot.AddXY(-3, -3), foot)
		r.line(ink, foot, foot.AddXY(5, -6))
	default:
		f := font{size: size}
		r.text(marker, f, dim(), x-f.width(marker)-size*0.45, baseline)
	}
}

func (r *renderer) block(b *block, index int) {
	v := r.view
	left := b.left(v.width, v.size)
	width, bottom := v.width-left, b.top+b.height
	faint := theme.Color(theme.ColorNameSeparator)
	switch {
	case b.kind == rule:
		r.box(faint, 0, left, b.top+b.height/2, width, 1)
	case b.kind == listing:
		r.band(theme.Color(kit.ColorCard), cornerRadius, left, b.top, width, bottom)
		if b.top+listingHeader > v.top {
			f := font{size: round(theme.CaptionTextSize())}
			r.text(clip(b.language, f, width-2*listingPad-listingHeader), f, dim(), left+listingPad, b.top+listingHeader/2+5)
			r.box(faint, 0, left, b.top+listingHeader, width, 1)
		}
	case b.kind == tableRow && b == b.table.rows[0]:
		r.band(theme.Color(kit.ColorCard), cornerRadius/2, left, b.top, width, bottom)
	case b.kind == tableRow:
		r.box(faint, 0, left, bottom-1, width, 1)
	}
	for i := range b.cells {
		r.cell(b, index, i)
	}
	if b.kind == listing {
		r.copyButton(b.cells[0].text, v.width-listingHeader, b.top+2, listingHeader-4)
	}
}

func (r *renderer) cell(b *block, blockIndex, index int) {
	v, c := r.view, &b.cells[index]
	first, end := c.lineAt(v.top-b.top), min(c.lineAt(v.bottom-b.top)+1, len(c.lines))
	if first >= end {
		return
	}
	start := int(c.lines[first].from)
	var tones []tone
	if b.kind == listing {
		tones = r.highlighter.tones(b, start, int(c.lines[end-1].to))
	}
	from, to, _ := v.selectedIn(blockIndex, index, c.text)
	for i := first; i < end; i++ {
		l := c.lines[i]
		fragments, baseline := c.fragments(l, b.font(v.size)), b.top+c.y+l.baseline
		r.codeBackgrounds(fragments, baseline)
		if from < to && from <= int(l.to) && to > int(l.from) {
			left, right := selectedStretch(c, fragments, from, to)
			top := c.lineTop(i)
			r.box(theme.Color(theme.ColorNameSelection), 0, left, b.top+top, right-left, c.y+l.bottom-top)
		}
		for _, f := range fragments {
			if tones != nil {
				r.coloured(c.text, f, tones[f.from-start:f.to-start], r.ink(b), baseline)
			} else {
				r.fragment(c.text, f, r.ink(b), baseline)
			}
		}
	}
}

func selectedStretch(c *cell, fragments []fragment, from, to int) (left, right float32) {
	if len(fragments) == 0 {
		return c.x, c.x + 4
	}
	left = fragments[0].x
	for _, f := range fragments {
		if f.from <= from {
			left = f.xOf(c.text, from)
		}
		if f.from < to {
			right = f.xOf(c.text, to)
		}
	}
	return left, max(min(right, c.x+c.width), left)
}

func (r *renderer) codeBackgrounds(fragments []fragment, baseline float32) {
	for i := 0; i < len(fragments); i++ {
		if f := fragments[i]; f.style&code != 0 {
			for i+1 < len(fragments) && fragments[i+1].end == f.end {
				i++
			}
			width := fragments[i].x + fragments[i].width - f.x + 2*codePad
			r.box(theme.Color(theme.ColorNameDisabledButton), 4, f.x-codePad, baseline-f.font.size*1.08, width, f.font.size*1.48)
		}
	}
}

func (r *renderer) fragment(text string, f fragment, ink color.Color, baseline float32) {
	if f.link != nil {
		ink = theme.Color(theme.ColorNameHyperlink)
		underline := color.NRGBAModel.Convert(ink).(color.NRGBA)
		if f.link != r.view.hovered {
			underline.A = 0x60
		}
		r.box(underline, 0, f.x, baseline+2, f.width, 1)
	}
	if f.maths != nil {
		r.maths(f.maths, f.font.size, ink, f.x, baseline)
	} else {
		r.text(text[f.from:f.to], f.font, ink, f.x, baseline)
	}
	if f.style&struck != 0 {
		r.box(ink, 0, f.x, baseline-f.font.size*0.33, f.width, 1)
	}
}

// coloured draws code with a text for each change of tone.
func (r *renderer) coloured(text string, f fragment, tones []tone, plain color.Color, baseline float32) {
	text, dark := text[f.from:f.to], kit.Dark()
	x, start := f.x, 0
	flush := func(end int) {
		ink := plain
		if tones[start] != plainTone {
			ink = tones[start].color(dark)
		}
		r.text(text[start:end], f.font, ink, x, baseline)
		x, start = x+f.font.width(text[start:end]), end
	}
	for i, char := range text {
		if tones[i] != tones[start] && char != ' ' {
			flush(i)
		}
	}
	flush(len(text))
}

// address shows where the link under the pointer leads, since its text may say otherwise.
func (r *renderer) address() {
	v := r.view
	if v.hovered == nil {
		return
	}
	const pad, height = 8, 24
	f := font{size: round(theme.CaptionTextSize())}
	text := clip(v.hovered.String(), f, v.width-2*pad)
	width := f.width(text) + 2*pad
	x, y := max(min(v.hoveredAt.X, v.width-width), 0), v.hoveredAt.Y-height-v.size
	if y < max(v.top, 0) {
		y = v.hoveredAt.Y + v.size
	}
	box := r.box(theme.Color(theme.ColorNameMenuBackground), cornerRadius/2, x, y, width, height)
	box.StrokeColor, box.StrokeWidth = border(), 1
	r.text(text, f, theme.Color(theme.ColorNameForeground), x+pad, y+height/2+4)
}

// clip keeps what fits on one line, and marks the cut.
func clip(text string, f font, width float32) string {
	widths, x := f.advances(), f.size
	for i, r := range text {
		if x += widths.of(r) * f.size; x > width {
			return text[:i] + "…"
		}
	}
	return text
}
