package main

import (
	mathbits "math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// These are kernel.LargestWord and kernel.PanelRows.
const (
	largestWord = 4090
	panelRows   = 16
)

// words turns a span of each row into 16-bit integers with one scale, without passing through floats.
func (f blockFormat) words() {
	begin("words"+f.name+"AVX2", "func(dst []int16, scales []float32, w []byte, rowBytes, rows, depth int, book []int8)")
	dst, rowScales, w, rowBytes := base("dst"), base("scales"), base("w"), number("rowBytes")
	last := number("rows")
	DECQ(last)
	IMULQ(rowBytes, last)
	ADDQ(w, last)
	ahead, rowScale := lookAheadFrom(w, keep(last)), AllocLocal(8)
	s := source{format: f, w: at(w, 0), notes: at(ahead.notes, 0), book: base("book")}
	// Quants are raised to fill a byte, so that little is lost when their products are rounded.
	raise := max(0, 7-mathbits.Len(uint(max(f.largest-f.offset, f.offset))))

	f.eachLength(number("depth"), 8, func(groups int) {
		s.present = groups
		s.noteWordFactors(raise, rowScale)
		repeat(number("rows"), func() {
			scale, nextPanel := GP32(), GP64()
			MOVL(rowScale, scale)
			MOVL(scale, at(rowScales, 0))
			IMUL3Q(U32(panelRows), rowBytes, nextPanel)
			prefetch(at(w, 0).Idx(nextPanel, 1), f.spanBytes()+63)
			prefetch(at(w, f.spanBytes()+63), f.spanBytes())
			n := s.recall(ahead.following(s, rowBytes).noteWordFactors(raise, rowScale))
			s.eachSet(func(first int, set []quants) {
				for i, v := range f.raised(set, raise) {
					n.storeWords(at(dst, 0), v, first+i/2, i%2)
				}
			})
			ahead.swap()
			ADDQ(rowBytes, w)
			ADDQ(U8(4), rowScales)
			ADDQ(U32(2*panelDepth), dst)
		})
	})
	end()
}

// noteWordFactors makes the factors integers, such that no word can pass largestWord.
func (s source) noteWordFactors(raise int, rowScale Mem) (scales, minimums []vector) {
	scales, minimums = s.format.factors(s)
	var bounds []vector
	for i := range scales {
		scales[i] = result(VMULPS, float(float64(int(128)>>raise)), scales[i])
		bound := result(VANDPS, bits(0x7fffffff), scales[i])
		if minimums != nil {
			VADDPS(result(VANDPS, bits(0x7fffffff), minimums[i]), bound, bound)
		}
		bounds = append(bounds, bound)
	}
	scale, factor := peakOf(bounds, largestWord)
	VMOVSS(scale.AsX(), rowScale)
	for _, vs := range [][]vector{scales, minimums} {
		for i := range vs {
			vs[i] = rounded(vs[i], factor)
		}
	}
	s.note(scales, minimums)
	return scales, minimums
}

// raised returns a set as signed bytes, in the order of pairs.
func (f blockFormat) raised(set []quants, raise int) (bytes []vector) {
	for _, q := range set {
		v := q.magnitudes
		if raise > 0 {
			v = result(VPSLLW, U8(raise), v)
		}
		if q.signs != nil {
			v = result(VPSIGNB, q.signs, v)
		}
		if f.offset > 0 {
			v = result(VPSUBB, everyByte(byte(f.offset<<raise)), v)
		}
		bytes = append(bytes, v)
	}
	if !f.inFourths {
		return bytes
	}
	var pairs []vector
	for _, unpack := range []instruction{VPUNPCKLBW, VPUNPCKHBW} {
		a, b := result(unpack, bytes[1], bytes[0]), result(unpack, bytes[3], bytes[2])
		pairs = append(pairs, result(VPUNPCKLWD, b, a), result(VPUNPCKHWD, b, a))
	}
	return pairs
}

// storeWords scales one half of pair p, and puts it in its place in the row.
func (n noted) storeWords(row Mem, bytes vector, p, half int) {
	spread := func(factors []Op) vector {
		return result(VPSHUFB, byteVector(func(i int) int { return 4*p + i%2 }), load(factors[half%len(factors)]))
	}
	zero, scale := zeros(1)[0], spread(n.scales)
	low := result(VPMULHRSW, scale, result(VPUNPCKLBW, bytes, zero))
	high := result(VPMULHRSW, scale, result(VPUNPCKHBW, bytes, zero))
	if n.minimums != nil {
		minimum := spread(n.minimums)
		VPSUBW(minimum, low, low)
		VPSUBW(minimum, high, high)
	}
	VMOVUPS(low, row.Offset(128*p+64*half))
	VMOVUPS(high, row.Offset(128*p+64*half+32))
}
