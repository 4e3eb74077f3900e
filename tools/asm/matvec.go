package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

const (
	maxColumns = 8
	// lookAhead is how many bytes ahead weights are asked for. The hardware alone stops at each page's end.
	lookAhead = 2048
)

// sums are the running totals of one row for each column. Few columns get several each, to hide latency.
type sums [][]vector

func newSums(columns int) sums {
	s := make(sums, columns)
	for c := range s {
		s[c] = zeros(max(1, 4/columns))
	}
	return s
}

func (s sums) of(column, turn int) vector { return s[column][turn%len(s[column])] }

// eachRow is the frame of every matrix-vector product: row adds up one row of weights, advancing w past it.
func eachRow(row func(w integer, s sums)) {
	w, out, rows := base("w"), base("out"), number("rows")
	choose(number("columns"), maxColumns, func(columns int) {
		while(rows, 1, func() {
			s := newSums(columns)
			row(w, s)
			outs := newRows(out, stride("outStride", 4), columns)
			for c := range s {
				VMOVSS(total(s[c], VADDPS), outs.at(c, 0))
			}
			ADDQ(U8(4), out)
		})
	})
	end()
}

func prefetch(w integer, bytes int) {
	for line := 0; line < bytes; line += 64 {
		PREFETCHT0(at(w, lookAhead+line))
	}
}

func (f floatFormat) generate() {
	begin("decode"+f.name+"AVX2", "func(dst []float32, w []byte)")
	dst, w := base("dst"), base("w")
	while(length("dst"), 8, func() {
		VMOVUPS(f.load(at(w, 0)), at(dst, 0))
		ADDQ(U8(32), dst)
		ADDQ(U8(8*f.bytes), w)
	})
	end()

	begin("matVec"+f.name+"AVX2", "func(out []float32, outStride int, w []byte, rows, cols int, x []float32, columns int)")
	eachRow(func(w integer, s sums) {
		left, x := number("cols"), newRows(base("x"), stride("cols", 4), len(s))
		for _, vectors := range []int{4, 1} {
			while(left, 8*vectors, func() {
				prefetch(w, 8*vectors*f.bytes)
				for i := range vectors {
					weights := f.load(at(w, 8*i*f.bytes))
					for c := range s {
						VFMADD231PS(x.at(c, 32*i), weights, s.of(c, i))
					}
				}
				ADDQ(U8(8*vectors*f.bytes), w)
				x.advance(32 * vectors)
			})
		}
		// The caller adds the last few weights of a row that is no multiple of eight.
		LEAQ(Mem{Base: w, Index: left, Scale: uint8(f.bytes)}, w)
	})
}

func (f blockFormat) generate() {
	f.decode()

	begin("matVec"+f.name+"AVX2", "func(out []float32, outStride int, w []byte, rows, cols int, x *byte, columns int)")
	factors := scratch(64 * maxColumns)
	eachRow(func(w integer, s sums) {
		left, x := number("cols"), number("x")
		while(left, 256, func() {
			prefetch(w, 8/f.groups*f.bytes)
			for g := 0; g < 8; g += f.groups {
				f.multiplyBlock(at(w, g*f.bytes), at(x, 32*g), at(x, spanScales+4*g), factors, s, g)
			}
			ADDQ(U32(8/f.groups*f.bytes), w)
			ADDQ(U32(spanBytes*len(s)), x)
		})
		if f.groups == 1 {
			scales := duplicate(x)
			while(left, 32, func() {
				prefetch(w, f.bytes)
				f.multiplyBlock(at(w, 0), at(x, 0), at(scales, spanScales), factors, s, 0)
				ADDQ(U8(f.bytes), w)
				ADDQ(U8(32), x)
				ADDQ(U8(4), scales)
			})
		}
	})
}

// multiplyBlock adds a block's products with each column, whose spans lie side by side.
func (f blockFormat) multiplyBlock(block, x, xScales Mem, factors integer, s sums, turn int) {
	scales, minimums := f.factors(block)
	if f.groups > 1 {
		for c := range s {
			span := x.Offset(spanBytes * c)
			for i, scale := range scales {
				xScale, xSums := YMM(), span.Offset(spanSums)
				if f.byHalves {
					VBROADCASTF128(span.Offset(spanScales+16*i), xScale)
					xSums = span.Offset(spanHalfSums + 32*i)
				} else {
					VMOVUPS(span.Offset(spanScales), xScale)
				}
				VMOVUPS(result(VMULPS, xScale, scale), at(factors, 64*c+32*i))
				if minimums != nil {
					VFNMADD231PS(xSums, minimums[i], s.of(c, i))
				}
			}
		}
	}

	ones := load(sixteenBitOnes())
	for g := range f.groups {
		quants := f.quants(block, g)
		magnitudes := quants
		if f.signed {
			magnitudes = result(VPABSB, quants)
		}
		for c := range s {
			var values Op = x.Offset(spanBytes*c + 32*g)
			if f.signed {
				values = result(VPSIGNB, quants, load(values))
			}
			dots := result(VCVTDQ2PS, result(VPMADDWD, ones, result(VPMADDUBSW, values, magnitudes)))
			factor := YMM()
			switch {
			case f.groups == 1:
				VBROADCASTSS(xScales.Offset(spanBytes*c), factor)
				VMULPS(scales[0], factor, factor)
			case f.byHalves:
				VPERMILPS(U8(0x55*(g%4)), at(factors, 64*c+32*(g/4)), factor)
			default:
				VBROADCASTSS(at(factors, 64*c+4*g), factor)
			}
			VFMADD231PS(dots, factor, s.of(c, turn+g))
		}
	}
}

func (f blockFormat) decode() {
	begin("decode"+f.name+"AVX2", "func(dst []float32, w []byte)")
	const scalesAt, minimumsAt = 256, 320
	dst, w, unpacked := base("dst"), base("w"), scratch(minimumsAt+64)
	while(length("dst"), 32*f.groups, func() {
		scales, minimums := f.factors(at(w, 0))
		for i := range scales {
			VMOVUPS(scales[i], at(unpacked, scalesAt+32*i))
			if minimums != nil {
				VMOVUPS(minimums[i], at(unpacked, minimumsAt+32*i))
			}
		}
		for g := range f.groups {
			VMOVUPS(f.quants(at(w, 0), g), at(unpacked, 32*g))
		}
		for i := range 4 * f.groups {
			factor := 4 * (i / 4)
			if f.byHalves {
				factor = halfOffset(i/4, i%4/2)
			}
			v, scale := result(VCVTDQ2PS, result(VPMOVSXBD, at(unpacked, 8*i))), result(VBROADCASTSS, at(unpacked, scalesAt+factor))
			if minimums != nil {
				VFMSUB213PS(result(VBROADCASTSS, at(unpacked, minimumsAt+factor)), scale, v)
			} else {
				VMULPS(scale, v, v)
			}
			VMOVUPS(v, at(dst, 32*i))
		}
		ADDQ(U32(128*f.groups), dst)
		ADDQ(U32(f.bytes), w)
	})
	end()
}
