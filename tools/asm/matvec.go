package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

const (
	maxColumns      = 8
	windowSignature = "func(out []float32, outStride int, w []byte, rows, cols int, x *byte, columns int)"
)

// oneColumn multiplies quantised rows by one column of spans.
func (f blockFormat) oneColumn() string {
	name, h := begin("matVec"+f.name, windowSignature), newHolder(5)
	sums := zeros(2)
	f.eachSpan(h, mostStreams, func(s source, x integer) {
		s.subtractMinimums(x, sums[1])
		if vnni || f.layout != inGroups {
			s.eachSet(func(s source) { s.addScaled(s.turnedDots(s.turnedSet(nil), x), s.scales(), x, sums[s.first/4]) })
		} else {
			dots := s.directDots(x)
			s.eachSet(func(s source) { s.addScaled(dots[s.first], s.scales(), x, sums[s.first/4]) })
		}
		ADDQ(U32(spanBytes), x)
	}, func(out integer) {
		VMOVSS(total(sums, VADDPS), at(out, 0))
		zero(sums...)
	})
	return name
}

// columns takes several columns through a loop, once the whole span is in registers.
func (f blockFormat) columns() string {
	name, h := begin("matCols"+f.name, windowSignature), newHolder(1)
	sumsBytes := vectorBytes() * maxColumns
	memory := scratch(sumsBytes + 256)
	for offset, zero := 0, zeros(1)[0]; offset < sumsBytes; offset += vectorBytes() {
		VMOVUPS(zero, at(memory, offset))
	}
	eachColumn := func(body func(sum Mem)) {
		sum := duplicate(memory)
		repeat(number("columns"), func() {
			body(at(sum, 0))
			ADDQ(U8(vectorBytes()), sum)
		})
	}
	if !vnni {
		h.constant(sixteenBitOnes())
	}
	f.eachSpan(h, mostStreams/2, func(s source, x integer) {
		sets, scales := map[int][]term{}, map[int]vector{}
		s.eachSet(func(s source) {
			spill := at(memory, sumsBytes+32*s.first)
			sets[s.first] = s.turnedSet(&spill)
		})
		s.eachSet(func(s source) { scales[s.first] = s.scales() })
		eachColumn(func(old Mem) {
			sum := load(old)
			s.subtractMinimums(x, sum)
			s.eachSet(func(s source) { s.addScaled(s.turnedDots(sets[s.first], x), scales[s.first], x, sum) })
			VMOVUPS(sum, old)
			ADDQ(U32(spanBytes), x)
		})
	}, func(out integer) {
		dst, step := duplicate(out), stride("outStride", 4)
		eachColumn(func(sum Mem) {
			VMOVSS(fold(load(sum), VADDPS), at(dst, 0))
			VMOVUPS(zeros(1)[0], sum)
			ADDQ(step, dst)
		})
	})
	return name
}

// eachSpan is the frame of both products. span must advance x past its columns.
func (f blockFormat) eachSpan(h *holder, streams int, span func(s source, x integer), endRow func(out integer)) {
	w, out, last := base("w"), base("out"), length("w")
	LEAQ(Mem{Base: w, Index: last, Scale: 1, Disp: -f.bytes}, last)
	ahead := lookAheadFrom(w, keep(last))
	s := ahead.source(f, h)
	s.inSlots = true
	if f.groups == 8 {
		s.note(s.factors())
	}
	order := newRowOrder(f, streams, w, out)
	repeat(number("rows"), func() {
		order.beginRow()
		left, x := number("cols"), number("x")
		step := func(groups int) {
			s, bytes := s, groups/f.groups*f.bytes
			s.present = groups
			prefetch(at(w, order.ahead()), bytes)
			if f.groups == 8 {
				next := ahead.following(s, func(w integer) { order.step(w, bytes, left) })
				next.note(next.factors())
				span(s, x)
				ahead.swap()
			} else {
				s.note(s.factors())
				span(s, x)
			}
			ADDQ(U32(bytes), w)
		}
		while(left, 256, func() { step(8) })
		if f.groups < 8 {
			f.eachLength(left, 7, step)
		}
		endRow(out)
		order.endRow()
	})
	h.finish()
}

// scales loads the set's scales into their slots.
func (s source) scales() vector {
	if s.format.halved {
		return s.whole(0, every(s.notes.Offset(noteFactors), 8))
	}
	return s.repeated(16, 0, every(s.notes.Offset(noteFactors), 4))
}

