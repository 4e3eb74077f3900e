package markdown

// This file has the places where our syntax departs from CommonMark, to suit what models write.

import (
	"bytes"
	"regexp"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	extended "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// deepest is how many lists, items and quotes may enclose each other. Further marks stay text.
const deepest = 16

// bareAddress also knows hosts without a dot, and numeric ones.
var bareAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^https?://\w[-\w@:%.+~#$!?&/=();,']*`)
})

var priceInWords = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\d.,]+ [a-z]{2,} [^\\^=]*$`) })

type anyIndent struct{ parser.BlockParser }

func (anyIndent) CanAcceptIndentedLine() bool { return true }

type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > deepest {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// mathsBlock is the lines of a formula.
type mathsBlock struct {
	ast.BaseBlock
	// closer is the mark that ends it, or nil once that has been read.
	closer []byte
}

var (
	kindMathsBlock = ast.NewNodeKind("MathsBlock")
	kindMaths      = ast.NewNodeKind("Maths")
)

func (*mathsBlock) Kind() ast.NodeKind              { return kindMathsBlock }
func (*mathsBlock) IsRaw() bool                     { return true }
func (n *mathsBlock) Dump(source []byte, level int) { ast.DumpHelper(n, source, level, nil, nil) }

// mathsBlockParser holds the lines of a formula together, though they may look like lists or rules.
type mathsBlockParser struct{}

func (mathsBlockParser) Trigger() []byte                             { return []byte(`$\`) }
func (mathsBlockParser) Close(ast.Node, text.Reader, parser.Context) {}
func (mathsBlockParser) CanInterruptParagraph() bool                 { return true }
func (mathsBlockParser) CanAcceptIndentedLine() bool                 { return false }

func (mathsBlockParser) Open(_ ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	line, segment := reader.PeekLine()
	line = bytes.TrimSpace(line)
	closer, display := mathsCloser(line)
	if !display || bytes.Contains(line[2:], closer) {
		return nil, parser.NoChildren
	}
	// The mark may close a formula that began within the paragraph above.
	if above, is := pc.LastOpenedBlock().Node.(*ast.Paragraph); is && line[0] == '$' {
		marks := 0
		for _, s := range above.Lines().Sliced(0, above.Lines().Len()) {
			marks += bytes.Count(s.Value(reader.Source()), closer)
		}
		if marks%2 == 1 {
			return nil, parser.NoChildren
		}
	}
	n := &mathsBlock{closer: closer}
	n.Lines().Append(segment)
	reader.AdvanceToEOL()
	return n, parser.NoChildren
}

func (mathsBlockParser) Continue(node ast.Node, reader text.Reader, _ parser.Context) parser.State {
	n := node.(*mathsBlock)
	line, segment := reader.PeekLine()
	if n.closer == nil || util.IsBlank(line) {
		return parser.Close
	}
	if bytes.Contains(line, n.closer) {
		n.closer = nil
	}
	n.Lines().Append(segment)
	reader.AdvanceToEOL()
	return parser.Continue | parser.NoChildren
}

// mathsCloser gives the mark that closes the maths with which text begins, or nil.
func mathsCloser(text []byte) (closer []byte, display bool) {
	switch {
	case bytes.HasPrefix(text, []byte("$$")):
		return []byte("$$"), true
	case bytes.HasPrefix(text, []byte(`\[`)):
		return []byte(`\]`), true
	case bytes.HasPrefix(text, []byte(`\(`)):
		return []byte(`\)`), false
	case bytes.HasPrefix(text, []byte("$")):
		return []byte("$"), false
	}
	return nil, false
}

// mathsLength measures the formula with which text begins, marks included. It is 0 if there is none.
func mathsLength(text []byte) int {
	closer, display := mathsCloser(text)
	if closer == nil {
		return 0
	}
	mark := len(closer)
	for i := mark; i < len(text) && text[i] != '`' && (display || text[i] != '\n'); i++ {
		if bytes.HasPrefix(text[i:], closer) {
			if util.IsBlank(text[mark:i]) || mark == 1 && !dollarsAreMaths(text[1:i], text[i+1:]) {
				return 0
			}
			return i + mark
		}
		if text[i] == '\\' {
			i++
		}
	}
	return 0
}

