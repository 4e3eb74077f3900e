package markdown

import (
	"image"
	"image/color"
	"strings"
	"unicode/utf8"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"

	"arclight/ui/kit"
	"arclight/ui/markdown/tex"
)

// pool hands out the same canvas objects for each drawing.
type pool[T any] struct {
	all  []*T
	used int
}

func (p *pool[T]) next() *T {
	if p.used == len(p.all) {
		p.all = append(p.all, new(T))
	}
	p.used++
	return p.all[p.used-1]
}

// finish lets go of what the drawing did not need.
func (p *pool[T]) finish() {
	clear(p.all[p.used:])
	p.all, p.used = p.all[:p.used], 0
}

// shapes collects a drawing's canvas objects, from back to front.
type shapes struct {
	objects  []fyne.CanvasObject
	texts    pool[canvas.Text]
	boxes    pool[canvas.Rectangle]
	lines    pool[canvas.Line]
	formulas pool[formula]
	buttons  pool[copyButton]
}

func (s *shapes) finish() {
	s.texts.finish()
	s.boxes.finish()
	s.lines.finish()
	s.formulas.finish()
	s.buttons.finish()
}

func (s *shapes) add(object fyne.CanvasObject, x, y, width, height float32) {
	object.Move(fyne.NewPos(round(x), round(y)))
	object.Resize(fyne.NewSize(round(x+width)-round(x), round(y+height)-round(y)))
	s.objects = append(s.objects, object)
}

func (s *shapes) text(text string, f font, ink color.Color, x, baseline float32) {
	if strings.TrimSpace(text) == "" {
		return
	}
	t := s.texts.next()
	t.Text, t.TextSize, t.TextStyle, t.Color = drawable(text), f.size, f.textStyle(), ink
	_, ascent := f.measure(text)
	if first, _ := utf8.DecodeRuneInString(strings.TrimSpace(text)); isWide(first) {
		// Fyne measures the theme's font but draws by the first character's, and Noto's for these stands higher.
		ascent = f.size * 1.16
	}
	// Fyne draws from the ascent rounded up, and without a size it does not centre the text.
	s.add(t, x, baseline-round(ascent+0.49), 0, 0)
}

func (s *shapes) box(fill color.Color, radius, x, y, width, height float32) *canvas.Rectangle {
	r := s.boxes.next()
	r.FillColor, r.CornerRadius, r.StrokeColor, r.StrokeWidth = fill, radius, nil, 0
	s.add(r, x, y, width, height)
	return r
}

func (s *shapes) line(ink color.Color, from, to fyne.Position) {
	l := s.lines.next()
	l.StrokeColor, l.StrokeWidth, l.Position1, l.Position2 = ink, 1.6, from, to
	s.objects = append(s.objects, l)
}

// formula is a piece of maths, painted at the screen's resolution.
type formula struct {
	canvas.Raster
	shown   formulaLook
	picture image.Image
}

type formulaLook struct {
	piece *tex.Piece
	em    float32
	ink   color.Color
}

func (s *shapes) maths(piece *tex.Piece, em float32, ink color.Color, x, baseline float32) {
	// Italic letters reach a little outside their boxes.
	const bleed = 4
	ascent := round(piece.Ascent*em) + bleed
	width, height := round(max(piece.Width, 0)*em)+2*bleed, ascent+round(piece.Descent*em)+bleed
	f := s.formulas.next()
	if look := (formulaLook{piece, em, ink}); look != f.shown {
		f.shown, f.picture = look, nil
		f.Generator = func(w, h int) image.Image {
			if f.picture == nil || f.picture.Bounds().Size() != image.Pt(w, h) {
				scale := float32(w) / width
				f.picture = piece.Draw(w, h, bleed*scale, ascent*scale, em*scale, ink)
			}
			return f.picture
		}
		f.Refresh()
	}
	s.add(&f.Raster, round(x)-bleed, baseline-ascent, width, height)
	for c := range piece.Foreign() {
		s.text(string(c.Char), font{size: max(round(c.Size*em-0.5), 1)}, ink, x+c.X*em, baseline+c.Baseline*em)
	}
}

type copyButton struct {
	button *kit.Button
	text   string
}

func (s *shapes) copyButton(text string, x, y, side float32) {
	c := s.buttons.next()
	if c.text = text; c.button == nil {
		c.button = kit.CopyButton("", func() string { return c.text })
		// Until then it would not lay itself out.
		c.button.ExtendBaseWidget(c.button)
	}
	s.add(c.button, x, y, side, side)
}
