package cpu

import (
	"math"
	"slices"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

func TestShortlistHasTheLargestResultsAndFewOthers(t *testing.T) {
	// The rows end in mid-block, and their sums do not fit 16 bits.
	const rows, cols = 8203, 2560
	b := newBench(t)
	m := computetest.RandomMatrix(b.rng, quant.Q6K, rows, cols)
	whole := b.Load(m)
	short := b.device.Shortlist(whole)
	for trial := range 12 {
		// As at a model's end, the input leans towards one row, and has a few huge values.
		count := rows - trial%2*1000
		in, x, wanted := b.Rows(1, cols), make([]float32, cols), count-1-trial*trial*50
		m.Type.Decode(x, m.Row(wanted))
		size := rootMeanSquare(x)
		for c := range x {
			x[c] = 0.2*x[c]/size + float32(b.rng.NormFloat64())
		}
		x[trial] = 15
		b.Fail(in.Write(x))
		project := func(weights compute.Matrix) []float32 {
			out := b.Rows(1, count)
			op := compute.Project{In: in, Products: []compute.Product{{Weights: weights.Top(count), Out: out}}}
			if b.Fail(b.Record([]compute.Op{op}).Run(t.Context())); b.Err() != nil {
				t.Fatal(b.Err())
			}
			return resolve(out).values
		}
		exact, got, listed := project(whole), project(short), 0
		for r, v := range got {
			if v == exact[r] {
				listed++
			} else if v != -math.MaxFloat32 {
				t.Fatalf("row %d is %g, want %g or nothing", r, v, exact[r])
			}
		}
		if got[wanted] != exact[wanted] || listed > count/20 {
			t.Errorf("the list has %d of %d rows, and row %d is %g, want %g", listed, count, wanted, got[wanted], exact[wanted])
		}
		x[0] = float32(math.NaN())
		if b.Fail(in.Write(x)); !math.IsNaN(float64(slices.Max(project(short)))) {
			t.Error("a NaN was lost")
		}
	}
}

func rootMeanSquare(x []float32) float32 {
	var squares float32
	for _, v := range x {
		squares += v * v
	}
	return deviation(squares/float32(len(x)), 0)
}