func (s source) subtractMinimums(x integer, sum vector) {
	if s.format.hasMinimum() {
		// A narrow load clears the rest of a wide register.
		minimums := newVector()
		VMOVUPS(s.notes.Offset(noteFactors+32), minimums.AsY())
		VFNMADD231PS(at(x, runSums), minimums, sum)
	}
}

func (s source) addScaled(dots, scales vector, x integer, sum vector) {
	VFMADD231PS(result(VCVTDQ2PS, dots), result(VMULPS, at(x, spanScales+8*s.first), scales), sum)
}

// term is quants whose signs may have been put in memory.
type term struct {
	sizes vector
	signs Op
}

func (q quants) term() term {
	switch {
	case q.signs == nil:
		return term{sizes: q.sizes}
	case q.sizes == nil:
		return term{result(VPABSB, q.signs), q.signs}
	}
	return term{q.sizes, q.signs}
}

// times multiplies by activations, and adds neighbours. Products that are too large to sum so are widened.
func (s source) times(t term, x Op) vector {
	if t.signs != nil {
		x = result(VPSIGNB, t.signs, load(x))
	}
	product := result(VPMADDUBSW, x, t.sizes)
	if !s.format.fits(1) {
		return s.widen(product)
	}
	return product
}

func (s source) widen(words vector) vector {
	return result(VPMADDWD, s.constant(sixteenBitOnes()), words)
}

// adding is the instruction that sums what times gives.
func (s source) adding() instruction {
	if s.format.fits(1) {
		return VPADDW
	}
	return VPADDD
}

// finishDots completes the sum of a set's products. Those of signed terms have no centre to take out.
func (s source) finishDots(sum vector, signed bool, x integer) vector {
	if !s.format.fits(1) {
		return sum
	}
	if s.format.centred && !signed {
		VPADDW(at(x, spanStarts+8*s.first), sum, sum)
	}
	return s.widen(sum)
}

// directDots multiplies each group as it is unpacked, and then brings the sums to their slots.
// The sets take each step in turn, so that less waits for the step before.
func (s source) directDots(x integer) map[int]vector {
	halfway, dots := map[int][2]vector{}, map[int]vector{}
	s.eachSet(func(s source) {
		var products []vector
		for j, unpack := 0, s.format.quants(s); j < 4; j++ {
			q, values := unpack(j), at(x, 32*(s.first+j))
			if q.sizes == nil && s.format.largest < 128 {
				// Weights that can be negated take the activations' signs, whose sizes are ready.
				products = append(products, s.widen(result(VPMADDUBSW, result(VPSIGNB, values, q.signs), load(values.Offset(spanSizes)))))
			} else {
				products = append(products, s.times(q.term(), values))
			}
		}
		halfway[s.first] = beginTotals(products, s.adding())
	})
	s.eachSet(func(s source) { dots[s.first] = endTotals(halfway[s.first], s.adding()) })
	s.eachSet(func(s source) { dots[s.first] = s.finishDots(dots[s.first], false, x) })
	return dots
}

// turnedSet unpacks a set such that each vector has four weights of every slot. Signs go to spill.
func (s source) turnedSet(spill *Mem) (terms []term) {
	var set []vector
	for j, unpack := 0, s.format.quants(s); j < 4; j++ {
		if q := unpack(j); spill == nil && s.format.layout == inFours && q.signs != nil {
			// One column takes the signs itself, which is less work than centring.
			terms = append(terms, q.term())
		} else if s.format.fits(1) {
			set = append(set, s.centred(q))
		} else {
			set = append(set, q.signed())
		}
	}
	if s.format.layout == inGroups {
		set = turned(set)
	}
	for k, v := range set {
		t := term{sizes: v}
		if !s.format.fits(1) {
			t = term{result(VPABSB, v), spill.Offset(32 * k)}
			VMOVUPS(v, t.signs)
		}
		terms = append(terms, t)
	}
	return terms
}

func (s source) turnedDots(set []term, x integer) vector {
	values := at(x, spanTurned+8*s.first)
	if s.format.layout == inFourths {
		values = at(x, spanFourths+8*s.first)
	}
	if vnni {
		var dots vector
		if s.format.centred {
			dots = load(at(x, spanStarts))
		} else {
			dots = zeros(1)[0]
		}
		for k, t := range set {
			VPDPBUSD(values.Offset(64*k), t.sizes, dots)
		}
		return dots
	}
	sum := s.times(set[0], values)
	for k := 1; k < 4; k++ {
		emit(s.adding(), s.times(set[k], values.Offset(64*k)), sum, sum)
	}
	return s.finishDots(sum, set[0].signs != nil, x)
}
