package cpu

import (
	"context"
	"math"
	"math/bits"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

const (
	// A matrix of less than shortlistBytes is read too soon to be worth a shortlist.
	shortlistBytes = 16 << 20
	// sampledRows give each column's mean and spread.
	sampledRows = 1024
	// A row makes the list if its estimate is this many standard deviations above the mean, as one in fifty is.
	// In the heads of SmolLM2 and SmolVLM, the likeliest token's then does 98 times in 100.
	shortlistDeviations = 2
)

// shortlisted is a matrix with a sketch of one bit for each weight, which estimates it as
// the column's mean ± the column's spread × the row's scale. The means add the same to every result, and are dropped.
type shortlisted struct {
	matrix
	// signs is ordered [block of SignRows][eight columns][row].
	signs           []byte
	spreads, scales []float32
}

func (s shortlisted) Top(rows int) compute.Matrix {
	s.Matrix = s.Slice(0, rows)
	return s
}

// Shortlist implements compute.Shortlister.
func (d *Device) Shortlist(weights compute.Matrix) compute.Matrix {
	m := weights.(matrix)
	if len(m.Data) < shortlistBytes || m.Cols%8 != 0 {
		return weights
	}
	blocks := ceilDiv(m.Rows, kernel.SignRows)
	s := shortlisted{matrix: m, signs: aligned[byte](blocks * kernel.SignRows * m.Cols / 8), scales: make([]float32, blocks*kernel.SignRows)}
	w, p := d.pool.caller, &program{device: d}
	means, spreads := w.describeColumns(m.Matrix)
	negated, inverses := make([]float32, m.Cols), make([]float32, m.Cols)
	for c := range means {
		negated[c], inverses[c] = -means[c], 1/max(spreads[c], 1e-20)
	}
	s.spreads = spreads
	p.eachRow(blocks, func(w *worker, block int) {
		row := w.scratch(m.Cols)
		for r := block * kernel.SignRows; r < min(m.Rows, (block+1)*kernel.SignRows); r++ {
			m.Type.Decode(row, m.Row(r))
			w.Add(row, row, negated)
			w.Mul(row, row, inverses)
			s.scales[r] = float32(math.Sqrt(float64(w.Dot(row, row))))
			packSigns(s.block(block)[r%kernel.SignRows:], row)
		}
	})
	_ = p.Run(context.Background()) // only a context can fail it
	return s
}

func (s *shortlisted) block(i int) []byte {
	size := kernel.SignRows * s.Cols / 8
	return s.signs[i*size:][:size]
}

func (w *worker) describeColumns(m quant.Matrix) (means, spreads []float32) {
	means, spreads = make([]float32, m.Cols), make([]float32, m.Cols)
	row := w.scratch(m.Cols)
	for i := range sampledRows {
		m.Type.Decode(row, m.Row(i*m.Rows/sampledRows))
		w.AddScaled(means, row, 1.0/sampledRows)
		w.MulAdd(spreads, row, row)
	}
	for c, mean := range means {
		spreads[c] = deviation(spreads[c]/sampledRows, mean)
	}
	return means, spreads
}

func deviation(meanSquare, mean float32) float32 {
	return float32(math.Sqrt(float64(max(0, meanSquare-mean*mean))))
}

// packSigns sets a byte, SignRows apart, for each eight values.
func packSigns(dst []byte, values []float32) {
	const tops = 1<<63 | 1<<31
	for i, pairs := 0, view[uint64](values); len(pairs) >= 4; i, pairs = i+kernel.SignRows, pairs[4:] {
		both := pairs[0]&tops>>31 | pairs[1]&tops>>29 | pairs[2]&tops>>27 | pairs[3]&tops>>25
		dst[i] = byte(both | both>>31)
	}
}

// tabulate gives each four columns the sums of their inputs, for all sixteen choices of signs.
// It returns what the tables' middles add to a row's total.
func (s *shortlisted) tabulate(w *worker, tables []byte, in []float32) (middles float32) {
	const middle = kernel.LargestSum / 2
	x, peak := w.scratch(s.Cols), float32(1e-30)
	w.Mul(x, in, s.spreads)
	for c := 0; c < len(x); c += 4 {
		peak = max(peak, max(x[c], -x[c])+max(x[c+1], -x[c+1])+max(x[c+2], -x[c+2])+max(x[c+3], -x[c+3]))
	}
	w.Affine(x, x, middle/peak, 0)
	for c := 0; c < len(x); c += 4 {
		sums := [16]float32{middle + 0.5 + x[c] + x[c+1] + x[c+2] + x[c+3]}
		for signs := range uint(16) {
			if signs > 0 {
				sums[signs] = sums[signs&(signs-1)] - 2*x[c+bits.TrailingZeros(signs)]
			}
			tables[4*c+int(signs)] = byte(sums[signs])
		}
	}
	return float32(middle * s.Cols / 4)
}

// projectShortlisted estimates every result, and then works out those on the list.
func (p *program) projectShortlisted(op compute.Project, s shortlisted) {
	in, norm, out := resolve(op.In), resolveNorm(op.Norm), resolve(op.Products[0].Out).row(0)
	blocks := ceilDiv(s.Rows, kernel.SignRows)
	normed, tables, estimates := p.shared(s.Cols), view[byte](p.shared(s.Cols)), p.shared(blocks*kernel.SignRows)
	var middles, least float32
	x := p.prepare(in, func(w *worker, _ int) []float32 {
		norm.apply(w, normed, in.row(0))
		middles = s.tabulate(w, tables, normed)
		return normed
	}, false, s.Matrix)
	p.eachRow(blocks, func(w *worker, block int) {
		sums := estimates[block*kernel.SignRows:][:kernel.SignRows]
		clear(sums)
		for signs, at := s.block(block), 0; at < len(signs); at += kernel.MostSigns {
			w.SumBySigns(sums, signs[at:min(len(signs), at+kernel.MostSigns)], tables[at:])
		}
		w.Affine(sums, sums, 1, -middles)
		w.Mul(sums, sums, s.scales[block*kernel.SignRows:])
	})
	p.add(1, func(w *worker, _ int) {
		all := estimates[:s.Rows]
		mean := w.Sum(all) / float32(s.Rows)
		least = min(w.Max(all), mean+shortlistDeviations*deviation(w.Dot(all, all)/float32(s.Rows), mean))
	})
	tasks := 8 * p.device.threads
	p.add(tasks, func(w *worker, task int) {
		from, to := share(s.Rows, tasks, task)
		listed := view[int32](w.scratch(to - from))[:0]
		for r := from; r < to; r++ {
			// A NaN gets on the list, and so into the results.
			if out[r] = -math.MaxFloat32; !(estimates[r] < least) {
				listed = append(listed, int32(r))
			}
		}
		for i, r := range listed {
			w.warm(s.Slice(int(listed[min(i+2, len(listed)-1)]), s.Rows))
			w.multiply(out[r:], s.Matrix, x, patch{from: int(r), to: int(r) + 1, count: 1})
		}
	})
}
