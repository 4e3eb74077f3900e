// Package kernel holds the CPU's inner loops. Each has a plain Go twin, which is its test oracle and
// the path for processors without AVX2.
package kernel

//go:generate -command asm go run -C ../../../tools ./asm -pkg kernel
//go:generate asm -set AVX2 -out ../engine/cpu/kernel/avx2_amd64.s -stubs ../engine/cpu/kernel/avx2_stubs_amd64.go -table ../engine/cpu/kernel/avx2_table_amd64.go
//go:generate asm -set AVX512 -out ../engine/cpu/kernel/avx512_amd64.s -stubs ../engine/cpu/kernel/avx512_stubs_amd64.go -table ../engine/cpu/kernel/avx512_table_amd64.go

import "arclight/engine/quant"

// The shapes that the kernels work in.
const (
	// SpanValues is the most activations in a Run or a Span.
	SpanValues = 256
	// A panel is PanelRows rows of weights, transposed, of at most PanelDepth weights each.
	PanelRows  = 16
	PanelDepth = 256
	// LargestWord keeps the product of PanelDepth weights within 32 bits, if the other run's length is within 16.
	LargestWord = 4090
	// WordStep is what a run of words is padded to a multiple of.
	WordStep = 32
	// StripWidth is the number of value columns in which DeltaRule works best.
	StripWidth = 32
	// SumBySigns takes SignRows rows at once. MostSigns bytes of theirs, with tables up to LargestSum, fit its 16 bits.
	SignRows, MostSigns, LargestSum = 32, 256 * SignRows, 126
)

// Run is activations rounded to 8 bits, with a scale for each group of 32. Absent groups are all 0.
//
// AVX2 sums the products of eight values in 16 bits: in each half of a group, the first two of every four, or the last.
// Where their sizes would add up to more than laneTotal, which is rare, the scale is raised by up to a third.
type Run struct {
	Values [SpanValues]int8
	// Sums, already scaled, serve the weight types that have a minimum.
	Sums, Scales [8]float32
	// The assembly's sums for each half of a group begin with these.
	_ [2][8]int32
}

// laneTotal times 43, the largest weight of the 2-bit codebooks, fits in 16 bits.
const laneTotal = 762

// Span is a Run for windows. The assembly adds its numbers in the orders in which vectors take them,
// and an odd cache line spreads spans over the cache's sets.
type Span struct {
	Run
	_ [15][64]byte
}

// wordLength keeps the product of two runs of words within 32 bits, by Cauchy-Schwarz, and the sum of two words within 16.
const wordLength = 32700

// WordFactors belong to a run of words.
type WordFactors struct {
	Scale float32
	// Cross is the sum of the products of each step's first 16 words with its last 16, which AVX2's tile needs.
	Cross int32
}

// Panel is the memory in which weights are laid out for a tile.
type Panel struct {
	// Staged holds the rows before they are transposed into Values. Both have room for a panel of floats.
	Staged, Values []float32
	// Scales has one for each row of words.
	Scales []float32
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
	AddScaled   func(dst, x []float32, scale float32)
	// AddRows adds to one or more rows of dst.
	AddRows func(dst []float32, dstStride int, x []float32, xStride, rows, width int)

	Sum func(x []float32) float32
	Dot func(a, b []float32) float32
	Max func(x []float32) float32
	// ExpSum sets x to exp(x - peak) and returns its sum.
	ExpSum func(x []float32, peak float32) float32

	ToHalves func(dst []uint16, x []float32)
	// BytesToHalves multiplies each 32 values, and any rest, by their float16 scale.
	BytesToHalves func(dst []uint16, x []int8, scales []uint16)
	// ToWords rounds a multiple of WordStep values, in each of which the middle eights change places. It scales them
	// to a Euclidean length of wordLength, or less if a word would pass half of that.
	ToWords func(dst []int16, x []float32) WordFactors
	// ToRun and ToSpan round one to eight whole groups.
	ToRun  func(dst *Run, x []float32)
	ToSpan func(dst *Span, x []float32)

	// Decode takes the float types.
	Decode func(t quant.Type, dst []float32, w []byte)
	// AsWords says whether a quantised type's tiles are TileWords. Otherwise they are TileRuns.
	AsWords func(t quant.Type) bool
	// Pack makes the panel of up to PanelRows quantised rows, from column `from` on. Words are at most LargestWord
	// in size, and ordered as by ToWords. As many bytes as it reads are prefetched, starting `ahead` bytes into w.
	Pack func(p *Panel, w quant.Matrix, from, depth, ahead int)
	// MatVecFloats sets out[c*outStride + r] to row r of w times column c of x, for columns
	// that lie end to end.
	MatVecFloats func(out []float32, outStride int, w quant.Matrix, x []float32, columns int)
	// MatVecSpans is the same for quantised weights and 1 to 8 columns, with span s of column c at x[s*columns + c].
	MatVecSpans func(out []float32, outStride int, w quant.Matrix, x []Span, columns int)

	// Transpose makes a panel: dst[k*PanelRows + r] = src[r*stride + k], for k up to depth
	// rounded up to four. It moves bits, so it serves pairs of words too.
	Transpose func(dst, src []float32, stride, depth int)
	// TileFloats sets, or adds to, PanelRows values in each of c's rows: c = a (rows x depth) times b (depth x PanelRows).
	TileFloats func(c []float32, cStride int, a []float32, aStride int, b []float32, bStride, rows, depth int, add bool)
	TileHalves func(c []float32, cStride int, a []float32, aStride int, b []uint16, bStride, rows, depth int, add bool)
	// TileWords is the same for integers with a scale for each row of a and column of b. The rows of a lie
	// PanelDepth apart, b is a panel of pairs, and depth is a multiple of WordStep.
	TileWords func(c []float32, cStride int, a []int16, aFactors []WordFactors, b []int16, bScales []float32, rows, depth int, add bool)
	// TileRuns adds to a row of c for each run.
	TileRuns func(c []float32, cStride int, a []Run, b *Panel, t quant.Type, depth int)

	// SumBySigns adds to each of SignRows sums. Each SignRows bytes of signs have one for each sum, whose two nibbles
	// choose from the next two tables of 16.
	SumBySigns func(sums []float32, signs, tables []byte)

	// DeltaRule advances a strip of state, len(k) x len(v), by one token. kq is k·q.
	DeltaRule func(out, state, q, k, v []float32, decay, beta, kq float32)

	// Pause rests the core for a moment in a spinning wait.
	Pause func()
	// Prefetch asks for the whole cache lines of data.
	Prefetch func(data []byte)
}

// Available lists the sets that this processor can run, the fastest first.
func Available() []*Set { return append(vectorSets(), &portable) }
