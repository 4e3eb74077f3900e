package model

import (
	"arclight/engine/compute"
	"arclight/engine/experts"
)

type stepKind int

const (
	trunkStep  stepKind = iota
	trialStep           // the trunk, with DeltaNet's state left as it is
	acceptStep          // DeltaNet alone, over the start of a trial
	draftStep           // the draft layer, on the trunk's residual
	deeperStep          // the draft layer, on its own
)

// stepShape is all that a recording depends on.
type stepShape struct {
	kind stepKind
	// The step reads count tokens, and gives logits for the last few.
	count, logits int
	// split says that the host takes part in each layer of experts.
	split bool
	// rough lets a draft leave out unlikely tokens, and common limits it to the common ones.
	rough, common bool
}

// segment is a part of a step. One with a call runs while the expert cache serves that call.
type segment struct {
	ops     []compute.Op
	call    *experts.Call
	program compute.Program
}

// recorder collects the operations of one step.
type recorder struct {
	stepShape
	model *Model
	state *State
	work  *workspace
	// x and streamWeights are the rows still being worked on.
	x, streamWeights compute.Rows

	ops      []compute.Op
	segments []segment
}

func (s *State) describe(work *workspace, shape stepShape) []segment {
	m := s.model
	r := &recorder{
		stepShape: shape, model: m, state: s, work: work,
		x: work.residual.Slice(0, shape.count), streamWeights: work.streamWeights.Slice(0, shape.count),
	}
	switch shape.kind {
	case trunkStep, trialStep:
		m.recordTrunk(r)
	case acceptStep:
		m.recordAccept(r)
	case draftStep:
		m.draft.record(r, &m.head)
	case deeperStep:
		m.draft.record(r, &m.draft.head)
	}
	return append(r.segments, segment{ops: r.ops})
}

func (r *recorder) add(op compute.Op) { r.ops = append(r.ops, op) }

func (r *recorder) project(in compute.Rows, norm compute.Norm, products ...compute.Product) {
	r.add(compute.Project{In: in, Norm: norm, Products: products})
}

// cut ends a segment, if the step is split.
func (r *recorder) cut(call *experts.Call) {
	if r.split {
		r.segments, r.ops = append(r.segments, segment{ops: r.ops, call: call}), nil
	}
}

// keepLast goes on with the last n rows alone, and reports whether there are any.
func (r *recorder) keepLast(n int) bool {
	count := r.x.Count
	r.x, r.streamWeights = r.x.Slice(count-n, count), r.streamWeights.Slice(count-n, count)
	return n > 0
}

// scratch deals out memory that lasts until the next call.
func (r *recorder) scratch() func(width int) compute.Rows { return r.work.scratch.Divide(r.x.Count) }

// input is where a sublayer's input goes, when it is not the residual itself. Experts find theirs there too.
func (r *recorder) input() compute.Rows { return r.work.exchange.Divide(r.x.Count)(r.model.Width) }

// output is where a sublayer's result waits. Embeddings arrive there, unless they are the residual.
func (r *recorder) output() compute.Rows { return r.work.output.Slice(0, r.x.Count) }
