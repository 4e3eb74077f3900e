package sycl

import "arclight/engine/compute"

// scanColumns is how many columns of the state a group takes in kernels/deltanet.cpp.
const scanColumns = 8

func (p *plan) deltaNet(op compute.DeltaNet) {
	rows, size := op.QKV.Count, op.HeadSize
	p.require(size > 0 && size <= compute.MaxDeltaHeadSize && size%4 == 0,
		"needs DeltaNet heads of a multiple of 4 values up to %d, not %d, so use the CPU for this model", compute.MaxDeltaHeadSize, size)
	p.require(op.KeyHeads > 0 && op.Taps > 0 && op.Taps <= compute.MaxConvTaps,
		"cannot run DeltaNet with %d key heads and %d taps", op.KeyHeads, op.Taps)
	heads, width := 2*op.KeyHeads+op.ValueHeads, op.ValueHeads*size
	shape := []any{rows, op.KeyHeads, op.ValueHeads, size}
	qkv, out := p.rows(op.QKV, rows, heads*size), p.rows(op.Out, rows, width)
	history := p.floats(op.History, (op.Taps-1)*heads*size)
	mixed, rates := p.temporary(4*rows*heads*compute.MaxDeltaHeadSize), p.temporary(8*rows*op.ValueHeads)

	p.light("delta_mix", rows*heads, shape, qkv, history, p.floats(op.Conv, heads*size*op.Taps),
		p.rows(op.Beta, rows, op.ValueHeads), p.rows(op.Alpha, rows, op.ValueHeads),
		p.floats(op.Decay, op.ValueHeads), p.floats(op.TimeBias, op.ValueHeads), mixed, rates, op.Taps)
	p.light("delta_scan", op.ValueHeads*pieces(size, scanColumns), shape, mixed, mixed, rates, p.floats(op.State, width*size), out)
	p.light("delta_gate", pieces(rows*op.ValueHeads, p.teams())+pieces(heads*size, groupThreads), shape,
		qkv, p.rows(op.Gate, rows, width), p.floats(op.Norm.Gain, size), history, out, op.Taps, op.Norm.Epsilon)
}
