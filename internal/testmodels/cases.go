package testmodels

import (
	"slices"
	"testing"

	"arclight/engine/quant"
)

// Projector is the data name of the tiny qwen35's tower, from llama.cpp's converter.
const Projector = "mmproj-qwen35.gguf"

// Case is a prompt and the greedy answer of transformers in float32.
type Case struct {
	Name         string
	Messages     []Message // empty if the prompt is Raw
	Raw          string    // given no chat template, but a BOS if the tokenizer adds one
	Think        *bool     // nil leaves it to the template
	VisionTokens int       // the most rows for a picture, 0 for the default
	Resized      bool      // a picture is resampled, here by Pillow, on its way to the tower

	Prompt []int32 // with a pad for each picture row
	Steps  []Step  // a real model's may end on its stop token
	Text   string  // the steps' tokens decoded, untrimmed and without special tokens

	// Drafts, for a model with a draft layer, are its three greedy guesses at what follows
	// Steps[0].Token, each fed back for the next. They come from transformers' layers.
	Drafts []Step

	RowsFile          string // see Rows
	RowStep, RowWidth int

	// LlamaCppGap is set for QuantisedNames, whose steps come from the
	// dequantised weights. It is how far llama.cpp, which rounds activations
	// to 8 bits, strays from those on the same file and tokens. It covers all
	// the file's cases without pictures, and is the same in each case.
	LlamaCppGap Gap
}

// Message is a turn of a chat. Its pictures come before its text.
type Message struct {
	Role, Text string
	Pictures   []string // names for Picture
}

// Step is one token of an answer.
type Step struct {
	Token int32
	Top   []Candidate // the ten likeliest, Token first
}

// Candidate is a token and its log-probability.
type Candidate struct {
	ID      int32
	LogProb float32
}

// Gap sums up the absolute differences between two runs' top-ten log-probabilities.
type Gap struct{ Largest, Mean float64 }

// Cases returns the recordings of "smollm2", "smolvlm", or one of TinyNames or QuantisedNames.
// Those of a tiny model hold for its Converted files too.
func Cases(t testing.TB, model string) []Case {
	t.Helper()
	return recorded[[]Case](t, "cases/"+model+".json")
}

// Rows returns every RowStep-th picture row of the prompt, counting from the
// first and through all its pictures, rounded to f16. It is nil without pictures.
func (c Case) Rows() [][]float32 {
	if c.RowsFile == "" {
		return nil
	}
	data := Data(c.RowsFile)
	values := make([]float32, len(data)/quant.F16.BlockBytes())
	quant.F16.Decode(values, data)
	return slices.Collect(slices.Chunk(values, c.RowWidth))
}

// PerplexityRun is llama-perplexity's result on PublicText, for SmolLM2 as
// weights.Quantise writes it in Q8_0.
//
// The text is tokenised with no BOS, and its start is cut into Chunks chunks
// of Context tokens. Each is read from an empty cache, and the logits at its
// positions Context/2 to Context-2 score the tokens that follow them: 255 of
// 512. Value is the exponential of the mean negative log-probability.
type PerplexityRun struct {
	Context, Chunks int
	Value           float64
	Tokens          []int32 // the Chunks×Context tokens, from llama.cpp's tokenizer
	TensorSHA256    string  // of the file's tensor data, joined in the order of their sorted names
}

// Perplexity returns llama.cpp's recorded run.
func Perplexity(t testing.TB) PerplexityRun {
	t.Helper()
	return recorded[PerplexityRun](t, "perplexity.json")
}
