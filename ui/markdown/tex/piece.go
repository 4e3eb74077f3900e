// Package tex sets the TeX that models write as formulas, and draws them.
package tex

import (
	"image"
	"image/color"
	"iter"
	"math"

	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/vector"
)

// foreignSize is the size of characters from other fonts, whose letters are larger than the typeface's.
const foreignSize = 0.9

// Piece is a stretch of a formula after which a line may end. Its lengths are in ems.
type Piece struct {
	// End is where its source ends, and the next piece's begins.
	End                    int
	Width, Ascent, Descent float32
	marks                  []mark
}

// Typeset sets a formula, for a line of its own if display is true. Open groups are closed at the end, and unknown
// commands stay as typed. The result is empty for a formula that is nested too deeply.
func Typeset(source string, display bool) []Piece {
	p := &parser{source: source}
	s := style{size: 1, display: display}
	atoms := p.list(s, "")
	if p.at < len(source) {
		p.at = 0
		atoms = []atom{{box: p.table(s, "", ""), end: len(source)}}
	}
	if p.tooDeep {
		return nil
	}
	addSpaces(atoms, s)
	var pieces []Piece
	var parts []box
	brackets := 0
	for i, a := range atoms {
		parts = append(parts, a.box)
		switch a.class {
		case opening:
			brackets++
		case closing:
			brackets--
		}
		if i == len(atoms)-1 || a.class == relation || brackets <= 0 && (a.class == binary || a.class == punctuation) {
			b := row(parts...)
			pieces, parts = append(pieces, Piece{a.end, b.width, b.ascent, b.descent, b.marks}), parts[:0]
		}
	}
	return pieces
}

// Foreign is a character that the typeface lacks, such as a Chinese one, and that the caller has to draw.
type Foreign struct {
	Char              rune
	X, Baseline, Size float32
}

// Foreign lists what Draw leaves out.
func (p *Piece) Foreign() iter.Seq[Foreign] {
	return func(yield func(Foreign) bool) {
		for _, m := range p.marks {
			if m.char != 0 && glyphOf(m.char) == nil && !yield(Foreign{m.char, m.x, m.y, m.u * foreignSize}) {
				return
			}
		}
	}
}

// Draw paints the piece on a new picture, with its origin at (x, y) and em pixels to the em.
func (p *Piece) Draw(width, height int, x, y, em float32, ink color.Color) image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	// Strokes and letters are filled apart, since outlines that wind differently would cancel where they cross.
	letters, strokes := vector.NewRasterizer(width, height), vector.NewRasterizer(width, height)
	for _, m := range p.marks {
		m = mark{m.char, x + m.x*em, y + m.y*em, m.u * em, m.v * em}
		if m.char == 0 {
			traceStroke(strokes, m, max(round(ruleWidth*em), 1))
		} else if g := glyphOf(m.char); g != nil {
			m.y = round(m.y)
			traceGlyph(letters, m, g)
		}
	}
	letters.Draw(picture, picture.Rect, image.NewUniform(ink), image.Point{})
	strokes.Draw(picture, picture.Rect, image.NewUniform(ink), image.Point{})
	return picture
}

func round(v float32) float32 { return float32(math.Round(float64(v))) }

func traceStroke(path *vector.Rasterizer, m mark, thickness float32) {
	half := thickness / 2
	snap := func(v float32) float32 { return round(v-half) + half }
	x, y, toX, toY := snap(m.x), snap(m.y), snap(m.x+m.u), snap(m.y+m.v)
	length := max(float32(math.Hypot(float64(toX-x), float64(toY-y))), 1)
	acrossX, acrossY := (y-toY)/length*half, (toX-x)/length*half
	path.MoveTo(x+acrossX, y+acrossY)
	path.LineTo(toX+acrossX, toY+acrossY)
	path.LineTo(toX-acrossX, toY-acrossY)
	path.LineTo(x-acrossX, y-acrossY)
	path.ClosePath()
}

func traceGlyph(path *vector.Rasterizer, m mark, g *glyph) {
	for _, segment := range g.outline {
		var x, y [3]float32
		for i, point := range segment.Args {
			x[i], y[i] = m.x+ems(point.X)*m.u, m.y+ems(point.Y)*m.v
		}
		switch segment.Op {
		case sfnt.SegmentOpMoveTo:
			path.MoveTo(x[0], y[0])
		case sfnt.SegmentOpLineTo:
			path.LineTo(x[0], y[0])
		case sfnt.SegmentOpQuadTo:
			path.QuadTo(x[0], y[0], x[1], y[1])
		case sfnt.SegmentOpCubeTo:
			path.CubeTo(x[0], y[0], x[1], y[1], x[2], y[2])
		}
	}
}
