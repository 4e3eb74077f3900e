package prompt

import (
	"strings"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"

	"arclight/engine/tokenizer"
)

// phase is where a stream stands in its reply.
type phase int

const (
	// undecided lasts while there is only white space: the model may yet open its reasoning.
	undecided phase = iota
	reasoning
	answering
	verbatim
)

// Stream turns a reply's tokens into text as they come: whole characters, the reasoning apart from the
// answer, and each of the two without white space at its ends.
type Stream struct {
	tokenizer *tokenizer.Tokenizer
	phase     phase
	// open and close are the tags' tokens. Where the vocabulary lacks them, the model spells the tags out.
	open, close int32
	spellsTags  bool

	partial []byte // the start of a character
	held    string // what may be the start of a spelt tag

	answer, thought trimmer
}

// NewStream starts the reply to r. A raw stream neither trims nor splits.
func NewStream(t *tokenizer.Tokenizer, r Rendered, raw bool) *Stream {
	s := &Stream{tokenizer: t}
	var hasOpen, hasClose bool
	s.open, hasOpen = t.ID(thinkOpen)
	s.close, hasClose = t.ID(thinkClose)
	s.spellsTags = !hasOpen || !hasClose
	if raw {
		s.phase = verbatim
	} else if r.Thinking {
		s.phase = reasoning
	}
	return s
}

// Push takes the next token, and returns what it adds to the answer and to the reasoning. Control tokens add nothing.
func (s *Stream) Push(id int32) (text, reasoning string) {
	if next, ok := s.phaseAfter(id); ok {
		text, reasoning = s.Flush()
		s.phase = next
		return text, reasoning
	}
	if s.tokenizer.IsControl(id) {
		return "", ""
	}
	s.partial = append(s.partial, s.tokenizer.Bytes(id)...)
	return s.route(false)
}

// Flush returns what was held back, once the reply has ended.
func (s *Stream) Flush() (text, reasoning string) { return s.route(true) }

// phaseAfter reports whether a token is a tag that counts here. Within the answer, tags are only text.
func (s *Stream) phaseAfter(id int32) (phase, bool) {
	if s.spellsTags || s.phase > reasoning {
		return s.phase, false
	}
	if id == s.close {
		return answering, true
	}
	return reasoning, id == s.open && (s.phase == undecided || !s.thought.started)
}

// route hands the characters that are complete to the part that they belong to.
func (s *Stream) route(final bool) (text, thought string) {
	piece := s.held + s.characters(final)
	s.held = ""
	mayBeTag := s.spellsTags && !final
	if s.phase == undecided {
		piece = strings.TrimLeftFunc(piece, unicode.IsSpace)
		switch {
		case piece == "" || mayBeTag && len(piece) < len(thinkOpen) && strings.HasPrefix(thinkOpen, piece):
			s.held = piece
			return "", ""
		case s.spellsTags && strings.HasPrefix(piece, thinkOpen):
			s.phase, piece = reasoning, piece[len(thinkOpen):]
		default:
			s.phase = answering
		}
	}
	switch s.phase {
	case verbatim:
		return piece, ""
	case answering:
		return s.answer.write(piece), ""
	}
	if before, after, found := strings.Cut(piece, thinkClose); found && s.spellsTags {
		s.phase = answering
		return s.answer.write(after), s.thought.write(before)
	}
	if i := strings.LastIndexByte(piece, '<'); mayBeTag && i >= 0 && strings.HasPrefix(thinkClose, piece[i:]) {
		piece, s.held = piece[:i], piece[i:]
	}
	return "", s.thought.write(piece)
}

// characters takes the whole characters out of s.partial. Bytes that can never be one become U+FFFD.
func (s *Stream) characters(final bool) string {
	valid := make([]byte, len("\uFFFD")*len(s.partial))
	// With that much room, the only error is an unfinished character, which waits for the next token.
	written, read, _ := xunicode.UTF8.NewDecoder().Transform(valid, s.partial, final)
	s.partial = append(s.partial[:0], s.partial[read:]...)
	return string(valid[:written])
}

// trimmer drops the white space at both ends of a text that comes in pieces.
type trimmer struct {
	started bool
	spaces  []byte // held until something follows them
}

func (t *trimmer) write(piece string) string {
	if !t.started {
		piece = strings.TrimLeftFunc(piece, unicode.IsSpace)
	}
	body := strings.TrimRightFunc(piece, unicode.IsSpace)
	trailing := piece[len(body):]
	if body != "" {
		body = string(t.spaces) + body
		t.started, t.spaces = true, t.spaces[:0]
	}
	t.spaces = append(t.spaces, trailing...)
	return body
}
