package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
)

type deltaShape struct {
	keyHeads, valueHeads, headSize, taps int
}

func readDeltaShape(l *loader.Loader) deltaShape {
	d := deltaShape{
		keyHeads: l.Size("ssm.group_count"), valueHeads: l.Size("ssm.time_step_rank"),
		headSize: l.Size("ssm.state_size"), taps: l.Size("ssm.conv_kernel"),
	}
	l.Require(d.valueHeads%d.keyHeads == 0, "its %d value heads cannot share %d key heads", d.valueHeads, d.keyHeads)
	l.Require(l.Size("ssm.inner_size") == d.valueWidth(), "its DeltaNet keys and values differ in size")
	l.Require(d.headSize <= compute.MaxDeltaHeadSize, "its DeltaNet head size is %d, over %d", d.headSize, compute.MaxDeltaHeadSize)
	l.Require(2 <= d.taps && d.taps <= compute.MaxConvTaps, "its convolution has %d taps, not 2 to %d", d.taps, compute.MaxConvTaps)
	return d
}

func (d deltaShape) valueWidth() int   { return d.valueHeads * d.headSize }
func (d deltaShape) channels() int     { return 2*d.keyHeads*d.headSize + d.valueWidth() }
func (d deltaShape) scratchWidth() int { return d.channels() + 2*d.valueWidth() + 2*d.valueHeads }

// inputWidth is what a trial keeps of each token.
func (d deltaShape) inputWidth() int { return d.channels() + 2*d.valueHeads }

type deltaNet struct {
	qkv, gate, beta, alpha loader.Linear
	conv, decay, timeBias  compute.Buffer
	norm                   compute.Norm
	// index counts DeltaNet layers only; history and state number recurrent buffers.
	index, history, state int
}

func (m *Model) loadDeltaNet(l *loader.Loader, prefix string) (_ mixer, output loader.Linear) {
	shape := m.delta
	d := &deltaNet{
		qkv:      l.Linear(prefix+"attn_qkv", m.Width, shape.channels()),
		gate:     l.Linear(prefix+"attn_gate", m.Width, shape.valueWidth()),
		beta:     l.Linear(prefix+"ssm_beta", m.Width, shape.valueHeads),
		alpha:    l.Linear(prefix+"ssm_alpha", m.Width, shape.valueHeads),
		conv:     l.Vector(prefix+"ssm_conv1d.weight", shape.taps*shape.channels()),
		decay:    l.Vector(prefix+"ssm_a", shape.valueHeads),
		timeBias: l.Vector(prefix+"ssm_dt.bias", shape.valueHeads),
		norm:     l.Norm(prefix+"ssm_norm", shape.headSize, m.epsilon),
		index:    len(m.deltaNets),
		history:  m.addRecurrent((shape.taps - 1) * shape.channels()),
		state:    m.addRecurrent(shape.valueWidth() * shape.headSize),
	}
	m.deltaNets = append(m.deltaNets, d)
	return d, l.Linear(prefix+"ssm_out", shape.valueWidth(), m.Width)
}

func (d *deltaNet) mix(r *recorder, in compute.Rows, norm compute.Norm) compute.Rows {
	shape, take := r.model.delta, r.scratch()
	gate, out := take(shape.valueWidth()), take(shape.valueWidth())
	if r.kind == trialStep {
		take = d.trialInputs(r)
	}
	op := d.advance(r, take)
	op.Gate, op.Out, op.Trial = gate, out, r.kind == trialStep
	r.project(in, norm, d.qkv.Into(op.QKV), d.gate.Into(gate), d.beta.Into(op.Beta), d.alpha.Into(op.Alpha))
	r.add(op)
	return out
}

// trialInputs deals out the layer's own memory, in which a row's place does not depend on the window's size.
func (d *deltaNet) trialInputs(r *recorder) func(width int) compute.Rows {
	take := r.state.trials.Slice(d.index*compute.MaxWindow, (d.index+1)*compute.MaxWindow).Divide(compute.MaxWindow)
	return func(width int) compute.Rows { return take(width).Slice(0, r.count) }
}

func (d *deltaNet) advance(r *recorder, take func(width int) compute.Rows) compute.DeltaNet {
	shape := r.model.delta
	return compute.DeltaNet{
		QKV: take(shape.channels()), Beta: take(shape.valueHeads), Alpha: take(shape.valueHeads),
		KeyHeads: shape.keyHeads, ValueHeads: shape.valueHeads, HeadSize: shape.headSize, Taps: shape.taps,
		Conv: d.conv, Decay: d.decay, TimeBias: d.timeBias, Norm: d.norm, SigmoidGate: r.model.hyper,
		History: r.state.recurrent[d.history], State: r.state.recurrent[d.state],
	}
}

// recordAccept advances every layer over the accepted rows of a trial.
func (m *Model) recordAccept(r *recorder) {
	for _, d := range m.deltaNets {
		r.add(d.advance(r, d.trialInputs(r)))
	}
}
