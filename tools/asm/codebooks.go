package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// codebookFormats are the types whose quants are looked up in a table.
var codebookFormats = []blockFormat{
	{
		name: "IQ4NL", bytes: 18, groups: 1, largest: 127, factors: blockScales, constants: masks(15),
		quants: func(s source, p int) []quants { return s.levels(s.fromBlocks(p, 2)) },
	},
	{
		name: "IQ4XS", bytes: 136, groups: 8, largest: 127, constants: masks(15),
		factors: func(s source) (_, _ []vector) {
			packed := twice(s.w)
			low, high := perGroup(packed, 4, func(g int) int { return 32 + 4*g }), perGroup(packed, 2, func(g int) int { return 16 + 2*g })
			sixBits := result(VPSUBD, bits(32), result(VPOR, low, result(VPSLLD, U8(4), high)))
			return []vector{result(VMULPS, spreadHalf(s.w), result(VCVTDQ2PS, sixBits))}, nil
		},
		quants: func(s source, p int) []quants { return s.levels(load(s.w.Offset(8 + 32*p))) },
	},
	{
		name: "IQ2XXS", bytes: 66, groups: 8, largest: 43, constants: signConstants,
		factors: func(s source) (_, _ []vector) {
			words := result(VSHUFPS, U8(0xdd), s.w.Offset(34), load(s.w.Offset(2)))
			return s.signsAndScales(result(VPERMQ, U8(0xd8), words), 1.0/8), nil
		},
		quants: func(s source, p int) []quants {
			return s.entries(8, p, s.notes.Offset(noteSigns), indices(1, func(e int) Mem { return s.w.Offset(2 + 8*(e/4) + e%4) }))
		},
	},
	{
		name: "IQ2XS", bytes: 74, groups: 8, largest: 43, constants: signConstants,
		factors: func(s source) (_, _ []vector) {
			var signs [2]vector
			for i := range signs {
				words := load(s.w.Offset(2 + 32*i))
				VMOVUPS(result(VPAND, bits(0x01ff01ff), words), s.notes.Offset(noteIndices+32*i))
				signs[i] = result(VPSRLW, U8(9), words)
			}
			s.noteEvenSigns(result(VPERMQ, U8(0xd8), result(VPACKUSWB, signs[1], signs[0])))
			return s.nibbleScales(66), nil
		},
		quants: func(s source, p int) []quants { return s.entries(8, p, s.notes.Offset(noteSigns), s.notedIndices()) },
	},
	{
		name: "IQ2S", bytes: 82, groups: 8, largest: 43, constants: signConstants,
		factors: func(s source) (_, _ []vector) {
			s.noteIndices(32, s.w.Offset(2), s.w.Offset(66), 2)
			return s.nibbleScales(74), nil
		},
		quants: func(s source, p int) []quants { return s.entries(8, p, s.w.Offset(34), s.notedIndices()) },
	},
	{
		name: "IQ3XXS", bytes: 98, groups: 8, largest: 62, constants: signConstants,
		factors: func(s source) (_, _ []vector) { return s.signsAndScales(load(s.w.Offset(66)), 1.0/4), nil },
		quants: func(s source, p int) []quants {
			return s.entries(4, p, s.notes.Offset(noteSigns), indices(1, func(e int) Mem { return s.w.Offset(2 + e) }))
		},
	},
	{
		name: "IQ3S", bytes: 110, groups: 8, largest: 15, constants: signConstants,
		factors: func(s source) (_, _ []vector) {
			s.noteIndices(64, s.w.Offset(2), s.w.Offset(66), 1)
			nibbles := perGroup(result(VPBROADCASTD, s.w.Offset(106)), 4, func(g int) int { return 4 * g })
			return oddScales(spreadHalf(s.w), nibbles), nil
		},
		quants: func(s source, p int) []quants { return s.entries(4, p, s.w.Offset(74), s.notedIndices()) },
	},
	{
		// Its book is in eighths and raised by 9, with a second half for the entries that are shifted down.
		name: "IQ1M", bytes: 56, groups: 8, largest: 18, offset: 9, constants: masks(),
		factors: func(s source) (_, _ []vector) {
			s.noteIndices(32, s.w, s.w.Offset(32), 4)
			packed := result(VPBROADCASTQ, s.w.Offset(48))
			// The top nibbles of four words make d.
			d := result(VPMADDWD, bits(16<<16|1), result(VPSRLW, U8(12), packed))
			VPSHUFB(bits(0x04000400), d, d)
			VCVTPH2PS(d.AsX(), d)
			threeBits := func(half int) vector {
				return perGroup(packed, 3, func(g int) int { return 16*(g/2) + 6*(g%2) + 3*half })
			}
			return oddScales(result(VMULPS, float(1.0/8), d), threeBits(0), threeBits(1)), nil
		},
		quants: byHalves(func(s source, p, half int) vector { return s.lookUp(8, p, half, s.notedIndices()) }),
	},
}

