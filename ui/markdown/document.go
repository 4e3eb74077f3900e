package markdown

import (
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

const (
	// windowBytes is how much goldmark reads at a time, which bounds the memory for its tree.
	windowBytes = 32 << 10
	// inlineBytes is the most text in which marks are matched, since goldmark can take quadratic time over them.
	inlineBytes = 4 << 10
)

type kind uint8

const (
	paragraph kind = iota
	heading
	listing
	rule
	tableRow
)

// The letters of a block's nest, and the markers that are drawn as shapes.
const (
	inQuote, inBullet, inNumber = 'q', 'b', 'n'
	bullet, unticked, ticked    = "-", "[ ]", "[x]"
)

// block is what is stacked in a view. Lists and quotes are not blocks themselves, but the nest of those within them.
type block struct {
	kind kind
	// level is a heading's.
	level uint8
	// nest has a letter for each enclosing quote and list item, outermost first.
	nest string
	// markers has an entry for each of the innermost parts of the nest that begin here. A quote's is empty.
	markers  []string
	cells    []cell
	language string
	table    *table
	// growing is true of a listing that is still being written.
	growing     bool
	top, height float32
}

// cell is prose in its place within a block.
type cell struct {
	*prose
	lines       []line
	x, y, width float32
	// align is the share of a line's slack that goes before it.
	align float32
}

var blockParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(parser.WithBlockParsers(inOrder(
		parser.NewThematicBreakParser(), shallow{parser.NewListParser()}, parser.NewListItemParser(),
		parser.NewCodeBlockParser(), parser.NewATXHeadingParser(), parser.NewFencedCodeBlockParser(),
		shallow{parser.NewBlockquoteParser()}, mathsBlockParser{}, parser.NewParagraphParser(),
	)...))
})

// document turns a growing text into blocks, reading only its end again.
type document struct {
	blocks []*block
	// No later text can change the first settled blocks, which stand for the first read bytes.
	settled, read int
	// unsettled counts the bytes after those.
	unsettled int
	// The prose of the unsettled blocks, by its source, from this reading and the one before.
	recent, older map[string]*prose
}

// update reads a text that begins with all the earlier ones.
func (d *document) update(all string, streaming bool) {
	d.blocks = d.blocks[:d.settled]
	if streaming {
		all = all[:d.read] + withoutBareMarks(all[d.read:])
	}
	d.older, d.recent = d.recent, make(map[string]*prose, len(d.recent))
	for window := windowBytes + d.unsettled; ; {
		rest := all[d.read:]
		whole := len(rest) <= window
		r := reading{document: d, source: []byte(rest[:min(window, len(rest))])}
		tops := topNodes(blockParser().Parse(text.NewReader(r.source)))
		count, length := settledPart(tops, rest[:len(r.source)])
		for _, n := range tops[:count] {
			r.node(n)
		}
		d.settled, d.read = len(d.blocks), d.read+length
		if !whole {
			if window *= 4; length > 0 {
				window = windowBytes
				clear(d.recent)
			}
			continue
		}
		if streaming && len(tops) > 0 {
			r.open = lastLeaf(tops[len(tops)-1])
		}
		for _, n := range tops[count:] {
			r.node(n)
		}
		d.older, d.unsettled = nil, len(rest)-length
		return
	}
}

// topNodes lists the outermost blocks, with lists as their items.
func topNodes(root ast.Node) (tops []ast.Node) {
	for n := root.FirstChild(); n != nil; n = n.NextSibling() {
		if n.Kind() != ast.KindList {
			tops = append(tops, n)
			continue
		}
		for item := n.FirstChild(); item != nil; item = item.NextSibling() {
			tops = append(tops, item)
		}
	}
	return tops
}

// settledPart counts the nodes and bytes before the last node whose first line is complete: reading can start afresh there.
func settledPart(tops []ast.Node, source string) (count, length int) {
	complete := strings.LastIndexByte(source, '\n')
	for i, n := range slices.Backward(tops) {
		if n.Pos() < complete {
			return i, strings.LastIndexByte(source[:n.Pos()], '\n') + 1
		}
	}
	return 0, 0
}

func lastLeaf(n ast.Node) ast.Node {
	for n.LastChild() != nil && n.LastChild().Type() == ast.TypeBlock {
		n = n.LastChild()
	}
	return n
}

// reading turns one tree into blocks.
type reading struct {
	*document
	source  []byte
	nest    string
	markers []string
	// open is the node that is still being written, if any.
	open ast.Node
}

