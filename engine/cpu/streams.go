package cpu

import (
	"math"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

func (p *program) addToStreams(op compute.AddToStreams) {
	streams, in, extra, weights := resolve(op.Streams), resolve(op.In), resolve(op.Extra), resolve(op.Weights)
	p.eachRow(in.count, func(w *worker, i int) {
		x := in.row(i)
		if extra.count > 0 {
			x = w.scratch(in.width)
			w.Add(x, in.row(i), extra.row(i))
		}
		for s := range streams.width / in.width {
			stream, weight := streams.head(i, s, in.width), float32(1)
			if weights.count > 0 {
				weight = weights.row(i)[s]
			}
			if op.Replace {
				w.Affine(stream, x, weight, 0)
			} else {
				w.AddScaled(stream, x, weight)
			}
		}
	})
}

func (p *program) readStreams(op compute.ReadStreams) {
	streams, normed, low, out := resolve(op.Streams), resolve(op.Normed), resolve(op.Low), resolve(op.Out)
	n, norm := streams.width/out.width, resolveNorm(op.Norm)
	downs, results := []quant.Matrix{op.Down.(matrix).Matrix}, []rows{low, resolve(op.Weights)}
	if op.Inject != nil {
		downs = append(downs, op.Inject.(matrix).Matrix)
	}
	// These products only make gates, which bear rounding.
	y := p.prepare(streams, func(w *worker, i int) []float32 {
		norm.applyToStreams(w, normed.row(i), streams.row(i), n)
		return normed.row(i)
	}, true, downs...)
	patches := p.cut(y, downs...)
	p.add(len(patches), func(w *worker, task int) {
		t := patches[task]
		products := w.scratch(t.count * t.stride())
		w.multiply(products, downs[t.product], y, t)
		for i := range t.count {
			w.Affine(results[t.product].row(t.first + i)[t.from:t.to], products[i*t.stride():], 1/float32(n), 0)
		}
	})

	up := op.Up.(matrix).Matrix
	x := p.prepare(low, func(w *worker, i int) []float32 {
		weights := results[1].row(i)
		for s, v := range weights {
			weights[s] = 2 * kernel.Sigmoid(v)
		}
		w.SigmoidMul(low.row(i), low.row(i), low.row(i))
		return low.row(i)
	}, true, up)
	p.mixStreams(out, normed, up, x)
}

// tokensAhead is how early a part of a row is asked for. Such parts lie too far apart for the hardware to foresee.
const tokensAhead = 4

// mixStreams gives each task the same part of every stream, so that the gates never leave its cache.
func (p *program) mixStreams(out, normed rows, up quant.Matrix, x *operand) {
	n := normed.width / out.width
	// A task starts reading anew in each stream, so it is cut by the size of one.
	patches := p.cut(x, up.Slice(0, out.width))
	p.add(len(patches), func(w *worker, task int) {
		t := patches[task]
		gates := w.scratch(t.count * t.stride())
		for s := range n {
			w.multiply(gates, up.Slice(s*out.width, (s+1)*out.width), x, t)
			for i := range t.count {
				if ahead := i + tokensAhead; ahead < t.count {
					w.Prefetch(view[byte](normed.head(t.first+ahead, s, out.width)[t.from:t.to]))
				}
				sum, gated := out.row(t.first + i)[t.from:t.to], gates[i*t.stride():][:t.to-t.from]
				if s == 0 {
					clear(sum)
				}
				w.SigmoidMul(gated, gated, normed.head(t.first+i, s, out.width)[t.from:])
				w.AddScaled(sum, gated, 1/float32(n))
			}
		}
	})
}

// convChannels is how many channels of the n-gram convolution make a task.
const convChannels = 256

func (p *program) nGramGate(op compute.NGramGate) {
	streams, keys, values := resolve(op.Streams), resolve(op.Key), resolve(op.Value)
	keyNorm, queryNorm, convNorm := resolveNorm(op.KeyNorm), resolveNorm(op.QueryNorm), resolveNorm(op.ConvNorm)
	size, n := values.width, streams.width/values.width
	// This job adds U to the streams, and puts W in the place of the keys.
	p.eachRow(streams.count*n, func(w *worker, task int) {
		i, s := task/n, task%n
		stream, key, u := streams.head(i, s, size), keys.head(i, s, size), w.scratch(size)
		keyNorm.part(s, size).apply(w, key, key)
		queryNorm.part(s, size).apply(w, u, stream)
		score := float64(w.Dot(key, u) * inverseRoot(float32(size)))
		if score != 0 {
			score = math.Copysign(math.Sqrt(max(math.Abs(score), 1e-6)), score)
		}
		w.Affine(u, values.row(i), kernel.Sigmoid(float32(score)), 0)
		w.Add(stream, stream, u)
		convNorm.part(s, size).apply(w, key, u)
	})

	taps, recent, first := tapsOf(op.Conv, op.Taps, streams.width), ring(op.Recent, streams.width), contents[int32](op.Start)
	p.eachRow(ceilDiv(streams.width, convChannels), func(w *worker, task int) {
		from, to, start := task*convChannels, min(streams.width, (task+1)*convChannels), int(first[0])
		sum := w.scratch(to - from)
		for i := range streams.count {
			clear(sum)
			for j := range op.Taps {
				if cell := start + i - op.Dilation*(op.Taps-1-j); cell >= 0 {
					w.MulAdd(sum, taps.row(j)[from:], rowAt(cell, start, keys, recent)[from:])
				}
			}
			w.SigmoidMul(sum, sum, sum)
			w.Add(streams.row(i)[from:to], streams.row(i)[from:], sum)
		}
		remember(start, keys, recent, from, to)
	})
}
