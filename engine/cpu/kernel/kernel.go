// Package kernel holds the CPU's inner loops. Each has a plain Go twin, which is its test oracle and
// the path for processors without AVX2.
package kernel

//go:generate go run -C ../../../tools ./asm -pkg kernel -out ../engine/cpu/kernel/avx2_amd64.s -stubs ../engine/cpu/kernel/avx2_stubs_amd64.go

import "arclight/engine/quant"

// The shapes that the kernels work in.
const (
	// SpanValues is the most activations in a Span.
	SpanValues = 256
	// A panel is PanelRows rows of weights, transposed, of at most PanelDepth weights each.
	PanelRows  = 16
	PanelDepth = 256
	// LargestWord keeps the product of PanelDepth weights within 32 bits, if the other run's length is within 16.
	LargestWord = 4090
	// WordStep is what a run of words is padded to a multiple of.
	WordStep = 64
	// StripWidth is the number of value columns in which DeltaRule works best.
	StripWidth = 32
)

// Span is a run of activations rounded to 8 bits, with a scale for each group of 32, in the order that vectors
// take them. Groups go in pairs.
type Span struct {
	// Values is indexed [pair][half][group][value].
	Values [4][2][2][16]int8
	// Scales and Sums are indexed [group][pair], and HalfSums first by the half. They are 0 for absent groups.
	// The sums, already scaled, serve the weight types that have a minimum.
	Scales, Sums [2][4]float32
	HalfSums     [2][2][4]float32
	// Fourths has the values again, for two-bit weights: [pair/2][value%4][group][pair%2][value/4].
	Fourths [2][4][2][2][8]int8
}

// Set is one implementation of the kernels. Lengths come from the first slice; the others must be
// long enough, which assembly does not check. An elementwise result may overwrite an input.
type Set struct {
	Name string

	Add         func(dst, a, b []float32)
	Mul         func(dst, a, b []float32)
	MulAdd      func(dst, a, b []float32) // dst += a * b
	AddPositive func(dst, a, b []float32) // a + max(0, b)
	SigmoidMul  func(dst, gate, x []float32)
	SiLUMul     func(dst, gate, x []float32)
	GELU        func(x []float32) // the tanh form
	Affine      func(dst, x []float32, scale, shift float32)

	Sum func(x []float32) float32
	Dot func(a, b []float32) float32
	Max func(x []float32) float32
	// ExpSum sets x to exp(x - peak) and returns its sum.
	ExpSum func(x []float32, peak float32) float32

	ToHalves func(dst []uint16, x []float32)
	// BytesToHalves multiplies each 32 values, and any rest, by their float16 scale.
	BytesToHalves func(dst []uint16, x []int8, scales []uint16)
	// ToWords rounds x * factor. The length is a multiple of WordStep, in which eights from the two halves alternate.
	ToWords func(dst []int16, x []float32, factor float32)
	// ToSpan rounds up to eight whole groups.
	ToSpan func(dst *Span, x []float32)

	// Decode takes the float types.
	Decode func(t quant.Type, dst []float32, w []byte)
	// WeightsToWords rounds up to PanelDepth columns of quantised weights, from column `from` on, to at most
	// LargestWord in size. Each row gets a scale, and PanelDepth words of dst, ordered as by ToWords and padded with any such words.
	WeightsToWords func(dst []int16, scales []float32, w quant.Matrix, from, depth int)
	// MatVecFloats sets out[c*outStride + r] to row r of w times column c of x, for 1 to 8 columns
	// that lie end to end.
	MatVecFloats func(out []float32, outStride int, w quant.Matrix, x []float32, columns int)
	// MatVecSpans is the same for quantised weights, with span s of column c at x[s*columns + c].
	MatVecSpans func(out []float32, outStride int, w quant.Matrix, x []Span, columns int)

	// Transpose makes a panel: dst[k*PanelRows + r] = src[r*stride + k], for k up to depth
	// rounded up to four. It moves bits, so it serves pairs of words too.
	Transpose func(dst, src []float32, stride, depth int)
	// TileFloats sets, or adds to, PanelRows values in each of c's rows: c = a (rows x depth) times b (depth x PanelRows).
	TileFloats func(c []float32, cStride int, a []float32, aStride int, b []float32, bStride, rows, depth int, add bool)
	TileHalves func(c []float32, cStride int, a []float32, aStride int, b []uint16, bStride, rows, depth int, add bool)
	// TileWords is the same for integers with a scale for each row of a and column of b. The rows of a lie
	// PanelDepth apart, b is a panel of pairs, and depth is a multiple of 16.
	TileWords func(c []float32, cStride int, a []int16, aScales []float32, b []int16, bScales []float32, rows, depth int, add bool)

	// DeltaRule advances a strip of state, len(k) x len(v), by one token. kq is k·q.
	DeltaRule func(out, state, q, k, v []float32, decay, beta, kq float32)

	// Pause rests the core for a moment in a spinning wait.
	Pause func()
}

// Available lists the sets that this processor can run, the fastest first.
func Available() []*Set { return append(vectorSets(), &portable) }
