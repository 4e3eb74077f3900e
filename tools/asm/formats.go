package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// plainFormats are the types whose quants are fields of bits.
var plainFormats = []blockFormat{
	{
		name: "Q8_0", bytes: 34, groups: 1, largest: 128, centred: true, factors: blockScales,
		quants: func(s source) func(int) quants {
			return func(j int) quants { return quants{signs: s.whole(j, s.inBlock(2))} }
		},
	},
	{
		name: "Q2_0", bytes: 18, groups: 2, largest: 3, offset: 1, layout: inFourths, factors: blockScales,
		quants: func(s source) func(int) quants {
			block := func(j int) vector {
				return result(VPSRLVQ, s.constant(table(0, 0, 0, 0, 32, 0, 32, 0)), s.repeated(16, j, s.inBlock(2)))
			}
			v := result(VSHUFPS, U8(0x88), block(2), block(0))
			return func(j int) quants { return unsigned(s.field(v, 2*j, 2)) }
		},
	},
	{
		name: "Q4_0", bytes: 18, groups: 1, largest: 15, offset: 8, factors: blockScales,
		quants: func(s source) func(int) quants {
			return func(j int) quants { return unsigned(s.nibbles(j, s.inBlock(2))) }
		},
	},
	{name: "Q5_0", bytes: 22, groups: 1, largest: 31, offset: 16, factors: blockScales, quants: fiveBits(2)},
	{
		name: "Q5_1", bytes: 24, groups: 1, largest: 31, quants: fiveBits(4),
		factors: func(s source) []vector { return []vector{s.halves(0), result(VXORPS, bits(1<<31), s.halves(2))} },
	},
	{
		name: "Q3K", bytes: 110, groups: 8, largest: 4, centred: true, halved: true,
		factors: func(s source) []vector {
			low := result(VPSRLVD, dwordVector(func(lane int) int { return lane % 4 / 2 * 4 }), result(VPBROADCASTQ, s.w.Offset(96)))
			high := result(VPSRLVD, dwordVector(func(lane int) int { return lane % 4 * 2 }), result(VPBROADCASTD, s.w.Offset(104)))
			high = result(VPSHUFB, result(VPAND, everyByte(3), high), load(bits(0x1000f0e0)))
			return s.byteScales(result(VPADDB, result(VPAND, everyByte(15), low), high), s.w.Offset(108))
		},
		quants: func(s source) func(int) quants {
			low, high := s.whole(0, s.every(32, 8)), s.ownNibbles(s.w)
			return func(j int) quants {
				return s.plus(s.field(low, 2*j, 2), high, func(n int) int { return n>>j&1<<2 + centre() - 4 })
			}
		},
	},
	{
		name: "Q4K", bytes: 144, groups: 8, largest: 15, factors: sixBitFactors,
		quants: func(s source) func(int) quants {
			nibbles := s.pairedNibbles(16)
			return func(j int) quants { return unsigned(nibbles(j)) }
		},
	},
	{
		name: "Q5K", bytes: 176, groups: 8, largest: 31, factors: sixBitFactors,
		quants: func(s source) func(int) quants {
			low, high := s.pairedNibbles(48), s.ownNibbles(s.w.Offset(16))
			return func(j int) quants { return s.plus(low(j), high, func(n int) int { return n >> j & 1 << 4 }) }
		},
	},
	{
		name: "Q6K", bytes: 210, groups: 8, largest: 32, centred: true, halved: true,
		factors: func(s source) []vector { return s.byteScales(twice(s.w.Offset(192)), s.w.Offset(208)) },
		quants: func(s source) func(int) quants {
			low, high := []vector{s.whole(0, s.every(0, 16)), s.whole(0, s.every(32, 16))}, s.whole(0, s.every(128, 8))
			var tops vector
			return func(j int) quants {
				if j%2 == 0 {
					tops = s.field(high, 2*j, 4)
				}
				return s.plus(s.field(low[j%2], j/2*4, 4), tops, func(n int) int { return n>>(j%2*2)&3<<4 + centre() - 32 })
			}
		},
	},
}

// twice has the same 16 bytes in both halves.
func twice(m Mem) vector { return result(VBROADCASTI128, m) }

// inBlock is a place in each group's own block.
func (s source) inBlock(offset int) func(g int) Mem {
	return func(g int) Mem { return s.block(g).Offset(offset) }
}

// every is a place that moves on by some bytes with each group.
func every(first Mem, bytes int) func(g int) Mem {
	return func(g int) Mem { return first.Offset(bytes * g) }
}

func (s source) every(offset, bytes int) func(g int) Mem { return every(s.w.Offset(offset), bytes) }

// field takes width bits from each byte, from bit `from` on.
func (s source) field(v vector, from, width int) vector {
	if from > 0 {
		v = result(VPSRLW, U8(from), v)
	}
	return result(pick(VPAND, VPANDD), s.constant(everyByte(1<<width-1)), v)
}

// nibbles unpacks a group from the low halves of 16 bytes, and then the high.
func (s source) nibbles(j int, place func(g int) Mem) vector {
	return s.field(result(VPSRLVD, s.constant(dwordVector(func(lane int) int { return lane / 4 * 4 })), s.repeated(16, j, place)), 0, 4)
}

