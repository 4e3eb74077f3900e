package model

import (
	"arclight/engine/compute"
	"arclight/engine/experts"
	"arclight/engine/loader"
	"arclight/engine/quant"
)

type routingShape struct{ experts, chosen, inner int }

func readRoutingShape(l *loader.Loader, m *Model) (s routingShape, sharedInner int) {
	s = routingShape{l.Size("expert_count"), l.Size("expert_used_count"), l.Size("expert_feed_forward_length")}
	l.Require(s.experts <= compute.MaxExperts && s.chosen <= min(s.experts, compute.MaxChosen),
		"it uses %d of %d experts, and the most are %d of %d", s.chosen, s.experts, compute.MaxChosen, compute.MaxExperts)
	if m.hybrid {
		sharedInner = l.Size("expert_shared_feed_forward_length")
	}
	return s, sharedInner
}

// mixture is a feed-forward block of routed experts and, in hybrid models, a shared one.
type mixture struct {
	router, sharedGate loader.Linear
	shared             *gated
	// index numbers it in Model.Experts.
	index int
}

func (m *Model) loadMixture(l *loader.Loader, prefix string) *mixture {
	s := m.routing
	x := &mixture{router: l.Linear(prefix+"ffn_gate_inp", m.Width, s.experts), index: len(m.Experts)}
	if m.hybrid {
		x.shared, x.sharedGate = m.loadGated(l, prefix, "_shexp"), l.Linear(prefix+"ffn_gate_inp_shexp", m.Width, 1)
	}
	stack := func(name string, cols, rows int) []quant.Matrix {
		matrices, err := l.File.Stack(prefix+name+"_exps.weight", cols, rows, s.experts)
		l.Fail(err)
		return matrices
	}
	gate, up, down := stack("ffn_gate", m.Width, s.inner), stack("ffn_up", m.Width, s.inner), stack("ffn_down", s.inner, m.Width)
	if l.Err() != nil {
		return x
	}
	routed := experts.Layer{
		Shape:  compute.ExpertShape{Gate: gate[0].Type, Up: up[0].Type, Down: down[0].Type, Width: m.Width, Inner: s.inner},
		Chosen: s.chosen, Evict: l.File.Evict,
	}
	for e := range gate {
		routed.Host = append(routed.Host, compute.Expert{Gate: gate[e].Data, Up: up[e].Data, Down: down[e].Data})
	}
	m.Experts = append(m.Experts, routed)
	return x
}

func (x *mixture) add(r *recorder, in compute.Rows, norm compute.Norm) {
	m, take := r.model, r.scratch()
	call := experts.NewCall(x.index, r.work.exchange, in.Count, m.Width, m.routing.chosen)
	if norm.Gain != nil {
		r.add(compute.Normalize{In: in, Norm: norm, Out: call.In})
	}
	logits := take(m.routing.experts)
	products, result := []compute.Product{x.router.Into(logits)}, r.result(loader.Linear{})
	var inner compute.Rows
	if x.shared != nil {
		inner, result = take(m.inner), r.result(x.shared.down)
		result.Gate = take(1)
		products = append(products, x.sharedGate.Into(result.Gate))
	}
	r.project(call.In, compute.Norm{}, products...)
	route := compute.Route{Logits: logits, Routing: call.Routing, In: call.In}
	if r.split {
		route.Report = r.state.experts.Report(&call)
	}
	r.add(route)

	// While the card does the next part, the CPU computes the experts that the card lacks.
	r.cut(nil)
	if x.shared != nil {
		r.project(x.shared.expand(r, call.In, compute.Norm{}, inner), compute.Norm{}, result)
	}
	routed := compute.Experts{In: call.In, Routing: call.Routing, Shape: m.Experts[x.index].Shape, Host: m.Experts[x.index].Host, Out: result.Out}
	if r.state.experts != nil {
		routed.Places = r.state.experts.Places(x.index)
	}
	r.add(routed)
	if r.split {
		call.Extra = r.work.extra.Slice(0, in.Count)
	}
	if r.cut(&call); r.split {
		r.ops = append(r.ops, r.state.experts.Collect(&call)...)
	}
	r.writeBack(call.Extra)
}
