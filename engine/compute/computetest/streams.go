package computetest

import (
	"fmt"
	"math"
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

func testAddToStreams(f fixture) {
	for _, s := range [][3]int{{1, 4, 2560}, {5, 1, 7}, {37, compute.MaxStreams, 72}} {
		count, n, width := s[0], s[1], s[2]
		f.run(fmt.Sprintf("%d rows of %d streams of %d", count, n, width), func(f fixture) {
			for options := range 8 {
				in, extra := f.normal(count*width, 0, 1), make([]float32, count*width)
				weights, before := slices.Repeat([]float32{1}, count*n), make([]float32, count*n*width)
				op := compute.AddToStreams{Streams: f.rows(count, n*width), In: f.rowsOf(in, width), Replace: options&1 != 0}
				if !op.Replace {
					before = f.normal(len(before), 0, 1)
					f.must(op.Streams.Write(before))
				}
				if options&2 != 0 {
					extra = f.normal(len(extra), 0, 1)
					op.Extra = f.rowsOf(extra, width)
				}
				if options&4 != 0 {
					weights = f.normal(len(weights), 1, 0.5)
					op.Weights = f.rowsOf(weights, n)
				}
				f.execute(op)
				want := widen(before)
				for i := range want {
					at := i/(n*width)*width + i%width
					want[i] += float64(weights[i/width]) * (float64(in[at]) + float64(extra[at]))
				}
				f.expect(op.Streams, within(2e-6, want))
			}
		})
	}
}

// logistic passes e through a sigmoid, whose slope is at most a quarter.
func (e estimate) logistic() estimate { return estimate{sigmoid(e.value), e.slack/4 + 1e-5} }

func (f fixture) checkReadStreams(x []float32, n int, down, up, inject weights) {
	wide, count := down.cols, len(x)/down.cols
	width, share, gain := wide/n, 1/float64(n), f.norm(rmsNorm, wide, 0.3)
	op := compute.ReadStreams{
		Streams: f.rowsOf(x, wide), Norm: gain.Norm, Down: down.Matrix, Up: up.Matrix, Inject: inject.Matrix,
		Out: f.rows(count, width), Normed: f.rows(count, wide), Gates: f.rows(count, wide), Low: f.rows(count, down.rows),
	}
	if op.Inject != nil {
		op.Weights = f.rows(count, n)
	}
	f.execute(op)
	var outs, weights []estimate
	for y := range slices.Chunk(gain.applyToStreams(widen(x), wide, n), wide) {
		low, out := down.times(y), make([]estimate, width)
		for i := range low {
			low[i] = low[i].scaled(share).through(silu)
		}
		for i, gate := range up.timesEstimates(low) {
			out[i%width] = out[i%width].plus(gate.logistic().scaled(y[i] * share))
		}
		outs = append(outs, out...)
		if op.Inject != nil {
			for _, e := range inject.times(y) {
				weights = append(weights, e.scaled(share).logistic().scaled(2))
			}
		}
	}
	f.expect(op.Out, outs)
	f.expect(op.Streams, within(0, widen(x)))
	if op.Inject != nil {
		f.expect(op.Weights, weights)
	}
}

func testReadStreams(f fixture) {
	for _, c := range []struct {
		n, width, rank   int
		down, up, inject quant.Type
		counts           []int
	}{
		{4, 2560, 320, quant.BF16, quant.BF16, quant.BF16, []int{1, 3}},
		{4, 64, 32, quant.BF16, quant.BF16, quant.F32, rowCounts},
		{4, 96, 320, quant.Q8_0, quant.Q8_0, quant.BF16, []int{1, 2, 5, 8, 9, 37}},
		{3, 23, 5, quant.F32, quant.F16, quant.F32, []int{1, 4, 19}},
		{compute.MaxStreams, 32, 64, quant.Q4K, quant.Q2_0, quant.Q8_0, []int{1, 7, 19}},
	} {
		f.run(fmt.Sprintf("%d streams of %d through %d in %v", c.n, c.width, c.rank, c.down), func(f fixture) {
			wide := c.n * c.width
			down, up, inject := f.weights(c.down, c.rank, wide), f.weights(c.up, wide, c.rank), f.weights(c.inject, c.n, wide)
			for _, count := range c.counts {
				f.checkReadStreams(f.activations(count, wide), c.n, down, up, inject)
			}
			f.checkReadStreams(f.activations(1, wide), c.n, down, up, weights{})
			x := f.activations(c.counts[len(c.counts)-1], wide)
			x[len(x)/2] = nan()
			f.checkReadStreams(x, c.n, down, up, inject)
		})
	}
}

// nGramGate is one layer on the device beside the exact W of every cell.
type nGramGate struct {
	fixture
	op                           compute.NGramGate
	n, width                     int
	keyNorm, queryNorm, convNorm norm
	conv                         []float32
	past                         []float64
}

func (g *nGramGate) window(count int) (replay func(start int)) {
	op, wide := g.op, g.n*g.width
	op.Streams, op.Key, op.Value = g.rows(count, wide), g.rows(count, wide), g.rows(count, g.width)
	program := g.record(op)
	return func(start int) {
		x, key, value := g.normal(count*wide, 0, 2), g.normal(count*wide, 0, 1), g.normal(count*g.width, 0, 1)
		if count == 3 {
			clear(key[:g.width]) // sign(0) is 0
		}
		g.must(op.Streams.Write(x))
		g.must(op.Key.Write(key))
		g.must(op.Value.Write(value))
		g.setStart(op.Start, start)
		g.must(program.Run(g.Context()))
		g.expect(op.Streams, within(2e-4, g.advance(start, widen(x), widen(key), widen(value))))
	}
}

// advance is the reference.
func (g *nGramGate) advance(start int, x, key, value []float64) []float64 {
	wide := g.n * g.width
	keys, queries := g.keyNorm.applyToStreams(key, wide, g.n), g.queryNorm.applyToStreams(x, wide, g.n)
	var u []float64
	for s := range len(x) / g.width {
		score := dot(keys[s*g.width:][:g.width], queries[s*g.width:]) / math.Sqrt(float64(g.width))
		if score != 0 {
			score = math.Copysign(math.Sqrt(max(math.Abs(score), 1e-6)), score)
		}
		for _, v := range value[s/g.n*g.width:][:g.width] {
			u = append(u, sigmoid(score)*v)
		}
	}
	g.past = append(g.past[:start*wide], g.convNorm.applyToStreams(u, wide, g.n)...)
	for i := range x {
		sum := 0.0
		for j, tap := range g.conv[i%wide*g.op.Taps:][:g.op.Taps] {
			if at := (start-g.op.Dilation*(g.op.Taps-1-j))*wide + i; at >= 0 {
				sum += float64(tap) * g.past[at]
			}
		}
		x[i] += u[i] + silu(sum)
	}
	return x
}

func testNGramGate(f fixture) {
	for _, s := range [][4]int{{4, 320, 4, 3}, {3, 23, 2, 1}, {2, 64, 3, 8}} {
		f.run(fmt.Sprintf("%d streams of %d with %d taps %d apart", s[0], s[1], s[2], s[3]), func(f fixture) {
			wide := s[0] * s[1]
			g := &nGramGate{
				fixture: f, n: s[0], width: s[1], conv: f.normal(wide*s[2], 0, 0.7),
				keyNorm: f.norm(rmsNorm, wide, 0.3), queryNorm: f.norm(rmsNorm, wide, 0.3), convNorm: f.norm(rmsNorm, wide, 0.3),
			}
			g.op = compute.NGramGate{
				KeyNorm: g.keyNorm.Norm, QueryNorm: g.queryNorm.Norm, ConvNorm: g.convNorm.Norm,
				Conv: f.upload(g.conv), Taps: s[2], Dilation: s[3], Recent: f.poisonedRing(wide), Start: f.alloc(4),
			}
			window := recorded(g.window)
			for _, run := range [][2]int{
				{0, 1}, {1, 3}, {4, 8}, {6, 1}, {7, 70}, {77, 1}, {78, 8}, {86, 8}, {78, 3}, {81, 27}, {100, 8}, {0, 27}, {27, 3},
			} {
				window(run[1])(run[0])
			}
		})
	}
}
