package main

import (
	"encoding/binary"
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"arclight/engine/quant"
)

// codebookFormats are the types whose quants are looked up in a table.
var codebookFormats = []blockFormat{
	{
		name: "IQ4NL", bytes: 18, groups: 1, largest: 127, centred: true, factors: blockScales,
		quants: func(s source) func(int) quants { return s.levels(s.inBlock(2)) },
	},
	{
		name: "IQ4XS", bytes: 136, groups: 8, largest: 127, centred: true,
		factors: func(s source) []vector {
			return []vector{result(VMULPS, spreadHalf(s.w), result(VCVTDQ2PS, s.sixBitScales()))}
		},
		// Its levels times its scales are words as they are.
		wordFactors: func(s source) []vector { return []vector{result(VPSLLD, U8(7), s.sixBitScales()), spreadHalf(s.w)} },
		quants:      func(s source) func(int) quants { return s.levels(s.every(8, 16)) },
	},
	{
		name: "IQ2XXS", bytes: 66, groups: 8, largest: 43, centred: true, book: &codebook{quant.IQ2XXS, 8},
		factors: func(s source) []vector { return s.topScales(s.secondWords(), 1.0/8) },
	},
	{
		name: "IQ2XS", bytes: 74, groups: 8, largest: 43, centred: true, halved: true, book: &codebook{quant.IQ2XS, 8},
		factors: func(s source) []vector { return s.nibbleScales(66) },
	},
	{
		name: "IQ2S", bytes: 82, groups: 8, largest: 43, centred: true, halved: true, book: &codebook{quant.IQ2S, 8},
		factors: func(s source) []vector { return s.nibbleScales(74) },
	},
	{
		name: "IQ3XXS", bytes: 98, groups: 8, largest: 31, centred: true, book: &codebook{quant.IQ3XXS, 4},
		factors: func(s source) []vector { return s.topScales(load(s.w.Offset(66)), 1.0/2) },
	},
	{
		name: "IQ3S", bytes: 110, groups: 8, largest: 15, centred: true, book: &codebook{quant.IQ3S, 4},
		factors: func(s source) []vector {
			return oddScales(spreadHalf(s.w), nibblesOf(s.w.Offset(106), func(g int) int { return g }))
		},
	},
	{
		name: "IQ1M", bytes: 56, groups: 8, largest: 9, centred: true, halved: true, book: &codebook{quant.IQ1M, 8},
		factors: func(s source) []vector {
			packed := result(VPBROADCASTQ, s.w.Offset(48))
			// The top nibbles of four words make d.
			d := result(VPMADDWD, bits(16<<16|1), result(VPSRLW, U8(12), packed))
			VPSHUFB(bits(0x04000400), d, d)
			VCVTPH2PS(d.AsX(), d)
			threeBits := func(i int) vector {
				return perLane(packed, 3, func(lane int) int { return s.halfIn(i, lane)/4*16 + s.halfIn(i, lane)%4*3 })
			}
			return oddScales(result(VMULPS, float(1.0/8), d), threeBits(0), threeBits(1))
		},
	},
}

// sixBitScales are IQ4_XS's, as integers.
func (s source) sixBitScales() vector {
	packed := twice(s.w)
	low, high := perLane(packed, 4, func(g int) int { return 32 + 4*g }), perLane(packed, 2, func(g int) int { return 16 + 2*g })
	return result(VPSUBD, bits(32), result(VPOR, low, result(VPSLLD, U8(4), high)))
}

// levels looks up nibbles in a book of 16 values.
func (s source) levels(place func(g int) Mem) func(int) quants {
	book := quant.IQ4NL.Codebook()
	return func(j int) quants {
		if vnni {
			return unsigned(s.translate(s.nibbles(j, place), func(n int) int { return int(book[n]) + centre() }))
		}
		return quants{signs: s.translate(s.nibbles(j, place), func(n int) int { return int(book[n]) })}
	}
}

// codebook is a type's table of entries, each of 4 or 8 weights.
type codebook struct {
	quant.Type
	weights int
}

func (b *codebook) count() int { return len(b.Codebook()) / b.weights }

// quant halves IQ3_XXS's levels. IQ1_M is counted in eighths, and its sign is that of a shift which a whole entry shares.
func (b *codebook) quant(level int8, negative bool) int8 {
	sign := int8(1)
	if negative {
		sign = -1
	}
	switch b.Type {
	case quant.IQ1M:
		return 8*level + sign
	case quant.IQ3XXS:
		return sign * level / 2
	}
	return sign * level
}

// data is the book as this set's lookups read it.
func (b *codebook) data() Mem {
	if _, ok := constants[b.String()]; !ok {
		data := b.entries()
		if vnni {
			data = b.shortEntries()
		}
		constants[b.String()] = GLOBL(fmt.Sprint("book", b), RODATA|NOPTR)
		for i := 0; i < len(data); i += 8 {
			DATA(i, U64(binary.LittleEndian.Uint64(data[i:])))
		}
	}
	return constants[b.String()]
}

func (b *codebook) unpacking() (layout, func(s source) func(j int) quants) {
	switch {
	case vnni && b.weights == 8:
		return inFourths, source.gathered
	case vnni:
		return inFourths, source.permuted
	}
	return inFours, source.blended
}

// secondWords has the second 32 bits of each of IQ2_XXS's groups.
func (s source) secondWords() vector {
	return result(VPERMQ, U8(0xd8), result(VSHUFPS, U8(0xdd), s.w.Offset(34), load(s.w.Offset(2))))
}

// topScales reads a word for each group, which has a nibble of scale above four times seven signs.
// AVX2 notes those signs.
func (s source) topScales(words vector, unit float64) []vector {
	if !vnni {
		v := result(VPBLENDW, U8(0xaa), result(VPSLLD, U8(2), words), words)
		s.noteEvenSigns(result(VPOR, result(VPAND, bits(0x007f007f), v), result(VPAND, bits(0x7f007f00), result(VPADDW, v, v))))
	}
	return oddScales(result(VMULPS, float(unit), spreadHalf(s.w)), result(VPSRLD, U8(28), words))
}

// nibblesOf gives each lane one of the eight nibbles at m.
func nibblesOf(m Mem, nibble func(lane int) int) vector {
	return result(VPAND, bits(15), result(VPSRLVD, dwordVector(func(lane int) int { return 4 * nibble(lane) }), result(VPBROADCASTD, m)))
}

// nibbleScales reads a nibble for each 16 weights.
func (s source) nibbleScales(offset int) []vector {
	var nibbles []vector
	for i := range 2 {
		if s.inSlots {
			nibbles = append(nibbles, nibblesOf(s.w.Offset(offset+4*i), func(lane int) int { return s.halfIn(0, lane) }))
		} else {
			nibbles = append(nibbles, result(VPAND, bits(15), result(VPSRLD, U8(4*i), result(VPMOVZXBD, s.w.Offset(offset)))))
		}
	}
	return oddScales(result(VMULPS, float(1.0/8), spreadHalf(s.w)), nibbles...)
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
