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

// tensorFlashKernel returns a kernel of kernels/flash_units.cpp, and its `all_queries`.
func tensorFlashKernel(op compute.Attention) (kernel string, block int) {
	switch size := op.HeadSize; {
	case op.Indexer != nil:
		return "flash_sparse_mma", 16
	case size <= 64:
		return "flash_64_mma", 128
	case size <= 80:
		return "flash_80_mma", 64
	case size <= 128:
		return "flash_128_mma", 64
	default:
		return "flash_256_mma", 64
	}
}

// cache returns CACHE_ARGUMENTS.
func (p *plan) cache(op compute.Attention) []any {
	c, heads := op.Cache, op.KVHeads*op.Cache.Cells
	planeBytes, scaleBytes := heads*op.HeadSize, 2*heads*pieces(op.HeadSize, compute.ScaleGroup)
	if c.KeyScales == nil {
		planeBytes *= 2
	}
	p.require(!c.WideKeys, "was given float32 keys")
	p.require((c.KeyScales == nil) == (c.ValueScales == nil), "was given scales for only one of the keys and the values")
	return []any{p.bytes(c.Keys, 0, planeBytes), p.bytes(c.Values, 0, planeBytes), p.bytes(c.KeyScales, 0, scaleBytes), p.bytes(c.ValueScales, 0, scaleBytes)}
}

// ofPatches reports whether op is as plain as a vision tower's.
func ofPatches(op compute.Attention) bool {
	return op.Start == nil && op.Heads == op.KVHeads && !op.Gated && op.QNorm.Gain == nil && op.KNorm.Gain == nil &&
		op.Cache.KeyScales == nil && !op.AdjacentPairs && op.Turns.Width%8 == 0
}

func queryBlocks(op compute.Attention, most int) int {
	if op.Indexer != nil {
		return op.KVHeads * op.Q.Count * pieces(op.Heads/op.KVHeads, most)
	}
	return op.KVHeads * pieces(op.Q.Count*(op.Heads/op.KVHeads), most)
}

// attendsOnTensorCores is so even for a few groups, as those beat a split over all the cores.
func (p *plan) attendsOnTensorCores(op compute.Attention) bool {
	_, block := tensorFlashKernel(op)
	return p.onTensorCores(op.Q.Count) && 16*queryBlocks(op, block) >= p.info.Cores
}

// attention hands its results over to `next`, if there is one. Only tensor cores can.
func (p *plan) attention(op compute.Attention, next halved) {
	rows, size, cells, pairs := op.Q.Count, op.HeadSize, op.Cache.Cells, op.Turns.Width/2
	p.require(size > 0 && size <= compute.MaxHeadSize && size%8 == 0,
		"needs attention heads of a multiple of 8 values up to %d, not %d, so use the CPU for this model", compute.MaxHeadSize, size)
	if !p.require(op.KVHeads > 0 && op.Heads%op.KVHeads == 0 && rows <= cells && 2*pairs <= size,
		"cannot attend with %d heads over %d, %d rows in %d cells and %d turned pairs", op.Heads, op.KVHeads, rows, cells, pairs) {
		return
	}
	ratio, qStride := op.Heads/op.KVHeads, size
	if op.Gated {
		qStride *= 2
	}
	var gated, turns driver.Address
	q, out := p.rows(op.Q, rows, op.Heads*qStride), p.rows(op.Out, rows, op.Heads*size)
	if op.Gated {
		gated = q
	}
	if pairs > 0 {
		turns = p.rows(op.Turns, rows, 2*pairs)
	}
	rounded := p.handOverWindow(op.Out, size)
	start, index := p.bytes(op.Start, 0, 4), p.selection(op)
	shape := []any{start, index.lists, rows, op.KVHeads, ratio, size, cells, index.Block, index.Budget, index.listPitch}
	inputs := []any{p.temporary(4 * rows * op.Heads * size), p.cache(op)}
	heads := op.KVHeads * (ratio + 2)
	if op.Indexer != nil {
		heads += index.Heads + 1
	}
	if p.err != nil {
		return
	}
	k, v := p.rows(op.K, rows, op.KVHeads*size), p.rows(op.V, rows, op.KVHeads*size)
	if ofPatches(op) {
		p.light("attention_turn_patches", pieces(rows*op.Heads*size/4, groupThreads), q, k, v, turns, inputs[0], p.cache(op)[:2], rows, op.Heads, size, cells, pairs)
	} else {
		p.light("attention_turn", pieces(rows*heads, p.teams()), shape, q, k, v, p.floats(op.QNorm.Gain, size), p.floats(op.KNorm.Gain, size), turns,
			inputs, qStride, pairs, op.AdjacentPairs, op.QNorm.Epsilon, op.KNorm.Epsilon, index.turnArgs)
	}

	// How many cells are in use is known only on the device, so the plan allows for all.
	if op.Start == nil {
		cells = rows
	}
	if op.Indexer != nil {
		p.selectCells(index, start, rows, cells, extent{out, 4 * rows * op.Heads * size})
		cells = index.listPitch
	}
	if kernel, block := tensorFlashKernel(op); p.attendsOnTensorCores(op) {
		p.heavy(kernel, queryBlocks(op, block), 4*block*cells*size/unitSpeed, shape, inputs, gated, out, next.halves, int(next.order))
		p.spreadIfFew()
		return
	}
	widest, block := p.flashKernel(size)
	flashGroups, blocks := queryBlocks(op, block), queryBlocks(op, splitQueries)
	splits := max(pieces(cells, longestSplit), min(pieces(groupsPerCore*p.info.Cores, blocks), pieces(cells, shortestSplit)))
	resultBytes := 4 * rows * op.Heads * splits * size
	if rows > compute.MaxWindow && (flashGroups >= p.info.Cores || resultBytes > mostSplitBytes) {
		p.heavy(fmt.Sprint("flash_", widest), flashGroups, 4*block*cells*size, shape, inputs, gated, out)
		return
	}
	partial := []any{p.temporary(resultBytes), p.temporary(8 * rows * op.Heads * splits)}
	p.heavy("attention_split", blocks*splits, 4*splitQueries*pieces(cells, splits)*size, shape, inputs, partial, splits)
	p.light("attention_merge", rows*op.Heads*pieces(size, runValues), shape, partial, gated, out, rounded, splits)
}
