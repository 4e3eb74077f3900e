package sycl

import "arclight/engine/compute"

// likeliestStretches is how many parts of a long row are searched side by side.
const likeliestStretches = 512

func (p *plan) route(op compute.Route) {
	rows, experts, chosen := op.Logits.Count, op.Logits.Width, op.Choices.Width
	p.requireRouting(experts, chosen)
	width := op.In.Width
	p.light("route", rows, p.rows(op.Logits, rows, experts), p.result(op.Choices, rows, chosen), p.result(op.Weights, rows, chosen),
		p.optional(op.In, rows, width), p.optional(op.Report, 1, rows*(width+2*chosen)), rows, width, experts, chosen)
}

func (p *plan) requireRouting(experts, chosen int) bool {
	return p.require(experts <= compute.MaxExperts && chosen > 0 && chosen <= min(experts, compute.MaxChosen), "cannot choose %d of %d experts", chosen, experts)
}

func (p *plan) likeliest(op compute.Likeliest) {
	rows, width := op.Logits.Count, op.Logits.Width
	stretches := min(likeliestStretches, pieces(width, 4*p.info.Lanes))
	peaks := p.temporary(16 * rows * stretches)
	p.light("likeliest", rows*stretches, p.rows(op.Logits, rows, width), peaks, null, width, stretches)
	p.light("likeliest", rows, null, peaks, p.rows(op.Out, rows, 2), width, stretches)
}