// dollarsAreMaths tells $x$ and $ x^2 $ from "$5 and $10", "5$ or 6$" and "$HOME/$USER".
func dollarsAreMaths(inside, after []byte) bool {
	first, last := inside[0], inside[len(inside)-1]
	if len(after) > 0 && (util.IsAlphaNumeric(after[0]) || after[0] == '{') && !bytes.ContainsAny(inside, `\^`) {
		return false
	}
	if priceInWords().Match(inside) {
		return false
	}
	if first == ' ' && last == ' ' {
		return bytes.ContainsAny(inside, `\^_=<>+(`) || len(inside) == len(" x ")
	}
	return first != ' ' && last != ' ' && !bytes.ContainsAny(inside[:1], ",.;)/") && !bytes.ContainsAny(inside[len(inside)-1:], `(/"`)
}

type mathsNode struct {
	ast.BaseInline
	// source has a mark of the given length at both ends.
	source  []byte
	mark    int
	display bool
}

func (*mathsNode) Kind() ast.NodeKind              { return kindMaths }
func (n *mathsNode) Dump(source []byte, level int) { ast.DumpHelper(n, source, level, nil, nil) }

type mathsParser struct{}

func (mathsParser) Trigger() []byte { return []byte(`$\`) }

func (mathsParser) Parse(_ ast.Node, reader text.Reader, _ parser.Context) ast.Node {
	_, segment := reader.PeekLine()
	rest := reader.Source()[segment.Start:]
	length := mathsLength(rest)
	if length == 0 {
		return nil
	}
	closer, display := mathsCloser(rest)
	n := &mathsNode{source: rest[:length], mark: len(closer), display: display}
	end := segment.Start + length
	// Within a line, \[1\] is a pair of escaped brackets.
	if before := reader.PrecendingCharacter(); rest[1] == '[' && display && before != '\n' && !bytes.ContainsAny(rest[2:length-2], `\^_=`) {
		return nil
	}
	for segment.Stop < end {
		reader.AdvanceLine()
		_, segment = reader.PeekLine()
	}
	reader.Advance(end - segment.Start)
	return n
}

// emphasisParser reads *, _ and ~~. Unlike CommonMark it leaves 2*3*4 and __init__ alone, and lets marks stand
// between Chinese characters and punctuation.
type emphasisParser struct{}

func (emphasisParser) Trigger() []byte { return []byte("*_~") }

func (emphasisParser) Parse(_ ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	line, segment := reader.PeekLine()
	length, opens, closes := delimiterRun(reader.PrecendingCharacter(), line)
	segment = segment.WithStop(segment.Start + length)
	reader.Advance(length)
	if !opens && !closes {
		return ast.NewTextSegment(segment)
	}
	d := parser.NewDelimiter(opens, closes, length, line[0], emphasisMark(line[0]))
	d.Segment = segment
	pc.PushDelimiter(d)
	return d
}

// delimiterRun measures the marks with which line begins, and tells what they can do.
func delimiterRun(before rune, line []byte) (length int, opens, closes bool) {
	mark := line[0]
	rest := bytes.TrimLeft(line, string(mark))
	length = len(line) - len(rest)
	after := ' '
	if len(rest) > 0 {
		after, _ = utf8.DecodeRune(rest)
	}
	flanks := func(inner, outer rune) bool {
		apart := unicode.IsSpace(outer) || util.IsPunctRune(outer)
		return !unicode.IsSpace(inner) && (apart || mark != '_' && (!util.IsPunctRune(inner) || isWide(outer) || isWide(inner)))
	}
	operand := before < utf8.RuneSelf && util.IsAlphaNumeric(byte(before)) || before == ')' || before == ']' || before == '/'
	opens, closes = flanks(after, before) && !operand && after != '/' && (after != '.' || length > 1), flanks(before, after)
	switch {
	case mark == '~' && length != 2:
		return length, false, false
	case mark == '_' && length == 2:
		name := bytes.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz_")
		opens = opens && !bytes.HasSuffix(rest[:len(rest)-len(name)], []byte("__"))
	}
	return length, opens, closes
}

type emphasisMark byte

func (m emphasisMark) IsDelimiter(b byte) bool { return b == byte(m) }

func (emphasisMark) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	return opener.Char == closer.Char
}

func (m emphasisMark) OnMatch(length int) ast.Node {
	if m == '~' {
		return extended.NewStrikethrough()
	}
	return ast.NewEmphasis(length)
}
