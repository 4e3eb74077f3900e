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

var avx2Formats = [64]struct {
	decode func(dst []float32, w []byte)
	floats func(out []float32, outStride int, w []byte, rows, cols int, x []float32, columns int)
	spans  func(out []float32, outStride int, w []byte, rows, cols int, x *byte, columns int)
}{
	quant.F32:  {decode: decodeF32AVX2, floats: matVecF32AVX2},
	quant.F16:  {decode: decodeF16AVX2, floats: matVecF16AVX2},
	quant.BF16: {decode: decodeBF16AVX2, floats: matVecBF16AVX2},
	quant.Q8_0: {decode: decodeQ8AVX2, spans: matVecQ8AVX2},
	quant.Q4K:  {decode: decodeQ4KAVX2, spans: matVecQ4KAVX2},
	quant.Q5K:  {decode: decodeQ5KAVX2, spans: matVecQ5KAVX2},
	quant.Q6K:  {decode: decodeQ6KAVX2, spans: matVecQ6KAVX2},
}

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
		if avx2Formats[t].decode == nil {
			t.Decode(dst, w)
			return
		}
		avx2Formats[t].decode(dst, w)
		if whole := len(dst) &^ 7; whole < len(dst) {
			t.Decode(dst[whole:], w[t.Bytes(whole):])
		}
	},
	MatVecFloats: func(out []float32, outStride int, w quant.Matrix, x []float32, columns int) {
		avx2Formats[w.Type].floats(out, outStride, w.Data, w.Rows, w.Cols, x, columns)
		if whole := w.Cols &^ 7; whole < w.Cols {
			addFloatsFrom(whole, out, outStride, w, x, columns)
		}
	},
	MatVecSpans: func(out []float32, outStride int, w quant.Matrix, x []Span, columns int) {
		if avx2Formats[w.Type].spans == nil {
			matVecSpans(out, outStride, w, x, columns)
			return
		}
		avx2Formats[w.Type].spans(out, outStride, w.Data, w.Rows, w.Cols, (*byte)(unsafe.Pointer(&x[0])), columns)
	},

	Transpose:  func(dst, src []float32, depth int) { transposeAVX2(dst, src, depth+3) },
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
