package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

const (
	// largestWord is kernel.LargestWord.
	largestWord = 4090
	// stagedBytes is a row of a panel of bytes before it is transposed: its quants, then two vectors of factors.
	stagedBytes = panelDepth + 64
)

// pack unpacks a span of each row for a tile: as bytes where the tile can sum their products,
// and otherwise as 16-bit integers with one scale. Meanwhile it asks for as many bytes from `ahead` on.
func (f blockFormat) pack() string {
	name := begin("pack"+f.name, "func(dst *byte, scales []float32, w []byte, rowBytes, rows, depth, ahead int)")
	h := newHolder(6)
	dst, w, rowBytes, last, wanted := number("dst"), base("w"), number("rowBytes"), number("rows"), number("ahead")
	DECQ(last)
	IMULQ(rowBytes, last)
	ADDQ(w, last)
	ADDQ(w, wanted)
	ahead := lookAheadFrom(w, keep(last))
	s := ahead.source(f, h)
	note, store := func(s source) { s.note(s.factors()) }, func(s source) { s.storeBytes(dst) }
	if !f.fits(1) {
		rowScales := base("scales")
		note = func(s source) { s.noteWordFactors() }
		store = func(s source) { s.storeWords(dst, rowScales) }
	}

	f.eachLength(number("depth"), 8, func(groups int) {
		s.present = groups
		note(s)
		repeat(number("rows"), func() {
			bytes, nextPanel := groups/f.groups*f.bytes, GP64()
			IMUL3Q(U32(panelRows), rowBytes, nextPanel)
			prefetch(at(w, 0).Idx(nextPanel, 1), bytes+63)
			for line := 0; line < bytes; line += 64 {
				PREFETCHT1(at(wanted, line))
			}
			note(ahead.following(s, func(w integer) { ADDQ(rowBytes, w) }))
			store(s)
			ahead.swap()
			ADDQ(rowBytes, w)
			ADDQ(U32(bytes), wanted)
		})
	})
	h.finish()
	return name
}

// storeBytes stages a row, and advances dst past it.
func (s source) storeBytes(dst integer) {
	s.eachSet(func(s source) {
		for j, v := range s.groups()[:min(4, s.present-s.first)] {
			place := at(dst, 32*(s.first+j))
			VMOVUPS(v.AsY(), place)
			if wide {
				VEXTRACTI64X4(U8(1), v, place.Offset(128))
			}
		}
	})
	narrowly(func() {
		for i := range 2 {
			VMOVUPS(load(s.notes.Offset(noteFactors+32*i)), at(dst, panelDepth+32*i))
		}
	})
	ADDQ(U32(stagedBytes), dst)
}

// groups unpacks a set into a vector for each group.
func (s source) groups() (groups []vector) {
	var vs []vector
	for j, unpack := 0, s.format.quants(s); j < 4; j++ {
		vs = append(vs, s.centred(unpack(j)))
	}
	switch s.format.layout {
	case inGroups:
		return vs
	case inFours:
		return turned(vs)
	}
	for _, unpack := range []instruction{VPUNPCKLBW, VPUNPCKHBW} {
		a, b := result(unpack, vs[1], vs[0]), result(unpack, vs[3], vs[2])
		groups = append(groups, result(VPUNPCKLWD, b, a), result(VPUNPCKHWD, b, a))
	}
	return groups
}

// noteWordFactors notes the scales as integers, such that no word can pass largestWord, and then the row's scale.
func (s source) noteWordFactors() {
	if s.format.wordFactors != nil {
		s.note(s.format.wordFactors(s))
		return
	}
	scales := result(VMULPS, float(128), s.factors()[0])
	// Sizes are compared as integers, so that a NaN wins and reaches the scale.
	scale, factor := scaleFor(result(VBROADCASTSS, fold(result(VANDPS, bits(0x7fffffff), scales), VPMAXUD)), largestWord)
	s.note([]vector{rounded(scales, factor), scale})
}

// storeWords stages a row and its scale, and advances both pointers. The bytes are multiplied as the tops of words.
func (s source) storeWords(dst, rowScales integer) {
	zero, scale := zeros(1)[0], GP32()
	s.eachSet(func(s source) {
		for j, unpack := 0, s.format.quants(s); j < min(4, s.present-s.first); j++ {
			bytes, g := unpack(j).signed(), s.first+j
			factor := result(VPBROADCASTW, s.notes.Offset(noteFactors+4*g))
			for i, spread := range []instruction{VPUNPCKLBW, VPUNPCKHBW} {
				VMOVUPS(result(VPMULHRSW, factor, result(spread, bytes, zero)), at(dst, 64*g+32*i))
			}
		}
	})
	MOVL(s.notes.Offset(noteFactors+32), scale)
	MOVL(scale, at(rowScales, 0))
	ADDQ(U8(4), rowScales)
	ADDQ(U32(2*panelDepth), dst)
}
