package computetest

import (
	"fmt"
	"math"

	"github.com/x448/float16"

	"arclight/engine/compute"
)

// Float16 keeps a key or value to 2⁻¹¹ of its size. With values of up to 4 and scores of up to about 8,
// as here, the two roundings move an output by less than attentionSlack.
const (
	cacheSlack     = 5e-4
	attentionSlack = 4e-3
)

type attentionShape struct {
	heads, kvHeads, size, pairs       int
	gated, normed, adjacent, unmasked bool
}

// attention is one layer on the device beside its exact cache.
type attention struct {
	fixture
	attentionShape
	qNorm, kNorm norm
	cache        compute.Cache
	keys, values []float64
}

// attention starts a layer whose first cells hold an earlier text. The others hold NaN, which nothing may read.
func (f fixture) attention(s attentionShape, filled, cells int) *attention {
	a := &attention{fixture: f, attentionShape: s}
	if s.normed {
		a.qNorm, a.kNorm = f.norm(rmsNorm, s.size, 0.3), f.norm(rmsNorm, s.size, 0.3)
	}
	plane := func() (compute.Buffer, []float64) {
		exact, halves := make([]float64, s.kvHeads*cells*s.size), make([]uint16, s.kvHeads*cells*s.size)
		for i := range exact {
			half := float16.NaN()
			if i/s.size%cells < filled {
				half = float16.Fromfloat32(float32(f.rng.NormFloat64()))
			}
			exact[i], halves[i] = float64(half.Float32()), half.Bits()
		}
		buffer := f.alloc(2 * len(halves))
		f.must(buffer.Write(0, compute.Bytes(halves)))
		return buffer, exact
	}
	a.cache.Cells = cells
	a.cache.Keys, a.keys = plane()
	a.cache.Values, a.values = plane()
	return a
}

// window records the layer for count rows. Each call of the result replays it on new rows, which spoil may alter.
func (a *attention) window(count int, spoil func(q, k, v []float32)) (replay func(start int)) {
	qWidth := a.heads * a.size
	if a.gated {
		qWidth *= 2
	}
	op := compute.Attention{
		Q: a.rows(count, qWidth), K: a.rows(count, a.kvHeads*a.size), V: a.rows(count, a.kvHeads*a.size),
		Heads: a.heads, KVHeads: a.kvHeads, HeadSize: a.size, Gated: a.gated, AdjacentPairs: a.adjacent,
		QNorm: a.qNorm.Norm, KNorm: a.kNorm.Norm, Cache: a.cache, Out: a.rows(count, a.heads*a.size),
	}
	if a.pairs > 0 {
		op.Turns = a.rows(count, 2*a.pairs)
	}
	if !a.unmasked {
		op.Start = a.alloc(4)
	}
	program := a.record(op)
	return func(start int) {
		q, k, v := a.normal(count*qWidth, 0, 1.5), a.normal(count*op.K.Width, 0, 1), a.normal(count*op.V.Width, 0, 1)
		if spoil != nil {
			spoil(q, k, v)
		}
		a.must(op.Q.Write(q))
		a.must(op.K.Write(k))
		a.must(op.V.Write(v))
		turns := a.randomTurns(count)
		if a.pairs > 0 {
			a.must(op.Turns.Write(turns))
		}
		if !a.unmasked {
			a.must(op.Start.Write(0, compute.Bytes([]int32{int32(start)})))
		}
		a.must(program.Run(a.Context()))
		a.expect(op.Out, within(attentionSlack, a.attend(start, count, widen(q), widen(k), widen(v), widen(turns))))
	}
}

func (a *attention) randomTurns(count int) []float32 {
	turns := make([]float32, count*2*a.pairs)
	for i := range count * a.pairs {
		sin, cos := math.Sincos(2 * math.Pi * a.rng.Float64())
		row := turns[i/a.pairs*2*a.pairs:]
		row[i%a.pairs], row[a.pairs+i%a.pairs] = float32(cos), float32(sin)
	}
	return turns
}

func (a *attention) turn(head, turns []float64) []float64 {
	for j := range a.pairs {
		first, second := j, j+a.pairs
		if a.adjacent {
			first, second = 2*j, 2*j+1
		}
		x, y, cos, sin := head[first], head[second], turns[j], turns[a.pairs+j]
		head[first], head[second] = x*cos-y*sin, x*sin+y*cos
	}
	return head
}

func (a *attention) cell(plane []float64, kvHead, cell int) []float64 {
	return plane[(kvHead*a.cache.Cells+cell)*a.size:][:a.size]
}

