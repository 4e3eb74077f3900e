package tex

import (
	"sync"

	"codeberg.org/go-fonts/stix/stix2mathregular"
	"golang.org/x/image/font"
	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
)

// Lengths are in ems, with y growing downwards from the baseline.
const (
	// axis is the height of a minus sign, on which fractions and tall things are centred.
	axis      = 0.26
	ruleWidth = 0.055
	// fontUnits is the size at which outlines are read.
	fontUnits = 1000
)

var typeface = sync.OnceValue(func() *sfnt.Font {
	f, err := sfnt.Parse(stix2mathregular.TTF)
	if err != nil {
		panic(err)
	}
	return f
})

type glyph struct {
	advance, ascent, descent, right float32
	outline                         sfnt.Segments
}

var glyphs sync.Map

func ems(v fixed.Int26_6) float32 { return float32(v) / 64 / fontUnits }

// glyphOf is nil for a character that the typeface lacks.
func glyphOf(r rune) *glyph {
	if g, known := glyphs.Load(r); known {
		return g.(*glyph)
	}
	index, err := typeface().GlyphIndex(nil, r)
	if err != nil || index == 0 {
		return nil
	}
	outline, err := typeface().LoadGlyph(nil, index, fixed.I(fontUnits), nil)
	if err != nil {
		return nil
	}
	bounds, advance, err := typeface().GlyphBounds(nil, index, fixed.I(fontUnits), font.HintingNone)
	if err != nil {
		return nil
	}
	g := &glyph{ems(advance), -ems(bounds.Min.Y), ems(bounds.Max.Y), ems(bounds.Max.X), outline}
	glyphs.Store(r, g)
	return g
}

// mark is a character at (x, y) scaled by (u, v), or without a character a stroke from (x, y) to (x+u, y+v).
type mark struct {
	char       rune
	x, y, u, v float32
}

// box is a part of a formula, with its origin at the left end of its baseline.
type box struct {
	width, ascent, descent float32
	marks                  []mark
}

func (b *box) put(part box, x, y float32) {
	for _, m := range part.marks {
		m.x, m.y = m.x+x, m.y+y
		b.marks = append(b.marks, m)
	}
	b.width, b.ascent, b.descent = max(b.width, x+part.width), max(b.ascent, part.ascent-y), max(b.descent, part.descent+y)
}

func (b *box) stroke(x, y, toX, toY float32) {
	b.marks = append(b.marks, mark{x: x, y: y, u: toX - x, v: toY - y})
	b.ascent, b.descent = max(b.ascent, ruleWidth-min(y, toY)), max(b.descent, ruleWidth+max(y, toY))
}

func row(parts ...box) (b box) {
	for _, part := range parts {
		x := b.width
		b.put(part, x, 0)
		b.width = x + part.width
	}
	return b
}

func space(width float32) box { return box{width: width} }

func scaled(r rune, u, v float32) box {
	b := box{u * foreignSize, 0.8 * v, 0.15 * v, []mark{{char: r, u: u, v: v}}}
	if g := glyphOf(r); g != nil {
		b.width, b.ascent, b.descent = max(g.advance, g.right)*u, g.ascent*v, g.descent*v
	}
	return b
}

func upright(text string, size float32) box {
	var parts []box
	for _, r := range text {
		parts = append(parts, scaled(r, size, size))
	}
	return row(parts...)
}

func onAxis(part box, size float32) (b box) {
	b.put(part, 0, (part.ascent-part.descent)/2-axis*size)
	return b
}

// fence is a delimiter that reaches the given distance above and below the axis.
func fence(r rune, reach, size float32) box {
	if r == '.' || r == 0 {
		return space(0.1 * size)
	}
	plain := scaled(r, size, size)
	stretch := max(2*reach/max(plain.ascent+plain.descent, size/2), 1)
	return onAxis(scaled(r, size*min(1+(stretch-1)*0.15, 1.35), size*stretch), size)
}