func (r *reading) add(b *block, contents ...*prose) {
	b.nest, b.markers, r.markers = r.nest, r.markers, nil
	b.cells = make([]cell, len(contents))
	for i, p := range contents {
		b.cells[i].prose = p
	}
	r.blocks = append(r.blocks, b)
}

func (r *reading) node(node ast.Node) {
	switch n := node.(type) {
	case *ast.List:
		r.children(n)
	case *ast.Blockquote:
		r.within(n, inQuote, "")
	case *ast.ListItem:
		if !n.Parent().(*ast.List).IsOrdered() {
			r.within(n, inBullet, bullet)
			return
		}
		// Items keep the numbers that they were given.
		line := string(r.source[max(n.Pos()-4, 0):min(n.Pos()+16, len(r.source))])
		at := min(n.Pos(), 4)
		end := at + strings.IndexAny(line[at:], ".)") + 1
		r.within(n, inNumber, line[len(strings.TrimRight(line[:max(end-1, 0)], "0123456789")):end])
	case *ast.ThematicBreak:
		r.add(&block{kind: rule}, verbatim(""))
	case *ast.Heading:
		r.add(&block{kind: heading, level: uint8(n.Level)}, r.inline(strings.Join(r.lines(n), "\n"), node == r.open))
	case *ast.FencedCodeBlock, *ast.CodeBlock:
		b := &block{kind: listing, growing: node == r.open}
		if fenced, is := n.(*ast.FencedCodeBlock); is && fenced.Info != nil {
			b.language = string(fenced.Info.Value(r.source))
		}
		r.add(b, verbatim(strings.TrimRight(string(n.Lines().Value(r.source)), "\r\n")))
	case *ast.Paragraph, *ast.TextBlock:
		r.paragraph(r.lines(n), node == r.open)
	case *mathsBlock:
		r.add(&block{}, r.inline(strings.Join(r.lines(n), "\n"), node == r.open))
	}
}

func (r *reading) children(parent ast.Node) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		r.node(n)
	}
}

func (r *reading) within(n ast.Node, letter byte, marker string) {
	outer := r.nest
	r.nest, r.markers = r.nest+string(letter), append(r.markers, marker)
	if r.children(n); r.markers != nil {
		r.add(&block{}, verbatim(""))
	}
	r.nest = outer
}

func (r *reading) lines(n ast.Node) []string {
	lines := make([]string, n.Lines().Len())
	for i := range lines {
		segment := n.Lines().At(i)
		lines[i] = strings.Trim(string(segment.Value(r.source)), " \t\r\n")
	}
	return lines
}

// paragraph also finds task boxes, underlined headings and tables.
func (r *reading) paragraph(lines []string, open bool) {
	if last := len(r.markers) - 1; last >= 0 && r.markers[last] == bullet {
		for _, box := range []string{unticked, ticked, "[X]"} {
			if rest, found := strings.CutPrefix(lines[0], box+" "); found {
				r.markers[last], lines[0] = strings.ToLower(box), strings.TrimSpace(rest)
			}
		}
	}
	if len(lines) > 1 && len(lines[1]) > 2 && strings.Trim(lines[1], "=") == "" {
		r.add(&block{kind: heading, level: 1}, r.inline(lines[0], false))
		lines = lines[2:]
	}
	start := tableStart(lines, open)
	if start > 0 {
		r.add(&block{}, r.inline(strings.Join(lines[:start], "\n"), open && start == len(lines)))
	}
	if start < len(lines) {
		r.table(lines[start:], open)
	}
}

func (r *reading) inline(source string, open bool) *prose {
	var parts []*prose
	for more := true; more; {
		part := source[:inlineCut(source)]
		source = source[len(part):]
		if more = source != ""; open && !more {
			part = closeMarks(part)
		}
		p := r.recent[part]
		if p == nil {
			if p = r.older[part]; p == nil {
				p = parseInline(part)
			}
			r.recent[part] = p
		}
		parts = append(parts, p)
	}
	return join(parts)
}

// inlineCut ends a part of a long paragraph where marks are least likely to be open.
func inlineCut(source string) int {
	if len(source) <= inlineBytes {
		return len(source)
	}
	for _, pause := range []string{"\n", ". ", "。", " "} {
		if at := strings.LastIndex(source[inlineBytes/2:inlineBytes], pause); at >= 0 {
			return inlineBytes/2 + at + len(pause)
		}
	}
	return inlineBytes
}
