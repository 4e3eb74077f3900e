package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// sumBySigns is kernel.Set.SumBySigns. Sums of whole words, less those of their high bytes, give those of the low.
func sumBySigns() {
	begin("sumBySigns", "func(sums []float32, signs, tables []byte)")
	signs, tables, nibble := base("signs"), base("tables"), load(everyByte(15))
	words, highs := zeros(1)[0], zeros(1)[0]
	while(length("signs"), 32, func() {
		PREFETCHT0(at(signs, 2*lookAhead))
		v := load(at(signs, 0))
		low := result(VPSHUFB, result(VPAND, nibble, v), twice(at(tables, 0)))
		high := result(VPSHUFB, result(VPAND, nibble, result(VPSRLW, U8(4), v)), twice(at(tables, 16)))
		both := result(VPADDB, low, high)
		VPADDW(both, words, words)
		VPADDW(result(VPSRLW, U8(8), both), highs, highs)
		ADDQ(U8(32), signs)
		ADDQ(U8(32), tables)
	})
	lows, zero, sums := result(VPSUBW, result(VPSLLW, U8(8), highs), words), zeros(1)[0], base("sums")
	for i, unpack := range []instruction{VPUNPCKLWD, VPUNPCKHWD} {
		rows := result(unpack, highs, lows)
		first, second := byHalves([2]vector{result(VPUNPCKLWD, zero, rows), result(VPUNPCKHWD, zero, rows)})
		for half, v := range []vector{first, second} {
			sum := at(sums, 32*i+64*half)
			VMOVUPS(result(VADDPS, sum, result(VCVTDQ2PS, v)), sum)
		}
	}
	end()
}
