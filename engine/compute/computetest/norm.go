package computetest

import (
	"fmt"
	"math"
	"slices"

	"arclight/engine/compute"
)

type normKind int

const (
	noNorm normKind = iota
	rmsNorm
	layerNorm
	normKinds
)

// norm is a compute.Norm with the host's copy of its values.
type norm struct {
	compute.Norm
	gain, bias []float32
}

// norm draws gains around 1 and biases around 0. Its epsilon is large enough to show in the results.
func (f fixture) norm(kind normKind, width int, spread float64) (n norm) {
	if kind != noNorm {
		n.gain = f.normal(width, 1, spread)
	}
	if kind == layerNorm {
		n.bias = f.normal(width, 0, spread)
	}
	n.Norm = compute.Norm{Gain: f.upload(n.gain), Bias: f.upload(n.bias), Epsilon: 0.05}
	return n
}

// apply returns a normalised copy of each row of values.
func (n norm) apply(values []float64, width int) []float64 {
	out := slices.Clone(values)
	if n.gain == nil {
		return out
	}
	for row := range slices.Chunk(out, width) {
		if n.bias != nil {
			mean := 0.0
			for _, v := range row {
				mean += v / float64(width)
			}
			for i := range row {
				row[i] -= mean
			}
		}
		scale := 1 / math.Sqrt(dot(row, row)/float64(width)+float64(n.Epsilon))
		for i := range row {
			row[i] *= scale * float64(n.gain[i])
			if n.bias != nil {
				row[i] += float64(n.bias[i])
			}
		}
	}
	return out
}

// applyToStreams normalises each stream of each row on its own, with its part of the gain.
func (n norm) applyToStreams(values []float64, width, streams int) (out []float64) {
	size := width / streams
	for i := range len(values) / size {
		part := n
		part.gain = n.gain[i%streams*size:]
		out = append(out, part.apply(values[i*size:][:size], size)...)
	}
	return out
}

func testNormalize(f fixture) {
	check := func(f fixture, kind normKind, x []float32, width int, slack float64) {
		n, out := f.norm(kind, width, 0.6), f.rows(len(x)/width, width)
		f.execute(compute.Normalize{In: f.rowsOf(x, width), Norm: n.Norm, Out: out})
		f.expect(out, within(slack, n.apply(widen(x), width)))
	}
	for kind := range normKinds {
		for _, shape := range [][2]int{{1, 7}, {3, 269}, {37, 576}, {2, 5120}} {
			f.run(fmt.Sprintf("kind %d %dx%d", kind, shape[0], shape[1]), func(f fixture) {
				check(f, kind, f.normal(shape[0]*shape[1], 0.5, 2), shape[1], 2e-5)
			})
		}
		f.run(fmt.Sprintf("kind %d NaN", kind), func(f fixture) {
			x := f.normal(3*96, 0, 1)
			x[100] = nan()
			check(f, kind, x, 96, 2e-5)
		})
	}
	for _, s := range [][3]int{{1, 4, 2560}, {3, 2, 7}, {37, compute.MaxStreams, 72}} {
		count, streams, width := s[0], s[1], s[1]*s[2]
		f.run(fmt.Sprintf("%d streams of %d", streams, s[2]), func(f fixture) {
			n, x, out := f.norm(rmsNorm, width, 0.6), f.activations(count, width), f.rows(count, width)
			f.execute(compute.Normalize{In: f.rowsOf(x, width), Norm: n.Norm, Streams: streams, Out: out})
			f.expect(out, within(2e-5, n.applyToStreams(widen(x), width, streams)))
		})
	}
	// Float32 holds this mean to about 1e-4, but would lose the variance in mean(x²) - mean(x)².
	f.run("large mean", func(f fixture) { check(f, layerNorm, f.normal(2*768, 1000, 1), 768, 2e-3) })
}
