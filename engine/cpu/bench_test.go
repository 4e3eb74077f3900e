package cpu

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

// The benchmarks have Flash-Next's shapes, and enough copies of the weights that they come from RAM.
const (
	benchWidth, benchInner, benchChosen = 2560, 640, 10
	benchStreams, benchRank             = 4, 320
	benchExperts, benchLayers           = 128, 16
)

type bench struct {
	*compute.Arena
	rng *rand.Rand
}

func newBench(b *testing.B) bench {
	device := New(0)
	b.Cleanup(device.Close)
	return bench{compute.NewArena(device), rand.New(rand.NewPCG(1, 1))}
}

func (b bench) normalRows(count, width int) compute.Rows {
	values := make([]float32, count*width)
	for i := range values {
		values[i] = float32(b.rng.NormFloat64())
	}
	return compute.Rows{Buffer: b.Floats(values), Count: count, Width: width}
}

// measure takes the programs in turn.
func measure(b *testing.B, programs []compute.Program) {
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := programs[i%len(programs)].Run(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkExperts routes evenly, so 32 rows bring an expert 2.5 on average, and 256 bring it 20.
func BenchmarkExperts(b *testing.B) {
	for _, types := range [][2]quant.Type{{quant.IQ3S, quant.IQ4NL}, {quant.IQ2S, quant.Q2_0}, {quant.Q4K, quant.Q5_1}} {
		b.Run(fmt.Sprint(types[0], "+", types[1]), func(b *testing.B) {
			f := newBench(b)
			op := compute.Experts{Shape: compute.ExpertShape{Gate: types[0], Up: types[0], Down: types[1], Width: benchWidth, Inner: benchInner}}
			up := computetest.RandomMatrix(f.rng, types[0], benchInner, benchWidth).Data
			down := computetest.RandomMatrix(f.rng, types[1], benchWidth, benchInner).Data
			for range benchExperts {
				op.Host = append(op.Host, compute.Expert{Gate: slices.Clone(up), Up: slices.Clone(up), Down: slices.Clone(down)})
			}
			for _, count := range []int{1, 4, 32, 256} {
				op.In, op.Out = f.normalRows(count, benchWidth), f.Rows(count, benchWidth)
				var programs []compute.Program
				for range benchLayers {
					op.Routing = compute.Routing{Choices: f.Rows(count, benchChosen), Weights: f.Rows(count, benchChosen)}
					programs = append(programs, f.Record([]compute.Op{compute.Route{Logits: f.normalRows(count, benchExperts), Routing: op.Routing}, op}))
				}
				b.Run(fmt.Sprint(count), func(b *testing.B) { measure(b, programs) })
			}
		})
	}
}

func BenchmarkReadStreams(b *testing.B) {
	const wide = benchStreams * benchWidth
	f := newBench(b)
	weights := func(rows, cols int) compute.Matrix {
		return f.Load(computetest.RandomMatrix(f.rng, quant.BF16, rows, cols))
	}
	layers := make([]compute.ReadStreams, benchLayers)
	for i := range layers {
		layers[i] = compute.ReadStreams{Down: weights(benchRank, wide), Up: weights(wide, benchRank), Inject: weights(benchStreams, wide)}
	}
	for _, count := range []int{1, 4, 8, 256} {
		var programs []compute.Program
		for _, op := range layers {
			op.Streams, op.Norm = f.normalRows(count, wide), compute.Norm{Gain: f.normalRows(1, wide).Buffer}
			op.Out, op.Weights = f.Rows(count, benchWidth), f.Rows(count, benchStreams)
			op.Normed, op.Low = f.Rows(count, wide), f.Rows(count, benchRank)
			programs = append(programs, f.Record([]compute.Op{op}))
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.SetBytes(int64(quant.BF16.Bytes(wide * (2*benchRank + benchStreams))))
			measure(b, programs)
		})
	}
}
