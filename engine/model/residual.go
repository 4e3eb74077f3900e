package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
)

// streamShape describes the residual. Plain models have one stream.
type streamShape struct{ count, rank, width int }

func readStreamShape(l *loader.Loader, m *Model) streamShape {
	s := streamShape{count: 1}
	if m.hyper {
		s.count, s.rank = l.Size("hyper_connection.count"), l.Size("hyper_connection.low_rank")
		l.Require(s.count <= compute.MaxStreams, "it has %d residual streams, over %d", s.count, compute.MaxStreams)
	}
	s.width = s.count * m.Width
	return s
}

func (s streamShape) scratchWidth() int { return 2*s.width + s.rank }

// inlet is how a sublayer reads the residual: by a norm alone, or by a hyper-connection.
type inlet struct {
	norm             compute.Norm
	down, up, inject compute.Matrix
}

func (m *Model) loadInlet(l *loader.Loader, name string, writesBack bool) inlet {
	if !m.hyper {
		return inlet{norm: l.Norm(name, m.Width, m.epsilon)}
	}
	s := m.streams
	in := inlet{
		norm: l.Norm(name+"_norm", s.width, m.epsilon),
		down: l.Linear(name+"_down", s.width, s.rank).Weights,
		up:   l.Linear(name+"_up", s.rank, s.width).Weights,
	}
	if writesBack {
		in.inject = l.Linear(name+"_inject", s.width, s.count).Weights
	}
	return in
}

// read returns the sublayer's input, and the norm that it has yet to apply.
func (in *inlet) read(r *recorder) (compute.Rows, compute.Norm) {
	if in.down == nil {
		return r.x, in.norm
	}
	s, take := r.model.streams, r.scratch()
	op := compute.ReadStreams{
		Streams: r.x, Norm: in.norm, Down: in.down, Up: in.up, Inject: in.inject, Out: r.input(),
		Normed: take(s.width), Gates: take(s.width), Low: take(s.rank),
	}
	if in.inject != nil {
		op.Weights = r.streamWeights
	}
	r.add(op)
	return op.Out, compute.Norm{}
}

// result is the product that gives a sublayer's result: added straight to a plain residual, or set aside for writeBack.
func (r *recorder) result(linear loader.Linear) compute.Product {
	if r.model.hyper {
		return linear.Into(r.output())
	}
	product := linear.Into(r.x)
	product.Add = true
	return product
}

// writeBack brings the result to the residual, along with extra if that is given.
func (r *recorder) writeBack(extra compute.Rows) {
	switch {
	case r.model.hyper:
		r.add(compute.AddToStreams{Streams: r.x, In: r.output(), Extra: extra, Weights: r.streamWeights})
	case extra.Buffer != nil:
		r.add(compute.AddToStreams{Streams: r.x, In: extra})
	}
}

// write adds the product of in to the residual.
func (r *recorder) write(linear loader.Linear, in compute.Rows) {
	r.project(in, compute.Norm{}, r.result(linear))
	r.writeBack(compute.Rows{})
}
