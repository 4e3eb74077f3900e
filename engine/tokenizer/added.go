package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// Quoting breaks a spelling with a noncharacter, which Unicode sets aside for such internal use.
// A text's own copies of it are escaped with a second one.
const (
	quoteMark   = "\uFDD0"
	escapedMark = quoteMark + "\uFDD1"
)

var unquoter = strings.NewReplacer(escapedMark, quoteMark, quoteMark, "")

// Quote hides the markup tokens in untrusted text, so that it can be joined with trusted text, or pass
// through a chat template, and still be plain text to EncodeQuoted. Other text is unchanged.
func (t *Tokenizer) Quote(text string) string {
	text = strings.ReplaceAll(validUTF8(text), quoteMark, escapedMark)
	var quoted strings.Builder
	for {
		start, end, id := t.added.next(text)
		if start == end {
			return quoted.String() + text
		}
		// Going on from the second character finds the tokens that overlap this one too.
		_, first := utf8.DecodeRuneInString(text[start:])
		quoted.WriteString(text[:start+first])
		if t.isMarkup(id) {
			quoted.WriteString(quoteMark)
		}
		text = text[start+first:]
	}
}

// EncodeQuoted is Encode for text of which some parts came from Quote.
func (t *Tokenizer) EncodeQuoted(text string) []int32 {
	return t.encode(text, func(plain string) string { return validUTF8(unquoter.Replace(plain)) })
}

// isMarkup tells added tokens that instruct the model, such as <think>, from added words and runs of spaces.
func (t *Tokenizer) isMarkup(id int32) bool {
	return t.IsControl(id) || strings.ContainsAny(t.spellings[id], "<[")
}

// addedTokens is a trie of spellings, by byte.
type addedTokens struct {
	starts [256]bool
	edges  map[edge]int32 // to a node; the root is 0
	ids    map[int32]int32
}

type edge struct {
	node int32
	by   byte
}

func (a *addedTokens) insert(spelling string, id int32) {
	if spelling == "" {
		return
	}
	if a.edges == nil {
		a.edges, a.ids = map[edge]int32{}, map[int32]int32{}
	}
	a.starts[spelling[0]] = true
	var node int32
	for i := range len(spelling) {
		step := edge{node, spelling[i]}
		if node = a.edges[step]; node == 0 {
			node = int32(len(a.edges) + 1)
			a.edges[step] = node
		}
	}
	a.ids[node] = id
}

// longest finds the longest token that text starts with. Without one, length is 0.
func (a *addedTokens) longest(text string) (id int32, length int) {
	var node int32
	for i := range len(text) {
		if node = a.edges[edge{node, text[i]}]; node == 0 {
			break
		}
		if found, ok := a.ids[node]; ok {
			id, length = found, i+1
		}
	}
	return id, length
}

// next finds the first token in text. Without one, start and end are the text's length.
func (a *addedTokens) next(text string) (start, end int, id int32) {
	for i := range len(text) {
		if a.starts[text[i]] {
			if id, length := a.longest(text[i:]); length > 0 {
				return i, i + length, id
			}
		}
	}
	return len(text), len(text), 0
}

func (a *addedTokens) find(spelling string) (int32, bool) {
	id, length := a.longest(spelling)
	return id, length > 0 && length == len(spelling)
}
