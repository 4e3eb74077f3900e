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
func (b *codebook) repeats() bool { return 32*b.count() <= 16<<10 }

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

// noteEntries notes a span's codes, and IQ2_XS's signs.
func (s source) noteEntries() {
	switch s.format.book.Type {
	case quant.IQ2XXS:
		for i := range 2 {
			s.noteCodes(i, result(VPSHUFB, byteVector(func(i int) int { return i%16/8*8 + i%8/2 | i%2<<7 }), load(s.w.Offset(2+32*i))))
		}
	case quant.IQ2XS:
		var signs [2]vector
		for i := range signs {
			words := load(s.w.Offset(2 + 32*i))
			s.noteCodes(i, result(VPAND, bits(0x01ff01ff), words))
			signs[i] = result(VPSRLW, U8(9), words)
		}
		s.noteEvenSigns(result(VPERMQ, U8(0xd8), result(VPACKUSWB, signs[1], signs[0])))
	case quant.IQ2S:
		s.joinCodes(s.w.Offset(2), s.w.Offset(66), 2)
	case quant.IQ3XXS:
		for i := range 4 {
			s.noteCodes(i, result(VPMOVZXBW, s.w.Offset(2+16*i)))
		}
	case quant.IQ3S:
		s.joinCodes(s.w.Offset(2), s.w.Offset(66), 1)
	default:
		s.joinCodes(s.w, s.w.Offset(32), 4)
	}
}

// signs is where a span has a bit for each weight.
func (s source) signs() Mem {
	if offset, inBlock := map[quant.Type]int{quant.IQ2S: 34, quant.IQ3S: 74}[s.format.book.Type]; inBlock {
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
