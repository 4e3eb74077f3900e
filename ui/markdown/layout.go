package markdown

import (
	"sort"
	"strings"
	"unicode/utf8"
)

const (
	listingPad    = 12
	listingHeader = 32
	narrowest     = 40
)

var headingScales = [...]float32{1: 1.5, 2: 1.28, 3: 1.12, 4: 1, 5: 1, 6: 1}

func (b *block) font(size float32) font {
	switch {
	case b.kind == heading:
		return font{round(size * headingScales[b.level]), bold}
	case b.kind == listing:
		return font{size: size}.with(code)
	case b.kind == tableRow && b == b.table.rows[0]:
		return font{size - 1, bold}
	case b.kind == tableRow:
		return font{size: size - 1}
	}
	return font{size: size}
}

// indent is where the inside of a nest begins. It leaves the text at least a third of the width.
func indent(nest string, width, size float32) float32 {
	var x float32
	for _, letter := range nest {
		switch letter {
		case inQuote:
			x += size
		case inBullet:
			x += size * 1.6
		case inNumber:
			x += size * 1.9
		}
	}
	return round(min(x, width*2/3))
}

// left is where a block's content begins. A long number pushes its item's first block aside.
func (b *block) left(width, size float32) float32 {
	x := indent(b.nest, width, size)
	if len(b.markers) > 0 && b.nest[len(b.nest)-1] == inNumber {
		x += round(float32(max(len(b.markers[len(b.markers)-1])-len("99."), 0)) * size * 0.58)
	}
	return x
}

// sharedNest is the part of the nest that began before the block.
func (b *block) sharedNest() string { return b.nest[:len(b.nest)-len(b.markers)] }

func (b *block) inList() bool { return strings.ContainsAny(b.nest, string([]byte{inBullet, inNumber})) }

func gapBetween(above, b *block, size float32) float32 {
	switch {
	case b.table != nil && b.table == above.table:
		return 0
	case b.kind == heading && above.kind != heading && above.kind != rule:
		return round(size * 1.2)
	case above.kind == heading:
		return round(size * 0.45)
	case above.kind == paragraph && b.kind == paragraph && b.inList() && b.markers != nil:
		return round(size * 0.3)
	}
	return round(size * 0.75)
}

// place returns the cell's lower edge.
func (c *cell) place(f font, x, y, width float32) float32 {
	c.x, c.y, c.width = x, y, max(width, 1)
	c.lines = c.wrap(wrapping{f, c.width})
	return y + c.lines[len(c.lines)-1].bottom
}

func (b *block) place(width, size float32) {
	left := b.left(width, size)
	switch width -= left; b.kind {
	case tableRow:
		b.placeRow(left, width, size)
	case listing:
		b.height = b.cells[0].place(b.font(size), left+listingPad, listingHeader+listingPad-3, width-2*listingPad) + listingPad - 2
	case rule:
		b.cells[0].place(b.font(size), left, 0, width)
		b.height = size
	default:
		b.height = b.cells[0].place(b.font(size), left, 0, width)
	}
}

// stackBlocks places the blocks from the given one on.
func stackBlocks(blocks []*block, from int, width, size float32) {
	for i := from; i < len(blocks); i++ {
		b := blocks[i]
		if b.place(width, size); i > 0 {
			b.top = blocks[i-1].top + blocks[i-1].height + gapBetween(blocks[i-1], b, size)
		}
	}
}

// blockAt finds the first block that ends below y, or returns their number.
func blockAt(blocks []*block, y float32) int {
	return sort.Search(len(blocks), func(i int) bool { return blocks[i].top+blocks[i].height > y })
}

// lineAt finds the first line that ends below y, or returns their number.
func (c *cell) lineAt(y float32) int {
	return sort.Search(len(c.lines), func(i int) bool { return c.y+c.lines[i].bottom > y })
}

func (c *cell) lineTop(i int) float32 {
	if i == 0 {
		return c.y
	}
	return c.y + c.lines[i-1].bottom
}

// fragment is the part of a span that is on one line, measured exactly.
type fragment struct {
	span
	from, to int
	font     font
	x, width float32
}

func (c *cell) fragments(l line, f font) (fragments []fragment) {
	from, to, x := int(l.from), int(l.to), c.x+l.indent
	align, hanging := c.align, float32(0)
	for i := sort.Search(len(c.spans), func(i int) bool { return c.spans[i].end > from }); from < to; {
		s := c.spans[i]
		part := fragment{span: s, from: from, to: min(s.end, to), font: f.with(s.style), x: x}
		if s.style&displayed != 0 {
			align = 0.5
		}
		if s.maths != nil {
			part.font.size = wrapping{f, c.width}.mathsEm(s)
			part.width = s.maths.Width * part.font.size
		} else {
			part.setWideApart(c.text)
			part.width = part.font.width(c.text[from:part.to])
		}
		if s.style&code != 0 && len(fragments) == 0 || s.style&code != 0 && fragments[len(fragments)-1].end != s.end {
			part.x += codePad
		}
		if x = part.x + part.width; s.style&code != 0 && part.to == s.end {
			x += codePad
		}
		if from = part.to; from == s.end {
			i++
		}
		fragments = append(fragments, part)
	}
	if align > 0 && to > 0 && c.text[to-1] == ' ' {
		hanging = f.width(" ")
	}
	for i := range fragments {
		fragments[i].x += max(c.x+c.width-x+hanging, 0) * align
	}
	return fragments
}

// setWideApart ends a fragment of code where wide characters begin or end. Fyne would cut off their feet in the
// monospaced font's lower line, so they take the usual one.
func (f *fragment) setWideApart(text string) {
	if f.font.style&code == 0 {
		return
	}
	first, _ := utf8.DecodeRuneInString(text[f.from:])
	if n := strings.IndexFunc(text[f.from:f.to], func(r rune) bool { return isWide(r) != isWide(first) }); n > 0 {
		f.to = f.from + n
	}
	if isWide(first) {
		f.font.style = 0
	}
}

// xOf is where an offset of the text falls, held within the fragment.
func (f *fragment) xOf(text string, offset int) float32 {
	switch {
	case offset <= f.from:
		return f.x
	case offset >= f.to || f.maths != nil:
		return f.x + f.width
	}
	return f.x + f.font.width(text[f.from:offset])
}
