package main

import (
	"encoding/binary"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"

	"arclight/engine/quant"
)

// AVX-512 looks up entries of 16 bits, which hold the number of each weight's level. Small books then fit in
// registers. The signs join those numbers, and the nibbles that result are translated into quants.

func (b *codebook) levels() []int8 { return slices.Compact(slices.Sorted(slices.Values(b.Codebook()))) }

// shortEntries give four weights two bytes of nibbles, or one byte in the order 0, 2, 1, 3.
// Zeros follow them, as a gather reads more than an entry.
func (b *codebook) shortEntries() (data []byte) {
	levels, places := b.levels(), map[int][]int{4: {0, 4, 8, 12}, 8: {0, 4, 2, 6, 8, 12, 10, 14}}[b.weights]
	for weights := range slices.Chunk(b.Codebook(), b.weights) {
		var entry uint16
		for i, level := range weights {
			entry |= uint16(slices.Index(levels, level)) << places[i]
		}
		data = binary.LittleEndian.AppendUint16(data, entry)
	}
	return append(data, make([]byte, 8)...)
}

// toWords gives a word to each eight weights, in the order of slots. from says where its bytes are in v.
func (s source) toWords(v vector, from func(eight int) [2]int) vector {
	return result(VPERMB, v, s.inRegister(wideBytes(func(i int) int { return from(2*halfInSlot(i/4) + i%4/2)[i%2] })))
}

// toSlots reorders a vector that has such words already.
func (s source) toSlots(v vector) vector {
	return s.toWords(v, func(eight int) [2]int { return [2]int{2 * eight, 2*eight + 1} })
}

// fields fills each word with two bytes from its own 64 bits of v, each from any bit on.
func (s source) fields(v vector, from func(word int) [2]int) vector {
	return result(VPMULTISHIFTQB, v, s.inRegister(wideBytes(func(i int) int { return from(i / 2)[i%2] })))
}

// evenSigns completes the top seven bits of each byte with an eighth that makes the number of ones even.
func (s source) evenSigns(v vector) vector {
	rows := byteVector(func(i int) int { return []int{0xfe, 128, 64, 32, 16, 8, 4, 2}[i%8] })
	return result(VGF2P8AFFINEQB, U8(0), s.constant(rows), v)
}

// words reads a span as two vectors of words. Those of the first begin with the codes, if entries have eight weights,
// and those of the second end with eight signs.
func (s source) words() (codes, signs vector) {
	half := func(offset int) vector { return result(VBROADCASTI64X4, s.w.Offset(offset)) }
	same := func(eight int) [2]int { return [2]int{eight, eight} }
	switch s.format.book.Type {
	case quant.IQ2XXS:
		codes = s.toSlots(s.fields(load(s.w.Offset(2)), func(word int) [2]int { return [2]int{word % 4 * 8, 31 + word%4*7} }))
		return codes, s.evenSigns(codes)
	case quant.IQ2XS:
		codes = s.toSlots(load(s.w.Offset(2)))
		return codes, s.evenSigns(codes)
	case quant.IQ2S:
		signs = s.toWords(load(s.w.Offset(2)), func(eight int) [2]int { return [2]int{eight, 32 + eight} })
		codes = s.fields(result(VPBROADCASTQ, s.w.Offset(66)), func(word int) [2]int { return [2]int{0, 4*halfInSlot(word/2) + word%2*2} })
		takeBits(codes, signs, s.constant(bits(0x00ff00ff)))
		return codes, signs
	case quant.IQ3XXS:
		sevens := s.fields(result(VPMOVZXDQ, s.w.Offset(66)), func(word int) [2]int { return [2]int{0, 63 + word%4*7} })
		return nil, s.evenSigns(s.toSlots(sevens))
	case quant.IQ3S:
		return nil, s.toWords(half(74), same)
	}
	// IQ1_M has a nibble above each low byte, whose top bit is the sign.
	nibbles := s.toWords(half(24), func(eight int) [2]int { return same(8 + eight/2) })
	codes = s.fields(nibbles, func(word int) [2]int { return [2]int{0, word%4*16 + word%2*4} })
	takeBits(codes, s.toWords(half(0), same), s.constant(bits(0x00ff00ff)))
	return codes, result(VPSRAW, U8(15), result(VPSLLW, U8(4), codes))
}

