package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
)

type feedForward struct {
	norm           compute.Norm
	gate, up, down loader.Linear
}

func (m *Model) loadFeedForward(l *loader.Loader, prefix string) feedForward {
	f := feedForward{
		norm: l.Norm(prefix+m.secondNorm, m.Width, m.epsilon),
		gate: l.Linear(prefix+"ffn_gate", m.Width, m.inner),
		up:   l.Linear(prefix+"ffn_up", m.Width, m.inner),
		down: l.Linear(prefix+"ffn_down", m.inner, m.Width),
	}
	l.Require(f.gate.Bias == nil && f.up.Bias == nil, "its feed-forward blocks have biases")
	return f
}

func (f *feedForward) add(s *State, x compute.Rows) []compute.Op {
	inner := s.scratch.Divide(x.Count)(s.model.inner)
	return []compute.Op{
		compute.GatedProject{In: x, Norm: f.norm, Gate: f.gate.Weights, Up: f.up.Weights, Out: inner},
		f.down.Onto(x, inner),
	}
}
