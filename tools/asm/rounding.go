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
	spanBytes    = spanHalfSums + 64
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
	while(length("x"), 16, func() {
		words := result(VPACKSSDW, rounded(at(x, 32), factor), rounded(at(x, 0), factor))
		VPERMQ(U8(0xd8), words, words)
		VMOVUPS(words, at(dst, 0))
		ADDQ(U8(64), x)
		ADDQ(U8(32), dst)
	})
	end()
}

func toSpan() {
	begin("toSpanAVX2", "func(dst *byte, x []float32)")
	dst, x, count := number("dst"), base("x"), length("x")
	for g := range 8 {
		CMPQ(count, U32(32*g))
		JLE(LabelRef("done"))
		// Magnitudes are compared as integers, so that a NaN wins and reaches the scale.
		values, magnitudes := make([]vector, 4), make([]vector, 4)
		for i := range values {
			values[i] = load(at(x, 128*g+32*i))
			magnitudes[i] = result(VANDPS, bits(0x7fffffff), values[i])
		}
		peak := YMM()
		VBROADCASTSS(total(magnitudes, VPMAXUD), peak)
		scale := result(VMULPS, float(1.0/127), peak)
		VMOVSS(scale.AsX(), at(dst, spanScales+4*g))

		factor := result(VDIVPS, result(VMAXPS, float(1e-30), peak), load(float(127)))
		low := result(VPACKSSDW, rounded(values[1], factor), rounded(values[0], factor))
		high := result(VPACKSSDW, rounded(values[3], factor), rounded(values[2], factor))
		bytes := result(VPERMD, result(VPACKSSWB, high, low), load(table(0, 4, 1, 5, 2, 6, 3, 7)))
		VMOVUPS(bytes, at(dst, 32*g))

		sums := result(VPMADDWD, sixteenBitOnes(), result(VPMADDUBSW, bytes, load(everyByte(1))))
		VPHADDD(sums, sums, sums)
		VPHADDD(sums, sums, sums)
		VCVTDQ2PS(sums, sums)
		VMULPS(scale, sums, sums)
		second := XMM()
		VEXTRACTF128(U8(1), sums, second)
		VMOVSS(sums.AsX(), at(dst, spanHalfSums+halfOffset(g, 0)))
		VMOVSS(second, at(dst, spanHalfSums+halfOffset(g, 1)))
		VADDSS(sums.AsX(), second, second)
		VMOVSS(second, at(dst, spanSums+4*g))
	}
	Label("done")
	end()
}

// halfOffset places the float that belongs to one half of group g. Four groups share a vector, with their
// first halves in its low lane and their second in its high lane, so one in-lane shuffle spreads a group's pair.
func halfOffset(g, half int) int { return 32*(g/4) + 16*half + 4*(g%4) }
