package computetest

import (
	"fmt"
	"math"
	"slices"

	"arclight/engine/compute"
)

// deltaSlack allows for float32 sums and approximate exponentials, which the closing norm magnifies.
const deltaSlack = 3e-4

// deltaNet is one layer on the device beside its exact state.
type deltaNet struct {
	fixture
	op                    compute.DeltaNet
	channels              int
	conv, decay, timeBias []float32
	outNorm               norm
	inputs                []float64 // every row of QKV so far
	state                 []float64 // [value head][value][key]
}

func (f fixture) deltaNet(keyHeads, valueHeads, size, taps int) *deltaNet {
	d := &deltaNet{fixture: f, channels: (2*keyHeads + valueHeads) * size, outNorm: f.norm(rmsNorm, size, 0.3)}
	d.outNorm.Epsilon = 1e-5
	d.conv, d.timeBias = f.normal(d.channels*taps, 0, 0.7), f.normal(valueHeads, 0, 1)
	for range valueHeads {
		d.decay = append(d.decay, -float32(math.Exp(4*f.rng.Float64()-4)))
	}
	d.state = make([]float64, valueHeads*size*size)
	d.op = compute.DeltaNet{
		KeyHeads: keyHeads, ValueHeads: valueHeads, HeadSize: size, Taps: taps, Norm: d.outNorm.Norm,
		Conv: f.upload(d.conv), Decay: f.upload(d.decay), TimeBias: f.upload(d.timeBias),
		History: f.alloc(4 * (taps - 1) * d.channels), State: f.alloc(4 * len(d.state)),
	}
	return d
}

// window records the layer for count rows. Each call of the result replays it on the rows qkv.
func (d *deltaNet) window(count int) (replay func(qkv []float32)) {
	op, heads, width := d.op, d.op.ValueHeads, d.op.ValueHeads*d.op.HeadSize
	op.QKV, op.Gate, op.Out = d.rows(count, d.channels), d.rows(count, width), d.rows(count, width)
	op.Beta, op.Alpha = d.rows(count, heads), d.rows(count, heads)
	program := d.record(op)
	return func(qkv []float32) {
		gate, beta, alpha := d.normal(count*width, 0, 1), d.normal(count*heads, 0, 1), d.normal(count*heads, 0, 2)
		if count > 8 {
			alpha[0], alpha[heads] = 100, -100 // past the range of a plain log(1 + exp(x))
		}
		d.must(op.QKV.Write(qkv))
		d.must(op.Gate.Write(gate))
		d.must(op.Beta.Write(beta))
		d.must(op.Alpha.Write(alpha))
		d.must(program.Run(d.Context()))
		var want []float64
		for row := range count {
			d.inputs = append(d.inputs, widen(qkv[row*d.channels:][:d.channels])...)
			want = append(want, d.advance(beta[row*heads:], alpha[row*heads:])...)
		}
		for i, g := range gate {
			want[i] *= silu(float64(g))
		}
		d.expect(op.Out, within(deltaSlack, want))
	}
}

// convolved returns [q|k|v] for the latest row.
func (d *deltaNet) convolved() []float64 {
	mixed := make([]float64, d.channels)
	for c := range mixed {
		for j := range d.op.Taps {
			if at := len(d.inputs) - (d.op.Taps-j)*d.channels + c; at >= 0 {
				mixed[c] += float64(d.conv[c*d.op.Taps+j]) * d.inputs[at]
			}
		}
		mixed[c] = silu(mixed[c])
	}
	for head := range slices.Chunk(mixed[:2*d.op.KeyHeads*d.op.HeadSize], d.op.HeadSize) {
		length := math.Sqrt(dot(head, head) + 1e-6)
		for i := range head {
			head[i] /= length
		}
	}
	return mixed
}

// advance is the reference for the latest row, up to the gate.
func (d *deltaNet) advance(betas, alphas []float32) (out []float64) {
	size, keyHeads := d.op.HeadSize, d.op.KeyHeads
	heads := slices.Collect(slices.Chunk(d.convolved(), size))
	for h, v := range heads[2*keyHeads:] {
		q, k := heads[h%keyHeads], heads[keyHeads+h%keyHeads]
		beta := sigmoid(float64(betas[h]))
		keep := math.Exp(float64(d.decay[h]) * math.Log1p(math.Exp(float64(alphas[h])+float64(d.timeBias[h]))))
		for j := range v {
			column := d.state[(h*size+j)*size:][:size]
			change := beta * (v[j] - keep*dot(column, k))
			for i := range column {
				column[i] = keep*column[i] + k[i]*change
			}
			out = append(out, dot(column, q)/math.Sqrt(float64(size)))
		}
	}
	return d.outNorm.apply(out, size)
}

func testDeltaNet(f fixture) {
	for _, s := range [][4]int{{2, 4, 16, 4}, {3, 3, 32, 2}, {1, 2, 24, 3}, {2, 6, 128, 4}} {
		f.run(fmt.Sprintf("%d and %d heads of %d with %d taps", s[0], s[1], s[2], s[3]), func(f fixture) {
			d := f.deltaNet(s[0], s[1], s[2], s[3])
			replays := map[int]func([]float32){}
			for _, count := range []int{1, 1, 2, 37, 1, 8, 3, 130, 9, 1, 2} {
				if replays[count] == nil {
					replays[count] = d.window(count)
				}
				replays[count](f.normal(count*d.channels, 0, 1))
			}
			f.must(d.op.History.Clear())
			f.must(d.op.State.Clear())
			d.inputs, d.state = nil, make([]float64, len(d.state))
			replays[3](f.normal(3*d.channels, 0, 1))
		})
	}
	f.run("NaN", func(f fixture) {
		for _, count := range []int{1, 12} {
			d := f.deltaNet(2, 4, 16, 4)
			qkv := f.normal(count*d.channels, 0, 1)
			qkv[count/2*d.channels+40] = nan()
			d.window(count)(qkv)
		}
	})
}
