package main

import (
	"encoding/binary"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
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

// toSlots reorders a vector that has four bytes for each 16 weights.
func (s source) toSlots(v vector) vector {
	return result(VPERMB, v, s.inRegister(wideBytes(func(i int) int { return 4*halfInSlot(i/4) + i%4 })))
}

// gathered unpacks entries of eight weights, two to a slot.
func (s source) gathered() func(j int) quants {
	both := s.toSlots(s.whole(0, every(s.notes.Offset(noteCodes), 8)))
	var entries [2]vector
	for i, code := range []vector{both, result(VPSRLD, U8(16), both)} {
		indices, all := result(VPANDD, s.constant(bits(uint32(s.format.book.count()-1))), code), K()
		// The gather must not wait for the register's old value.
		entries[i] = zeros(1)[0]
		KXNORW(upperHalf, upperHalf, all)
		VPGATHERDD(at(s.book, 0).Idx(indices, 2), all, entries[i])
	}
	numbers := result(VPSLLD, U8(16), entries[1])
	joinBits(numbers, entries[0], s.constant(bits(0xffff)))
	return s.withSigns(2, func(pair int, signs vector) {
		if pair == 1 {
			VPSRLW(U8(2), numbers, numbers)
		}
		joinBits(signs, numbers, s.constant(everyByte(0x33)))
	})
}

// joinBits adds to dst the bits of v that are in the mask.
func joinBits(dst, v vector, mask Op) {
	const firstOrBothOthers = 0xf8
	VPTERNLOGD(U8(firstOrBothOthers), mask, v, dst)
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
	return s.withSigns(3, func(pair int, signs vector) { VPORD(s.toSlots(among(pair, 0, b.count())), signs, signs) })
}

// withSigns unpacks fourths. For each pair of them, join adds the levels' numbers to nibbles that have the signs at a bit.
func (s source) withSigns(bit int, join func(pair int, signs vector)) func(j int) quants {
	b, levels := s.format.book, s.format.book.levels()
	sixteens := result(VPERMB, result(VBROADCASTI64X4, s.signs()), s.inRegister(wideBytes(func(i int) int { return 2*halfInSlot(i/4) + i%2 })))
	fours := result(VPMULTISHIFTQB, sixteens, s.inRegister(byteVector(func(i int) int { return i%8/4*32 + i%4*4 })))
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
