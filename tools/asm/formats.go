package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// floatFormat is a weight type that stores plain floats.
type floatFormat struct {
	name  string
	bytes int
	load  func(Mem) vector // eight weights
}

var (
	f32  = floatFormat{"F32", 4, func(m Mem) vector { return load(m) }}
	f16  = floatFormat{"F16", 2, func(m Mem) vector { return result(VCVTPH2PS, m) }}
	bf16 = floatFormat{"BF16", 2, func(m Mem) vector { return result(VPSLLD, U8(16), result(VPMOVZXWD, m)) }}

	floatFormats = []floatFormat{f32, f16, bf16}
)

// blockFormat is a quantised weight type. A block is one or eight groups of 32 weights,
// and a weight is scale * quant - minimum.
type blockFormat struct {
	name          string
	bytes, groups int
	// signed quants are int8. The others are unsigned and under 128, so that their products cannot saturate.
	signed bool
	// byHalves says that each 16 weights have factors of their own.
	byHalves bool
	// factors returns the block's scales and its minimums, if it has any. A lone group's factor fills a
	// vector; eight groups' take a lane each; those of halves take two vectors, in halfOffset's order.
	factors func(block Mem) (scales, minimums []vector)
	quants  func(block Mem, g int) vector
}

var blockFormats = []blockFormat{
	{
		name: "Q8", bytes: 34, groups: 1, signed: true,
		factors: func(b Mem) (_, _ []vector) { return []vector{spreadHalf(b)}, nil },
		quants:  func(b Mem, _ int) vector { return load(b.Offset(2)) },
	},
	{
		name: "Q4K", bytes: 144, groups: 8, factors: sixBitFactors,
		quants: func(b Mem, g int) vector { return field(b.Offset(16+32*(g/2)), 4*(g%2), 4, 0) },
	},
	{
		name: "Q5K", bytes: 176, groups: 8, factors: sixBitFactors,
		quants: func(b Mem, g int) vector {
			return result(VPOR, field(b.Offset(48+32*(g/2)), 4*(g%2), 4, 0), field(b.Offset(16), g, 1, 4))
		},
	},
	{
		name: "Q6K", bytes: 210, groups: 8, byHalves: true, factors: q6Factors,
		quants: func(b Mem, g int) vector {
			low := field(b.Offset(64*(g/4)+32*(g%2)), 4*(g%4/2), 4, 0)
			return result(VPOR, low, field(b.Offset(128+32*(g/4)), 2*(g%4), 2, 4))
		},
	},
}

// field takes width bits from bit `from` of each of 32 bytes, and puts them at bit `to`.
func field(m Mem, from, width, to int) vector {
	v := load(m)
	switch {
	case from > to:
		VPSRLW(U8(from-to), v, v)
	case from < to:
		VPSLLW(U8(to-from), v, v)
	}
	return result(VPAND, everyByte((1<<width-1)<<to), v)
}

func spreadHalf(m Mem) vector {
	v := YMM()
	VPBROADCASTW(m, v.AsX())
	VCVTPH2PS(v.AsX(), v)
	return v
}

// widen turns 16 bytes into two vectors of floats.
func widen(bytes Op) (first, second vector) {
	upper := XMM()
	VPSRLDQ(U8(8), bytes, upper)
	return result(VCVTDQ2PS, result(VPMOVSXBD, bytes)), result(VCVTDQ2PS, result(VPMOVSXBD, upper))
}

// sixBitFactors unpacks the eight scales and eight minimums that Q4_K and Q5_K keep in 12 bytes.
func sixBitFactors(b Mem) (scales, minimums []vector) {
	packed, low, high := XMM(), XMM(), XMM()
	VMOVUPS(b, packed)
	VPSHUFD(U8(0b11_10_11_01), packed, low)
	VPSRLVD(table(0, 0, 0, 4), low, low)
	VPAND(table(0x3f3f3f3f, 0x0f0f0f0f, 0x3f3f3f3f, 0x0f0f0f0f), low, low)
	VPSHUFD(U8(0b10_00_01_00), packed, high)
	VPSRLD(U8(2), high, high)
	VPAND(table(0, 0x30303030, 0, 0x30303030), high, high)
	VPOR(low, high, low)
	s, m := widen(low)
	return []vector{result(VMULPS, spreadHalf(b), s)}, []vector{result(VMULPS, spreadHalf(b.Offset(2)), m)}
}

func q6Factors(b Mem) (scales, minimums []vector) {
	bytes := XMM()
	VMOVUPS(b.Offset(192), bytes)
	VPSHUFB(byteTable(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15), bytes, bytes)
	first, second := widen(bytes)
	d := spreadHalf(b.Offset(208))
	for _, s := range []vector{first, second} {
		VMULPS(d, s, s)
		scales, minimums = append(scales, s), append(minimums, result(VMULPS, float(32), s))
	}
	return scales, minimums
}
