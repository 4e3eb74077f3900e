package main

import (
	"math"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

const (
	// floatColumns is the most columns that leave registers for two rows.
	floatColumns = 6
	// mostStreams is how many parts of a matrix are read side by side. The hardware runs only so far ahead in each,
	// so a Zen 3 core gets half as much again from four as from one.
	mostStreams = 4
	// lookAhead is how many bytes ahead each is asked for. The hardware alone stops at each page's end.
	lookAhead = 1024
)

// floatFormat is a weight type that stores plain floats.
type floatFormat struct {
	name  string
	bytes int
	load  func(Mem) vector // eight weights
}

var (
	f32  = floatFormat{"F32", 4, func(m Mem) vector { return load(m) }}
	f16  = floatFormat{"F16", 2, func(m Mem) vector { return result(VCVTPH2PS, m) }}
	bf16 = floatFormat{"BF16", 2, func(m Mem) vector {
		return result(VPSHUFB, dwordVector(func(lane int) int { return (2*lane+1)<<24 | 2*lane<<16 | 0x8080 }), twice(m))
	}}

	floatFormats = []floatFormat{f32, f16, bf16}
)

func prefetch(m Mem, bytes int) {
	for line := 0; line < bytes; line += 64 {
		PREFETCHT0(m.Offset(line))
	}
}

func (f floatFormat) generate() {
	begin("decode"+f.name, "func(dst []float32, w []byte)")
	dst, w := base("dst"), base("w")
	while(length("dst"), 8, func() {
		VMOVUPS(f.load(at(w, 0)), at(dst, 0))
		ADDQ(U8(32), dst)
		ADDQ(U8(8*f.bytes), w)
	})
	end()

	// Several rows share each load of x, which for long rows comes from the second-level cache.
	begin("matVec"+f.name, "func(out []float32, outStride int, w []byte, rows, cols int, x []float32, columns int)")
	choose(number("columns"), floatColumns, func(columns int) {
		w, out, n := base("w"), base("out"), min(mostStreams, 15/(columns+1))
		each, rest := number("rows"), GP64()
		// This divides by n.
		IMUL3Q(U32(math.MaxInt32/n+1), each, each)
		SHRQ(U8(31), each)
		IMUL3Q(U32(n), each, rest)
		NEGQ(rest)
		ADDQ(home(Param("rows")), rest)
		apart, left := keep(each), keep(rest)
		while(each, 1, func() { f.multiplyRows(out, w, apart, n, columns) })

		MOVQ(apart, each)
		IMUL3Q(U32(n-1), each, each)
		LEAQ(at(out, 0).Idx(each, 4), out)
		IMULQ(stride("cols", f.bytes), each)
		ADDQ(each, w)
		MOVQ(left, each)
		while(each, 1, func() { f.multiplyRows(out, w, apart, 1, columns) })
	})
	end()
}

// multiplyRows does n rows that lie some rows apart, and advances out and w by one. The caller adds the last
// few weights of rows that are no multiple of eight.
func (f floatFormat) multiplyRows(out, w integer, apart Mem, n, columns int) {
	rowBytes := stride("cols", f.bytes)
	jump := duplicate(rowBytes)
	IMULQ(apart, jump)
	weights, x := newRows(w, jump, n), newRows(base("x"), stride("cols", 4), columns)
	ADDQ(rowBytes, w)

	sums, left := zeros(n*columns), number("cols")
	for _, vectors := range []int{8 / f.bytes, 1} {
		while(left, 8*vectors, func() {
			for r := range n {
				PREFETCHT0(weights.at(r, lookAhead))
			}
			for i := range vectors {
				row := make([]vector, n)
				for r := range row {
					row[r] = f.load(weights.at(r, 8*i*f.bytes))
				}
				for c := range columns {
					values := load(x.at(c, 32*i))
					for r := range row {
						VFMADD231PS(values, row[r], sums[c*n+r])
					}
				}
			}
			weights.advance(8 * vectors * f.bytes)
			x.advance(32 * vectors)
		})
	}
	first, step := duplicate(out), GP64()
	IMUL3Q(U32(4), apart, step)
	for c := range columns {
		storeTotals(newRows(first, step, n), sums[c*n:][:n])
		ADDQ(stride("outStride", 4), first)
	}
	ADDQ(U8(4), out)
}

// storeTotals stores the sum of the lanes of each of up to four vectors.
func storeTotals(dst rowsOf, vs []vector) {
	four := slices.Repeat(vs, 4)[:4]
	totals, upper := fourTotals(four, VADDPS), XMM()
	VEXTRACTF128(U8(1), totals, upper)
	VADDPS(totals.AsX(), upper, upper)
	for r := range vs {
		VEXTRACTPS(U8(r), upper, dst.at(r, 0))
	}
}
