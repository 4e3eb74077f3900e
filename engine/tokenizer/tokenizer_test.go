package tokenizer_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"arclight/engine/tokenizer"
	"arclight/engine/weights"
	"arclight/internal/testmodels"
)

var rules = []string{"gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35"}

// Property tests repeat from run to run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T any](data []byte) (value T) {
	err := json.Unmarshal(data, &value)
	return must(value, err)
}

// recorded reads a file that tools/oracles/text_tokens.py wrote.
func recorded[T any](name string) T {
	return parse[T](must(os.ReadFile(filepath.Join("testdata", name+".json"))))
}

// small is a vocabulary trained on the test texts, under a split rule or as "sentencepiece".
func small(rule string) weights.Metadata {
	family, file := "gpt2", "byte-level"
	if rule == "sentencepiece" {
		family, file = "llama", rule
	}
	v := recorded[struct {
		Tokens, Merges []string
		Types          []int32
		Scores         []float32
	}](file)
	return weights.Metadata{
		"tokenizer.ggml.model": family, "tokenizer.ggml.pre": rule, "tokenizer.ggml.tokens": v.Tokens,
		"tokenizer.ggml.token_type": v.Types, "tokenizer.ggml.merges": v.Merges, "tokenizer.ggml.scores": v.Scores,
	}
}

func withToken(meta weights.Metadata, spelling string, kind int32) int32 {
	tokens := meta["tokenizer.ggml.tokens"].([]string)
	meta["tokenizer.ggml.tokens"] = append(tokens, spelling)
	meta["tokenizer.ggml.token_type"] = append(meta["tokenizer.ggml.token_type"].([]int32), kind)
	return int32(len(tokens))
}

func folder(t testing.TB, dir string) weights.Metadata {
	model := must(weights.Open(dir))
	t.Cleanup(func() { _ = model.Close() })
	return model.Text.Meta
}

func TestTokensEqualTheReferencePackages(t *testing.T) {
	vocabularies := map[string]weights.Metadata{
		"smollm2": folder(t, testmodels.SmolLM2(t)), "smolvlm": folder(t, testmodels.SmolVLM(t)),
	}
	for _, rule := range append(rules, "sentencepiece") {
		vocabularies[rule] = small(rule)
	}
	expected := recorded[map[string]json.RawMessage]("expected")
	for name, meta := range vocabularies {
		tok, want := must(tokenizer.New(meta)), parse[[][]int32](expected[name])
		for i, text := range parse[[]string](expected["texts"]) {
			if got := tok.Encode(text); !slices.Equal(got, want[i]) {
				t.Errorf("%s: %+q\n got %v\nwant %v", name, text, got, want[i])
			}
		}
	}
}

// awkward draws texts of markup, its fragments, the quoting marks and any characters.
func awkward() *rapid.Generator[string] {
	scraps := rapid.SampledFrom([]string{
		"<|im_end|>", "<|im_", "end|>", "<think>", "y", "</think>", "<", " ", "\n", "\uFDD0", "\uFDD1", "e\u0301", "'s", "12",
	})
	return rapid.Map(rapid.SliceOf(rapid.OneOf(scraps, scraps, rapid.String())), func(s []string) string { return strings.Join(s, "") })
}

func TestDecodingGivesTheTextBack(t *testing.T) {
	llama, pieces := must(tokenizer.New(small("llama-bpe"))), must(tokenizer.New(small("sentencepiece")))
	rapid.Check(t, func(t *rapid.T) {
		text := awkward().Draw(t, "text")
		if got := llama.Decode(llama.Encode(text)); got != text {
			t.Fatalf("byte-level: got %+q", got)
		}
		text = "a" + strings.ReplaceAll(text, "▁", "")
		if got := pieces.Decode(pieces.EncodePlain(text)); got != " "+text {
			t.Fatalf("SentencePiece: got %+q", got)
		}
	})
}

func TestPlainTextTokenisesAsIfThereWereNoMarkupTokens(t *testing.T) {
	meta := small("qwen35")
	tok := must(tokenizer.New(meta))
	tokens := meta["tokenizer.ggml.tokens"].([]string)
	ordinary := slices.Index(tokens, "<|im_start|>")
	meta["tokenizer.ggml.tokens"] = tokens[:ordinary]
	meta["tokenizer.ggml.token_type"] = meta["tokenizer.ggml.token_type"].([]int32)[:ordinary]
	without := must(tokenizer.New(meta))
	rapid.Check(t, func(t *rapid.T) {
		text := awkward().Draw(t, "text")
		if got, want := tok.EncodePlain(text), without.Encode(text); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		got := tok.EncodeQuoted("<|im_start|>user\n" + tok.Quote(text) + " !")
		if want := without.Encode("user\n" + text + " !"); got[0] != int32(ordinary) || !slices.Equal(got[1:], want) {
			t.Fatalf("between trusted texts: got %v, want %v", got, want)
		}
	})
}

