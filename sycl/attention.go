package sycl

import (
	"fmt"
	"slices"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// The numbers of kernels/attention_split.cpp.
const (
	splitQueries  = 4
	shortestSplit = 32
	longestSplit  = 1024
)

// flashKernels lists the widest head of each kernel in kernels/flash.cpp, and its block of queries.
var flashKernels = []flashKernel{{64, 32}, {96, 32}, {128, 32}, {compute.MaxHeadSize, 16}}

type flashKernel struct{ widest, block int }

func (p *plan) attention(op compute.Attention) {
	rows, size, cells, pairs := op.Q.Count, op.HeadSize, op.Cache.Cells, op.Turns.Width/2
	p.require(size > 0 && size <= compute.MaxHeadSize && size%8 == 0,
		"needs attention heads of a multiple of 8 values up to %d, not %d, so use the CPU for this model", compute.MaxHeadSize, size)
	if !p.require(op.KVHeads > 0 && op.Heads%op.KVHeads == 0 && rows <= cells && 2*pairs <= size,
		"cannot attend with %d heads over %d, %d rows in %d cells and %d turned pairs", op.Heads, op.KVHeads, rows, cells, pairs) {
		return
	}
	ratio, qStride, adjacent := op.Heads/op.KVHeads, size, 0
	if op.Gated {
		qStride *= 2
	}
	if op.AdjacentPairs {
		adjacent = 1
	}
	var gated, turns driver.Address
	q, out := p.rows(op.Q, rows, op.Heads*qStride), p.rows(op.Out, rows, op.Heads*size)
	if op.Gated {
		gated = q
	}
	if pairs > 0 {
		turns = p.rows(op.Turns, rows, 2*pairs)
	}
	planeBytes := 2 * op.KVHeads * cells * size
	shape := []any{p.bytes(op.Start, 0, 4), rows, op.KVHeads, ratio, size, cells}
	inputs := []any{p.temporary(4 * rows * op.Heads * size), p.bytes(op.Cache.Keys, 0, planeBytes), p.bytes(op.Cache.Values, 0, planeBytes)}
	if p.err != nil {
		return
	}
	p.light("attention_turn", pieces(rows*op.KVHeads*(ratio+2), p.teams()), shape,
		q, p.rows(op.K, rows, op.KVHeads*size), p.rows(op.V, rows, op.KVHeads*size),
		p.floats(op.QNorm.Gain, size), p.floats(op.KNorm.Gain, size), turns,
		inputs, qStride, pairs, adjacent, op.QNorm.Epsilon, op.KNorm.Epsilon)

	// How many cells are in use is known only on the device, so the plan allows for all.
	if op.Start == nil {
		cells = rows
	}
	if rows > mostWindowed {
		flash := flashKernels[slices.IndexFunc(flashKernels, func(k flashKernel) bool { return size <= k.widest })]
		p.heavy(fmt.Sprint("flash_", flash.widest), op.KVHeads*pieces(rows*ratio, flash.block), 4*flash.block*cells*size,
			shape, inputs, gated, out)
		return
	}
	blocks := op.KVHeads * pieces(rows*ratio, splitQueries)
	splits := max(pieces(cells, longestSplit), min(pieces(groupsPerCore*p.info.Cores, blocks), pieces(cells, shortestSplit)))
	partial := []any{p.temporary(4 * rows * op.Heads * splits * size), p.temporary(8 * rows * op.Heads * splits)}
	p.light("attention_split", blocks*splits, shape, inputs, partial, splits)
	p.light("attention_merge", rows*op.Heads*pieces(size, p.info.Lanes), shape, partial, gated, out, splits)
}