// attend is the reference.
func (a *attention) attend(start, count int, q, k, v, turns []float64) (out []float64) {
	for i := range count * a.kvHeads {
		row, head := i/a.kvHeads, i%a.kvHeads
		key := a.kNorm.apply(k[i*a.size:][:a.size], a.size)
		copy(a.cell(a.keys, head, start+row), a.turn(key, turns[row*2*a.pairs:]))
		copy(a.cell(a.values, head, start+row), v[i*a.size:])
	}
	stride := len(q) / (count * a.heads)
	for i := range count * a.heads {
		row, kvHead := i/a.heads, i%a.heads/(a.heads/a.kvHeads)
		query := a.turn(a.qNorm.apply(q[i*stride:][:a.size], a.size), turns[row*2*a.pairs:])
		seen := start + row + 1
		if a.unmasked {
			seen = count
		}
		total, mix := 0.0, make([]float64, a.size)
		for cell := range seen {
			weight := math.Exp(dot(query, a.cell(a.keys, kvHead, cell)) / math.Sqrt(float64(a.size)))
			total += weight
			for j, value := range a.cell(a.values, kvHead, cell) {
				mix[j] += weight * value
			}
		}
		for j := range mix {
			mix[j] /= total
			if a.gated {
				mix[j] *= sigmoid(q[i*stride+a.size+j])
			}
		}
		out = append(out, mix...)
	}
	return out
}

func (a *attention) expectCache() {
	a.Helper()
	for buffer, exact := range map[compute.Buffer][]float64{a.cache.Keys: a.keys, a.cache.Values: a.values} {
		halves := make([]uint16, len(exact))
		a.must(buffer.Read(0, compute.Bytes(halves)))
		for i, want := range within(cacheSlack, exact) {
			if got := float16.Frombits(halves[i]).Float32(); !want.admits(got) {
				a.Fatalf("cache cell %d, value %d: got %v, want %v", i/a.size%a.cache.Cells, i%a.size, got, want.value)
			}
		}
	}
}

var causalShapes = []attentionShape{
	{heads: 4, kvHeads: 4, size: 16, pairs: 2, gated: true, normed: true},
	{heads: 9, kvHeads: 3, size: 64, pairs: 32, adjacent: true},
	{heads: 2, kvHeads: 2, size: 72},
	{heads: 4, kvHeads: 1, size: 128, pairs: 64, normed: true},
	{heads: 8, kvHeads: 2, size: 256, pairs: 32, gated: true, normed: true},
	{heads: 12, kvHeads: 1, size: 32, pairs: 5, adjacent: true, gated: true},
}

func testAttention(f fixture) {
	for _, s := range causalShapes {
		name := fmt.Sprintf("%d over %d heads of %d", s.heads, s.kvHeads, s.size)
		f.run(name+" from the start", func(f fixture) {
			counts := []int{1, 2, 37, 1, 8, 130, 5, 9}
			a, start := f.attention(s, 0, 197), 0
			for _, count := range counts {
				a.window(count, nil)(start)
				start += count
			}
			a.expectCache()
		})
		f.run(name+" far along", func(f fixture) {
			a := f.attention(s, 1200, 1231)
			one, three, prompt := a.window(1, nil), a.window(3, nil), a.window(11, nil)
			for _, start := range []int{1200, 0, 31, 32, 255, 256, 1023, 1024, 1201} {
				one(start)
			}
			for _, start := range []int{1202, 62, 511} {
				three(start)
			}
			prompt(1205)
			prompt(120)
			a.expectCache()
		})
	}
	for _, s := range []attentionShape{{size: 16, pairs: 8}, {size: 64}, {size: 72, pairs: 36}} {
		s.heads, s.kvHeads, s.unmasked = 3, 3, true
		f.run(fmt.Sprintf("unmasked heads of %d", s.size), func(f fixture) {
			a := f.attention(s, 0, 264)
			for _, count := range []int{4, 9, 64, 260, 36} {
				a.window(count, nil)(0)
			}
		})
	}
	f.run("scores too large for exp", func(f fixture) {
		a := f.attention(attentionShape{heads: 2, kvHeads: 1, size: 64}, 300, 330)
		for _, count := range []int{1, 20} {
			// Each row's own key wins by so much that rounding cannot matter.
			a.window(count, func(q, k, _ []float32) {
				for i := range q {
					q[i] = 25 * k[i/128*64+i%64]
				}
			})(300)
		}
	})
	f.run("NaN", func(f fixture) {
		a := f.attention(causalShapes[1], 100, 120)
		for _, count := range []int{1, 12} {
			a.window(count, func(q, _, _ []float32) { q[70] = nan() })(100)
			a.window(count, func(_, k, _ []float32) { k[len(k)-1] = nan() })(100)
			a.window(count, func(_, _, v []float32) { v[3] = nan() })(100)
		}
	})
}
