package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

const maxColumns = 8

// matVec multiplies quantised rows by spans. One column takes each pair as it is unpacked.
// Several go through a loop, once the whole span is in registers.
func (f blockFormat) matVec() {
	const signature = "func(out []float32, outStride int, w []byte, rows, cols int, x *byte, columns int, book []int8)"
	begin("matVec"+f.name+"AVX2", signature)
	held := map[Mem]vector{}
	for _, m := range append(f.constants(), sixteenBitOnes()) {
		held[m] = load(m)
	}
	sums := zeros(2)
	f.eachSpan(held, func(s source, n noted, x integer) {
		turn := 0
		add := func(i instruction, a, b Op) {
			emit(i, a, b, sums[turn%len(sums)])
			turn++
		}
		factors := n.times(x, add)
		s.eachSet(func(p int, set []quants) { s.multiply(p, withSigns(set, nil), x, factors, add) })
		ADDQ(U32(spanBytes), x)
	}, func(out integer) {
		VMOVSS(total(sums, VADDPS), at(out, 0))
		zero(sums...)
	})

	begin("matCols"+f.name+"AVX2", signature)
	const signsAt = 32 * maxColumns
	memory := scratch(signsAt + 256)
	for c, zero := 0, zeros(1)[0]; c < maxColumns; c++ {
		VMOVUPS(zero, at(memory, 32*c))
	}
	eachColumn := func(body func(sum Mem)) {
		sum := duplicate(memory)
		repeat(number("columns"), func() {
			body(at(sum, 0))
			ADDQ(U8(32), sum)
		})
	}
	f.eachSpan(map[Mem]vector{sixteenBitOnes(): load(sixteenBitOnes())}, func(s source, n noted, x integer) {
		sets := map[int][]term{}
		s.eachSet(func(p int, set []quants) {
			spill := at(memory, signsAt+64*p)
			sets[p] = withSigns(set, &spill)
		})
		eachColumn(func(old Mem) {
			sum := zeros(1)[0]
			add := func(i instruction, a, b Op) { emit(i, a, b, sum) }
			factors := n.times(x, add)
			for p := 0; sets[p] != nil; p += len(sets[p]) / 2 {
				s.multiply(p, sets[p], x, factors, add)
			}
			VMOVUPS(result(VADDPS, old, sum), old)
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
}

// eachSpan is the frame of both products. span must advance x past its columns.
func (f blockFormat) eachSpan(held map[Mem]vector, span func(s source, n noted, x integer), endRow func(out integer)) {
	w, out, last := base("w"), base("out"), length("w")
	LEAQ(Mem{Base: w, Index: last, Scale: 1, Disp: -f.bytes}, last)
	ahead := lookAheadFrom(w, keep(last))
	s := source{format: f, w: at(w, 0), notes: at(ahead.notes, 0), present: 8, book: base("book"), held: held}
	prepare := func(from, in source) noted {
		scales, minimums := f.factors(from)
		if f.offset == 1 {
			minimums = scales
		} else if f.offset > 1 {
			for _, scale := range scales {
				minimums = append(minimums, result(VMULPS, float(float64(f.offset)), scale))
			}
		}
		from.note(scales, minimums)
		return in.recall(scales, minimums)
	}
	if f.groups == 8 {
		prepare(s, s)
	}
	repeat(number("rows"), func() {
		left, x := number("cols"), number("x")
		step := func(groups int) {
			s, bytes := s, groups/f.groups*f.bytes
			s.present = groups
			prefetch(at(w, lookAhead), bytes)
			if f.groups == 8 {
				span(s, prepare(ahead.following(s, U32(bytes)), s), x)
				ahead.swap()
			} else {
				span(s, prepare(s, s), x)
			}
			ADDQ(U32(bytes), w)
		}
		while(left, 256, func() { step(8) })
		if f.groups < 8 {
			f.eachLength(left, 7, step)
		}
		endRow(out)
		ADDQ(U8(4), out)
	})
	end()
}

// accumulate applies a fused multiply-add to a running sum.
type accumulate func(i instruction, a, b Op)

// times takes a column's minimums from the sum, and returns the scales of its products.
func (n noted) times(x integer, add accumulate) (factors []vector) {
	sums := at(x, spanSums)
	if len(n.scales) > 1 {
		sums = at(x, spanHalfSums)
	}
	for i, minimum := range n.minimums {
		add(VFNMADD231PS, sums.Offset(32*i), load(minimum))
	}
	scales := load(at(x, spanScales))
	for _, scale := range n.scales {
		factors = append(factors, result(VMULPS, scale, scales))
	}
	return factors
}

// term is quants whose signs may have been put in memory.
type term struct {
	magnitudes vector
	signs      Op
}

func withSigns(set []quants, spill *Mem) (terms []term) {
	for i, q := range set {
		t := term{q.magnitudes, q.signs}
		if q.signs != nil && spill != nil {
			t.signs = spill.Offset(32 * i)
			VMOVUPS(q.signs, t.signs)
		}
		terms = append(terms, t)
	}
	return terms
}

// multiply adds the products of a set that starts at pair p.
func (s source) multiply(p int, set []term, x integer, factors []vector, add accumulate) {
	values, spread := at(x, 64*p), U8(0x55*p)
	if s.format.inFourths {
		values, spread = values.Offset(spanFourths), spread+0x50
	}
	var products []vector
	for i, t := range set {
		var v Op = values.Offset(32 * i)
		if t.signs != nil {
			v = result(VPSIGNB, t.signs, load(v))
		}
		products = append(products, result(VPMADDUBSW, v, t.magnitudes))
	}
	widen := func(v vector) vector { return result(VPMADDWD, s.constant(sixteenBitOnes()), v) }
	dots := products[0]
	switch {
	case len(factors) > 1:
		// Each half is folded into its own two lanes.
		dots = widen(result(VPADDW, result(VPBLENDD, U8(0xcc), products[1], dots), result(VPALIGNR, U8(8), dots, products[1])))
	case len(set)*2*127*s.format.largest > math.MaxInt16:
		dots = result(VPADDD, widen(dots), widen(products[1]))
	default:
		for _, product := range products[1:] {
			VPADDW(product, dots, dots)
		}
		dots = widen(dots)
	}
	add(VFMADD231PS, result(VCVTDQ2PS, dots), result(VSHUFPS, spread, factors[len(factors)-1], factors[0]))
}
