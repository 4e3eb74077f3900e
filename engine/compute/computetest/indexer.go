package computetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"arclight/engine/compute"
)

type indexerShape struct{ heads, size, block, budget int }

// indexer is a layer's indexer on the device beside its exact keys.
type indexer struct {
	fixture
	indexerShape
	layer        *attention
	op           compute.Indexer
	qNorm, kNorm norm
	// raw has a key for each cell, and keys one for each block.
	raw, keys []float64
}

// sparseAttention is f.attention with an indexer. filled is a whole number of blocks.
func (f fixture) sparseAttention(s attentionShape, shape indexerShape, filled, cells int) *attention {
	a := f.attention(s, filled, cells)
	x := &indexer{
		fixture: f, indexerShape: shape, layer: a, raw: make([]float64, cells*shape.size),
		qNorm: f.norm(rmsNorm, shape.size, 0.3), kNorm: f.norm(rmsNorm, shape.size, 0.3),
	}
	x.keys = slices.Repeat([]float64{math.NaN()}, cells/x.block*x.size)
	copy(x.keys, widen(f.normal(filled/x.block*x.size, 0, 1)))
	x.op = compute.Indexer{
		Heads: x.heads, HeadSize: x.size, Block: x.block, Budget: x.budget, QNorm: x.qNorm.Norm, KNorm: x.kNorm.Norm,
		Recent: f.poisonedRing(x.size), Keys: f.uploadHalves(x.keys),
	}
	a.indexer = x
	return a
}

func (f fixture) poisonedRing(width int) compute.Buffer {
	return f.upload(slices.Repeat([]float32{poison}, compute.RecentCells*width))
}

func (x *indexer) over(count int) *compute.Indexer {
	op := x.op
	op.Q, op.K = x.rows(count, x.heads*x.size), x.rows(count, x.size)
	if x.layer.pairs > 0 {
		op.BlockTurns = x.rows(count, 2*x.layer.pairs)
	}
	return &op
}

// feed writes random inputs, and returns the cells that each row then sees.
func (x *indexer) feed(op *compute.Indexer, start int, turns []float64) (seen [][]int) {
	count, turnWidth := op.K.Count, 2*x.layer.pairs
	k, blockTurns := x.normal(count*x.size, 0, 1), x.layer.randomTurns(count)
	copy(x.raw[start*x.size:], widen(k))
	var queries []float32
	for row := range count {
		n := start + row + 1
		if n%x.block == 0 {
			x.pool(n/x.block-1, widen(blockTurns[row*turnWidth:][:turnWidth]))
		}
		var q []float32
		var blocks []int
		for certain := false; !certain; {
			if q = x.normal(x.heads*x.size, 0, 1); x.rng.IntN(40) == 0 {
				clear(q) // every block ties
			}
			blocks, certain = x.choose(widen(q), turns[row*turnWidth:], n/x.block)
		}
		cells := cellRange(n-n%x.block, n)
		for _, b := range blocks {
			cells = append(cells, cellRange(b*x.block, (b+1)*x.block)...)
		}
		queries, seen = append(queries, q...), append(seen, cells)
	}
	x.must(op.Q.Write(queries))
	x.must(op.K.Write(k))
	if turnWidth > 0 {
		x.must(op.BlockTurns.Write(blockTurns))
	}
	return seen
}

func (x *indexer) pool(block int, turns []float64) {
	mean := make([]float64, x.size)
	for i, v := range x.raw[block*x.block*x.size:][:x.block*x.size] {
		mean[i%x.size] += v / float64(x.block)
	}
	copy(x.keys[block*x.size:], x.layer.turn(x.kNorm.apply(mean, x.size), turns))
}

// choose returns the best blocks, and whether rounding queries and keys to float16 is sure to leave them so.
func (x *indexer) choose(q, turns []float64, blocks int) (best []int, certain bool) {
	order := cellRange(0, blocks)
	if blocks <= x.budget {
		return order, true
	}
	least, most := make([]float64, blocks), make([]float64, blocks)
	for head := range slices.Chunk(x.qNorm.apply(q, x.size), x.size) {
		x.layer.turn(head, turns)
		for b := range blocks {
			var sum, squares float64
			for i, k := range x.keys[b*x.size:][:x.size] {
				sum += head[i] * k
				squares += head[i] * k * head[i] * k
			}
			least[b] += max(0, sum-2e-3*math.Sqrt(squares))
			most[b] += max(0, sum+2e-3*math.Sqrt(squares))
		}
	}
	rank := func(scores []float64) []int {
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
		return slices.Sorted(slices.Values(order[:x.budget]))
	}
	best = rank(least)
	// The winners must still win at their worst, against the others at their best.
	for _, b := range best {
		most[b] = least[b]
	}
	return best, slices.Equal(best, rank(most))
}

func testIndexer(f fixture) {
	flash := attentionShape{heads: 24, kvHeads: 2, size: 256, pairs: 32, gated: true, normed: true}
	for _, c := range []struct {
		attentionShape
		indexerShape
	}{
		{causalShapes[0], indexerShape{2, 16, 4, 3}},
		// One head scores half of the blocks zero, so ties decide until there are twice the budget.
		{causalShapes[1], indexerShape{1, 64, 2, 40}},
		{causalShapes[2], indexerShape{3, 24, 3, 9}},
		{causalShapes[5], indexerShape{2, 32, compute.MaxWindow, 2}},
		{flash, indexerShape{4, 128, 4, 5}},
	} {
		for _, c.bytes = range []bool{false, true} {
			f.run(fmt.Sprintf("heads of %d, %v, int8 %v", c.attentionShape.size, c.indexerShape, c.bytes), func(f fixture) {
				a := f.sparseAttention(c.attentionShape, c.indexerShape, 0, 176)
				window := recorded(func(count int) func(int) { return a.window(count, nil) })
				for _, run := range [][2]int{
					{0, 3}, {3, 8}, {11, 8}, {19, 8}, {27, 1}, {28, 1}, {29, 1}, {30, 1}, // windows across a small budget
					{0, 70}, {61, 8}, {63, 3}, {66, 70}, // prompts across any, the second from within a block
					{136, 8}, {144, 8}, {137, 1}, {138, 3}, {139, 8}, {147, 1}, {148, 13}, {161, 3}, // two windows rejected
				} {
					window(run[1])(run[0])
				}
				a.expectCache()
			})
		}
	}
	for _, flash.bytes = range []bool{false, true} {
		f.run(fmt.Sprintf("a budget of 512, int8 %v", flash.bytes), func(f fixture) {
			a := f.sparseAttention(flash, indexerShape{4, 128, 4, 512}, 2600, 2624)
			for _, run := range [][2]int{{2600, 1}, {2601, 4}, {2603, 9}, {2048, 5}} {
				a.window(run[1], nil)(run[0])
			}
		})
	}
	f.run("many blocks", func(f fixture) {
		a := f.sparseAttention(causalShapes[0], indexerShape{2, 16, 4, 6}, 20000, 20040)
		for _, run := range [][2]int{{20000, 1}, {20001, 5}, {20006, 19}} {
			a.window(run[1], nil)(run[0])
		}
	})
}
