package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
)

type deltaShape struct {
	keyHeads, valueHeads, headSize, taps int
	layers                               int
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

// bufferSizes gives the bytes of each layer's history and state, in turn.
func (d deltaShape) bufferSizes() (sizes []int) {
	for range d.layers {
		sizes = append(sizes, 4*(d.taps-1)*d.channels(), 4*d.valueWidth()*d.headSize)
	}
	return sizes
}

type deltaNet struct {
	qkv, gate, beta, alpha loader.Linear
	conv, decay, timeBias  compute.Buffer
	norm                   compute.Norm
	// index counts DeltaNet layers only.
	index int
}

func (m *Model) loadDeltaNet(l *loader.Loader, prefix string) (_ mixer, output loader.Linear) {
	shape := &m.delta
	d := &deltaNet{
		qkv:      l.Linear(prefix+"attn_qkv", m.Width, shape.channels()),
		gate:     l.Linear(prefix+"attn_gate", m.Width, shape.valueWidth()),
		beta:     l.Linear(prefix+"ssm_beta", m.Width, shape.valueHeads),
		alpha:    l.Linear(prefix+"ssm_alpha", m.Width, shape.valueHeads),
		conv:     l.Vector(prefix+"ssm_conv1d.weight", shape.taps*shape.channels()),
		decay:    l.Vector(prefix+"ssm_a", shape.valueHeads),
		timeBias: l.Vector(prefix+"ssm_dt.bias", shape.valueHeads),
		norm:     l.Norm(prefix+"ssm_norm", shape.headSize, m.epsilon),
		index:    shape.layers,
	}
	shape.layers++
	return d, l.Linear(prefix+"ssm_out", shape.valueWidth(), m.Width)
}

func (d *deltaNet) mix(s *State, x compute.Rows, norm compute.Norm) ([]compute.Op, compute.Rows) {
	shape, take := s.model.delta, s.scratch.Divide(x.Count)
	qkv, gate, out := take(shape.channels()), take(shape.valueWidth()), take(shape.valueWidth())
	beta, alpha := take(shape.valueHeads), take(shape.valueHeads)
	return []compute.Op{
		compute.Project{In: x, Norm: norm, Products: []compute.Product{
			d.qkv.Into(qkv), d.gate.Into(gate), d.beta.Into(beta), d.alpha.Into(alpha),
		}},
		compute.DeltaNet{
			QKV: qkv, Gate: gate, Beta: beta, Alpha: alpha, Out: out,
			KeyHeads: shape.keyHeads, ValueHeads: shape.valueHeads, HeadSize: shape.headSize, Taps: shape.taps,
			Conv: d.conv, Decay: d.decay, TimeBias: d.timeBias, Norm: d.norm,
			History: s.recurrent.buffers[2*d.index], State: s.recurrent.buffers[2*d.index+1],
		},
	}, out
}