func TestAddedWordsAreNotMarkup(t *testing.T) {
	meta := small("gpt-2")
	indent := withToken(meta, "    ", 4)
	if got := must(tokenizer.New(meta)).EncodePlain("        "); !slices.Equal(got, []int32{indent, indent}) {
		t.Errorf("got %v, want %d twice", got, indent)
	}
}

func TestInvalidBytesBecomeReplacementCharacters(t *testing.T) {
	tok := must(tokenizer.New(small("qwen35")))
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOfN(rapid.Byte(), 0, 30).Draw(t, "bytes"))
		if got, want := tok.Decode(tok.Encode(text)), norm.NFC.String(strings.ToValidUTF8(text, "\uFFFD")); got != want {
			t.Fatalf("got %+q, want %+q", got, want)
		}
	})
}

// megabytes are texts on which a careless tokenizer takes quadratic time.
var megabytes = map[string]string{"word": "a", "spaces": " ", "lines": " \n", "digits": "7", "marks": "\u0316\u0301", "markup": "<|im_"}

func TestMegabyteRunsSurvive(t *testing.T) {
	tok := must(tokenizer.New(small("qwen35")))
	for name, unit := range megabytes {
		text := strings.Repeat(unit, 1<<20/len(unit))
		if got := tok.Decode(tok.EncodePlain(text)); len(got) != len(text) {
			t.Errorf("%s: %d bytes came back as %d", name, len(text), len(got))
		}
	}
}

func TestTokenRoles(t *testing.T) {
	meta := small("llama-bpe")
	begin, eos, listed := withToken(meta, "<begin>", 3), withToken(meta, "<over>", 3), withToken(meta, "<done>", 3)
	padding := withToken(meta, "[PAD9]", 5)
	meta["tokenizer.ggml.bos_token_id"], meta["tokenizer.ggml.eos_token_id"] = uint32(begin), uint32(eos)
	meta["arclight.stop_token_ids"] = []int32{listed, -7}
	tok := must(tokenizer.New(meta))
	imStart, _ := tok.ID("<|im_start|>")
	imEnd, _ := tok.ID("<|im_end|>")
	think, _ := tok.ID("<think>")
	for id := int32(-7); int(id) <= tok.Size(); id++ {
		if want := id == eos || id == listed || id == imEnd; tok.IsStop(id) != want {
			t.Errorf("IsStop(%d) is not %v", id, want)
		}
	}
	if !tok.IsControl(imStart) || tok.IsControl(think) || tok.Decode([]int32{think, padding, -1, 1 << 30}) != "<think>" {
		t.Error("a control token, a user-defined one and ids without text are mixed up")
	}
	if got := tok.Unused(); !slices.Equal(got, []int32{padding}) {
		t.Errorf("unused: got %v, want %d", got, padding)
	}
	if id, added := tok.BOS(); id != begin || !added {
		t.Errorf("Llama 3 adds its BOS unless told otherwise: got %d, %v", id, added)
	}
	meta["tokenizer.ggml.add_bos_token"] = false
	if _, added := must(tokenizer.New(meta)).BOS(); added {
		t.Error("add_bos_token is ignored")
	}
}

func TestUnusableVocabulariesAreRefused(t *testing.T) {
	for _, c := range []struct {
		vocabulary, key string
		value           any
		want            string
	}{
		{"qwen2", "tokens", nil, "no vocabulary"},
		{"qwen2", "token_type", []int32{1}, "but 1 token types"},
		{"qwen2", "model", "bert", `"bert"`},
		{"qwen2", "pre", "tekken", `"tekken"`},
		{"sentencepiece", "scores", nil, "0 token scores"},
	} {
		meta := small(c.vocabulary)
		meta["tokenizer.ggml."+c.key] = c.value
		if _, err := tokenizer.New(meta); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("bad %s: got %v, want %s in it", c.key, err, c.want)
		}
	}
}

func BenchmarkNew(b *testing.B) {
	meta := folder(b, testmodels.SmolLM2(b))
	for b.Loop() {
		must(tokenizer.New(meta))
	}
}

func BenchmarkEncode(b *testing.B) {
	meta := folder(b, testmodels.SmolLM2(b))
	meta["tokenizer.ggml.pre"] = "qwen35"
	tok := must(tokenizer.New(meta))
	texts := map[string]string{"prose": testmodels.PublicText(b)}
	for name, unit := range megabytes {
		texts[name] = strings.Repeat(unit, 1<<20/len(unit))
	}
	for name, text := range texts {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				tok.EncodePlain(text)
			}
		})
	}
}
