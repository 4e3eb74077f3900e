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

// over returns the layer with rows of its own.
func (d *deltaNet) over(count int) compute.DeltaNet {
	op, heads, width := d.op, d.op.ValueHeads, d.op.ValueHeads*d.op.HeadSize
	op.QKV, op.Gate, op.Out = d.rows(count, d.channels), d.rows(count, width), d.rows(count, width)
	op.Beta, op.Alpha = d.rows(count, heads), d.rows(count, heads)
	return op
}

// replay runs a program of op on the rows qkv. The exact state advances over the first `accepted` of them.
func (d *deltaNet) replay(program compute.Program, op compute.DeltaNet, qkv []float32, accepted int) {
	count, heads := op.QKV.Count, op.ValueHeads
	gate, beta, alpha := d.normal(count*op.Gate.Width, 0, 1), d.normal(count*heads, 0, 1), d.normal(count*heads, 0, 2)
	if count > 8 {
		alpha[0], alpha[heads] = 100, -100 // past the range of a plain log(1 + exp(x))
	}
	d.must(op.QKV.Write(qkv))
	d.must(op.Beta.Write(beta))
	d.must(op.Alpha.Write(alpha))
	if op.Out.Buffer != nil {
		d.must(op.Gate.Write(gate))
	}
	d.must(program.Run(d.Context()))
	var want []float64
	for row := range count {
		if row == accepted {
			defer func(inputs, state []float64) { d.inputs, d.state = inputs, state }(d.inputs, slices.Clone(d.state))
		}
		d.inputs = append(d.inputs, widen(qkv[row*d.channels:][:d.channels])...)
		want = append(want, d.advance(beta[row*heads:], alpha[row*heads:])...)
	}
	activation := silu
	if op.SigmoidGate {
		activation = sigmoid
	}
	for i, g := range gate {
		want[i] *= activation(float64(g))
	}
	if op.Out.Buffer != nil {
		d.expect(op.Out, within(deltaSlack, want))
	}
}

// window records the layer for count rows. Each call of the result replays it on the rows qkv.
func (d *deltaNet) window(count int) (replay func(qkv []float32)) {
	op := d.over(count)
	program := d.record(op)
	return func(qkv []float32) { d.replay(program, op, qkv, count) }
}

// try runs a trial, then advances over the accepted rows from the inputs as it has left them.
func (d *deltaNet) try(count, accepted int) {
	op := d.over(count)
	op.Trial = true
	d.replay(d.record(op), op, d.normal(count*d.channels, 0, 1), accepted)
	if accepted > 0 {
		commit := d.op
		commit.QKV, commit.Beta, commit.Alpha = op.QKV.Slice(0, accepted), op.Beta.Slice(0, accepted), op.Alpha.Slice(0, accepted)
		d.execute(commit)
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
			window := recorded(d.window)
			for _, count := range []int{1, 1, 2, 37, 1, 8, 3, 130, 9, 1, 2} {
				window(count)(f.normal(count*d.channels, 0, 1))
			}
			f.must(d.op.History.Clear())
			f.must(d.op.State.Clear())
			d.inputs, d.state = nil, make([]float64, len(d.state))
			window(3)(f.normal(3*d.channels, 0, 1))
		})
		f.run(fmt.Sprintf("trials and sigmoid gates with heads of %d", s[2]), func(f fixture) {
			d := f.deltaNet(s[0], s[1], s[2], s[3])
			d.op.SigmoidGate = true
			for _, round := range [][2]int{{4, 2}, {1, 0}, {8, 8}, {3, 1}, {1, 1}, {5, 0}, {7, 3}, {2, 2}} {
				d.try(round[0], round[1])
			}
			silent := d.over(19)
			silent.Gate, silent.Out = compute.Rows{}, compute.Rows{}
			d.replay(d.record(silent), silent, f.normal(19*d.channels, 0, 1), 19)
			d.window(11)(f.normal(11*d.channels, 0, 1))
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
