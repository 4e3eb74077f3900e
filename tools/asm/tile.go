package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// A tile is 6 rows of 16 results: twelve sums, two vectors of the panel and two spare fill the registers.
const (
	tileRows   = 6
	panelDepth = 256
)

func tiles() {
	floatTile(f32, "float32")
	floatTile(f16, "uint16")
	wordTile()
	transpose()
}

// eachTile is the frame of the tiled products. It calls tile for each run of rows, with zeroed sums;
// tile calls finish with the way to store a sum or to add it to c.
func eachTile(tile func(n int, sums []vector, finish func(put func(i int, old Op) vector))) {
	c, cStride, rows := base("c"), stride("cStride", 4), number("rows")
	run := func(n int) {
		tile(n, zeros(2*n), func(put func(i int, old Op) vector) {
			replace, done, add := newLabel("replace"), newLabel("stored"), Load(Param("add"), GP8())
			store := func(adding bool) {
				for i := range 2 * n {
					var old Op
					if adding {
						old = at(c, 32*(i%2))
					}
					VMOVUPS(put(i, old), at(c, 32*(i%2)))
					if i%2 == 1 {
						ADDQ(cStride, c)
					}
				}
			}
			TESTB(add, add)
			JZ(LabelRef(replace))
			store(true)
			JMP(LabelRef(done))
			Label(replace)
			store(false)
			Label(done)
		})
	}
	while(rows, tileRows, func() { run(tileRows) })
	choose(rows, tileRows-1, run)
	end()
}

func floatTile(f floatFormat, goType string) {
	begin("tile"+f.name+"AVX2",
		"func(c []float32, cStride int, a []float32, aStride int, b []"+goType+", bStride, rows, depth int, add bool)")
	first, aStride, bStride := base("a"), stride("aStride", 4), stride("bStride", f.bytes)
	eachTile(func(n int, sums []vector, finish func(func(int, Op) vector)) {
		a, b, depth := newRows(first, aStride, n), base("b"), number("depth")
		for _, steps := range []int{4, 1} {
			while(depth, steps, func() {
				for k := range steps {
					left, right := f.load(at(b, 0)), f.load(at(b, 8*f.bytes))
					ADDQ(bStride, b)
					for r := range n {
						x := result(VBROADCASTSS, a.at(r, 4*k))
						VFMADD231PS(left, x, sums[2*r])
						VFMADD231PS(right, x, sums[2*r+1])
					}
				}
				a.advance(4 * steps)
			})
		}
		for range n {
			ADDQ(aStride, first)
		}
		finish(func(i int, old Op) vector {
			if old != nil {
				VADDPS(old, sums[i], sums[i])
			}
			return sums[i]
		})
	})
}

// wordTile multiplies 16-bit integers, two to a lane, which halves the multiplications.
func wordTile() {
	begin("tileWordsAVX2",
		"func(c []float32, cStride int, a []int16, aScales []float32, b []int16, bScales []float32, rows, depth int, add bool)")
	const rowBytes, steps = 2 * panelDepth, 4
	first, aScales, bScales := base("a"), base("aScales"), base("bScales")
	eachTile(func(n int, sums []vector, finish func(func(int, Op) vector)) {
		a, b, ahead := duplicate(first), base("b"), GP64()
		ADDQ(U32(n*rowBytes), first)
		MOVQ(first, ahead)
		while(number("depth"), 2*steps, func() {
			// Over a whole panel, this asks for all of the next tile's rows.
			PREFETCHT0(at(ahead, 0))
			PREFETCHT0(at(ahead, 48))
			ADDQ(U8(96), ahead)
			for k := range steps {
				left, right := load(at(b, 64*k)), load(at(b, 64*k+32))
				for r := range n {
					x := result(VPBROADCASTD, at(a, r*rowBytes+4*k))
					product := result(VPMADDWD, left, x)
					VPMADDWD(right, x, x)
					VPADDD(product, sums[2*r], sums[2*r])
					VPADDD(x, sums[2*r+1], sums[2*r+1])
				}
			}
			ADDQ(U8(4*steps), a)
			ADDQ(U32(64*steps), b)
		})
		finish(func(i int, old Op) vector {
			v, scale := sums[i], result(VBROADCASTSS, at(aScales, 4*(i/2)))
			VCVTDQ2PS(v, v)
			VMULPS(at(bScales, 32*(i%2)), v, v)
			if old != nil {
				VFMADD213PS(old, scale, v)
			} else {
				VMULPS(scale, v, v)
			}
			return v
		})
		ADDQ(U8(4*n), aScales)
	})
}

// transpose turns 16 rows of 32-bit items into rows of 16, four items a turn.
func transpose() {
	begin("transposeAVX2", "func(dst, src []float32, stride, depth int)")
	dst, src := base("dst"), newRows(base("src"), stride("stride", 4), panelRows)
	while(number("depth"), 4, func() {
		for half := range 2 {
			var v [4]vector
			for r := range v {
				v[r] = YMM()
				VMOVUPS(src.at(8*half+r, 0), v[r].AsX())
				VINSERTF128(U8(1), src.at(8*half+r+4, 0), v[r], v[r])
			}
			for i, unpack := range []instruction{VUNPCKLPS, VUNPCKHPS} {
				upper, lower := result(unpack, v[1], v[0]), result(unpack, v[3], v[2])
				VMOVUPS(result(VUNPCKLPD, lower, upper), at(dst, 128*i+32*half))
				VMOVUPS(result(VUNPCKHPD, lower, upper), at(dst, 128*i+64+32*half))
			}
		}
		src.advance(16)
		ADDQ(U32(256), dst)
	})
	end()
}
