package main

import (
	"math"
	mathbits "math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// Quantised weights are taken a span at a time: eight groups of 32, or the fewer that end a row.
// Four groups make a set, which is unpacked into four vectors of bytes. Wide vectors hold both sets side by side,
// so the two widths differ in little but their loads. Products are summed until one lane, its slot, has each
// half of a group: lane 4*half + j for the set's group j.

// blockFormat is a quantised weight type, in which a weight is scale * (quant - offset) - minimum.
type blockFormat struct {
	// name is that of the constant in package quant.
	name string
	// A block has that many bytes and groups.
	bytes, groups int
	// largest is the size of the largest quant, or in a centred type of the largest quant - offset.
	largest, offset int
	// A centred type has no minimum, and its offset is centre(). Its sums begin at the activations' Starts,
	// which takes the offset out again, so that the sums of 16 bits may wrap on the way.
	centred bool
	// halved types have a scale for each 16 weights.
	halved bool
	// factors returns the scales, and then the other half of the scales or the minimums, if there are any.
	// For blocks of a whole span it runs a block early, and may leave notes for quants.
	factors func(s source) []vector
	// wordFactors, if not nil, is a quicker way to what noteWordFactors notes.
	wordFactors func(s source) []vector
	// quants loads what a set's groups share, and returns the way to unpack its vector j.
	quants func(s source) func(j int) quants
	layout layout
	book   *codebook
}

// layout says what vector j of a set holds.
type layout int

const (
	inGroups  layout = iota // group j
	inFours                 // in each slot, its four values from 4j on
	inFourths               // in each slot, value j of every four
)

// halfInSlot numbers the 16 weights that a slot sums, counting on through both sets.
func halfInSlot(slot int) int { return slot/8*8 + slot%4*2 + slot%8/4 }

// centre leaves AVX2 room to add two products in 16 bits.
func centre() int {
	if vnni {
		return 128
	}
	return 64
}

// fits says whether products can be summed over that many halves of a group before they are widened.
func (f blockFormat) fits(halves int) bool {
	return vnni || halves*laneTotal*f.largest <= math.MaxInt16
}

func (f blockFormat) hasMinimum() bool { return !f.centred }

// quants are a group's bytes. On AVX2 they may lack the centre: then they have their sizes and a byte with their sign.
// Without sizes, the signs are the whole value.
type quants struct{ sizes, signs vector }

func unsigned(v vector) quants { return quants{sizes: v} }

func (q quants) signed() vector {
	if q.sizes == nil {
		return q.signs
	}
	return result(VPSIGNB, q.signs, q.sizes)
}

func (s source) centred(q quants) vector {
	if q.signs == nil {
		return q.sizes
	}
	return result(VPADDB, s.constant(everyByte(byte(centre()))), q.signed())
}

// The layout of a span's notes, in bytes.
const (
	noteFactors = 0
	noteSigns   = noteFactors + 64
	noteCodes   = noteSigns + 32
	noteBytes   = noteCodes + 128
)

// source is one span of weights.
type source struct {
	*holder
	format   blockFormat
	w, notes Mem
	present  int // groups
	// first is the first group of the set in hand.
	first int
	book  integer
	// inSlots puts halved scales in the order of slots, a vector for each set. Otherwise each half has a vector.
	inSlots bool
}

// block is that of group g. The last one stands in for those past the row's end.
func (s source) block(g int) Mem {
	return s.w.Offset(min(g, s.present-1) / s.format.groups * s.format.bytes)
}

// halfIn numbers the 16 weights whose scale belongs in a lane of one of the two vectors.
func (s source) halfIn(vector, lane int) int {
	if s.inSlots {
		return halfInSlot(8*vector + lane)
	}
	return 2*lane + vector
}

func (s source) eachSet(use func(s source)) {
	for ; s.first < s.present; s.first += vectorBytes() / 8 {
		use(s)
	}
}

// whole loads 32 bytes for the set's group j.
func (s source) whole(j int, place func(g int) Mem) vector {
	if !wide {
		return load(place(s.first + j))
	}
	return result(VINSERTI64X4, U8(1), place(j+4), result(VBROADCASTI64X4, place(j)))
}

// repeated fills 32 bytes with copies of 4, 8 or 16 for the set's group j.
func (s source) repeated(bytes, j int, place func(g int) Mem) vector {
	broadcast := map[int]instruction{4: VPBROADCASTD, 8: pick(VPBROADCASTQ, VBROADCASTI32X2), 16: pick(VBROADCASTI128, VBROADCASTI32X4)}[bytes]
	v := result(broadcast, place(s.first+j))
	if wide {
		emit(broadcast, place(j+4), upperHalf, v)
	}
	return v
}

func (s source) note(factors []vector) {
	for i, v := range factors {
		VMOVUPS(v, s.notes.Offset(noteFactors+32*i))
	}
}

// factors are the format's, with a type's offset as its minimum.
func (s source) factors() (factors []vector) {
	narrowly(func() {
		if s.format.book != nil && !vnni {
			s.noteEntries()
		}
		factors = s.format.factors(s)
		if s.format.offset > 0 {
			factors = append(factors, result(VMULPS, float(float64(s.format.offset)), factors[0]))
		}
	})
	return factors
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

func (l lookingAhead) source(f blockFormat, h *holder) source {
	if wide {
		lanes := GP32()
		MOVL(U32(0xff00), lanes)
		KMOVW(lanes, upperHalf)
	}
	s := source{holder: h, format: f, w: at(l.w, 0), notes: at(l.notes, 0), present: 8}
	if f.book != nil {
		s.book = GP64()
		LEAQ(f.book.data(), s.book)
	}
	return s
}

// following is the span to which step moves an address, or s again at the end, with the other notes.
func (l lookingAhead) following(s source, step func(w integer)) source {
	w := duplicate(l.w)
	step(w)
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

// eachLength emits body for each number of groups up to most that a span may have, and runs the one that fits.
func (f blockFormat) eachLength(values integer, most int, body func(groups int)) {
	SHRQ(U8(mathbits.TrailingZeros(uint(32*f.groups))), values)
	choose(values, most/f.groups, func(blocks int) { body(blocks * f.groups) })
}
