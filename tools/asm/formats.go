package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// plainFormats are the types whose quants are fields of bits.
var plainFormats = []blockFormat{
	{
		name: "Q8", bytes: 34, groups: 1, largest: 128, factors: blockScales, constants: masks(),
		quants: func(s source, p int) []quants { return signed(s.fromBlocks(p, 2), s.fromBlocks(p, 18)) },
	},
	{
		name: "Q2", bytes: 18, groups: 2, largest: 3, offset: 1, inFourths: true, factors: blockScales, constants: masks(3),
		quants: func(s source, p int) (q []quants) {
			v := result(VSHUFPD, U8(0b1100), twice(s.block(2*p+2).Offset(2)), twice(s.block(2*p).Offset(2)))
			for i := range 4 {
				q = append(q, quants{magnitudes: s.field(v, 2*i, 2*i, 2, 0)})
			}
			return q
		},
	},
	{
		name: "Q4", bytes: 18, groups: 1, largest: 15, offset: 8, factors: blockScales, constants: masks(15),
		quants: func(s source, p int) []quants { return unsigned(s.nibbles(s.fromBlocks(p, 2))) },
	},
	{
		name: "Q5", bytes: 22, groups: 1, largest: 31, offset: 16, factors: blockScales, constants: masks(15, 16),
		quants: fiveBits(2),
	},
	{
		name: "Q5WithOffset", bytes: 24, groups: 1, largest: 31, constants: masks(15, 16), quants: fiveBits(4),
		factors: func(s source) (_, _ []vector) {
			return []vector{s.halves(0)}, []vector{result(VXORPS, bits(1<<31), s.halves(2))}
		},
	},
	{
		name: "Q3K", bytes: 110, groups: 8, largest: 7, offset: 4, constants: masks(15, 0x33),
		factors: func(s source) (_, _ []vector) {
			low := result(VPSRLVD, dwordVector(func(lane int) int { return lane % 4 / 2 * 4 }), result(VPBROADCASTQ, s.w.Offset(96)))
			high := result(VPSRLVD, dwordVector(func(lane int) int { return lane % 4 * 2 }), result(VPBROADCASTD, s.w.Offset(104)))
			bytes := result(VPADDB, s.field(low, 0, 0, 4, 0), result(VPSHUFB, s.field(high, 0, 0, 2, 0), load(bits(0x1000f0e0))))
			return byteScales(bytes, s.w.Offset(108)), nil
		},
		// Two pairs are put together at once, as nibbles.
		quants: byHalves(func(s source, p, half int) vector {
			if p%2 == 0 {
				thirds := byteVector(func(i int) int { return i>>(i/16)&1<<2 | i%16>>(i/16+2)&1<<6 })
				high := result(VPSHUFB, s.field(twice(s.w.Offset(16*half)), 2*p, 2*p, 4, 0), load(thirds))
				low := result(VPSRLVD, dwordVector(func(lane int) int { return lane / 4 * 2 }), twice(s.w.Offset(32+16*p+16*half)))
				s.carried[half] = result(VPOR, high, result(VPAND, s.constant(everyByte(0x33)), low))
			}
			return s.field(s.carried[half], 4*(p%2), 4*(p%2), 4, 0)
		}),
	},
	{
		name: "Q4K", bytes: 144, groups: 8, largest: 15, factors: sixBitFactors, constants: masks(15),
		quants: byHalves(func(s source, p, half int) vector { return s.field(twice(s.w.Offset(16+32*p+16*half)), 0, 4, 4, 0) }),
	},
	{
		name: "Q5K", bytes: 176, groups: 8, largest: 31, factors: sixBitFactors, constants: masks(15, 16),
		quants: byHalves(func(s source, p, half int) vector {
			low := s.field(twice(s.w.Offset(48+32*p+16*half)), 0, 4, 4, 0)
			return result(VPOR, low, s.field(twice(s.w.Offset(16+16*half)), 2*p, 2*p+1, 1, 4))
		}),
	},
	{
		name: "Q6K", bytes: 210, groups: 8, largest: 63, offset: 32, constants: masks(15, 48),
		factors: func(s source) (_, _ []vector) { return byteScales(twice(s.w.Offset(192)), s.w.Offset(208)), nil },
		quants: byHalves(func(s source, p, half int) vector {
			nibbles := s.w.Offset(64*(p/2) + 16*half)
			if p%2 == 0 {
				s.carried[half] = joined(nibbles, nibbles.Offset(32))
			}
			low := s.field(s.carried[half], 4*(p%2), 4*(p%2), 4, 0)
			return result(VPOR, low, s.field(twice(s.w.Offset(128+32*(p/2)+16*half)), 4*(p%2), 4*(p%2)+2, 2, 4))
		}),
	},
}

func masks(bytes ...byte) func() []Mem {
	return func() (constants []Mem) {
		for _, b := range bytes {
			constants = append(constants, everyByte(b))
		}
		return constants
	}
}

func byHalves(unpack func(s source, p, half int) vector) func(source, int) []quants {
	return func(s source, p int) []quants { return unsigned(unpack(s, p, 0), unpack(s, p, 1)) }
}

// twice has the same 16 bytes in both halves.
func twice(m Mem) vector { return result(VBROADCASTI128, m) }

func joined(low, high Mem) vector { return result(VINSERTI128, U8(1), high, twice(low)) }

// fromBlocks takes 16 bytes from each block of pair p.
func (s source) fromBlocks(p, offset int) vector {
	return joined(s.block(2*p).Offset(offset), s.block(2*p+1).Offset(offset))
}

