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

// A short prompt has too few queries to occupy the cores, so it too is split over the cells, within this much scratch memory.
const mostSplitBytes = 64 << 20

// flashKernel returns the `widest` and `block` of the kernel in kernels/flash.cpp that takes heads of a size.
func (p *plan) flashKernel(size int) (widest, block int) {
	kernels := []int{64, 96, 128, compute.MaxHeadSize}
	i, _ := slices.BinarySearch(kernels, size)
	if widest = kernels[i]; widest > 6*p.info.Lanes {
		return widest, 16
	}
	return widest, 32
}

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
	widest, block := p.flashKernel(size)
	flashGroups, blocks := op.KVHeads*pieces(rows*ratio, block), op.KVHeads*pieces(rows*ratio, splitQueries)
	splits := max(pieces(cells, longestSplit), min(pieces(groupsPerCore*p.info.Cores, blocks), pieces(cells, shortestSplit)))
	resultBytes := 4 * rows * op.Heads * splits * size
	if rows > compute.MaxWindow && (flashGroups >= p.info.Cores || resultBytes > mostSplitBytes) {
		p.heavy(fmt.Sprint("flash_", widest), flashGroups, 4*block*cells*size, shape, inputs, gated, out)
		return
	}
	partial := []any{p.temporary(resultBytes), p.temporary(8 * rows * op.Heads * splits)}
	p.heavy("attention_split", blocks*splits, 4*splitQueries*pieces(cells, splits)*size, shape, inputs, partial, splits)
	p.light("attention_merge", rows*op.Heads*pieces(size, p.info.Lanes), shape, partial, gated, out, splits)
}
