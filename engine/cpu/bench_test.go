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
	device *Device
	rng    *rand.Rand
}

func newBench(b testing.TB) bench {
	device := New(0)
	b.Cleanup(device.Close)
	return bench{compute.NewArena(device), device, rand.New(rand.NewPCG(1, 1))}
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

func (b bench) norm(width int) compute.Norm { return compute.Norm{Gain: b.normalRows(1, width).Buffer} }

func (b bench) start(cell int32) compute.Buffer {
	start := b.Alloc(4)
	b.Fail(start.Write(0, compute.Bytes([]int32{cell})))
	return start
}

// benchMixes are types of the experts' gate and up, and of their down.
var benchMixes = [][2]quant.Type{{quant.IQ3S, quant.IQ4NL}, {quant.IQ2S, quant.Q2_0}, {quant.Q4K, quant.Q5_1}}

func (b bench) experts(upType, downType quant.Type, n int) compute.Experts {
	op := compute.Experts{Shape: compute.ExpertShape{Gate: upType, Up: upType, Down: downType, Width: benchWidth, Inner: benchInner}}
	up := computetest.RandomMatrix(b.rng, upType, benchInner, benchWidth).Data
	down := computetest.RandomMatrix(b.rng, downType, benchWidth, benchInner).Data
	for range n {
		op.Host = append(op.Host, compute.Expert{Gate: slices.Clone(up), Up: slices.Clone(up), Down: slices.Clone(down)})
	}
	return op
}

// mixture returns a function that routes evenly among n experts.
func (b bench) mixture(upType, downType quant.Type, n int) func(count int) compute.Program {
	op := b.experts(upType, downType, n)
	return func(count int) compute.Program {
		op.In, op.Out = b.normalRows(count, benchWidth), b.Rows(count, benchWidth)
		op.Routing = compute.Routing{Choices: b.Rows(count, benchChosen), Weights: b.Rows(count, benchChosen)}
		return b.Record([]compute.Op{compute.Route{Logits: b.normalRows(count, n), Routing: op.Routing}, op})
	}
}

func (b bench) readStreams(count int) compute.Program {
	const wide = benchStreams * benchWidth
	weights := func(rows, cols int) compute.Matrix {
		m := computetest.RandomMatrix(b.rng, quant.BF16, benchStreams, cols)
		m.Rows, m.Data = rows, slices.Repeat(m.Data, rows/benchStreams)
		return b.Load(m)
	}
	return b.Record([]compute.Op{compute.ReadStreams{
		Down: weights(benchRank, wide), Up: weights(wide, benchRank), Inject: weights(benchStreams, wide),
		Streams: b.normalRows(count, wide), Norm: b.norm(wide), Normed: b.Rows(count, wide), Low: b.Rows(count, benchRank),
		Out: b.Rows(count, benchWidth), Weights: b.Rows(count, benchStreams),
	}})
}

// sparseAttention ends at cell 32,768 of an int8 cache. The blocks' keys are random bits of modest size.
func (b bench) sparseAttention(count int) compute.Program {
	const cells, heads, kvHeads, size, indexHeads, indexSize, block = 32768, 24, 2, 256, 4, 128, 4
	filled := func(halves int) compute.Buffer {
		values := make([]uint16, halves)
		for i := range values {
			values[i] = uint16(b.rng.Uint32())&0x87ff | 0x2000
		}
		buffer := b.Alloc(2 * halves)
		b.Fail(buffer.Write(0, compute.Bytes(values)))
		return buffer
	}
	values := kvHeads * cells * size
	return b.Record([]compute.Op{compute.Attention{
		Q: b.normalRows(count, 2*heads*size), K: b.normalRows(count, kvHeads*size), V: b.normalRows(count, kvHeads*size),
		Heads: heads, KVHeads: kvHeads, HeadSize: size, Gated: true, Start: b.start(int32(cells - count)), Out: b.Rows(count, heads*size),
		Cache: compute.Cache{
			Keys: filled(values / 2), Values: filled(values / 2), Cells: cells,
			KeyScales: filled(values / compute.ScaleGroup), ValueScales: filled(values / compute.ScaleGroup),
		},
		Indexer: &compute.Indexer{
			Q: b.normalRows(count, indexHeads*indexSize), K: b.normalRows(count, indexSize), Heads: indexHeads, HeadSize: indexSize,
			Block: block, Budget: 512, Recent: b.Alloc(4 * compute.RecentCells * indexSize), Keys: filled(cells / block * indexSize),
		},
	}})
}

func measureCounts(b *testing.B, layers int, record func(count int) compute.Program) {
	for _, count := range []int{1, 4, 32, 256} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			programs := make([]compute.Program, layers)
			for i := range programs {
				programs[i] = record(count)
			}
			measure(b, programs)
		})
	}
}

func BenchmarkExperts(b *testing.B) {
	for _, types := range benchMixes {
		b.Run(fmt.Sprint(types[0], "+", types[1]), func(b *testing.B) {
			measureCounts(b, benchLayers, newBench(b).mixture(types[0], types[1], benchExperts))
		})
	}
}

func BenchmarkReadStreams(b *testing.B) { measureCounts(b, benchLayers/2, newBench(b).readStreams) }

func BenchmarkSparseAttention(b *testing.B) { measureCounts(b, 1, newBench(b).sparseAttention) }

// BenchmarkMisses computes a few experts for one row, as the CPU does beside a card.
func BenchmarkMisses(b *testing.B) {
	for _, types := range benchMixes {
		f := newBench(b)
		op := f.experts(types[0], types[1], 3*benchExperts)
		for _, misses := range []int{1, 3, benchChosen} {
			b.Run(fmt.Sprint(types[0], "+", types[1], "/", misses), func(b *testing.B) {
				var programs []compute.Program
				for first := 0; first+misses <= len(op.Host); first += misses {
					choices := make([]int32, misses)
					for i := range choices {
						choices[i] = int32(first + i)
					}
					op.In, op.Out = f.normalRows(1, benchWidth), f.Rows(1, benchWidth)
					op.Routing = compute.Routing{Choices: f.Rows(1, misses), Weights: f.normalRows(1, misses)}
					f.Fail(op.Choices.Buffer.Write(0, compute.Bytes(choices)))
					programs = append(programs, f.Record([]compute.Op{op}))
				}
				b.SetBytes(int64(misses * (2*len(op.Host[0].Up) + len(op.Host[0].Down))))
				measure(b, programs)
			})
		}
	}
}
