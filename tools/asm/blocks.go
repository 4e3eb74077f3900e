package main

import (
	mathbits "math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// Quantised weights are taken a span at a time: eight groups of 32, or the fewer that end a row.
// Groups go in pairs, the even one in the low half of a vector and the odd one in the high half.
// A pair's quants fill two vectors: the first 16 of each group, then the second 16. Their products can
// thus be added while they are still integers, and one in-lane shuffle spreads a pair's two scales.

// slot is the lane of group g in a vector of factors, and groupIn is its inverse.
func slot(g int) int       { return g/2 + 4*(g%2) }
func groupIn(lane int) int { return 2*(lane%4) + lane/4 }

// blockFormat is a quantised weight type, in which a weight is scale * (quant - offset) - minimum.
type blockFormat struct {
	name string
	// A block has that many bytes and groups.
	bytes, groups   int
	largest, offset int
	// factors returns a vector of scales, or two if each 16 weights have their own, and any minimums likewise.
	// For blocks of a whole span it runs a block early, and may leave notes for quants.
	factors func(s source) (scales, minimums []vector)
	// quants returns pair p, or with inFourths the four vectors of pairs p and p+1.
	quants    func(s source, p int) []quants
	inFourths bool
	// constants are worth a register each, where there is room.
	constants func() []Mem
}

// quants are 32 bytes. They are unsigned, but negated where signs is negative, if there are signs.
type quants struct{ magnitudes, signs vector }

func unsigned(vs ...vector) (q []quants) {
	for _, v := range vs {
		q = append(q, quants{magnitudes: v})
	}
	return q
}

func signed(vs ...vector) (q []quants) {
	for _, v := range vs {
		q = append(q, quants{result(VPABSB, v), v})
	}
	return q
}

// The layout of a span's notes, in bytes.
const (
	noteScales   = 0
	noteMinimums = noteScales + 64
	noteSigns    = noteMinimums + 64
	noteIndices  = noteSigns + 32
	noteBytes    = noteIndices + 128
)

// source is one span of weights.
type source struct {
	format   blockFormat
	w, notes Mem
	present  int // groups
	book     integer
	// held is constants that stay in registers.
	held map[Mem]vector
	// carried passes vectors on from one pair to the next.
	carried *[2]vector
}

// block is that of group g. The last one stands in for those past the row's end.
func (s source) block(g int) Mem {
	return s.w.Offset(min(g, s.present-1) / s.format.groups * s.format.bytes)
}

func (s source) constant(m Mem) Op {
	if v, ok := s.held[m]; ok {
		return v
	}
	return m
}

// eachSet unpacks the quants that share a vector of factors, and gives the number of their first pair.
func (s source) eachSet(use func(p int, set []quants)) {
	s.carried = new([2]vector)
	for p := 0; 2*p < s.present; {
		set := s.format.quants(s, p)
		use(p, set)
		p += len(set) / 2
	}
}

// noted is where a span's factors have been put.
type noted struct{ scales, minimums []Op }

func (s source) note(scales, minimums []vector) {
	for i, v := range scales {
		VMOVUPS(v, s.notes.Offset(noteScales+32*i))
	}
	for i, v := range minimums {
		VMOVUPS(v, s.notes.Offset(noteMinimums+32*i))
	}
}

// recall gives the places of as many factors in s's notes.
func (s source) recall(scales, minimums []vector) (n noted) {
	for i := range scales {
		n.scales = append(n.scales, s.notes.Offset(noteScales+32*i))
	}
	for i := range minimums {
		n.minimums = append(n.minimums, s.notes.Offset(noteMinimums+32*i))
	}
	return n
}

// lookingAhead works out each span's notes while the span before it is in use, as they take long to arrive.
type lookingAhead struct {
	w, notes, next integer
	// last holds the address of the last span.
	last Mem
}

func lookAheadFrom(w integer, last Mem) lookingAhead {
	return lookingAhead{w, scratch(noteBytes), scratch(noteBytes), last}
}

// following is the span `step` bytes after s, or s again at the end, with the other notes.
func (l lookingAhead) following(s source, step Op) source {
	w := duplicate(l.w)
	ADDQ(step, w)
	CMPQ(w, l.last)
	CMOVQHI(l.w, w)
	s.w, s.notes = at(w, 0), at(l.next, 0)
	return s
}

func (l lookingAhead) swap() {
	old := duplicate(l.notes)
	MOVQ(l.next, l.notes)
	MOVQ(old, l.next)
}

func (f blockFormat) spanBytes() int { return 8 / f.groups * f.bytes }

// eachLength emits body for each number of groups up to most that a span may have, and runs the one that fits.
func (f blockFormat) eachLength(values integer, most int, body func(groups int)) {
	SHRQ(U8(mathbits.TrailingZeros(uint(32*f.groups))), values)
	choose(values, most/f.groups, func(blocks int) { body(blocks * f.groups) })
}
