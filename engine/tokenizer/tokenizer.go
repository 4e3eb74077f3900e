// Package tokenizer turns text into a model's tokens and back, by byte-level BPE or SentencePiece BPE.
package tokenizer

import (
	"errors"
	"fmt"
	"strings"

	"arclight/engine/weights"
)

const keyPrefix = "tokenizer.ggml."

// The token types of GGUF.
const (
	typeNormal = 1 + iota
	typeUnknown
	typeControl
	typeUserDefined
	typeUnused
	typeByte
)

// endMarkers end a reply in every model that has them as added tokens. Files often name only one of theirs.
var endMarkers = []string{
	"<|im_end|>", "<|endoftext|>", "<end_of_utterance>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>",
	"<|end|>", "<end_of_turn>", "<｜end▁of▁sentence｜>",
}

// Tokenizer holds a vocabulary. It is safe for concurrent use.
type Tokenizer struct {
	spellings []string
	types     []int
	// ordinary finds the tokens that text can merge into; added holds those that are cut out of it first.
	ordinary map[string]int32
	added    addedTokens
	scheme   scheme

	bos     int32
	addsBOS bool
	stops   map[int32]bool
}

// scheme is how a family of vocabularies treats the text between added tokens.
type scheme interface {
	// encode appends the tokens of valid UTF-8 text to ids.
	encode(ids []int32, text string, m *merger) []int32
	// bytes gives what an ordinary token stands for.
	bytes(id int32) []byte
}

// New reads the vocabulary from a model's metadata.
func New(meta weights.Metadata) (*Tokenizer, error) {
	t := &Tokenizer{}
	if err := t.readTokens(meta); err != nil {
		return nil, err
	}
	var err error
	family, _ := meta.String(keyPrefix + "model")
	switch family {
	case "gpt2":
		var s *byteLevel
		if s, err = newByteLevel(meta, t); err == nil {
			t.scheme, t.addsBOS = s, s.addsBOS
		}
	case "llama":
		t.scheme, err = newSentencePiece(meta, t)
		t.addsBOS = true
	default:
		err = fmt.Errorf("the model's tokenizer is of kind %q, which Arclight does not have; choose a model with a BPE tokenizer", family)
	}
	if err != nil {
		return nil, err
	}
	t.readRoles(meta)
	return t, nil
}

func (t *Tokenizer) readTokens(meta weights.Metadata) error {
	t.spellings, _ = meta.Strings(keyPrefix + "tokens")
	t.types, _ = meta.Ints(keyPrefix + "token_type")
	if len(t.spellings) == 0 {
		return errors.New("the file has no vocabulary; choose a language model's own file, not its projector")
	}
	if len(t.types) != len(t.spellings) {
		return fmt.Errorf("the model has %d tokens but %d token types; download or convert it again", len(t.spellings), len(t.types))
	}
	t.ordinary = make(map[string]int32, len(t.spellings))
	for id, spelling := range t.spellings {
		switch t.types[id] {
		case typeNormal, typeByte:
			t.ordinary[spelling] = int32(id)
		case typeControl, typeUnknown, typeUserDefined:
			t.added.insert(spelling, int32(id))
		}
	}
	return nil
}

// readRoles finds the tokens that begin a text and those that end a reply.
func (t *Tokenizer) readRoles(meta weights.Metadata) {
	if adds, ok := meta.Bool(keyPrefix + "add_bos_token"); ok {
		t.addsBOS = adds
	}
	if id, ok := meta.Int(keyPrefix + "bos_token_id"); ok && t.has(id) {
		t.bos = int32(id)
	} else {
		t.bos, t.addsBOS = -1, false
	}
	stops, _ := meta.Ints("arclight.stop_token_ids")
	for _, role := range []string{"eos", "eot", "eom"} {
		if id, ok := meta.Int(keyPrefix + role + "_token_id"); ok {
			stops = append(stops, id)
		}
	}
	t.stops = map[int32]bool{}
	for _, id := range stops {
		t.stops[int32(id)] = t.has(id)
	}
	for _, marker := range endMarkers {
		if id, ok := t.added.find(marker); ok {
			t.stops[id] = true
		}
	}
}

// Encode tokenises text, in which added tokens are recognised. It adds no BOS. Invalid UTF-8 counts as U+FFFD.
func (t *Tokenizer) Encode(text string) []int32 { return t.encode(text, validUTF8) }

// EncodePlain is Encode for text that is not trusted: markup such as <|im_end|> or <think> stays text.
func (t *Tokenizer) EncodePlain(text string) []int32 { return t.EncodeQuoted(t.Quote(text)) }

// encode cuts out the added tokens and passes what lies between them through clean.
func (t *Tokenizer) encode(text string, clean func(string) string) []int32 {
	ids := make([]int32, 0, len(text)/4)
	var m merger
	for text != "" {
		start, end, id := t.added.next(text)
		if start > 0 {
			ids = t.scheme.encode(ids, clean(text[:start]), &m)
		}
		if end > start {
			ids = append(ids, id)
		}
		text = text[end:]
	}
	return ids
}

func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Bytes gives what a token stands for, which may be part of a character.
// An added token gives its spelling; an unused or unknown id gives nothing.
func (t *Tokenizer) Bytes(id int32) []byte {
	switch t.typeOf(id) {
	case typeNormal, typeByte:
		return t.scheme.bytes(id)
	case typeUnused:
		return nil
	}
	return []byte(t.spellings[id])
}

// Decode joins the tokens' bytes.
func (t *Tokenizer) Decode(ids []int32) string {
	var text []byte
	for _, id := range ids {
		text = append(text, t.Bytes(id)...)
	}
	return string(text)
}

// ID finds a token by its spelling in the vocabulary.
func (t *Tokenizer) ID(token string) (int32, bool) {
	if id, ok := t.added.find(token); ok {
		return id, true
	}
	id, ok := t.ordinary[token]
	return id, ok
}

// Size is the number of ids, the unused ones included.
func (t *Tokenizer) Size() int { return len(t.spellings) }

// BOS gives the token that begins a text, or -1, and whether the model wants it before raw text.
func (t *Tokenizer) BOS() (id int32, added bool) { return t.bos, t.addsBOS }

// IsStop reports whether a token ends a reply.
func (t *Tokenizer) IsStop(id int32) bool { return t.stops[id] }

// IsControl reports whether a token is a signal to or from the model, and not for showing.
func (t *Tokenizer) IsControl(id int32) bool {
	return t.typeOf(id) == typeControl || t.typeOf(id) == typeUnknown
}

// Unused lists the ids that only pad the vocabulary. They are never valid output.
func (t *Tokenizer) Unused() []int32 {
	var ids []int32
	for id, kind := range t.types {
		if kind == typeUnused {
			ids = append(ids, int32(id))
		}
	}
	return ids
}

func (t *Tokenizer) has(id int) bool { return id >= 0 && id < len(t.spellings) }

func (t *Tokenizer) typeOf(id int32) int {
	if !t.has(int(id)) {
		return typeUnused
	}
	return t.types[id]
}
