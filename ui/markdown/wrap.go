package markdown

import (
	"math"
	"strings"
	"unicode/utf8"
)

const (
	leading = 1.55
	// lineBytes ends a line of characters that take no room.
	lineBytes = 2000
	// tallestMaths bounds the picture of a formula.
	tallestMaths = 2000
)

type wrapping struct {
	font  font
	width float32
}

// line is a part of prose. Its heights count from the top of its cell.
type line struct {
	from, to                 int32
	indent, baseline, bottom float32
}

// mathsEm is the size of a piece of maths, which shrinks where it would not fit.
func (w wrapping) mathsEm(s span) float32 {
	return min(w.font.size*mathsScale, w.width/max(s.maths.Width, 1), tallestMaths/max(s.maths.Ascent+s.maths.Descent, 1))
}

func breaksBetween(before, r rune) bool {
	switch {
	case r == ' ':
		return false
	case before == ' ' || before == '\t':
		return true
	case r >= utf8.RuneSelf || before >= utf8.RuneSelf:
		return before == '—' || (isWide(before) || isWide(r)) && !clings(before, r) &&
			!strings.ContainsRune("，。、；：！？）」』】》〉”’…ー々,.;:!?)]", r) && !strings.ContainsRune("（「『【《〈“‘([", before)
	}
	return false
}

// unit is a character or a piece of maths.
type unit struct {
	at    int
	char  rune
	width float32
	// breaks allows a line to end before it.
	breaks, clings bool
}

func (p *prose) units(w wrapping, visit func(unit)) {
	start, before, afterMaths := 0, rune(0), false
	for _, s := range p.spans {
		if s.maths != nil {
			visit(unit{at: start, char: '$', width: s.maths.Width * w.mathsEm(s), breaks: afterMaths || breaksBetween(before, '$')})
			start, before, afterMaths = s.end, '$', true
			continue
		}
		f := w.font.with(s.style)
		widths := f.advances()
		var pad float32
		if s.style&code != 0 {
			pad = 2 * codePad
		}
		for i, r := range p.text[start:s.end] {
			visit(unit{start + i, r, widths.of(r)*f.size + pad, breaksBetween(before, r), clings(before, r)})
			before, pad = r, 0
		}
		start, afterMaths = s.end, false
	}
}

// extent gives the widths of the longest word and the longest line.
func (p *prose) extent(f font) (word, whole float32) {
	var inWord, inLine float32
	p.units(wrapping{f, math.MaxFloat32}, func(u unit) {
		if u.char == '\n' {
			inWord, inLine = 0, 0
			return
		}
		if u.breaks {
			inWord = 0
		}
		if inWord, inLine = inWord+u.width, inLine+u.width; u.char != ' ' {
			word, whole = max(word, inWord), max(whole, inLine)
		}
	})
	// The margin survives the rounding of columns.
	return word + 2, whole + 2
}

func (p *prose) wrap(w wrapping) []line {
	if p.wrapped == w {
		return p.lines
	}
	lines := make([]line, 0, len(p.lines))
	// The line so far begins at from and reaches x. It may end at pause, where it had reached pauseX.
	var from, pause int
	var x, pauseX, indent, hang float32
	blank := true
	end := func(to, next int) {
		lines = append(lines, line{from: int32(from), to: int32(to), indent: indent})
		from, pause, indent = next, next, hang
	}
	p.units(w, func(u unit) {
		if u.char == '\n' {
			x, hang, blank = 0, 0, true
			end(u.at, u.at+1)
			return
		}
		if blank && u.char != ' ' && u.char != '\t' {
			// The rest of a long line of code hangs under its start.
			if blank = false; w.font.style&code != 0 {
				hang = min(x+w.font.size*1.2, w.width/2)
			}
		} else if u.breaks && !blank {
			pause, pauseX = u.at, x
		}
		for u.at > from && (x+u.width > w.width && u.char != ' ' && !u.clings || u.at-from > lineBytes) {
			if pause == from {
				pause, pauseX = u.at, x
			}
			x += hang - pauseX
			end(pause, pause)
		}
		x += u.width
	})
	end(len(p.text), 0)
	p.stack(lines, w)
	p.lines, p.wrapped = lines, w
	return lines
}

// stack gives lines their heights.
func (p *prose) stack(lines []line, w wrapping) {
	height := round(w.font.size * leading)
	usual := round(height/2 + w.font.size*0.36)
	var y float32
	spans := p.spans
	for i := range lines {
		ascent, descent := usual, height-usual
		for ; len(spans) > 0 && spans[0].end <= int(lines[i].to); spans = spans[1:] {
			if s := spans[0]; s.maths != nil {
				room := float32(2)
				if s.style&displayed != 0 {
					room = 7
				}
				em := w.mathsEm(s)
				ascent, descent = max(ascent, round(s.maths.Ascent*em+room)), max(descent, round(s.maths.Descent*em+room))
			}
		}
		lines[i].baseline, lines[i].bottom = y+ascent, y+ascent+descent
		y = lines[i].bottom
	}
}