// gathered unpacks entries of eight weights, two to a slot.
func (s source) gathered() func(j int) quants {
	both, signs := s.words()
	var entries [2]vector
	for i, code := range []vector{both, result(VPSRLD, U8(16), both)} {
		indices, all := result(VPANDD, s.constant(bits(uint32(s.format.book.count()-1))), code), K()
		// The gather must not wait for the register's old value.
		entries[i] = zeros(1)[0]
		KXNORW(upperHalf, upperHalf, all)
		VPGATHERDD(at(s.book, 0).Idx(indices, 2), all, entries[i])
	}
	numbers := result(VPSLLD, U8(16), entries[1])
	takeBits(numbers, entries[0], s.constant(bits(0xffff)))
	return s.withSigns(signs, 2, func(pair int, signs vector) {
		if pair == 1 {
			VPSRLW(U8(2), numbers, numbers)
		}
		takeBits(signs, numbers, s.constant(everyByte(0x33)))
	})
}

// takeBits replaces the bits of dst that are in the mask with v's.
func takeBits(dst, v vector, mask Op) {
	const secondWhereThird = 0xd8
	VPTERNLOGD(U8(secondWhereThird), mask, v, dst)
}

// permuted unpacks entries of four weights. A permutation looks up a byte among 64 entries, and the codes' high bits
// choose among those. Both types have their low bytes after the scale, and then any ninth bits.
func (s source) permuted() func(j int) quants {
	b, low, beyond := s.format.book, load(s.w.Offset(2)), map[int]Op{64: K(), 128: K(), 256: K()}
	VPTESTMB(s.constant(everyByte(64)), low, beyond[64])
	VPMOVB2M(low, beyond[128])
	if b.count() > 256 {
		KMOVQ(s.w.Offset(66), beyond[256])
	}
	entries := b.shortEntries()
	var among func(pair, first, count int) vector
	among = func(pair, first, count int) vector {
		if half := count / 2; half > 64 {
			return result(VPBLENDMB, among(pair, first+half, half), among(pair, first, half), beyond[half])
		}
		part := func(first int) Op {
			return s.constant(wideBytes(func(i int) int { return int(entries[2*(first+i)+pair]) }))
		}
		v := result(VPERMB, part(first), low)
		VPERMB(part(first+64), low, beyond[64], v)
		return v
	}
	_, signs := s.words()
	return s.withSigns(signs, 3, func(pair int, signs vector) { VPORD(s.toSlots(among(pair, 0, b.count())), signs, signs) })
}

// withSigns unpacks fourths. For each pair of them, join adds the levels' numbers to nibbles that have the signs at a bit.
func (s source) withSigns(signs vector, bit int, join func(pair int, signs vector)) func(j int) quants {
	b, levels := s.format.book, s.format.book.levels()
	fours := s.fields(signs, func(word int) [2]int { return [2]int{word%4*16 + 8, word%4*16 + 12} })
	// This ignores what lies above a nibble.
	translate := func(nibbles vector, value func(n int) int) vector {
		return result(VPERMB, s.constant(byteVector(func(i int) int { return value(i % 16) })), nibbles)
	}
	var nibbles vector
	return func(j int) quants {
		if j%2 == 0 {
			nibbles = translate(fours, func(n int) int { return (n>>j&1 | n>>j&2<<3) << bit })
			join(j/2, nibbles)
		} else {
			nibbles = result(VPSRLW, U8(4), nibbles)
		}
		return unsigned(translate(nibbles, func(n int) int {
			return centre() + int(b.quant(levels[min(n&(1<<bit-1), len(levels)-1)], n>>bit&1 == 1))
		}))
	}
}
