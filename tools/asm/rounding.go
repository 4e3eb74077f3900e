package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// The layouts of kernel.Run and kernel.Span, in bytes.
const (
	runSums   = 256
	runScales = runSums + 32
	runStarts = runScales + 32
	runBytes  = runStarts + 64

	spanScales  = runBytes
	spanStarts  = spanScales + 64
	spanTurned  = spanStarts + 64
	spanFourths = spanTurned + 256
	spanSizes   = spanFourths + 256
	spanBytes   = spanSizes + 256 + 64
)

// laneTotal is the most that the sizes of the eight activations in a 16-bit lane's sum add up to.
const laneTotal = 762

func toHalves() {
	begin("toHalves", "func(dst []uint16, x []float32)")
	dst, x := base("dst"), base("x")
	while(length("x"), 8, func() {
		VCVTPS2PH(U8(0), load(at(x, 0)), at(dst, 0))
		ADDQ(U8(32), x)
		ADDQ(U8(16), dst)
	})
	end()
}

func bytesToHalves() {
	begin("bytesToHalves", "func(dst []uint16, x []int8, scales []uint16)")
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

// wordLength is the Euclidean length to which kernel.Set.ToWords scales.
const wordLength = 32700

func toWords() {
	begin("toWords", "func(dst []int16, x []float32) (scale float32, cross int32)")
	x, squares, peaks := base("x"), zeros(4), zeros(2)
	while(length("x"), 32, func() {
		for i, v := range loadSet(at(x, 0), 0) {
			VFMADD231PS(v, v, squares[i])
			VPMAXUD(result(VANDPS, bits(0x7fffffff), v), peaks[i%2], peaks[i%2])
		}
		ADDQ(U32(128), x)
	})
	size, peak := total(squares, VADDPS), total(peaks, VPMAXUD)
	VSQRTPS(size, size)
	VADDPS(peak, peak, peak)
	VPMAXUD(peak, size, size)
	// The floor covers runs whose squares vanish.
	scale, factor := scaleFor(result(VADDPS, float(1e-17), result(VBROADCASTSS, size)), wordLength)
	VMOVSS(scale.AsX(), home(Return("scale")))

	dst, x, cross := base("dst"), base("x"), zeros(1)[0]
	while(length("x"), 32, func() {
		var halves [2]vector
		for i := range halves {
			words := result(VPACKSSDW, rounded(at(x, 64+32*i), factor), rounded(at(x, 32*i), factor))
			halves[i] = result(VPERMQ, U8(0xd8), words)
			VMOVUPS(halves[i], at(dst, 32*i))
		}
		VPADDD(result(VPMADDWD, halves[0], halves[1]), cross, cross)
		ADDQ(U32(128), x)
		ADDQ(U32(64), dst)
	})
	VMOVSS(fold(cross, VPADDD), home(Return("cross")))
	end()
}

func rounding() {
	begin("toRun", "func(dst *byte, x []float32)")
	toRun(at(number("dst"), 0))
	end()

	begin("toSpan", "func(dst *byte, x []float32)")
	dst := at(number("dst"), 0)
	toRun(dst)
	for set := range 2 {
		VMOVUPS(twice(dst.Offset(runScales+16*set)), dst.Offset(spanScales+32*set))
		starts := dst.Offset(runStarts + 16*set)
		VMOVUPS(result(VINSERTI128, U8(1), starts.Offset(32), twice(starts)), dst.Offset(spanStarts+32*set))
		values := loadSet(dst, set)
		for j := 0; j < 4 && !vnni; j++ {
			VMOVUPS(result(VPABSB, values[j]), dst.Offset(spanSizes+128*set+32*j))
		}
		for k, v := range turned(values) {
			VMOVUPS(v, dst.Offset(spanTurned+64*k+32*set))
		}
		for _, v := range values {
			VPSHUFB(byteVector(func(i int) int { return i%4*4 + i%16/4 }), v, v)
		}
		for k, v := range turned(values) {
			VMOVUPS(v, dst.Offset(spanFourths+64*k+32*set))
		}
	}
	end()
}

func loadSet(m Mem, set int) (vs []vector) {
	for j := range 4 {
		vs = append(vs, load(m.Offset(128*set+32*j)))
	}
	return vs
}

// byHalves regroups two sets' vectors into the first halves of all eight groups, and the second.
func byHalves(sets [2]vector) (first, second vector) {
	return result(VPERM2F128, U8(0x20), sets[1], sets[0]), result(VPERM2F128, U8(0x31), sets[1], sets[0])
}

func toRun(dst Mem) {
	// eachGroup makes a vector of dst's values from each group of x.
	eachGroup := func(body func(values []vector, g integer) vector) {
		x, g := base("x"), GP64()
		XORQ(g, g)
		while(length("x"), 32, func() {
			VMOVUPS(body(loadSet(at(x, 0), 0), g), dst.Idx(g, 8))
			ADDQ(U32(128), x)
			ADDQ(U8(4), g)
		})
	}
	for g, zero := 1, zeros(1)[0]; g < 8; g++ {
		VMOVUPS(zero, dst.Offset(32*g))
	}
	// Sizes are compared as integers, so that a NaN wins and reaches the scale.
	eachGroup(func(v []vector, _ integer) vector {
		for _, size := range v {
			VANDPS(bits(0x7fffffff), size, size)
		}
		low, high := byHalves([2]vector{result(VADDPS, v[1], v[0]), result(VADDPS, v[3], v[2])})
		lanes := result(VADDPS, high, low)
		// Rounding may add half a step to each of the eight.
		peak := result(VMULPS, float(127.0/(laneTotal-4)), result(VADDPS, result(VPERMILPS, U8(0xb1), lanes), lanes))
		for _, size := range v {
			VPMAXUD(size, peak, peak)
		}
		return peak
	})
	first, second := byHalves([2]vector{fourTotals(loadSet(dst, 0), VPMAXUD), fourTotals(loadSet(dst, 1), VPMAXUD)})
	scales, factors := scaleFor(result(VPMAXUD, first, second), 127)
	VMOVUPS(scales, dst.Offset(runScales))
	VMOVUPS(factors, dst.Offset(runSums))

	eachGroup(func(v []vector, g integer) vector {
		factor := result(VBROADCASTSS, dst.Offset(runSums).Idx(g, 1))
		low := result(VPACKSSDW, rounded(v[1], factor), rounded(v[0], factor))
		high := result(VPACKSSDW, rounded(v[3], factor), rounded(v[2], factor))
		return result(VPERMD, result(VPACKSSWB, high, low), load(table(0, 4, 1, 5, 2, 6, 3, 7)))
	})

	var sets [2]vector
	for set, ones := 0, load(everyByte(1)); set < 2; set++ {
		values := loadSet(dst, set)
		for _, v := range values {
			VPMADDUBSW(v, ones, v)
		}
		sets[set] = fourTotals(values, VPADDW)
	}
	first, second = byHalves(sets)
	sums := result(VCVTDQ2PS, result(VPMADDWD, sixteenBitOnes(), result(VPADDW, first, second)))
	VMOVUPS(result(VMULPS, scales, sums), dst.Offset(runSums))
	times, minusCentre := VPMULLW, bits(uint32(uint16(-centre()))*0x10001)
	if vnni {
		times = VPMADDWD
	}
	VMOVUPS(result(times, minusCentre, first), dst.Offset(runStarts))
	VMOVUPS(result(times, minusCentre, second), dst.Offset(runStarts+32))
}

// scaleFor returns the scales at which the peaks are `most`, and their inverses.
func scaleFor(peaks vector, most float64) (scales, factors vector) {
	return result(VMULPS, float(1/most), peaks), result(VDIVPS, result(VMAXPS, float(1e-30), peaks), load(float(most)))
}
