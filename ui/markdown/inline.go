package markdown

import (
	"bytes"
	"net/url"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extended "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"arclight/ui/markdown/tex"
)

type style uint8

const (
	bold style = 1 << iota
	italic
	struck
	code
	// displayed is maths on a line of its own.
	displayed
)

// span is a stretch of prose in one style. It begins where the one before ends.
type span struct {
	end   int
	style style
	link  *url.URL
	// maths is drawn in place of the text, which is its source.
	maths *tex.Piece
}

// prose is the text of a paragraph, heading, cell or listing, as it is copied. The text and spans never change.
type prose struct {
	text  string
	spans []span
	// lines is the latest wrapping, and wrapped what it was made for.
	lines   []line
	wrapped wrapping
}

func verbatim(text string) *prose { return &prose{text: text, spans: []span{{end: len(text)}}} }

func join(parts []*prose) *prose {
	if len(parts) == 1 {
		return parts[0]
	}
	var all strings.Builder
	var spans []span
	for _, part := range parts {
		for _, s := range part.spans {
			s.end += all.Len()
			spans = append(spans, s)
		}
		all.WriteString(part.text)
	}
	return &prose{text: all.String(), spans: spans}
}

// Neither parser knows HTML or link definitions, so both stay text.
var inlineParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(util.Prioritized(anyIndent{parser.NewParagraphParser()}, 0)),
		parser.WithInlineParsers(inOrder(
			parser.NewCodeSpanParser(), mathsParser{}, parser.NewLinkParser(), parser.NewAutoLinkParser(), emphasisParser{},
			extension.NewLinkifyParser(extension.WithLinkifyURLRegexp(bareAddress())),
		)...))
})

func inOrder(parsers ...any) (list []util.PrioritizedValue) {
	for i, p := range parsers {
		list = append(list, util.Prioritized(p, i))
	}
	return list
}

// openable is nil unless the address is one that a click may open.
func openable(address string) *url.URL {
	link, err := url.Parse(address)
	if err == nil && (link.Scheme == "mailto" || link.Host != "" && (link.Scheme == "http" || link.Scheme == "https")) {
		return link
	}
	return nil
}

func parseInline(source string) *prose {
	if !strings.ContainsAny(source, "*_~`[<$\\&@") && !strings.Contains(source, "://") && !strings.Contains(source, "www.") {
		return verbatim(source)
	}
	w := inlineWriter{source: []byte(source)}
	w.children(inlineParser().Parse(text.NewReader(w.source)), span{})
	w.write([]byte(source[len(strings.TrimRight(source, " \n")):]), span{})
	return &prose{text: string(w.text), spans: w.spans}
}

// inlineWriter flattens goldmark's tree into spans.
type inlineWriter struct {
	source, text []byte
	spans        []span
}

func (w *inlineWriter) write(text []byte, s span) {
	last := len(w.spans) - 1
	if last >= 0 && w.spans[last].style&displayed != 0 && s.style&displayed == 0 {
		if text = bytes.TrimLeft(text, " "); len(text) > 0 && text[0] != '\n' {
			text = append([]byte{'\n'}, text...)
		}
	}
	if len(text) == 0 {
		return
	}
	w.text = append(w.text, text...)
	s.end = len(w.text)
	if last >= 0 && w.spans[last].style == s.style && w.spans[last].link == s.link && w.spans[last].maths == s.maths {
		w.spans = w.spans[:last]
	}
	w.spans = append(w.spans, s)
}

func (w *inlineWriter) children(parent ast.Node, s span) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		w.node(n, s)
	}
}

func (w *inlineWriter) node(node ast.Node, s span) {
	switch n := node.(type) {
	case *ast.Text:
		value := n.Value(w.source)
		if !n.IsRaw() {
			value = resolve(value)
		}
		w.write(value, s)
		// Every line break is kept, so a backslash before one is no mark but, say, the end of a path.
		if n.HardLineBreak() && w.source[n.Segment.Stop] == '\\' {
			w.write([]byte{'\\'}, s)
		}
		if n.SoftLineBreak() || n.HardLineBreak() {
			w.write([]byte{'\n'}, s)
		}
	case *ast.CodeSpan:
		s.style |= code
	case *ast.Emphasis:
		s.style |= [...]style{1: italic, 2: bold}[n.Level]
	case *extended.Strikethrough:
		s.style |= struck
	case *ast.AutoLink:
		address := string(n.URL(w.source))
		if n.AutoLinkType == ast.AutoLinkEmail {
			address = "mailto:" + address
		}
		label := n.Label(w.source)
		// The label is a part of the source, whose capacity tells where it ends.
		end := cap(w.source) - cap(label) + len(label)
		start := end - len(label)
		if s.link = openable(address); s.link == nil && start > 0 && w.source[start-1] == '<' {
			label = w.source[start-1 : min(end+1, len(w.source))]
		}
		w.write(label, s)
	case *ast.Link:
		w.link(n, "[", n.Destination, n.Title, s)
		return
	case *ast.Image:
		w.link(n, "![", n.Destination, n.Title, s)
		return
	case *mathsNode:
		w.maths(n, s)
	}
	w.children(node, s)
}

// resolve undoes escapes and entities, each once.
func resolve(value []byte) []byte {
	if !bytes.ContainsAny(value, `\&`) {
		return value
	}
	var out []byte
	for i, part := range bytes.Split(value, []byte(`\&`)) {
		if i > 0 {
			out = append(out, '&')
		}
		out = append(out, util.ResolveEntityNames(util.ResolveNumericReferences(util.UnescapePunctuations(part)))...)
	}
	return out
}

// link writes a link or an image. One that cannot be opened may be none at all, as in calls[0](x), and stays as typed.
func (w *inlineWriter) link(n ast.Node, opener string, address, title []byte, s span) {
	linked := s
	linked.link = openable(string(resolve(address)))
	if len(title) > 0 {
		title = []byte(` "` + string(title) + `"`)
	}
	switch {
	case linked.link == nil:
		w.write([]byte(opener), s)
		w.children(n, s)
		w.write([]byte("]("+string(address)+string(title)+")"), s)
	case !n.HasChildren():
		w.write(address, linked)
	case opener == "[":
		w.children(n, linked)
	default:
		w.children(n, s)
		w.write([]byte(" ("), s)
		w.write(address, linked)
		w.write([]byte(")"), s)
	}
}

func (w *inlineWriter) maths(n *mathsNode, s span) {
	pieces := tex.Typeset(string(n.source[n.mark:len(n.source)-n.mark]), n.display)
	if len(pieces) == 0 {
		w.write(n.source, s)
		return
	}
	if n.display {
		if len(w.text) > 0 && w.text[len(w.text)-1] != '\n' {
			w.write([]byte{'\n'}, s)
		}
		s.style |= displayed
	}
	start := 0
	for i := range pieces {
		end := n.mark + pieces[i].End
		if i == len(pieces)-1 {
			end = len(n.source)
		}
		s.maths = &pieces[i]
		w.write(n.source[start:end], s)
		start = end
	}
}
