package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// The layout of kernel.Span, in bytes.
const (
	spanScales   = 256
	spanSums     = spanScales + 32
	spanHalfSums = spanSums + 32
	spanFourths  = spanHalfSums + 64
	spanBytes    = spanFourths + 256
)

func rounding() {
	toHalves()
	bytesToHalves()
	toWords()
	toSpan()
}

func toHalves() {
	begin("toHalvesAVX2", "func(dst []uint16, x []float32)")
	dst, x := base("dst"), base("x")
	while(length("x"), 8, func() {
		VCVTPS2PH(U8(0), load(at(x, 0)), at(dst, 0))
		ADDQ(U8(32), x)
		ADDQ(U8(16), dst)
	})
	end()
}

func bytesToHalves() {
	begin("bytesToHalvesAVX2", "func(dst []uint16, x []int8, scales []uint16)")
	dst, x, scales := base("dst"), base("x"), base("scales")
	while(length("scales"), 1, func() {
		scale := spreadHalf(at(scales, 0))
		for i := range 4 {
			v := result(VCVTDQ2PS, result(VPMOVSXBD, at(x, 8*i)))
			VCVTPS2PH(U8(0), result(VMULPS, scale, v), at(dst, 16*i))
		}
		ADDQ(U8(2), scales)
		ADDQ(U8(32), x)
		ADDQ(U8(64), dst)
	})
	end()
}

func rounded(x Op, factor vector) vector { return result(VCVTPS2DQ, result(VMULPS, x, factor)) }

func toWords() {
	begin("toWordsAVX2", "func(dst []int16, x []float32, factor float32)")
	dst, x, factor := base("dst"), base("x"), spread("factor")
	while(length("x"), 64, func() {
		for i := range 4 {
			words := result(VPACKSSDW, rounded(at(x, 128+32*i), factor), rounded(at(x, 32*i), factor))
			VMOVUPS(result(VPERMQ, U8(0xd8), words), at(dst, 32*i))
		}
		ADDQ(U32(256), x)
		ADDQ(U32(128), dst)
	})
	end()
}

func toSpan() {
	begin("toSpanAVX2", "func(dst *byte, x []float32)")
	dst, x, count := number("dst"), base("x"), length("x")
	for offset, zero := spanScales, zeros(1)[0]; offset < spanFourths; offset += 32 {
		VMOVUPS(zero, at(dst, offset))
	}
	for g := range 8 {
		CMPQ(count, U32(32*g))
		JLE(LabelRef("done"))
		values, magnitudes := make([]vector, 4), make([]vector, 4)
		for i := range values {
			values[i] = load(at(x, 128*g+32*i))
			magnitudes[i] = result(VANDPS, bits(0x7fffffff), values[i])
		}
		scale, factor := peakOf(magnitudes, 127)
		VMOVSS(scale.AsX(), at(dst, spanScales+4*slot(g)))

		low := result(VPACKSSDW, rounded(values[1], factor), rounded(values[0], factor))
		high := result(VPACKSSDW, rounded(values[3], factor), rounded(values[2], factor))
		bytes := result(VPERMD, result(VPACKSSWB, high, low), load(table(0, 4, 1, 5, 2, 6, 3, 7)))
		VMOVUPS(bytes.AsX(), at(dst, 64*(g/2)+16*(g%2)))
		VEXTRACTI128(U8(1), bytes, at(dst, 64*(g/2)+16*(g%2)+32))
		storeFourths(at(dst, spanFourths+128*(g/4)+16*(g%2)+8*(g/2%2)), bytes)

		sums := result(VPMADDWD, sixteenBitOnes(), result(VPMADDUBSW, bytes, load(everyByte(1))))
		VPHADDD(sums, sums, sums)
		VPHADDD(sums, sums, sums)
		VCVTDQ2PS(sums, sums)
		VMULPS(scale, sums, sums)
		second := XMM()
		VEXTRACTF128(U8(1), sums, second)
		VMOVSS(sums.AsX(), at(dst, spanHalfSums+4*slot(g)))
		VMOVSS(second, at(dst, spanHalfSums+32+4*slot(g)))
		VADDSS(sums.AsX(), second, second)
		VMOVSS(second, at(dst, spanSums+4*slot(g)))
	}
	Label("done")
	end()
}

// peakOf returns, in every lane, the scale at which the largest magnitude is `most`, and its inverse.
// Magnitudes are compared as integers, so that a NaN wins and reaches the scale.
func peakOf(magnitudes []vector, most float64) (scale, factor vector) {
	peak := result(VBROADCASTSS, total(magnitudes, VPMAXUD))
	return result(VMULPS, float(1/most), peak), result(VDIVPS, result(VMAXPS, float(1e-30), peak), load(float(most)))
}

// storeFourths deals a group's bytes out to four vectors.
func storeFourths(dst Mem, bytes vector) {
	v := result(VPSHUFB, byteVector(func(i int) int { return i%4*4 + i%16/4 }), bytes)
	upper := XMM()
	VEXTRACTI128(U8(1), v, upper)
	for i, unpack := range []instruction{VPUNPCKLDQ, VPUNPCKHDQ} {
		two := XMM()
		emit(unpack, upper, v.AsX(), two)
		VMOVLPS(two, dst.Offset(64*i))
		VMOVHPS(two, dst.Offset(64*i+32))
	}
}
