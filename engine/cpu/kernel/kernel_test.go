package kernel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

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
		"AddScaled":   func(k *Set, dst, a, _ []float32) { k.AddScaled(dst, a, 3) },
		"AddRows":     func(k *Set, dst, a, _ []float32) { k.AddRows(dst, len(dst)/2, a, 1, min(2, len(dst)), len(dst)/2) },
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

func newPanel() *Panel {
	return &Panel{make([]float32, PanelRows*PanelDepth), make([]float32, PanelRows*PanelDepth), make([]float32, PanelRows)}
}

func wordsOf(x []float32) []int16 { return unsafe.Slice((*int16)(unsafe.Pointer(&x[0])), 2*len(x)) }

var quantised = slices.DeleteFunc(slices.Clone(quant.Types), func(t quant.Type) bool { return !t.Quantised() })

// tileOf multiplies rows of x, rounded to runs, by w's columns from `from` on, by whichever tile the type takes.
func tileOf(k *Set, w quant.Matrix, from int, x []float32) (out []float32) {
	depth, p := w.Cols-from, newPanel()
	runs := make([]Run, len(x)/depth)
	c, words, factors := make([]float32, len(runs)*PanelRows), make([]int16, len(runs)*PanelDepth), make([]WordFactors, len(runs))
	for i := range runs {
		k.ToRun(&runs[i], x[i*depth:][:depth])
		values := make([]float32, depth)
		for j := range values {
			values[j] = float32(runs[i].Values[j]) * runs[i].Scales[j/32]
		}
		factors[i] = k.ToWords(words[i*PanelDepth:], values)
	}
	if k.Pack(p, w, from, depth, 0); k.AsWords(w.Type) {
		k.TileWords(c, PanelRows, words, factors, wordsOf(p.Values), p.Scales, len(runs), depth, false)
	} else {
		k.TileRuns(c, PanelRows, runs, p, w.Type, depth)
	}
	for row := range slices.Chunk(c, PanelRows) {
		out = append(out, row[:w.Rows]...)
	}
	return out
}

func TestQuantisedTiles(t *testing.T) {
	for _, kind := range quantised {
		againstTwin(t, kind.String(), 32, 1e-3, func(k *Set, rng *rand.Rand, n int) []float32 {
			rows, depth, from := PanelRows-n%13, (1+n%(PanelDepth/kind.BlockValues()))*kind.BlockValues(), n%3*PanelDepth
			return tileOf(k, computetest.RandomMatrix(rng, kind, rows, from+depth), from, normals(rng, n*depth, 1))
		})
	}
}

func TestFloatTiles(t *testing.T) {
	againstTwin(t, "tiles", 27, 1e-5, func(k *Set, rng *rand.Rand, n int) []float32 {
		depth, size := 3*n, n*PanelRows
		a, b, c := normals(rng, n*PanelDepth, 1), normals(rng, PanelDepth*PanelRows, 1), normals(rng, 2*size+1, 1)
		halves := make([]uint16, len(b))
		k.ToHalves(halves, b)
		k.TileFloats(c, PanelRows, a, PanelDepth, b, PanelRows, n, depth, n%2 == 0)
		k.TileHalves(c[size:], PanelRows, a, PanelDepth, halves, PanelRows, n, depth, n%3 == 0)
		return c
	})
}

func TestWordTiles(t *testing.T) {
	againstTwin(t, "words", 54, 5e-4, func(k *Set, rng *rand.Rand, n int) []float32 {
		rows, depth, p := (n+1)/2, (1+n%8)*WordStep, newPanel()
		round := func(dst []int16) WordFactors {
			x := normals(rng, depth, 1)
			if n%2 == 0 {
				// The words that AVX2 adds to each other are then the largest that there can be.
				x[8*rng.IntN(2)] = 1e3
			}
			return k.ToWords(dst, x)
		}
		a, factors, c := make([]int16, rows*PanelDepth), make([]WordFactors, rows), normals(rng, rows*PanelRows+1, 1)
		for r := range factors {
			factors[r] = round(a[r*PanelDepth:])
		}
		for r := range p.Scales {
			p.Scales[r] = round(wordsOf(p.Staged)[r*PanelDepth:]).Scale
		}
		k.Transpose(p.Values, p.Staged, PanelDepth/2, depth/2)
		k.TileWords(c, PanelRows, a, factors, wordsOf(p.Values), p.Scales, rows, depth, n%3 == 0)
		return c
	})
}

// Sums of 16 bits come nearest to overflowing when the activations are all of one size, with the signs of the weights.
func TestLargestSumsFit(t *testing.T) {
	for _, kind := range quantised {
		againstTwin(t, kind.String(), 256, 0.02, func(k *Set, _ *rand.Rand, n int) []float32 {
			// Blocks of one byte over and over hold each type's largest quants. Some are all 0, or have no finite scale.
			w := quant.Matrix{Type: kind, Rows: 1, Cols: SpanValues, Data: bytes.Repeat([]byte{byte(n)}, kind.Bytes(SpanValues))}
			x := make([]float32, SpanValues)
			if kind.Decode(x, w.Data); !(dot(x, x) > 0) || dot(x, x) > math.MaxFloat32 {
				return []float32{0}
			}
			for i, weight := range x {
				x[i] = float32(math.Copysign(1, float64(weight)))
			}
			out, spans := make([]float32, 3), make([]Span, 2)
			k.ToSpan(&spans[0], x)
			spans[1] = spans[0]
			k.MatVecSpans(out, 1, w, spans, 1)
			k.MatVecSpans(out[1:], 1, w, spans, 2)
			return append(out, tileOf(k, w, 0, x)...)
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

func TestSumBySigns(t *testing.T) {
	againstTwin(t, "SumBySigns", 16, 0, func(k *Set, rng *rand.Rand, n int) []float32 {
		size := MostSigns >> (n % 9)
		sums, signs, tables := slices.Repeat([]float32{1}, SignRows), make([]byte, size), make([]byte, size)
		for i := range signs {
			signs[i], tables[i] = byte(rng.Uint32()), byte(LargestSum-rng.IntN(n+1))
		}
		k.SumBySigns(sums, signs, tables)
		return sums
	})
}

func TestMatVec(t *testing.T) {
	for _, kind := range quant.Types {
		againstTwin(t, kind.String(), 77, 2e-5, func(k *Set, rng *rand.Rand, n int) []float32 {
			const stride = 15
			rows, columns, cols := 1+n%13, 1+n%8, n
			if kind.Quantised() {
				cols = (1 + n%19) * kind.BlockValues()
			} else if n%5 == 0 {
				columns, cols = n/3, 100*n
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
			if k.ToSpan(&span, x); !math.IsNaN(float64(span.Scales[0])) {
				t.Fatalf("%s: a NaN at %d gave the scale %g", k.Name, i, span.Scales[0])
			}
		}
	}
}
