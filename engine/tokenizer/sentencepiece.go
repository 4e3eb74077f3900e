package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"arclight/engine/weights"
)

// visibleSpace is how SentencePiece spells a space.
const visibleSpace = "▁"

// sentencePiece is the BPE of Llama 2 and Mistral. It merges characters, with no cut into words, into
// whichever token has the best score, and spells a character that it lacks by its bytes.
type sentencePiece struct {
	vocabulary *Tokenizer
	// prefix goes before each stretch of text between added tokens.
	prefix    string
	byteIDs   [256]int32
	byteOfIDs map[int32]byte
	merges    mergeTable
}

func newSentencePiece(meta weights.Metadata, t *Tokenizer) (*sentencePiece, error) {
	scores, _ := meta.Floats(keyPrefix + "scores")
	if len(scores) != t.Size() {
		return nil, fmt.Errorf("the model has %d tokens but %d token scores; download or convert it again", t.Size(), len(scores))
	}
	s := &sentencePiece{vocabulary: t, prefix: visibleSpace, byteOfIDs: map[int32]byte{}, merges: mergeTable{}}
	if wanted, ok := meta.Bool(keyPrefix + "add_space_prefix"); ok && !wanted {
		s.prefix = ""
	}
	for b := range s.byteIDs {
		id, ok := t.ordinary[fmt.Sprintf("<0x%02X>", b)]
		if !ok {
			return nil, fmt.Errorf("the model's SentencePiece vocabulary has no token for the byte %d; choose a model with byte fallback", b)
		}
		s.byteIDs[b], s.byteOfIDs[id] = id, byte(b)
	}
	ascending := slices.Sorted(slices.Values(scores))
	for spelling, id := range t.ordinary {
		if t.types[id] == typeByte {
			continue
		}
		worse, _ := slices.BinarySearch(ascending, scores[id])
		for cut := range spelling {
			t.addMerge(s.merges, spelling[:cut], spelling[cut:], merge{int32(len(scores) - worse), id})
		}
	}
	return s, nil
}

func (s *sentencePiece) encode(ids []int32, text string, m *merger) []int32 {
	for text = s.prefix + strings.ReplaceAll(text, " ", visibleSpace); text != ""; {
		_, size := utf8.DecodeRuneInString(text)
		if id, ok := s.vocabulary.ordinary[text[:size]]; ok {
			m.add(id)
		} else {
			for i := range size {
				m.add(s.byteIDs[text[i]])
			}
		}
		text = text[size:]
	}
	return m.finish(ids, s.merges)
}

func (s *sentencePiece) bytes(id int32) []byte {
	if b, ok := s.byteOfIDs[id]; ok {
		return []byte{b}
	}
	return []byte(strings.ReplaceAll(s.vocabulary.spellings[id], visibleSpace, " "))
}
