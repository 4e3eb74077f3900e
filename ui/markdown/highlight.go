package markdown

import (
	"image/color"
	"strings"

	// The first major version builds a lexer when it is first used. The second reads all of them as any command starts.
	"github.com/alecthomas/chroma"
	"github.com/alecthomas/chroma/lexers"
)

// Listings are coloured in sections, and only those in view. A growing one is coloured again for each frame.
const (
	sectionBytes        = 6 << 10
	growingSectionBytes = 400
)

type tone uint8

const (
	plainTone tone = iota
	keywordTone
	stringTone
	numberTone
	commentTone
	functionTone
	typeTone
	removedTone
)

// tones gives each colour for light and then dark, as 0xRRGGBB.
var tones = [...][2]uint32{
	keywordTone:  {0x8a2fc2, 0xcf9bff},
	stringTone:   {0x17753f, 0x8fd9a0},
	numberTone:   {0xa84e00, 0xf5b173},
	commentTone:  {0x687084, 0x8d95aa},
	functionTone: {0x2450c8, 0x8ab4ff},
	typeTone:     {0x08707e, 0x6fd2de},
	removedTone:  {0xc22b2b, 0xff8d85},
}

func (t tone) color(dark bool) color.Color {
	rgb := tones[t][0]
	if dark {
		rgb = tones[t][1]
	}
	return color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}
}

func toneOf(t chroma.TokenType) tone {
	switch t {
	case chroma.KeywordType, chroma.NameClass, chroma.NameBuiltin, chroma.NameAttribute, chroma.NameVariable, chroma.NameException:
		return typeTone
	case chroma.NameFunction, chroma.NameFunctionMagic, chroma.NameTag, chroma.NameDecorator, chroma.GenericHeading, chroma.GenericSubheading:
		return functionTone
	case chroma.KeywordConstant, chroma.NameConstant:
		return numberTone
	case chroma.CommentPreproc, chroma.OperatorWord:
		return keywordTone
	case chroma.GenericInserted, chroma.CommentPreprocFile:
		return stringTone
	case chroma.GenericDeleted:
		return removedTone
	}
	switch {
	case t.InCategory(chroma.Keyword):
		return keywordTone
	case t.InCategory(chroma.Comment):
		return commentTone
	case t.InSubCategory(chroma.LiteralString):
		return stringTone
	case t.InSubCategory(chroma.LiteralNumber):
		return numberTone
	}
	return plainTone
}

// sectionLength ends a section after at least size bytes, if it can at a line outside long strings and comments.
func sectionLength(text string, size int) int {
	length, quotes, comments := 0, 0, 0
	for line := range strings.Lines(text[:min(len(text), 3*size)]) {
		if length >= size && quotes%2 == 0 && comments <= 0 || length > 0 && length+len(line) == 3*size {
			break
		}
		length += len(line)
		quotes += strings.Count(line, `"""`) + strings.Count(line, "`")
		comments += strings.Count(line, "/*") - strings.Count(line, "*/")
	}
	return length
}

type section struct{ language, text string }

// tones has one for each byte.
func (s section) tones() []tone {
	all := make([]tone, len(s.text))
	name, _, _ := strings.Cut(s.language, " ")
	lexer := lexers.Get(name)
	if lexer == nil {
		return all
	}
	// Line ends are left alone, so that tokens keep their places.
	next, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, s.text+"\n")
	if err != nil {
		return all
	}
	for rest, token := all, next(); token != chroma.EOF && len(rest) > 0; token = next() {
		t, n := toneOf(token.Type), min(len(token.Value), len(rest))
		for i := range n {
			rest[i] = t
		}
		rest = rest[n:]
	}
	return all
}

// highlighter remembers the sections of this drawing and the one before.
type highlighter struct{ recent, older map[section][]tone }

func (h *highlighter) begin() { h.older, h.recent = h.recent, map[section][]tone{} }

// tones colours the bytes of a listing from one offset to another.
func (h *highlighter) tones(b *block, from, to int) []tone {
	all := make([]tone, to-from)
	if b.language == "" {
		return all
	}
	text, size := b.cells[0].text, sectionBytes
	if b.growing {
		size = growingSectionBytes
	}
	for start := 0; start < to; {
		s := section{b.language, text[start : start+sectionLength(text[start:], size)]}
		if start+len(s.text) > from {
			known := h.older[s]
			if known == nil {
				known = s.tones()
			}
			h.recent[s] = known
			copy(all[max(start-from, 0):], known[max(from-start, 0):])
		}
		start += len(s.text)
	}
	return all
}
