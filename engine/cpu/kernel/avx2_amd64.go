//go:build amd64 && !purego

package kernel

import (
	"unsafe"

	"github.com/klauspost/cpuid/v2"

	"arclight/engine/quant"
)

func vectorSets() []*Set {
	if !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C) {
		return nil
	}
	return []*Set{&avx2}
}

var avx2Floats = [...]struct {
	decode func(dst []float32, w []byte)
	matVec func(out []float32, outStride int, w []byte, rows, cols int, x []float32, columns int)
}{
	quant.F32:  {decodeF32AVX2, matVecF32AVX2},
	quant.F16:  {decodeF16AVX2, matVecF16AVX2},
	quant.BF16: {decodeBF16AVX2, matVecBF16AVX2},
}

var avx2Blocks = [...]struct {
	oneColumn, columns func(out []float32, outStride int, w []byte, rows, cols int, x *byte, columns int, book []int8)
	words              func(dst []int16, scales []float32, w []byte, rowBytes, rows, depth int, book []int8)
}{
	quant.Q8_0:   {matVecQ8AVX2, matColsQ8AVX2, wordsQ8AVX2},
	quant.Q2_0:   {matVecQ2AVX2, matColsQ2AVX2, wordsQ2AVX2},
	quant.Q4_0:   {matVecQ4AVX2, matColsQ4AVX2, wordsQ4AVX2},
	quant.Q5_0:   {matVecQ5AVX2, matColsQ5AVX2, wordsQ5AVX2},
	quant.Q5_1:   {matVecQ5WithOffsetAVX2, matColsQ5WithOffsetAVX2, wordsQ5WithOffsetAVX2},
	quant.Q3K:    {matVecQ3KAVX2, matColsQ3KAVX2, wordsQ3KAVX2},
	quant.Q4K:    {matVecQ4KAVX2, matColsQ4KAVX2, wordsQ4KAVX2},
	quant.Q5K:    {matVecQ5KAVX2, matColsQ5KAVX2, wordsQ5KAVX2},
	quant.Q6K:    {matVecQ6KAVX2, matColsQ6KAVX2, wordsQ6KAVX2},
	quant.IQ4NL:  {matVecIQ4NLAVX2, matColsIQ4NLAVX2, wordsIQ4NLAVX2},
	quant.IQ4XS:  {matVecIQ4XSAVX2, matColsIQ4XSAVX2, wordsIQ4XSAVX2},
	quant.IQ2XXS: {matVecIQ2XXSAVX2, matColsIQ2XXSAVX2, wordsIQ2XXSAVX2},
	quant.IQ2XS:  {matVecIQ2XSAVX2, matColsIQ2XSAVX2, wordsIQ2XSAVX2},
	quant.IQ2S:   {matVecIQ2SAVX2, matColsIQ2SAVX2, wordsIQ2SAVX2},
	quant.IQ3XXS: {matVecIQ3XXSAVX2, matColsIQ3XXSAVX2, wordsIQ3XXSAVX2},
	quant.IQ3S:   {matVecIQ3SAVX2, matColsIQ3SAVX2, wordsIQ3SAVX2},
	quant.IQ1M:   {matVecIQ1MAVX2, matColsIQ1MAVX2, wordsIQ1MAVX2},
}

// books has the codebooks as the assembly reads them. IQ1_M's has each entry shifted up by an eighth, then each
// shifted down, counted in eighths from -9.
var books = func() (books [len(avx2Blocks)][]int8) {
	for _, t := range quant.Types {
		books[t] = t.Codebook()
	}
	books[quant.IQ1M] = nil
	for _, shift := range []int8{1, -1} {
		for _, v := range quant.IQ1M.Codebook() {
			books[quant.IQ1M] = append(books[quant.IQ1M], 8*v+shift+9)
		}
	}
	return books
}()

// Where the assembly takes only whole vectors, the Go twin does the rest.
var avx2 = Set{
	Name:        "AVX2",
	Add:         addAVX2,
	Mul:         mulAVX2,
	MulAdd:      mulAddAVX2,
	AddPositive: addPositiveAVX2,
	SigmoidMul:  sigmoidMulAVX2,
	SiLUMul:     siluMulAVX2,
	GELU:        geluAVX2,
	Affine:      affineAVX2,

	Sum:    sumAVX2,
	Dot:    dotAVX2,
	Max:    maxAVX2,
	ExpSum: expSumAVX2,

	ToHalves: func(dst []uint16, x []float32) {
		whole := len(dst) &^ 7
		toHalvesAVX2(dst, x[:whole])
		toHalves(dst[whole:], x[whole:])
	},
	BytesToHalves: func(dst []uint16, x []int8, scales []uint16) {
		whole := len(dst) / 32
		bytesToHalvesAVX2(dst, x, scales[:whole])
		bytesToHalves(dst[32*whole:], x[32*whole:], scales[whole:])
	},
	ToWords: func(dst []int16, x []float32, factor float32) { toWordsAVX2(dst, x[:len(dst)], factor) },
	ToSpan:  func(dst *Span, x []float32) { toSpanAVX2((*byte)(unsafe.Pointer(dst)), x) },

	Decode: func(t quant.Type, dst []float32, w []byte) {
		avx2Floats[t].decode(dst, w)
		if whole := len(dst) &^ 7; whole < len(dst) {
			t.Decode(dst[whole:], w[t.Bytes(whole):])
		}
	},
	WeightsToWords: func(dst []int16, scales []float32, w quant.Matrix, from, depth int) {
		avx2Blocks[w.Type].words(dst, scales, w.Data[w.Type.Bytes(from):], w.RowBytes(), w.Rows, depth, books[w.Type])
	},
	MatVecFloats: func(out []float32, outStride int, w quant.Matrix, x []float32, columns int) {
		multiply := avx2Floats[w.Type].matVec
		if columns <= 6 {
			multiply(out, outStride, w.Data, w.Rows, w.Cols, x, columns)
		} else {
			// More columns go in two parts, through a few rows that stay in the cache.
			for r := 0; r < w.Rows; r += 6 {
				part := w.Slice(r, min(w.Rows, r+6))
				multiply(out[r:], outStride, part.Data, part.Rows, w.Cols, x, 4)
				multiply(out[4*outStride+r:], outStride, part.Data, part.Rows, w.Cols, x[4*w.Cols:], columns-4)
			}
		}
		if whole := w.Cols &^ 7; whole < w.Cols {
			addFloatsFrom(whole, out, outStride, w, x, columns)
		}
	},
	MatVecSpans: func(out []float32, outStride int, w quant.Matrix, x []Span, columns int) {
		multiply := avx2Blocks[w.Type].columns
		if columns == 1 {
			multiply = avx2Blocks[w.Type].oneColumn
		}
		multiply(out, outStride, w.Data, w.Rows, w.Cols, (*byte)(unsafe.Pointer(&x[0])), columns, books[w.Type])
	},

	Transpose:  func(dst, src []float32, stride, depth int) { transposeAVX2(dst, src, stride, depth+3) },
	TileFloats: tileF32AVX2,
	TileHalves: tileF16AVX2,
	TileWords:  tileWordsAVX2,

	DeltaRule: func(out, state, q, k, v []float32, decay, beta, kq float32) {
		if len(v) == StripWidth {
			deltaRuleAVX2(out, state, q, k, v, decay, beta, kq)
		} else {
			deltaRule(out, state, q, k, v, decay, beta, kq)
		}
	},
	Pause: pause,
}