// field takes width bits from each byte, from bit `even` in the low half and `odd` in the high, to bit `to`.
func (s source) field(v vector, even, odd, width, to int) vector {
	counts := func(sign int) Op {
		return s.constant(dwordVector(func(lane int) int { return sign * ([]int{even, odd}[lane/4] - to) }))
	}
	switch {
	case even == odd && even > to:
		v = result(VPSRLW, U8(even-to), v)
	case even < to:
		v = result(VPSLLVD, counts(-1), v)
	case odd > to:
		v = result(VPSRLVD, counts(1), v)
	}
	return result(VPAND, s.constant(everyByte((1<<width-1)<<to)), v)
}

func (s source) nibbles(v vector) (low, high vector) {
	return s.field(v, 0, 0, 4, 0), s.field(v, 4, 4, 4, 0)
}

// bitOfByte picks a different bit in each of eight bytes.
func bitOfByte() Mem { return byteVector(func(i int) int { return 1 << (i % 8) }) }

// bitSources spreads a pair's eight bytes of bits over one half's values.
func bitSources(half int) Mem { return byteVector(func(i int) int { return i/16*4 + 2*half + i/8%2 }) }

// bitsOf is not zero for the values of one half whose bits are set. The pair's bits fill each 8 bytes of packed.
func (s source) bitsOf(packed vector, half int) vector {
	return result(VPAND, s.constant(bitOfByte()), result(VPSHUFB, s.constant(bitSources(half)), packed))
}

// fiveBits unpacks blocks that have 32 fifth bits at an offset, and the nibbles after them.
func fiveBits(offset int) func(source, int) []quants {
	return func(s source, p int) []quants {
		fifths := result(VPBROADCASTD, s.block(2*p).Offset(offset))
		VPBLENDD(U8(0xf0), result(VPBROADCASTD, s.block(2*p+1).Offset(offset)), fifths, fifths)
		q := unsigned(s.nibbles(s.fromBlocks(p, offset+4)))
		for half := range q {
			set := result(VPCMPEQB, s.constant(bitOfByte()), s.bitsOf(fifths, half))
			VPOR(result(VPAND, s.constant(everyByte(16)), set), q[half].magnitudes, q[half].magnitudes)
		}
		return q
	}
}

func spreadHalf(m Mem) vector {
	v := YMM()
	VPBROADCASTW(m, v.AsX())
	VCVTPH2PS(v.AsX(), v)
	return v
}

// halves gathers the float16 at an offset in each group's block.
func (s source) halves(offset int) vector {
	v := YMM()
	VPBROADCASTW(s.w.Offset(offset), v.AsX())
	for g := s.format.groups; g < s.present; g += s.format.groups {
		VPINSRW(U8(slot(g)), s.block(g).Offset(offset), v.AsX(), v.AsX())
	}
	if s.format.groups == 2 {
		VPUNPCKLQDQ(v.AsX(), v.AsX(), v.AsX())
	}
	VCVTPH2PS(v.AsX(), v)
	return v
}

func blockScales(s source) (scales, minimums []vector) { return []vector{s.halves(0)}, nil }

// perGroup gives each group's slot the field that starts at bit from(g) of 16 bytes, which packed holds twice.
func perGroup(packed vector, width int, from func(g int) int) vector {
	v := result(VPSHUFB, byteVector(func(i int) int { return (from(groupIn(i/4))/8 + i%4) % 16 }), packed)
	VPSRLVD(dwordVector(func(lane int) int { return from(groupIn(lane)) % 8 }), v, v)
	return result(VPAND, bits(1<<width-1), v)
}

// byteScales multiplies a float16 by a signed byte for each 16 weights. Each is converted as the top of its lane.
func byteScales(bytes vector, d Mem) (scales []vector) {
	unit := result(VMULPS, float(1.0/(1<<24)), spreadHalf(d))
	for half := range 2 {
		tops := result(VPSHUFB, dwordVector(func(lane int) int { return (2*groupIn(lane)+half)<<24 | 0x808080 }), bytes)
		scales = append(scales, result(VMULPS, unit, result(VCVTDQ2PS, tops)))
	}
	return scales
}

// sixBitFactors unpacks the eight scales and eight minimums that Q4_K and Q5_K keep in 12 bytes.
// Each group gathers four bytes, whose masked and weighted sums are 4 times its scale and 16 times its minimum.
func sixBitFactors(s source) (scales, minimums []vector) {
	pattern := func(first, last func(g int) [4]int) Mem {
		return byteVector(func(i int) int {
			if g := groupIn(i / 4); g >= 4 {
				return last(g)[i%4]
			}
			return first(groupIn(i / 4))[i%4]
		})
	}
	same := func(bytes ...int) func(int) [4]int { return func(int) [4]int { return [4]int(bytes) } }
	v := result(VPSHUFB, pattern(
		func(g int) [4]int { return [4]int{4 + g, 0, 8 + g, 0} },
		func(g int) [4]int { return [4]int{8 + g, g, 8 + g, 4 + g} }), twice(s.w))
	VPAND(pattern(same(63, 0, 63, 0), same(0x0f, 0xc0, 0xf0, 0xc0)), v, v)
	VPMADDUBSW(pattern(same(4, 0, 16, 0), same(4, 1, 1, 4)), v, v)
	scale, minimum := result(VPSRLD, U8(2), result(VPAND, bits(0xffff), v)), result(VPSRLD, U8(20), v)
	both := result(VPBROADCASTD, s.w)
	VCVTPH2PS(both.AsX(), both)
	return []vector{result(VMULPS, result(VMOVSLDUP, both), result(VCVTDQ2PS, scale))},
		[]vector{result(VMULPS, result(VMOVSHDUP, both), result(VCVTDQ2PS, minimum))}
}