// levels looks up nibbles in a book of 16 values.
func (s source) levels(packed vector) []quants {
	book := twice(at(s.book, 0))
	low, high := s.nibbles(packed)
	return signed(result(VPSHUFB, low, book), result(VPSHUFB, high, book))
}

// indices reads the indices of entries, which it must be asked for in order. Loads are scarce, so each serves two.
func indices(bytes int, place func(entry int) Mem) func(entry int) integer {
	var both integer
	return func(e int) integer {
		if e%2 == 1 {
			SHRL(U8(8*bytes), both.As32())
			return both
		}
		first := GP64()
		if both = GP64(); bytes == 1 {
			MOVWLZX(place(e), both.As32())
			MOVBLZX(both.As8(), first.As32())
		} else {
			MOVL(place(e), both.As32())
			MOVWLZX(both.As16(), first.As32())
		}
		return first
	}
}

func (s source) notedIndices() func(entry int) integer {
	return indices(2, func(e int) Mem { return s.notes.Offset(noteIndices + 2*e) })
}

// noteIndices joins n low bytes to their high bits, width of them each.
func (s source) noteIndices(n int, low, high Mem, width int) {
	for first := 0; first < n; first += 16 {
		v := result(VPSHUFB, byteVector(func(i int) int { return i/2*width/8 | i%2<<7 }), result(VPBROADCASTQ, high.Offset(first*width/8)))
		VPMULLW(byteVector(func(i int) int { return 256 >> (i / 2 * width % 8) >> (i % 2 * 8) }), v, v)
		VPAND(bits((1<<width-1)*0x01000100), v, v)
		VMOVUPS(result(VPOR, result(VPMOVZXBW, low.Offset(first)), v), s.notes.Offset(noteIndices+2*first))
	}
}

// lookUp fills one half of pair p with entries of that size. Single loads beat a gather on most processors.
func (s source) lookUp(size, p, half int, index func(entry int) integer) vector {
	entry := func(odd, i int) Mem { return at(s.book, 0).Idx(index((64*p+32*odd+16*half)/size+i), uint8(size)) }
	lanes := [2]vector{YMM(), YMM()}
	for odd, v := range lanes {
		if size == 8 {
			VPBROADCASTQ(entry(odd, 0), v)
			VMOVHPS(entry(odd, 1), v.AsX(), v.AsX())
			continue
		}
		VPBROADCASTD(entry(odd, 0), v)
		for i := 1; i < 4; i++ {
			VPINSRD(U8(i), entry(odd, i), v.AsX(), v.AsX())
		}
	}
	return result(VINSERTI128, U8(1), lanes[1].AsX(), lanes[0])
}

func signConstants() []Mem { return []Mem{bitOfByte(), bitSources(0), bitSources(1), everyByte(127)} }

// entries returns pair p, given a sign bit for each value of the block.
func (s source) entries(size, p int, signs Mem, index func(entry int) integer) (q []quants) {
	packed := result(VPBROADCASTQ, signs.Offset(8*p))
	for half := range 2 {
		// Any set bit carries 127 over into the negative.
		q = append(q, quants{s.lookUp(size, p, half, index), result(VPADDB, s.constant(everyByte(127)), s.bitsOf(packed, half))})
	}
	return q
}

// noteEvenSigns gives seven bits an eighth that makes the number of ones even.
func (s source) noteEvenSigns(sevens vector) {
	folded := result(VPAND, everyByte(15), result(VPXOR, sevens, result(VPSRLW, U8(4), sevens)))
	eighths := result(VPSHUFB, folded, load(byteVector(func(i int) int { return 0x6996 >> (i % 16) << 7 })))
	VMOVUPS(result(VPOR, eighths, sevens), s.notes.Offset(noteSigns))
}

// signsAndScales reads a word for each group, in order: four times seven signs, and a nibble of scale.
func (s source) signsAndScales(words vector, unit float64) []vector {
	v := result(VPBLENDW, U8(0xaa), result(VPSLLD, U8(2), words), words)
	s.noteEvenSigns(result(VPOR, result(VPAND, bits(0x007f007f), v), result(VPAND, bits(0x7f007f00), result(VPADDW, v, v))))
	nibbles := result(VPERMD, result(VPSRLD, U8(28), words), load(dwordVector(groupIn)))
	return oddScales(result(VMULPS, float(unit), spreadHalf(s.w)), nibbles)
}

// nibbleScales reads a nibble for each 16 weights.
func (s source) nibbleScales(offset int) []vector {
	bytes := result(VPSHUFB, dwordVector(func(lane int) int { return 0x80808000 | groupIn(lane) }), result(VPBROADCASTQ, s.w.Offset(offset)))
	return oddScales(result(VMULPS, float(1.0/8), spreadHalf(s.w)), result(VPAND, bits(15), bytes), result(VPSRLD, U8(4), bytes))
}

// oddScales is d (2n + 1) for each vector n.
func oddScales(d vector, ns ...vector) (scales []vector) {
	double := result(VADDPS, d, d)
	for _, n := range ns {
		v := result(VCVTDQ2PS, n)
		VFMADD213PS(d, double, v)
		scales = append(scales, v)
	}
	return scales
}