// pairedNibbles unpacks groups of which each two share 32 bytes.
func (s source) pairedNibbles(offset int) func(j int) vector {
	var pair vector
	return func(j int) vector {
		if j%2 == 0 {
			pair = s.whole(j, s.every(offset, 16))
		}
		return s.field(pair, j%2*4, 4)
	}
}

// ownNibbles takes a set's four bits from 32 bytes that have one for each group.
func (s source) ownNibbles(m Mem) vector {
	if !wide {
		return s.field(load(m), s.first, 4)
	}
	v := result(VBROADCASTI64X4, m)
	VPSRLD(U8(4), v, upperHalf, v)
	return s.field(v, 0, 4)
}

// translate replaces each nibble with its value.
func (s source) translate(nibbles vector, value func(nibble int) int) vector {
	return result(VPSHUFB, nibbles, s.inRegister(byteVector(func(i int) int { return value(i % 16) })))
}

func (s source) plus(low, nibbles vector, value func(nibble int) int) quants {
	return unsigned(result(VPADDB, low, s.translate(nibbles, value)))
}

// bitOfByte picks a different bit in each of eight bytes.
func bitOfByte() Mem { return byteVector(func(i int) int { return 1 << (i % 8) }) }

// bitsOf reads a bit for each value of group j: a mask, or on AVX2 bytes that are not zero where the bit is set.
func (s source) bitsOf(j int, place func(g int) Mem) Op {
	if !wide {
		sources := s.constant(byteVector(func(i int) int { return i / 8 }))
		return result(VPAND, s.constant(bitOfByte()), result(VPSHUFB, sources, s.repeated(4, j, place)))
	}
	low, high := K(), K()
	KMOVD(place(j), low)
	KMOVD(place(j+4), high)
	KUNPCKDQ(low, high, low)
	return low
}

// fiveBits unpacks blocks that have 32 fifth bits at an offset, and the nibbles after them.
func fiveBits(offset int) func(source) func(int) quants {
	return func(s source) func(int) quants {
		return func(j int) quants {
			v, fifths, sixteen := s.nibbles(j, s.inBlock(offset+4)), s.bitsOf(j, s.inBlock(offset)), s.inRegister(everyByte(16))
			if wide {
				VPADDB(sixteen, v, fifths, v)
			} else {
				VPOR(result(VPAND, sixteen, result(VPCMPEQB, s.constant(bitOfByte()), fifths)), v, v)
			}
			return unsigned(v)
		}
	}
}

func spreadHalf(m Mem) vector {
	v := YMM()
	VPBROADCASTW(m, v.AsX())
	VCVTPH2PS(v.AsX(), v)
	return v
}

// halves gathers the float16 at an offset in each group's block, by loads that put it in its lane.
func (s source) halves(offset int) vector {
	v, groups := YMM(), s.format.groups
	VPBROADCASTW(s.w.Offset(offset), v.AsX())
	for b := 1; b*groups < s.present; b++ {
		VPBLENDW(U8(1<<b), s.block(b*groups).Offset(offset-2*b), v.AsX(), v.AsX())
	}
	if groups == 2 {
		VPUNPCKLWD(v.AsX(), v.AsX(), v.AsX())
	}
	VCVTPH2PS(v.AsX(), v)
	return v
}

func blockScales(s source) []vector { return []vector{s.halves(0)} }

// perLane gives each lane the field that starts at bit from(lane) of 16 bytes, which packed holds twice.
func perLane(packed vector, width int, from func(lane int) int) vector {
	v := result(VPSHUFB, byteVector(func(i int) int { return (from(i/4)/8 + i%4) % 16 }), packed)
	VPSRLVD(dwordVector(func(lane int) int { return from(lane) % 8 }), v, v)
	return result(VPAND, bits(1<<width-1), v)
}

// byteScales multiplies a float16 by a signed byte for each 16 weights. Each is converted as the top of its lane.
func (s source) byteScales(bytes vector, d Mem) (scales []vector) {
	unit := result(VMULPS, float(1.0/(1<<24)), spreadHalf(d))
	for i := range 2 {
		tops := result(VPSHUFB, dwordVector(func(lane int) int { return s.halfIn(i, lane)<<24 | 0x808080 }), bytes)
		scales = append(scales, result(VMULPS, unit, result(VCVTDQ2PS, tops)))
	}
	return scales
}

// sixBitFactors unpacks the eight scales and eight minimums that Q4_K and Q5_K keep in 12 bytes.
// Each group gathers four bytes, whose masked and weighted sums are 4 times its scale and 16 times its minimum.
func sixBitFactors(s source) []vector {
	pattern := func(first, last func(g int) [4]int) Mem {
		return byteVector(func(i int) int {
			if i >= 16 {
				return last(i / 4)[i%4]
			}
			return first(i / 4)[i%4]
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
	return []vector{
		result(VMULPS, result(VMOVSLDUP, both), result(VCVTDQ2PS, scale)),
		result(VMULPS, result(VMOVSHDUP, both), result(VCVTDQ2PS, minimum)),
	}
}
