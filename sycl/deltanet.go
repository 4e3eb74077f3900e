package sycl

import (
	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// deltaArgs is the lists of arguments that the kernels of a layer share.
type deltaArgs struct {
	shape, inputs, outputs []any
	// history is what moving the history on takes.
	history  []any
	channels int
}

func (p *plan) deltaArgs(op compute.DeltaNet) deltaArgs {
	rows, size := op.QKV.Count, op.HeadSize
	p.require(size > 0 && size <= compute.MaxDeltaHeadSize && size%4 == 0,
		"needs DeltaNet heads of a multiple of 4 values up to %d, not %d, so use the CPU for this model", compute.MaxDeltaHeadSize, size)
	p.require(op.KeyHeads > 0 && op.Taps > 0 && op.Taps <= compute.MaxConvTaps,
		"cannot run DeltaNet with %d key heads and %d taps", op.KeyHeads, op.Taps)
	p.require(!op.Trial || rows <= compute.MaxWindow, "cannot try %d rows at once", rows)
	channels, width := (2*op.KeyHeads+op.ValueHeads)*size, op.ValueHeads*size
	qkv, history := p.rows(op.QKV, rows, channels), p.floats(op.History, (op.Taps-1)*channels)
	gate, rounded := null, []any{null, null}
	if op.Out.Buffer != nil {
		gate, rounded = p.rows(op.Gate, rows, width), p.handOverWindow(op.Out, size)
	}
	return deltaArgs{
		shape: []any{rows, op.KeyHeads, op.ValueHeads, size, op.Taps}, history: []any{history, qkv}, channels: channels,
		inputs: []any{
			qkv, history, p.floats(op.Conv, channels*op.Taps), p.rows(op.Beta, rows, op.ValueHeads), p.rows(op.Alpha, rows, op.ValueHeads),
			p.floats(op.Decay, op.ValueHeads), p.floats(op.TimeBias, op.ValueHeads),
		},
		outputs: []any{gate, p.floats(op.Norm.Gain, size), p.optional(op.Out, rows, width), rounded, op.SigmoidGate, op.Norm.Epsilon},
	}
}

// windowTeams make a group of `delta_window`.
const windowTeams = 16

// unmoved is a window's layer whose history has yet to be moved on. The next layer's launch does that in passing.
type unmoved struct {
	op compute.DeltaNet
	deltaArgs
}

// reserveStashes sets aside the two places in which such layers take turns to keep their rows.
func (p *plan) reserveStashes(ops []compute.Op) {
	values := 0
	for _, op := range ops {
		if op, ok := op.(compute.DeltaNet); ok && op.QKV.Count <= compute.MaxWindow && !op.Trial {
			values = max(values, op.QKV.Count*op.QKV.Width)
		}
	}
	p.stashes = [2]driver.Address{p.temporary(4 * values), p.temporary(4 * values)}
	p.scratchReserved = p.scratchUsed
}

// canFollow reports whether next can move op's history on.
func canFollow(op, next compute.DeltaNet) bool {
	shape := func(d compute.DeltaNet) [5]int {
		return [5]int{d.QKV.Count, d.KeyHeads, d.ValueHeads, d.HeadSize, d.Taps}
	}
	return !next.Trial && op.History != next.History && op.State != next.State && shape(op) == shape(next)
}

func (p *plan) deltaNet(op compute.DeltaNet) {
	if p.unmoved != nil && !canFollow(p.unmoved.op, op) {
		p.moveHistory()
	}
	if op.QKV.Count > compute.MaxWindow {
		p.deltaPrompt(op)
		return
	}
	a, earlier, groups := p.deltaArgs(op), []any{null, null}, op.ValueHeads
	if p.unmoved != nil {
		earlier = p.unmoved.history
	}
	if !op.Trial {
		p.stashes[0], p.stashes[1] = p.stashes[1], p.stashes[0]
		a.history[1], groups = p.stashes[0], groups+pieces(a.channels, windowTeams*p.info.Lanes)
		p.unmoved = &unmoved{op, a}
	}
	p.light("delta_window", groups, a.shape, a.inputs, a.outputs, p.floats(op.State, op.ValueHeads*op.HeadSize*op.HeadSize), earlier, p.stashes[0], op.Trial)
}

// moveHistory finishes the latest layer, if none has followed it.
func (p *plan) moveHistory() {
	if a := p.unmoved; a != nil {
		p.light("delta_gate", pieces(a.channels, groupThreads), a.shape, a.outputs, a.history)
		p.unmoved = nil
	}
}
