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
	// Processors from before BF16 have slow gathers.
	if cpuid.CPU.Supports(cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.AVX512VNNI, cpuid.AVX512VBMI, cpuid.GFNI, cpuid.AVX512BF16) {
		return []*Set{&avx512, &avx2}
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

// blockKernels has those of each quantised type. A type without a tile goes through words.
type blockKernels [quant.Q2_0 + 1]struct {
	oneColumn, columns func(out []float32, outStride int, w []byte, rows, cols int, x *byte, columns int)
	pack               func(dst *byte, scales []float32, w []byte, rowBytes, rows, depth, ahead int)
	tile               func(c []float32, cStride int, x *byte, panel []float32, rows, groups int)
}

func address[T any](p *T) *byte { return (*byte)(unsafe.Pointer(p)) }

// in completes a set with its kernels for quantised weights.
func (k *blockKernels) in(s Set, toRun, toSpan func(dst *byte, x []float32)) Set {
	s.ToRun = func(dst *Run, x []float32) { toRun(address(dst), x) }
	s.ToSpan = func(dst *Span, x []float32) { toSpan(address(dst), x) }
	s.MatVecSpans = func(out []float32, outStride int, w quant.Matrix, x []Span, columns int) {
		multiply := k[w.Type].columns
		if columns == 1 {
			multiply = k[w.Type].oneColumn
		}
		multiply(out, outStride, w.Data, w.Rows, w.Cols, address(&x[0]), columns)
	}
	s.AsWords = func(t quant.Type) bool { return k[t].tile == nil }
	s.Pack = func(p *Panel, w quant.Matrix, from, depth, ahead int) {
		skipped := w.Type.Bytes(from)
		k[w.Type].pack(address(&p.Staged[0]), p.Scales, w.Data[skipped:], w.RowBytes(), w.Rows, depth, ahead-skipped)
		if k[w.Type].tile == nil {
			transposeAVX2(p.Values, p.Staged, PanelDepth/2, depth/2)
			return
		}
		// A row has its bytes and 16 factors. Those of absent rows might be slow denormals.
		const stride = PanelDepth/4 + 16
		clear(p.Staged[w.Rows*stride : PanelRows*stride])
		transposeAVX2(p.Values, p.Staged, stride, stride)
	}
	s.TileRuns = func(c []float32, cStride int, a []Run, b *Panel, t quant.Type, depth int) {
		k[t].tile(c, cStride, address(&a[0]), b.Values, len(a), depth/32)
	}
	return s
}

var avx512 = func() Set {
	s := avx512Blocks.in(avx2, toRunAVX512, toSpanAVX512)
	s.Name, s.TileFloats, s.TileHalves = "AVX-512", tileF32AVX512, tileF16AVX512
	s.TileWords = func(c []float32, cStride int, a []int16, aFactors []WordFactors, b []int16, bScales []float32, rows, depth int, add bool) {
		tileWordsAVX512(c, cStride, a, address(&aFactors[0]), b, bScales, rows, depth, add)
	}
	return s
}()

// Where the assembly takes only whole vectors, the Go twin does the rest.
var avx2 = avx2Blocks.in(Set{
	Name:        "AVX2",
	Add:         addAVX2,
	Mul:         mulAVX2,
	MulAdd:      mulAddAVX2,
	AddPositive: addPositiveAVX2,
	SigmoidMul:  sigmoidMulAVX2,
	SiLUMul:     siluMulAVX2,
	GELU:        geluAVX2,
	Affine:      affineAVX2,
	AddScaled:   addScaledAVX2,
	AddRows:     addRowsAVX2,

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
	ToWords: func(dst []int16, x []float32) (f WordFactors) {
		f.Scale, f.Cross = toWordsAVX2(dst, x)
		return f
	},

	Decode: func(t quant.Type, dst []float32, w []byte) {
		avx2Floats[t].decode(dst, w)
		if whole := len(dst) &^ 7; whole < len(dst) {
			t.Decode(dst[whole:], w[t.Bytes(whole):])
		}
	},
	MatVecFloats: func(out []float32, outStride int, w quant.Matrix, x []float32, columns int) {
		// More columns than the assembly takes go in parts, through rows that stay in the second-level cache.
		parts, rows := 1, w.Rows
		if columns > 6 {
			parts, rows = (columns+3)/4, 3*(1+32<<10/w.RowBytes())
		}
		for r := 0; r < w.Rows; r += rows {
			some := w.Slice(r, min(w.Rows, r+rows))
			for part := range parts {
				from, to := columns*part/parts, columns*(part+1)/parts
				avx2Floats[w.Type].matVec(out[from*outStride+r:], outStride, some.Data, some.Rows, w.Cols, x[from*w.Cols:], to-from)
			}
		}
		if whole := w.Cols &^ 7; whole < w.Cols {
			addFloatsFrom(whole, out, outStride, w, x, columns)
		}
	},

	Transpose:  func(dst, src []float32, stride, depth int) { transposeAVX2(dst, src, stride, depth+3) },
	TileFloats: tileF32AVX2,
	TileHalves: tileF16AVX2,
	TileWords: func(c []float32, cStride int, a []int16, aFactors []WordFactors, b []int16, bScales []float32, rows, depth int, add bool) {
		tileWordsAVX2(c, cStride, a, address(&aFactors[0]), b, bScales, rows, depth, add)
	},

	SumBySigns: sumBySignsAVX2,
	DeltaRule: func(out, state, q, k, v []float32, decay, beta, kq float32) {
		if len(v) == StripWidth {
			deltaRuleAVX2(out, state, q, k, v, decay, beta, kq)
		} else {
			deltaRule(out, state, q, k, v, decay, beta, kq)
		}
	},
	Pause:    pauseAVX2,
	Prefetch: prefetchAVX2,
}, toRunAVX2, toSpanAVX2)
