package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"arclight/engine/quant"
)

// AVX2 blends a vector from single entries of a codebook, which beats a gather on most processors without AVX-512.

// repeats says whether each entry fills a vector, so that one instruction loads and blends it.
// The book may then take half of the first-level cache.
func (b *codebook) repeats() bool { return !vnni && 32*b.count() <= 16<<10 }

// entries lack signs, but those of IQ1_M are all there twice: shifted up, and then down.
func (b *codebook) entries() (data []byte) {
	for _, negative := range []bool{false, true} {
		if negative && b.Type != quant.IQ1M {
			break
		}
		for entry := range slices.Chunk(b.Codebook(), b.weights) {
			if b.repeats() {
				entry = slices.Repeat(entry, 32/b.weights)
			}
			for _, level := range entry {
				data = append(data, byte(b.quant(level, negative)))
			}
		}
	}
	return data
}

// fourCodes gives the noted codes from the first on, as they are needed. Loads are scarce, so one serves them all.
func (s source) fourCodes(first int, use func(i int, code integer)) {
	rest := GP64()
	MOVQ(s.notes.Offset(noteCodes+2*first), rest)
	for i := range 3 {
		code := GP64()
		MOVWLZX(rest.As16(), code.As32())
		use(i, code)
		SHRQ(U8(16), rest)
	}
	use(3, rest)
}

// blend puts an entry in a place of v, which is nil before the first.
func (s source) blend(v vector, place int, code integer) vector {
	b := s.format.book
	var entry Op = at(s.book, 0).Idx(code, 8)
	if !b.repeats() {
		entry = result(VPBROADCASTQ, entry)
	}
	if v == nil && b.repeats() {
		return load(entry)
	} else if v == nil {
		return entry.(vector)
	}
	lanes := b.weights / 4
	return result(VPBLENDD, U8((1<<lanes-1)<<(place*lanes)), entry, v)
}

// sizes looks up a set as fours. Entries of that size go straight to their slots, and those of eight are parted.
func (s source) sizes() []vector {
	vs := make([]vector, 4)
	if s.format.book.weights == 4 {
		for slot := range 8 {
			s.fourCodes(8*s.first+4*halfInSlot(slot), func(i int, code integer) { vs[i] = s.blend(vs[i], slot, code) })
		}
		return vs
	}
	for g := range 4 {
		s.fourCodes(4*(s.first+g), func(i int, code integer) { vs[i%2*2+g/2] = s.blend(vs[i%2*2+g/2], i/2*2+g%2, code) })
	}
	for i := 0; i < 4; i += 2 {
		vs[i], vs[i+1] = result(VSHUFPS, U8(0x88), vs[i+1], vs[i]), result(VSHUFPS, U8(0xdd), vs[i+1], vs[i])
	}
	return vs
}

// blended unpacks fours.
func (s source) blended() func(j int) quants {
	sizes := s.sizes()
	var signs vector
	return func(j int) quants {
		if s.format.book.Type == quant.IQ1M {
			return unsigned(s.centred(quants{signs: sizes[j]}))
		}
		if j%2 == 0 {
			signs = result(VPSHUFB, byteVector(func(i int) int { return 2*halfInSlot(i/4) + j/2 }), twice(s.signs().Offset(4*s.first)))
		}
		negative := result(VPAND, s.constant(byteVector(func(i int) int { return 1 << (j%2*4 + i%4) })), signs)
		// Any set bit carries 127 over into the negative.
		return quants{sizes[j], result(VPADDB, s.constant(everyByte(127)), negative)}
	}
}
