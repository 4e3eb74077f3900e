package sycl

import (
	"arclight/engine/compute"
	"arclight/engine/quant"
	"arclight/sycl/driver"
)

const (
	// batchBytes is the size of a Batch in kernels/tile.hpp.
	batchBytes = 16
	// mostResultBytes bounds the results of Down that exist at a time, unless Down's inputs are larger.
	mostResultBytes = 32 << 20
)

// sortedChoices is what `experts_sort` writes.
type sortedChoices struct {
	order, batches driver.Address
	batchCount     int
}

func (p *plan) sortChoices(r routed, tile int) sortedChoices {
	s := sortedChoices{batchCount: r.experts + r.choices/tile}
	s.order, s.batches = p.temporary(4*r.choices), p.temporary(batchBytes*s.batchCount)
	p.light("experts_sort", r.experts, r.args, s.order, s.batches, tile)
	return s
}

// expertProducts is a way to multiply sorted choices by their experts' weights.
type expertProducts interface {
	// take prepares rows for weights of these types, each for so many choices.
	take(in driver.Address, rows, cols, choicesPerInput int, types ...quant.Type)
	// multiply uses the weights that lie `offset` bytes into each expert's place.
	multiply(out product, offset int)
	// gateAndUp is two calls of multiply in one launch, for weights of one type, if it reports so.
	gateAndUp(gate product, upOffset int) bool
}

func (p *plan) promptExperts(in compute.Rows, r routed) {
	var way expertProducts
	if p.onUnits(in.Count) {
		kernel := p.unitKernel(2 * r.choices / r.experts) // some experts have far more than their share
		way = &expertsOnUnits{plan: p, unitRouting: unitRouting{sortedChoices: p.sortChoices(r, kernel.tile), kernel: kernel}}
	} else {
		way = &expertsInTiles{plan: p, sortedChoices: p.sortChoices(r, tileTokens)}
	}
	// Down's results take the place of its inputs, a slice of their columns at a time.
	slice := min(r.Width, roundUp(max(r.Inner, mostResultBytes/(4*r.choices)), unitRows))
	between := p.temporary(4 * r.choices * max(r.Inner, slice))
	beforeInputs := p.scratchUsed
	way.take(p.rows(in, in.Count, r.Width), in.Count, r.Width, r.choices/in.Count, r.Gate, r.Up)
	gate := product{kind: r.Gate, rows: r.Inner, width: r.Inner, out: between, activation: swish}
	if r.Gate != r.Up || !way.gateAndUp(gate, r.upOffset) {
		way.multiply(gate, 0)
		way.multiply(product{kind: r.Up, rows: r.Inner, width: r.Inner, out: between, combine: multiply}, r.upOffset)
	}

	p.scratchUsed = beforeInputs
	way.take(between, r.choices, r.Inner, 1, r.Down)
	for first := 0; first < r.Width; first += slice {
		count := min(slice, r.Width-first)
		way.multiply(product{kind: r.Down, rows: count, width: count, out: between}, r.downOffset+first*rowStride(r.Down, r.Inner))
		p.light("experts_sum", pieces(in.Count*pieces(count, 4), groupThreads), r.args, between, r.weights, r.out.Plus(4*first), count, r.Width)
	}
}

type expertsInTiles struct {
	*plan
	sortedChoices
	x               prepared
	choicesPerInput int
}

// take always copies, as the results may overwrite the rows.
func (e *expertsInTiles) take(in driver.Address, rows, cols, choicesPerInput int, types ...quant.Type) {
	e.x, e.choicesPerInput = e.room(rows, cols, formsFor(types...)), choicesPerInput
	e.runPrepare(in, e.x, e.x.runs()*runValues, compute.Norm{}, 1, 1)
	e.x.tokens = e.batchCount * tileTokens
}

func (e *expertsInTiles) multiply(out product, offset int) {
	kernel := "tile_routed_floats"
	if out.quantised() {
		kernel = "tile_routed_quantised"
	}
	blocks, args := e.productArgs(e.x, []product{out}, e.tileRows())
	e.heavy(kernel, blocks*e.batchCount, e.tileWork(e.x), args, e.batches, e.order, offset, e.choicesPerInput)
}

func (*expertsInTiles) gateAndUp(product, int) bool { return false }

type expertsOnUnits struct {
	*plan
	unitRouting
	x halved
}

func (e *expertsOnUnits) take(in driver.Address, rows, cols, choicesPerInput int, types ...quant.Type) {
	weights := formsFor(types...)
	e.x, e.choicesPerInput = e.halve(in, rows, cols, compute.Norm{}, e.orderFor(weights), weights.floats), choicesPerInput
}

func (e *expertsOnUnits) multiply(out product, offset int) {
	e.offset = offset
	e.runOnUnits(unitJob{x: e.x, products: []product{out}, routed: &e.unitRouting})
}

func (e *expertsOnUnits) gateAndUp(gate product, upOffset int) bool {
	e.offset, e.secondOffset = 0, upOffset
	e.runOnUnits(unitJob{x: e.x, products: []product{gate}, ending: gateTimesUp, routed: &e.unitRouting})
	return true
}
