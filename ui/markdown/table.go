package markdown

import (
	"slices"
	"strings"
)

const (
	// mostColumns bounds a table. The last cell of a longer row holds the rest.
	mostColumns = 64
	cellPadX    = 10
	cellPadY    = 6
	// longWord is the width in ems beyond which a word may be broken to make a table fit.
	longWord = 7
)

// table is shared by the blocks that are its rows. We read tables ourselves, since goldmark drops cells past the header's.
type table struct {
	rows    []*block
	aligns  []float32
	columns []column
}

// column is a place in each row. A table that cannot fit continues its rows on further tiers.
type column struct {
	x, width float32
}

// tableStart finds the header among a paragraph's lines, or returns their number. In an open paragraph a last line
// that looks like a header is taken for one.
func tableStart(lines []string, open bool) int {
	for i := 1; i < len(lines); i++ {
		if strings.Trim(lines[i], "|:- \t") == "" && strings.Contains(lines[i], "-") &&
			strings.Contains(lines[i], "|") && strings.Contains(lines[i-1], "|") {
			return i - 1
		}
	}
	if last := len(lines) - 1; open && last >= 0 && strings.HasPrefix(lines[last], "|") {
		return last
	}
	return len(lines)
}

// splitRow cuts at the bars that are neither escaped nor within code or maths.
func splitRow(line string) (cells []string) {
	text := []byte(strings.TrimPrefix(line, "|"))
	start := 0
	for i := 0; i < len(text) && len(cells) < mostColumns-1; i++ {
		near := text[i:min(i+200, len(text))]
		switch text[i] {
		case '`':
			if end := slices.Index(near[1:], '`'); end >= 0 {
				i += end + 1
			}
		case '$', '\\':
			if length := mathsLength(near); length > 0 && near[1] != ' ' {
				i += length - 1
			} else if text[i] == '\\' {
				i++
			}
		case '|':
			cells, start = append(cells, string(text[start:i])), i+1
		}
	}
	if start < len(text) || cells == nil {
		cells = append(cells, string(text[start:]))
	}
	return cells
}

// A cell has no other way to hold a bar or a line break.
var cellEscapes = strings.NewReplacer(`\|`, "|", "<br>", "\n", "<br/>", "\n", "<br />", "\n")

func (r *reading) table(lines []string, open bool) {
	t := &table{}
	for i, line := range lines {
		sources := splitRow(line)
		if i == 1 {
			for _, marks := range sources {
				var align float32
				if marks = strings.TrimSpace(marks); strings.HasSuffix(marks, ":") {
					if align = 1; marks[0] == ':' {
						align = 0.5
					}
				}
				t.aligns = append(t.aligns, align)
			}
			continue
		}
		contents := make([]*prose, len(sources))
		for j, source := range sources {
			if strings.ContainsAny(source, `\<`) && !strings.Contains(source, "`<br") {
				source = cellEscapes.Replace(source)
			}
			contents[j] = r.inline(strings.TrimSpace(source), open && i == len(lines)-1 && j == len(sources)-1)
		}
		b := &block{kind: tableRow, table: t}
		r.add(b, contents...)
		t.rows = append(t.rows, b)
	}
}

// fit shares a width among the columns. Each gets room for its longest word, and then by how much more it has to show.
func (t *table) fit(width, size float32) {
	var least, most []float32
	for _, row := range t.rows {
		for i, c := range row.cells {
			if i == len(least) {
				least, most = append(least, size+2*cellPadX), append(most, size+2*cellPadX)
			}
			word, whole := c.extent(row.font(size))
			least[i] = max(least[i], min(word, longWord*size)+2*cellPadX)
			most[i] = max(most[i], whole+2*cellPadX)
		}
	}
	t.columns = t.columns[:0]
	for len(least) > 0 {
		count, needed, wanted := 0, float32(0), float32(0)
		for ; count < len(least) && (count == 0 || needed+least[count] <= width); count++ {
			needed, wanted = needed+least[count], wanted+most[count]
		}
		var x float32
		for _, w := range fill(least[:count], most[:count], width, wanted) {
			t.columns = append(t.columns, column{round(x), round(x+w) - round(x)})
			x += w
		}
		least, most = least[count:], most[count:]
	}
}

// fill gives widths that add up to width. The narrow columns are the first to be given all that they want.
func fill(least, most []float32, width, wanted float32) []float32 {
	widths := make([]float32, len(least))
	if wanted <= width || len(least) == 1 {
		for i := range widths {
			widths[i] = most[i] * width / wanted
		}
		return widths
	}
	low, high := float32(0), width
	for range 16 {
		limit, total := (low+high)/2, float32(0)
		for i := range widths {
			widths[i] = max(least[i], min(most[i], limit))
			total += widths[i]
		}
		if total > width {
			high = limit
		} else {
			low = limit
		}
	}
	return widths
}

func (b *block) placeRow(left, width, size float32) {
	t := b.table
	if b == t.rows[0] {
		t.fit(width, size)
	}
	var tier float32
	b.height = 0
	for i := range b.cells {
		c, place := &b.cells[i], t.columns[i]
		if place.x == 0 {
			tier = b.height
		}
		if i < len(t.aligns) {
			c.align = t.aligns[i]
		}
		b.height = max(b.height, c.place(b.font(size), left+place.x+cellPadX, tier+cellPadY, place.width-2*cellPadX)+cellPadY)
	}
}
