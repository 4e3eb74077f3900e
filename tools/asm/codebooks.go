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
			packed := twice(s.w)
			low, high := perLane(packed, 4, func(g int) int { return 32 + 4*g }), perLane(packed, 2, func(g int) int { return 16 + 2*g })
			sixBits := result(VPSUBD, bits(32), result(VPOR, low, result(VPSLLD, U8(4), high)))
			return []vector{result(VMULPS, spreadHalf(s.w), result(VCVTDQ2PS, sixBits))}
		},
		quants: func(s source) func(int) quants { return s.levels(s.every(8, 16)) },
	},
	{
		name: "IQ2XXS", bytes: 66, groups: 8, largest: 43, centred: true, book: &codebook{Type: quant.IQ2XXS, weights: 8},
		factors: func(s source) []vector {
			for i := range 2 {
				s.noteCodes(i, result(VPSHUFB, byteVector(func(i int) int { return i%16/8*8 + i%8/2 | i%2<<7 }), load(s.w.Offset(2+32*i))))
			}
			words := result(VSHUFPS, U8(0xdd), s.w.Offset(34), load(s.w.Offset(2)))
			return s.signsAndScales(result(VPERMQ, U8(0xd8), words), 1.0/8)
		},
	},
	{
		name: "IQ2XS", bytes: 74, groups: 8, largest: 43, centred: true, halved: true, book: &codebook{Type: quant.IQ2XS, weights: 8},
		factors: func(s source) []vector {
			var signs [2]vector
			for i := range signs {
				words := load(s.w.Offset(2 + 32*i))
				s.noteCodes(i, result(VPAND, bits(0x01ff01ff), words))
				signs[i] = result(VPSRLW, U8(9), words)
			}
			s.noteEvenSigns(result(VPERMQ, U8(0xd8), result(VPACKUSWB, signs[1], signs[0])))
			return s.nibbleScales(66)
		},
	},
	{
		name: "IQ2S", bytes: 82, groups: 8, largest: 43, centred: true, halved: true, book: &codebook{Type: quant.IQ2S, weights: 8, signs: 34},
		factors: func(s source) []vector {
			s.joinCodes(s.w.Offset(2), s.w.Offset(66), 2)
			return s.nibbleScales(74)
		},
	},
	{
		name: "IQ3XXS", bytes: 98, groups: 8, largest: 31, centred: true, book: &codebook{Type: quant.IQ3XXS, weights: 4},
		factors: func(s source) []vector {
			for i := 0; i < 4 && !vnni; i++ {
				s.noteCodes(i, result(VPMOVZXBW, s.w.Offset(2+16*i)))
			}
			return s.signsAndScales(load(s.w.Offset(66)), 1.0/2)
		},
	},
	{
		name: "IQ3S", bytes: 110, groups: 8, largest: 15, centred: true, book: &codebook{Type: quant.IQ3S, weights: 4, signs: 74},
		factors: func(s source) []vector {
			if !vnni {
				s.joinCodes(s.w.Offset(2), s.w.Offset(66), 1)
			}
			return oddScales(spreadHalf(s.w), nibblesOf(s.w.Offset(106), func(g int) int { return g }))
		},
	},
	{
		name: "IQ1M", bytes: 56, groups: 8, largest: 9, centred: true, halved: true, book: &codebook{Type: quant.IQ1M, weights: 8},
		factors: func(s source) []vector {
			s.joinCodes(s.w, s.w.Offset(32), 4)
			if vnni {
				nibbles := result(VPSHUFB, byteVector(func(i int) int { return i / 2 }), twice(s.w.Offset(32)))
				VMOVUPS(result(VPCMPEQB, bits(0x80088008), result(VPAND, bits(0x80088008), nibbles)), s.notes.Offset(noteSigns))
			}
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
	// signs is where a block has a bit for each weight, or 0 if its factors note those.
	signs int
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

func (s source) signs() Mem {
	if offset := s.format.book.signs; offset > 0 {
		return s.w.Offset(offset)
	}
	return s.notes.Offset(noteSigns)
}

// noteCodes takes the span's codes from 16i on, as words.
func (s source) noteCodes(i int, codes vector) {
	if s.format.book.repeats() {
		// An address can multiply a code by no more than 8.
		VPSLLW(U8(2), codes, codes)
	}
	VMOVUPS(codes, s.notes.Offset(noteCodes+32*i))
}

// joinCodes notes low bytes along with their high bits, width of them each.
func (s source) joinCodes(low, high Mem, width int) {
	for i := range 16 / s.format.book.weights {
		v := result(VPSHUFB, byteVector(func(i int) int { return i/2*width/8 | i%2<<7 }), result(VPBROADCASTQ, high.Offset(2*i*width)))
		VPMULLW(byteVector(func(i int) int { return 256 >> (i / 2 * width % 8) >> (i % 2 * 8) }), v, v)
		VPAND(bits((1<<width-1)*0x01000100), v, v)
		s.noteCodes(i, result(VPOR, result(VPMOVZXBW, low.Offset(16*i)), v))
	}
}

// noteEvenSigns gives seven bits an eighth that makes the number of ones even.
func (s source) noteEvenSigns(sevens vector) {
	folded := result(VPAND, everyByte(15), result(VPXOR, sevens, result(VPSRLW, U8(4), sevens)))
	eighths := result(VPSHUFB, folded, load(byteVector(func(i int) int { return 0x6996 >> (i % 16) << 7 })))
	VMOVUPS(result(VPOR, eighths, sevens), s.notes.Offset(noteSigns))
}

// signsAndScales reads a word for each group: four times seven signs, and a nibble of scale.
func (s source) signsAndScales(words vector, unit float64) []vector {
	v := result(VPBLENDW, U8(0xaa), result(VPSLLD, U8(2), words), words)
	s.noteEvenSigns(result(VPOR, result(VPAND, bits(0x007f007f), v), result(VPAND, bits(0x7f007f00), result(VPADDW, v, v))))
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
