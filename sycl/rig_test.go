package sycl

import (
	"math/rand/v2"
	"slices"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

// rig builds operations on random data, and frees their memory when the test ends.
type rig struct {
	testing.TB
	*device
	rng *rand.Rand
}

func newRig(t testing.TB, d *device) rig { return rig{t, d, rand.New(rand.NewPCG(1, 2))} }

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// filled returns a buffer that repeats pattern.
func (r rig) filled(bytes int, pattern []byte) compute.Buffer {
	b, err := r.Alloc(bytes)
	r.must(err)
	r.Cleanup(b.Free)
	for at := 0; at < bytes; at += len(pattern) {
		r.must(b.Write(at, pattern[:min(len(pattern), bytes-at)]))
	}
	return b
}

func (r rig) random(t quant.Type, count int) compute.Buffer {
	return r.filled(t.Bytes(count), computetest.RandomMatrix(r.rng, t, min(count, 100_003), 1).Data)
}

func (r rig) rows(count, width int) compute.Rows {
	return compute.Rows{Buffer: r.random(quant.F32, count*width), Count: count, Width: width}
}

func (r rig) norm(width int) compute.Norm {
	return compute.Norm{Gain: r.random(quant.F32, width), Epsilon: 1e-6}
}

// weights repeats a few random rows, which is quick even for gigabytes.
func (r rig) weights(t quant.Type, rows, cols int) quant.Matrix {
	m := computetest.RandomMatrix(r.rng, t, 61, cols)
	m.Data, m.Rows = slices.Repeat(m.Data, pieces(rows, m.Rows)), roundUp(rows, m.Rows)
	return m.Slice(0, rows)
}

func (r rig) load(m quant.Matrix) compute.Matrix {
	loaded, err := r.Load(m)
	r.must(err)
	r.Cleanup(loaded.Free)
	return loaded
}

func (r rig) record(ops ...compute.Op) compute.Program {
	p, err := r.Record(ops)
	r.must(err)
	r.Cleanup(p.Free)
	return p
}

func (r rig) read(rows compute.Rows) []float32 {
	values := make([]float32, rows.Count*rows.Width)
	r.must(rows.Read(values))
	return values
}

func (r rig) project(in compute.Rows, norm compute.Norm, t quant.Type, widths ...int) compute.Project {
	op := compute.Project{In: in, Norm: norm}
	for _, width := range widths {
		op.Products = append(op.Products, compute.Product{Weights: r.load(r.weights(t, width, in.Width)), Out: r.rows(in.Count, width)})
	}
	return op
}

// attention has its rows at the end of the cells, or unmasked if there are no cells.
func (r rig) attention(rows, heads, kvHeads, size, cells int) compute.Attention {
	op := compute.Attention{
		Q: r.rows(rows, heads*size), K: r.rows(rows, kvHeads*size), V: r.rows(rows, kvHeads*size), Out: r.rows(rows, heads*size),
		Heads: heads, KVHeads: kvHeads, HeadSize: size, Turns: r.rows(rows, 64),
	}
	if cells > 0 {
		op.Start = r.filled(4, compute.Bytes([]int32{int32(cells - rows)}))
	}
	cells = max(cells, rows)
	op.Cache = compute.Cache{Keys: r.random(quant.F16, kvHeads*cells*size), Values: r.random(quant.F16, kvHeads*cells*size), Cells: cells}
	return op
}

func (r rig) deltaNet(rows, keyHeads, valueHeads int) compute.DeltaNet {
	const size, taps = 128, 4
	channels, width := (2*keyHeads+valueHeads)*size, valueHeads*size
	return compute.DeltaNet{
		QKV: r.rows(rows, channels), Gate: r.rows(rows, width), Beta: r.rows(rows, valueHeads), Alpha: r.rows(rows, valueHeads),
		KeyHeads: keyHeads, ValueHeads: valueHeads, HeadSize: size, Taps: taps, Norm: r.norm(size), Out: r.rows(rows, width),
		Conv: r.random(quant.F32, channels*taps), TimeBias: r.random(quant.F32, valueHeads),
		Decay:   r.filled(4*valueHeads, compute.Bytes([]float32{-0.1})),
		History: r.random(quant.F32, (taps-1)*channels), State: r.random(quant.F32, width*size),
	}
}

// layers returns a DeltaNet layer and an attention layer with the shapes of Qwen3.5-2B, divided by shrink.
func (r rig) layers(t quant.Type, rows, cells, shrink int) (delta, attention []compute.Op) {
	width, hidden, heads := 2048/shrink, 6144/shrink, 16/shrink
	x := r.rows(rows, width)
	rest := func(mixed compute.Rows) []compute.Op {
		gate, up := r.load(r.weights(t, hidden, width)), r.load(r.weights(t, hidden, width))
		gated := compute.GatedProject{In: x, Norm: r.norm(width), Gate: gate, Up: up, Out: r.rows(rows, hidden)}
		return []compute.Op{r.project(mixed, compute.Norm{}, t, width), gated, r.project(gated.Out, compute.Norm{}, t, width)}
	}
	d, a := r.deltaNet(rows, heads, heads), r.attention(rows, heads/2, max(1, heads/8), 256, cells)
	delta = append([]compute.Op{r.project(x, r.norm(width), t, d.QKV.Width, d.Gate.Width, heads, heads), d}, rest(d.Out)...)
	attention = append([]compute.Op{r.project(x, r.norm(width), t, 2*a.Q.Width, a.K.Width, a.V.Width), a}, rest(a.Out)...)
	return delta, attention
}

func (r rig) launches(ops []compute.Op) int {
	p, err := r.plan(ops)
	r.must(err)
	return len(slices.Concat(p.stretches...))
}
