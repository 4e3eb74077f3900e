package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"arclight/engine/weights"
)

// splitRule is how a family cuts text into words, across which nothing merges.
type splitRule struct {
	// pattern matches every word, and leaves nothing between them.
	pattern string
	nfc     bool
	// wholeWords takes a word that is a token as it is, whatever the merges would make of it.
	wholeWords bool
	addsBOS    bool
}

const (
	contractions = `'s|'t|'re|'ve|'m|'ll|'d`
	// Unicode's case folding makes the long s one more s, which regexp2's does not.
	anyCaseContractions = `(?i:` + contractions + `)|'ſ`
	linesAndSpaces      = `\s*[\r\n]+|\s+(?!\S)|\s+`
)

// splitRules is keyed by tokenizer.ggml.pre.
var splitRules = map[string]splitRule{
	"gpt-2": {pattern: contractions + `| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`},
	// SmolLM cuts at every digit before it applies GPT-2's rule, so spaces before a digit count as final ones.
	"smollm": {pattern: contractions + `| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+`},
	"llama-bpe": {
		pattern:    anyCaseContractions + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + linesAndSpaces,
		wholeWords: true, addsBOS: true,
	},
	"qwen2": {
		pattern: anyCaseContractions + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + linesAndSpaces,
		nfc:     true,
	},
	"qwen35": {
		pattern: anyCaseContractions + `|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + linesAndSpaces,
		nfc:     true,
	},
}

// ruleAliases holds the other names that converters give those rules. Old files have none.
var ruleAliases = map[string]string{
	"": "gpt-2", "default": "gpt-2", "llama3": "llama-bpe", "llama-v3": "llama-bpe", "deepseek-r1-qwen": "qwen2",
}

// A byte-level vocabulary spells each byte as a printable character: itself if it is one, else the next free from U+0100.
var letterOfByte, byteOfLetter = byteAlphabet()

func byteAlphabet() (letters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	free := rune(0x100)
	for b := range rune(256) {
		letters[b] = b
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			letters[b] = free
			free++
		}
		bytes[letters[b]] = byte(b)
	}
	return letters, bytes
}

// byteLevel is the BPE of GPT-2, Llama 3, Qwen and SmolLM.
type byteLevel struct {
	splitRule
	vocabulary *Tokenizer
	words      *regexp2.Regexp
	byteIDs    [256]int32
	merges     mergeTable
}

func newByteLevel(meta weights.Metadata, t *Tokenizer) (*byteLevel, error) {
	name, _ := meta.String(keyPrefix + "pre")
	rule, ok := splitRules[cmp.Or(ruleAliases[name], name)]
	if !ok {
		return nil, fmt.Errorf("the model splits text by the rule %q, which Arclight does not have; choose a Qwen, Llama or SmolLM model", name)
	}
	merges, _ := meta.Strings(keyPrefix + "merges")
	s := &byteLevel{
		splitRule: rule, vocabulary: t, merges: make(mergeTable, len(merges)),
		words: regexp2.MustCompile(rule.pattern, regexp2.OptionMaxBacktrackingStackSize(-1)),
	}
	for b, letter := range letterOfByte {
		if s.byteIDs[b], ok = t.ordinary[string(letter)]; !ok {
			s.byteIDs[b] = none
		}
	}
	for rank, pair := range merges {
		left, right, _ := strings.Cut(pair, " ")
		if id, ok := t.ordinary[left+right]; ok {
			t.addMerge(s.merges, left, right, merge{int32(rank), id})
		}
	}
	return s, nil
}

// addMerge records that left and right become one token, if both are tokens themselves.
func (t *Tokenizer) addMerge(merges mergeTable, left, right string, m merge) {
	if leftID, ok := t.ordinary[left]; ok {
		if rightID, ok := t.ordinary[right]; ok {
			merges[pairOf(leftID, rightID)] = m
		}
	}
}

func (s *byteLevel) encode(ids []int32, text string, m *merger) []int32 {
	if s.nfc {
		text = nfc(text)
	}
	words, _ := s.words.FindAllStringIndex(text, -1) // it fails only on a time or stack limit, and has neither
	for _, span := range words {
		word := text[span[0]:span[1]]
		if id, ok := s.wholeWord(word); ok {
			ids = append(ids, id)
			continue
		}
		for i := range len(word) {
			// SmolLM lacks a few control characters, and its own tokenizer drops them too.
			if id := s.byteIDs[word[i]]; id != none {
				m.add(id)
			}
		}
		ids = m.finish(ids, s.merges)
	}
	return ids
}

func (s *byteLevel) wholeWord(word string) (int32, bool) {
	if !s.wholeWords {
		return 0, false
	}
	spelling := make([]byte, 0, 64)
	for i := range len(word) {
		spelling = utf8.AppendRune(spelling, letterOfByte[word[i]])
	}
	id, ok := s.vocabulary.ordinary[string(spelling)]
	return id, ok
}

func (s *byteLevel) bytes(id int32) []byte {
	spelling := s.vocabulary.spellings[id]
	bytes := make([]byte, 0, len(spelling))
	for _, letter := range spelling {
		b, ok := byteOfLetter[letter]
		if !ok {
			return []byte(spelling)
		}
		bytes = append(bytes, b)
	}
	return bytes
}
