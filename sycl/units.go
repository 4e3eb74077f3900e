package sycl

import (
	"fmt"
	"math/bits"
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
	"arclight/sycl/driver"
)

// The numbers of kernels/matrix_product.cpp.
const (
	stageValues = 128
	unitRows    = 128
	unitSlice   = 16
)

// ending is the last step of a product on matrix units, numbered as in kernels/matrix_product.cpp.
type ending int

const (
	eachAlone ending = iota
	gateTimesUp
	mixStreams
)

// columnOrder is Order in kernels/halved.hpp.
type columnOrder int

const (
	natural columnOrder = iota
	byRuns
	sideBySide
)

// halved is rows as kernels/halve.cpp writes them.
type halved struct {
	halves, factors driver.Address
	tokens, cols    int
	// precise rows keep 22 bits of each value, for float weights that are not Tolerant.
	precise bool
	order   columnOrder
}

func (x halved) stages() int { return pieces(x.cols, stageValues) }

// onUnits reports whether products of so many tokens run on matrix units.
func (p *plan) onUnits(tokens int) bool {
	return p.info.MatrixUnits != "" && tokens > compute.MaxWindow
}

// fewWeights for each core take less time in two windows than the units' extra launches do. Measured on an H100.
const fewWeights = 256 << 10

// multipliesOnUnits is onUnits for the products of one input.
func (p *plan) multipliesOnUnits(in compute.Rows, products []product) bool {
	small := in.Count <= 2*compute.MaxWindow && !formsOf(products).floats && allRows(products)*in.Width <= fewWeights*p.info.Cores
	return p.onUnits(in.Count) && !small
}

// onTensorCores is the same for attention, which has no kernels for XMX.
func (p *plan) onTensorCores(tokens int) bool {
	return p.onUnits(tokens) && (p.info.MatrixUnits == driver.TensorCores || p.info.MatrixUnits == driver.WarpGroups)
}

// orderFor is the order of columns that suits weights of these forms.
func (p *plan) orderFor(weights forms) columnOrder {
	switch {
	case p.info.MatrixUnits != driver.WarpGroups:
		return natural
	case weights.bytes:
		return byRuns
	default:
		return sideBySide
	}
}

// orderAlone is orderFor products that end each alone. Those of 16-bit weights can be staged.
func (p *plan) orderAlone(products []product) columnOrder {
	if slices.ContainsFunc(products, func(r product) bool { return r.kind != quant.F16 && r.kind != quant.BF16 }) {
		return p.orderFor(formsOf(products))
	}
	return natural
}

// staged reports whether x is laid out for the kernels that stage their weights.
func (p *plan) staged(x halved) bool {
	return p.info.MatrixUnits == driver.WarpGroups && x.order == natural
}

func (p *plan) roomForHalves(tokens, cols int, order columnOrder, precise bool) halved {
	x := halved{factors: p.temporary(4 * tokens), tokens: tokens, cols: cols, precise: precise, order: order}
	bytes := 2 * tokens * x.stages() * stageValues
	if precise {
		bytes *= 2
	}
	x.halves = p.temporary(bytes)
	return x
}

// isShort reports whether halve_short takes such rows.
func isShort(in driver.Address, cols int, norm compute.Norm, precise bool) bool {
	return norm.Gain != nil && !precise && cols <= 2048 && cols%4 == 0 && in%16 == 0
}

// unfinished is what a product has left for halve_short to add to its rows.
type unfinished struct {
	partial, bias, factors driver.Address
	splits                 int
}

func (p *plan) halveShort(in driver.Address, x halved, norm compute.Norm, added unfinished) {
	p.light("halve_short", x.tokens, in, p.floats(norm.Gain, x.cols), p.floats(norm.Bias, x.cols), x.halves, x.factors, x.cols, int(x.order), norm.Epsilon,
		added.partial, added.bias, added.factors, x.tokens, added.splits)
}

func (p *plan) halve(in driver.Address, tokens, cols int, norm compute.Norm, order columnOrder, precise bool) halved {
	const threads, narrowValues = 256, 768
	if norm.Gain == nil {
		norm.Bias = nil
	}
	x, kernel, groups := p.roomForHalves(tokens, cols, order, precise), "halve_wide", tokens
	if isShort(in, cols, norm, precise) {
		p.halveShort(in, x, norm, unfinished{})
		return x
	}
	if cols <= narrowValues {
		kernel, groups = "halve_narrow", pieces(tokens, threads/p.info.Lanes)
	}
	p.light(kernel, groups, in, p.floats(norm.Gain, cols), p.floats(norm.Bias, cols), x.halves, x.factors, tokens, cols, precise, int(x.order), norm.Epsilon)
	return x
}

// unitKernel is a build of MatrixProduct, and the tokens in its tile.
type unitKernel struct {
	name string
	tile int
}

// unitKernel returns the kernel for so many tokens at a time. A wide tile unpacks the weights half as often.
func (p *plan) unitKernel(tokens int) unitKernel {
	units, tile := p.info.MatrixUnits, 48
	switch {
	case units == driver.TensorCores && tokens <= 64:
		tile = 64
	case units == driver.TensorCores || units == driver.WarpGroups:
		tile = 128
	}
	return unitKernel{fmt.Sprintf("matrix_%d_%s", tile, units), tile}
}

