package computetest

import (
	"fmt"
	"math"

	"arclight/engine/compute"
)

// Float16 keeps a key or value to 2⁻¹¹ of its size. With values of up to 4 and scores of up to about 8,
// as here, the two roundings move an output by less than attentionSlack.
const (
	cacheSlack     = 5e-4
	attentionSlack = 4e-3
)

type attentionShape struct {
	heads, kvHeads, size, pairs              int
	gated, normed, adjacent, unmasked, bytes bool
}

// attention is one layer on the device beside its exact cache.
type attention struct {
	fixture
	attentionShape
	qNorm, kNorm norm
	cache        compute.Cache
	keys, values plane
	indexer      *indexer
}

// attention starts a layer whose first cells hold an earlier text. The others hold NaN, which nothing may read.
func (f fixture) attention(s attentionShape, filled, cells int) *attention {
	a := &attention{fixture: f, attentionShape: s}
	if s.normed {
		a.qNorm, a.kNorm = f.norm(rmsNorm, s.size, 0.3), f.norm(rmsNorm, s.size, 0.3)
	}
	a.keys, a.values = f.plane(s, filled, cells), f.plane(s, filled, cells)
	a.cache = compute.Cache{
		Keys: a.keys.data, Values: a.values.data, KeyScales: a.keys.scales, ValueScales: a.values.scales, Cells: cells,
	}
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
	if a.indexer != nil {
		op.Indexer = a.indexer.over(count)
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
			a.setStart(op.Start, start)
		}
		seen := a.visible(start, count)
		if a.indexer != nil {
			seen = a.indexer.feed(op.Indexer, start, widen(turns))
		}
		a.must(program.Run(a.Context()))
		a.store(start, count, widen(k), widen(v), widen(turns))
		a.expect(op.Out, within(attentionSlack, a.attend(seen, widen(q), widen(turns))))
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

func (a *attention) store(start, count int, k, v, turns []float64) {
	for i := range count * a.kvHeads {
		row, head := i/a.kvHeads, i%a.kvHeads
		key := a.kNorm.apply(k[i*a.size:][:a.size], a.size)
		copy(a.keys.cell(head, start+row), a.turn(key, turns[row*2*a.pairs:]))
		copy(a.values.cell(head, start+row), v[i*a.size:])
	}
	if a.bytes {
		a.keys.adoptRounding(start, count)
		a.values.adoptRounding(start, count)
	}
}

func cellRange(from, to int) (cells []int) {
	for cell := from; cell < to; cell++ {
		cells = append(cells, cell)
	}
	return cells
}

// visible lists the cells that each row sees without an indexer.
func (a *attention) visible(start, count int) (seen [][]int) {
	all := cellRange(0, start+count)
	for row := range count {
		if a.unmasked {
			seen = append(seen, all)
		} else {
			seen = append(seen, all[:start+row+1])
		}
	}
	return seen
}

// attend is the reference.
func (a *attention) attend(seen [][]int, q, turns []float64) (out []float64) {
	stride := len(q) / (len(seen) * a.heads)
	for i := range len(seen) * a.heads {
		row, kvHead := i/a.heads, i%a.heads/(a.heads/a.kvHeads)
		query := a.turn(a.qNorm.apply(q[i*stride:][:a.size], a.size), turns[row*2*a.pairs:])
		total, mix := 0.0, make([]float64, a.size)
		for _, cell := range seen[row] {
			weight := math.Exp(dot(query, a.keys.cell(kvHead, cell)) / math.Sqrt(float64(a.size)))
			total += weight
			for j, value := range a.values.cell(kvHead, cell) {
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
	a.keys.expectAll()
	a.values.expectAll()
}

var causalShapes = []attentionShape{
	{heads: 4, kvHeads: 4, size: 16, pairs: 2, gated: true, normed: true},
	{heads: 9, kvHeads: 3, size: 64, pairs: 32, adjacent: true},
	{heads: 2, kvHeads: 2, size: 72},
	{heads: 4, kvHeads: 1, size: 128, pairs: 64, normed: true},
	{heads: 8, kvHeads: 2, size: 256, pairs: 32, gated: true, normed: true},
	{heads: 12, kvHeads: 1, size: 32, pairs: 5, adjacent: true, gated: true},
}

func testCausal(f fixture, s attentionShape) {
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

func testNaNInAttention(f fixture, s attentionShape) {
	a := f.attention(s, 100, 120)
	for _, count := range []int{1, 12} {
		a.window(count, func(q, _, _ []float32) { q[70] = nan() })(100)
		a.window(count, func(_, k, _ []float32) { k[len(k)-1] = nan() })(100)
		a.window(count, func(_, _, v []float32) { v[3] = nan() })(100)
	}
}

func testInt8Cache(f fixture) {
	for _, i := range []int{0, 1, 2, 4} {
		s := causalShapes[i]
		s.bytes = true
		testCausal(f, s)
	}
	s := attentionShape{heads: 4, kvHeads: 2, size: 64, bytes: true}
	f.run("groups of zeros", func(f fixture) {
		a := f.attention(s, 0, 20)
		for start, count := range []int{1, 12} {
			a.window(count, func(_, k, v []float32) { clear(k[:32]); clear(v[32:]) })(start)
		}
	})
	f.run("NaN", func(f fixture) { testNaNInAttention(f, s) })
}

func testAttention(f fixture) {
	for _, s := range causalShapes {
		testCausal(f, s)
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
	f.run("NaN", func(f fixture) { testNaNInAttention(f, causalShapes[1]) })
}