func fenced(left rune, inner box, right rune, size float32) box {
	reach := max(inner.ascent-axis*size, inner.descent+axis*size) + 0.06*size
	return row(fence(left, reach, size), inner, fence(right, reach, size))
}

func fraction(over, under box, size float32, ruled bool) box {
	b := space(max(over.width, under.width) + 0.4*size)
	bar, gap := -axis*size, 0.16*size
	b.put(over, (b.width-over.width)/2, bar-gap-max(over.descent, 0.08*size))
	b.put(under, (b.width-under.width)/2, bar+gap+max(under.ascent, 0.55*size))
	if ruled {
		b.stroke(0.1*size, bar, b.width-0.1*size, bar)
	}
	return b
}

func root(index, inner box, size float32) (b box) {
	top, bottom := -max(inner.ascent, 0.55*size)-0.16*size, max(inner.descent, 0.05*size)
	hook := bottom - min((bottom-top)*0.5, 0.6*size)
	x := max(index.width-0.3*size, 0.05*size)
	b.put(index, 0, hook-0.14*size-index.descent)
	b.put(inner, x+0.66*size, 0)
	b.stroke(x, hook+0.09*size, x+0.13*size, hook)
	b.stroke(x+0.13*size, hook, x+0.32*size, bottom)
	b.stroke(x+0.32*size, bottom, x+0.6*size, top)
	b.stroke(x+0.6*size, top, b.width+0.05*size, top)
	b.width += 0.1 * size
	return b
}

// stacked centres two boxes, either of which may be empty, above and below a third.
func stacked(over, middle, under box, gap float32) box {
	b := space(max(over.width, middle.width, under.width))
	b.put(middle, (b.width-middle.width)/2, 0)
	if over.marks != nil {
		b.put(over, (b.width-over.width)/2, -middle.ascent-gap-over.descent)
	}
	if under.marks != nil {
		b.put(under, (b.width-under.width)/2, middle.descent+gap+under.ascent)
	}
	return b
}

// scripted sets scripts beside a base. The lower one moves left by tuck, under a slanting base.
func scripted(base, over, under box, size, tuck float32) box {
	b := row(base)
	up := max(0.38*size, base.ascent-0.36*size, over.descent+0.15*size)
	down := max(0.18*size, base.descent-0.05*size, under.ascent-0.42*size)
	if over.marks != nil {
		b.put(over, base.width+0.03*size, -up)
		down = max(down, under.ascent+over.descent-up+0.14*size)
	}
	if under.marks != nil {
		b.put(under, base.width-tuck, down)
	}
	b.width += 0.04 * size
	return b
}

func framed(inner box, size float32) (b box) {
	pad := 0.28 * size
	left, right, top, bottom := 0.1*size, inner.width+2*pad+0.1*size, -inner.ascent-pad, inner.descent+pad
	b.put(inner, left+pad, 0)
	b.stroke(left, top, right, top)
	b.stroke(left, bottom, right, bottom)
	b.stroke(left, top, left, bottom)
	b.stroke(right, top, right, bottom)
	b.width = right + left
	return b
}

// grid aligns cells. Its columns take turns through the letters of align, which are l, c and r.
func grid(rows [][]box, align string, size float32) box {
	var widths []float32
	for _, cells := range rows {
		for i, cell := range cells {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], cell.width)
		}
	}
	var b box
	var y float32
	for _, cells := range rows {
		line, x := box{ascent: 0.7 * size, descent: 0.2 * size}, 0.12*size
		for i, cell := range cells {
			slack := widths[i] - cell.width
			switch align[i%len(align)] {
			case 'l':
				slack = 0
			case 'c':
				slack /= 2
			}
			line.put(cell, x+slack, 0)
			if x += widths[i]; align != equations || i%2 == 1 {
				x += 0.9 * size
			}
		}
		b.put(line, 0, y+line.ascent)
		y += line.ascent + line.descent + 0.35*size
	}
	b.width += 0.12 * size
	return onAxis(b, size)
}
