package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
)

// gated is a dense feed-forward block, or a shared expert.
type gated struct {
	gate, up, down loader.Linear
}

func (m *Model) loadGated(l *loader.Loader, prefix, suffix string) *gated {
	g := &gated{
		gate: l.Linear(prefix+"ffn_gate"+suffix, m.Width, m.inner),
		up:   l.Linear(prefix+"ffn_up"+suffix, m.Width, m.inner),
		down: l.Linear(prefix+"ffn_down"+suffix, m.inner, m.Width),
	}
	l.Require(g.gate.Bias == nil && g.up.Bias == nil, "its feed-forward blocks have biases")
	return g
}

func (g *gated) expand(r *recorder, in compute.Rows, norm compute.Norm, inner compute.Rows) compute.Rows {
	r.add(compute.GatedProject{In: in, Norm: norm, Gate: g.gate.Weights, Up: g.up.Weights, Out: inner})
	return inner
}

func (g *gated) add(r *recorder, in compute.Rows, norm compute.Norm) {
	r.write(g.down, g.expand(r, in, norm, r.scratch()(r.model.inner)))
}