// stagedKernel returns the kernel that leaves the busiest core the fewest tokens, given so many blocks of rows.
func (p *plan) stagedKernel(tokens, blocks int) unitKernel {
	busiest := func(tile int) int { return tile * pieces(blocks*pieces(tokens, tile), p.info.Cores) }
	tile := 160
	if busiest(128) < busiest(tile) {
		tile = 128
	}
	return unitKernel{fmt.Sprintf("matrix_staged_%d_%s", tile, driver.WarpGroups), tile}
}

// unitJob is a launch of MatrixProduct.
type unitJob struct {
	x        halved
	products []product
	ending   ending
	// second is up's weights, for gateTimesUp.
	second driver.Address
	mix    streamMix
	routed *unitRouting
	// next, if given, takes the results of a single product. If that adds them to its rows, next takes the norm of those.
	next halved
	norm compute.Norm
}

// streamMix is what mixStreams takes.
type streamMix struct {
	streams, norms, gain, weights driver.Address
	count                         int
}

// unitRouting is what a product of experts takes.
type unitRouting struct {
	sortedChoices
	kernel                                unitKernel
	offset, secondOffset, choicesPerInput int
}

func (p *plan) runOnUnits(j unitJob) {
	partBits := [...]int{gateTimesUp: 1, mixStreams: bits.Len(uint(max(j.mix.count, 1) - 1))}[j.ending]
	blocks, args := p.productArgs(prepared{tokens: j.x.tokens, cols: j.x.cols}, j.products, unitRows>>partBits)
	r, tiles, splits := j.routed, 0, 1
	if r != nil {
		tiles = blocks * r.batchCount
	} else {
		r = &unitRouting{kernel: p.unitKernel(j.x.tokens), choicesPerInput: 1}
		if p.staged(j.x) {
			r.kernel = p.stagedKernel(j.x.tokens, blocks)
		}
		tiles = blocks * pieces(j.x.tokens, r.kernel.tile)
		// Adding up costs about as much as six stages when the partial results are many, unless a norm does it.
		if tiles < p.info.Cores/4 || tiles < p.info.Cores && (j.x.stages() >= 12 || j.norm.Gain != nil) {
			splits = max(1, min(2*p.info.Cores/tiles, j.x.stages()/3))
		}
	}
	before, partial, handed := p.scratchUsed, null, j.next
	normed := j.norm.Gain != nil
	if normed {
		handed = halved{}
	}
	// With a core for each tile, nothing would hide the time that a tile takes over its last step.
	if splits > 1 || normed && tiles <= p.info.Cores {
		partial = p.temporary(4 * splits * j.x.tokens * blocks * unitRows)
	}
	args = append(args, j.x.halves, j.x.factors, j.x.precise, j.x.order == sideBySide, r.batches, r.order, r.offset, r.choicesPerInput, rowStride(j.products[0].kind, j.x.cols),
		int(j.ending), partBits, j.second, r.secondOffset, j.mix.streams, j.mix.norms, j.mix.gain, j.mix.weights, j.mix.count,
		handed.halves, int(handed.order), partial, splits)
	p.heavy(r.kernel.name, tiles*splits, pieces(2*unitRows*r.kernel.tile*j.x.cols, splits*unitSpeed), args, false)
	switch first := j.products[0]; {
	case normed && partial != null:
		p.halveShort(first.out, j.next, j.norm, unfinished{partial, first.bias, j.x.factors, splits})
	case normed:
		p.halveShort(first.out, j.next, j.norm, unfinished{})
	case splits > 1:
		p.light(r.kernel.name, tiles*r.kernel.tile/unitSlice, args, true, 0)
	}
	p.scratchUsed = before
}

// spreadIfFew keeps the last launch's groups from crowding onto some of the cores.
func (p *plan) spreadIfFew() {
	launches := p.stretches[len(p.stretches)-1]
	last := &launches[len(launches)-1]
	last.Spread = last.Groups < groupsPerCore*p.info.Cores
}

// unitSpeed is how many operations on matrix units count as one against the budget of a launch.
const unitSpeed = 2

func needsPrecision(op compute.Project) bool {
	return slices.ContainsFunc(op.Products, func(r compute.Product) bool {
		kind := r.Weights.(*matrix).kind
		return kind == quant.F32 || !kind.Quantised() && !op.Tolerant
	})
}

func (p *plan) halveFor(op compute.Project, products []product) halved {
	return p.halve(p.rows(op.In, op.In.Count, op.In.Width), op.In.Count, op.In.Width, op.Norm, p.orderAlone(products), needsPrecision(op))
}

func (p *plan) multiplyOnUnits(x halved, products []product) {
	if p.err != nil {
		return
	}
	for batch := range slices.Chunk(products, productsPerLaunch) {
		p.runOnUnits(unitJob{x: x, products: batch})
	}
}

func (p *plan) gatedOnUnits(op compute.GatedProject, gates, ups []product) {
	all := slices.Concat(gates, ups)
	x := p.halve(p.rows(op.In, op.In.Count, op.In.Width), op.In.Count, op.In.Width, op.Norm, p.orderAlone(all), formsOf(all).floats)
	if p.err != nil || gates[0].kind != ups[0].kind || p.staged(x) {
		p.multiplyOnUnits(x, gates)
		p.multiplyOnUnits(x, ups)
		return
	}
	for i := range gates {
		p.runOnUnits(unitJob{x: x, products: gates[i : i+1], ending: gateTimesUp, second: ups[i].weights})
	}
}
