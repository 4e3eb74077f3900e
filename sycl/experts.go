package sycl

import (
	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// routed is a checked compute.Experts.
type routed struct {
	compute.ExpertShape
	// args is EXPERT_ARGUMENTS.
	args                 []any
	weights, out         driver.Address
	experts, choices     int
	upOffset, downOffset int
}

// experts plans op, along with a shared expert if there is one.
func (p *plan) experts(op compute.Experts, shared *sharedExpert) {
	s, rows, chosen := op.Shape, op.In.Count, op.Choices.Width
	p.requireRouting(len(op.Host), chosen)
	p.require(op.Places != nil && !op.Replace, "can only add experts that have places")
	for _, m := range expertItem(s) {
		p.require(m.Type.Supported() && m.Rows > 0 && m.Cols%m.Type.BlockValues() == 0,
			"cannot run experts with a %v matrix of %d rows and %d columns", m.Type, m.Rows, m.Cols)
	}
	p.rows(op.In, rows, s.Width)
	r := routed{
		ExpertShape: s, experts: len(op.Host), choices: rows * chosen,
		args:    []any{p.rows(op.Choices, rows, chosen), p.bytes(op.Places, 0, 8*len(op.Host)), rows, chosen},
		weights: p.rows(op.Weights, rows, chosen), out: p.result(op.Out, rows, s.Width),
	}
	if p.err != nil {
		return
	}
	r.upOffset, r.downOffset, _ = slotLayout(s)
	if rows <= compute.MaxWindow {
		p.windowExperts(op.In, r, shared)
	} else {
		p.promptExperts(op.In, r)
	}
}
