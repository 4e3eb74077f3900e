package weights_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"arclight/engine/quant"
	"arclight/engine/weights"
	"arclight/internal/testmodels"
)

// relativeError is the rms of the difference over the rms of want.
func relativeError(got, want []float32) float64 {
	var difference, size float64
	for i, value := range want {
		difference += float64((got[i] - value) * (got[i] - value))
		size += float64(value * value)
	}
	return math.Sqrt(difference / size)
}

func quantise(t *testing.T, source *weights.Model, kind quant.Type) (text, projector *weights.File) {
	t.Helper()
	dir := t.TempDir()
	textPath, projectorPath := filepath.Join(dir, "text.gguf"), filepath.Join(dir, "mmproj.gguf")
	var fractions []float64
	check(t, weights.Quantise(t.Context(), source, kind, textPath, projectorPath, func(f float64) { fractions = append(fractions, f) }))
	if !slices.IsSorted(fractions) || fractions[len(fractions)-1] != 1 {
		t.Errorf("the progress was %v", fractions)
	}
	if source.Projector != nil {
		projector = openGGUF(t, projectorPath)
	}
	return open(t, textPath).Text, projector
}

func TestQuantiseKeepsTheModel(t *testing.T) {
	source := open(t, testmodels.Tiny(t, "qwen35"))
	for kind, most := range map[quant.Type]float64{quant.F32: 0, quant.F16: 0, quant.BF16: 0, quant.Q8_0: 0.007, quant.Q6K: 0.025, quant.Q5K: 0.045, quant.Q4K: 0.09} {
		text, projector := quantise(t, source, kind)
		wantKeys(t, text.Meta, source.Text.Meta)
		wantKeys(t, projector.Meta, source.Projector.Meta)
		wantTensors(t, projector, source.Projector)
		for _, name := range source.Text.Names() {
			if loss := relativeError(values(t, text, name), values(t, source.Text, name)); !(loss <= most) {
				t.Errorf("%s: %s is off by %.4f", kind, name, loss)
			}
		}
	}
}

func types(f *weights.File) map[string]quant.Type {
	kinds := map[string]quant.Type{}
	for _, tensor := range f.Stored() {
		kinds[tensor.Name] = tensor.Type
	}
	return kinds
}

func TestQuantiseChoosesLlamaCppsTypes(t *testing.T) {
	text, _ := quantise(t, open(t, testmodels.Tiny(t, "qwen35")), quant.Q4K)
	got := types(text)
	for name, want := range types(open(t, testmodels.DataPath(t, "qwen35-Q4_K.gguf")).Text) {
		if got[name] != want {
			t.Errorf("%s is %s, want %s", name, got[name], want)
		}
	}
}

func TestRowsThatFitNoBlockFallBack(t *testing.T) {
	meta := with(llamaKeys, weights.Metadata{"general.alignment": uint32(32), "split.count": uint16(1)})
	source := write(t, t.TempDir(), "m.gguf", weights.GGUFBytes(meta, counting("a", 512, 2), counting("b", 96, 2), counting("c", 40, 2)))
	text, _ := quantise(t, open(t, source), quant.Q5K)
	if got := fmt.Sprint(types(text)); got != "map[a:Q5_K b:Q8_0 c:F16]" {
		t.Errorf("got %s", got)
	}
	wantKeys(t, text.Meta, weights.Metadata{"general.alignment": nil, "split.count": nil, "general.file_type": uint32(17)})
}

// The recorded perplexity holds only for these very bytes.
func TestSmolLM2InQ8IsWhatLlamaCppScored(t *testing.T) {
	text, _ := quantise(t, open(t, testmodels.SmolLM2(t)), quant.Q8_0)
	tensors, digest := text.Stored(), sha256.New()
	slices.SortFunc(tensors, func(a, b weights.Stored) int { return strings.Compare(a.Name, b.Name) })
	for _, tensor := range tensors {
		digest.Write(tensor.Data)
	}
	if got, want := fmt.Sprintf("%x", digest.Sum(nil)), testmodels.Perplexity(t).TensorSHA256; got != want {
		t.Errorf("the tensors hash to %s, want %s", got, want)
	}
}

func TestFailedQuantiseLeavesTheFolderAsItWas(t *testing.T) {
	source, dir := open(t, testmodels.Tiny(t, "qwen35")), t.TempDir()
	text, projector := write(t, dir, "text.gguf", []byte("old")), filepath.Join(dir, "mmproj.gguf")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := weights.Quantise(ctx, source, quant.Q8_0, text, projector, func(fraction float64) {
		if fraction > 0.5 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantSentence(t, weights.Quantise(t.Context(), source, quant.Q8_0, filepath.Join(dir, "absent", "m.gguf"), projector, nil), "cannot write", "m.gguf")
	wantSentence(t, weights.Quantise(t.Context(), source, 2, text, projector, nil), "cannot quantise", "Q4_K")
	spoilt := counting("spoilt", 32, 2)
	copy(spoilt.Data, encoded(quant.F32, []float32{float32(math.NaN())}))
	source = open(t, write(t, t.TempDir(), "m.gguf", weights.GGUFBytes(llamaKeys, spoilt)))
	wantSentence(t, weights.Quantise(t.Context(), source, quant.Q8_0, text, "", nil), "spoilt", "not numbers")

	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 || string(read(t, dir, "text.gguf")) != "old" {
		t.Errorf("the folder holds %v, error %v", entries, err)
	}
}
