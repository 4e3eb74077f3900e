package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

func normals(rng *rand.Rand, n int, scale float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(scale * rng.NormFloat64())
	}
	return values
}

// againstTwin runs compute with every set on the same random inputs, for sizes from 1 to most.
// tolerance is relative to the twin's largest result.
func againstTwin(t *testing.T, name string, most int, tolerance float64, compute func(k *Set, rng *rand.Rand, n int) []float32) {
	for _, k := range Available() {
		for n := 1; n <= most; n++ {
			got, want := compute(k, rand.New(rand.NewPCG(1, uint64(n))), n), compute(&portable, rand.New(rand.NewPCG(1, uint64(n))), n)
			allowed := tolerance * float64(max(slices.Max(want), -slices.Min(want)))
			for i := range want {
				if !(math.Abs(float64(got[i]-want[i])) <= allowed) {
					t.Fatalf("%s %s, size %d: value %d is %g, want %g", k.Name, name, n, i, got[i], want[i])
				}
			}
		}
	}
}

func TestElementwise(t *testing.T) {
	for name, call := range map[string]func(k *Set, dst, a, b []float32){
		"Add":         func(k *Set, dst, a, b []float32) { k.Add(dst, a, b) },
		"Mul":         func(k *Set, dst, a, b []float32) { k.Mul(dst, a, b) },
		"MulAdd":      func(k *Set, dst, a, b []float32) { k.MulAdd(dst, a, b) },
		"AddPositive": func(k *Set, dst, a, b []float32) { k.AddPositive(dst, a, b) },
		"SigmoidMul":  func(k *Set, dst, a, b []float32) { k.SigmoidMul(dst, a, b) },
		"SiLUMul":     func(k *Set, dst, a, b []float32) { k.SiLUMul(dst, a, b) },
		"GELU":        func(k *Set, dst, _, _ []float32) { k.GELU(dst) },
		"Affine":      func(k *Set, dst, a, _ []float32) { k.Affine(dst, a, 3, -2) },
		"Sum":         func(k *Set, dst, a, _ []float32) { dst[0] = k.Sum(a) },
		"Dot":         func(k *Set, dst, a, b []float32) { dst[0] = k.Dot(a, b) },
		"Max":         func(k *Set, dst, a, _ []float32) { affine(a, a, 1, -500); dst[0] = k.Max(a) },
		"ExpSum":      func(k *Set, dst, _, _ []float32) { dst[0] += k.ExpSum(dst, slices.Max(dst)) },
	} {
		for _, scale := range []float64{1, 60} {
			againstTwin(t, name, 75, 1e-5, func(k *Set, rng *rand.Rand, n int) []float32 {
				// The values past the end must stay as they are.
				memory := append(normals(rng, n, scale), normals(rng, 8, 0.1)...)
				call(k, memory[:n], normals(rng, n, scale), normals(rng, n, scale))
				return memory
			})
		}
	}
}

func TestDecodeIsExact(t *testing.T) {
	for _, kind := range []quant.Type{quant.F32, quant.F16, quant.BF16} {
		againstTwin(t, kind.String(), 19, 1e-7, func(k *Set, rng *rand.Rand, blocks int) []float32 {
			values := make([]float32, blocks*kind.BlockValues())
			k.Decode(kind, values, computetest.RandomMatrix(rng, kind, 1, len(values)).Data)
			return values
		})
	}
}

func TestWeightsToWords(t *testing.T) {
	for _, kind := range slices.DeleteFunc(slices.Clone(quant.Types), func(t quant.Type) bool { return !t.Quantised() }) {
		againstTwin(t, kind.String(), 48, 1e-3, func(k *Set, rng *rand.Rand, n int) (values []float32) {
			rows, depth := 1+n%PanelRows, (1+n%(PanelDepth/kind.BlockValues()))*kind.BlockValues()
			from := n % 3 * PanelDepth
			words, scales := make([]int16, rows*PanelDepth), make([]float32, rows)
			k.WeightsToWords(words, scales, computetest.RandomMatrix(rng, kind, rows, from+depth), from, depth)
			for r, scale := range scales {
				for i, word := range words[r*PanelDepth:][:PanelDepth] {
					if max(word, -word) > LargestWord+1 {
						t.Fatalf("%s %v: the word %d is too large", k.Name, kind, word)
					}
					if i/WordStep*WordStep+i/8%2*32 < depth {
						values = append(values, scale*float32(word))
					}
				}
			}
			return values
		})
	}
}

func TestBytesToHalves(t *testing.T) {
	againstTwin(t, "BytesToHalves", 100, 0, func(k *Set, rng *rand.Rand, n int) (values []float32) {
		bytes, scales, halves := make([]int8, n), make([]uint16, (n+31)/32), make([]uint16, n+8)
		for i := range bytes {
			bytes[i] = int8(rng.Uint32())
		}
		toHalves(scales, normals(rng, len(scales), 1))
		k.BytesToHalves(halves[:n], bytes, scales)
		for _, half := range halves {
			values = append(values, float32(half))
		}
		return values
	})
}

func TestMatVec(t *testing.T) {
	for _, kind := range quant.Types {
		againstTwin(t, kind.String(), 77, 2e-5, func(k *Set, rng *rand.Rand, n int) []float32 {
			const rows, stride = 7, 9
			columns, cols := 1+n%8, n
			if kind.Quantised() {
				cols = (1 + n%19) * kind.BlockValues()
			}
			w, x, out := computetest.RandomMatrix(rng, kind, rows, cols), normals(rng, columns*cols, 1), normals(rng, columns*stride, 1e-3)
			if !kind.Quantised() {
				k.MatVecFloats(out, stride, w, x, columns)
				return out
			}
			spans := make([]Span, columns*(cols/SpanValues+1))
			for c := range columns {
				for s, run := range slices.Collect(slices.Chunk(x[c*cols:][:cols], SpanValues)) {
					k.ToSpan(&spans[s*columns+c], run)
				}
			}
			k.MatVecSpans(out, stride, w, spans, columns)
			return out
		})
	}
}

func TestRoundingKeepsNaN(t *testing.T) {
	for _, k := range Available() {
		for i := range 32 {
			x, span := make([]float32, 32), Span{}
			x[i] = float32(math.NaN())
			if k.ToSpan(&span, x); !math.IsNaN(float64(span.Scales[0][0])) {
				t.Fatalf("%s: a NaN at %d gave the scale %g", k.Name, i, span.Scales[0][0])
			}
		}
	}
}
