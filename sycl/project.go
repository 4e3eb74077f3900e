package sycl

import (
	"fmt"
	"math/bits"
	"slices"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// swish is silu. In kernels/product.hpp it follows the activations of package compute.
const swish compute.Activation = 3

// combine is what a product does to its output, numbered as in kernels/product.hpp.
type combine int

const (
	replace combine = iota
	add
	multiply
)

const (
	productsPerLaunch = 4
	prepareValues     = 1024
	tileTokens        = 64
	// windowCost is the time for a window of tokens, as a share of the time for a tile of them. Measured on an H100.
	windowCost = 0.28
)

// prepared is the input of products: floats padded to whole runs, and bytes with their scales.
type prepared struct {
	floats, bytes, scales driver.Address
	tokens, cols          int
}

func (p *plan) runPrepare(in compute.Rows, norm compute.Norm, x prepared, padded int) {
	if norm.Gain == nil {
		norm.Bias = nil
	}
	p.light("prepare", in.Count*pieces(padded, prepareValues),
		p.rows(in, in.Count, in.Width), p.floats(norm.Gain, in.Width), p.floats(norm.Bias, in.Width),
		x.floats, x.bytes, x.scales, in.Width, padded, norm.Epsilon)
}

func (p *plan) normalize(op compute.Normalize) {
	p.runPrepare(op.In, op.Norm, prepared{floats: p.rows(op.Out, op.In.Count, op.In.Width)}, op.In.Width)
}

// prepare makes the forms of in that the products need. Float weights read plain, aligned rows where they are.
func (p *plan) prepare(in compute.Rows, norm compute.Norm, products []product) prepared {
	x := prepared{tokens: in.Count, cols: in.Width}
	padded, address := roundUp(in.Width, runValues), p.rows(in, in.Count, in.Width)
	inPlace := norm.Gain == nil && padded == in.Width && address%16 == 0
	quantised, floats := slices.ContainsFunc(products, product.quantised), slices.ContainsFunc(products, product.float)
	if quantised {
		x.bytes, x.scales = p.temporary(in.Count*padded), p.temporary(8*in.Count*padded/runValues)
	}
	if floats && !inPlace {
		x.floats = p.temporary(4 * in.Count * padded)
	}
	if quantised || !inPlace {
		p.runPrepare(in, norm, x, padded)
	}
	if inPlace {
		x.floats = address
	}
	return x
}

// product is a compute.Product over one part of its matrix.
type product struct {
	matrix     *matrix
	part       matrixPart
	bias, out  driver.Address
	activation compute.Activation
	combine    combine
}

func (r product) quantised() bool { return r.matrix.kind.Quantised() }

func (r product) float() bool { return !r.quantised() }

func (p *plan) products(in compute.Rows, described compute.Product, how combine) (products []product) {
	m := described.Weights.(*matrix)
	p.require(m.cols == in.Width, "was given rows of %d values for a matrix of %d columns", in.Width, m.cols)
	for _, part := range m.parts {
		out := p.rows(described.Out, in.Count, m.rows).Plus(4 * part.first)
		products = append(products, product{m, part, p.bytes(described.Bias, 4*part.first, 4*part.rows), out, described.Activation, how})
	}
	return products
}

func (p *plan) project(op compute.Project) {
	var products []product
	for _, described := range op.Products {
		how := replace
		if described.Add {
			how = add
		}
		products = append(products, p.products(op.In, described, how)...)
	}
	if x := p.prepare(op.In, op.Norm, products); p.err == nil {
		p.multiply(x, products)
	}
}

func (p *plan) gatedProject(op compute.GatedProject) {
	gates := p.products(op.In, compute.Product{Weights: op.Gate, Activation: swish, Out: op.Out}, replace)
	ups := p.products(op.In, compute.Product{Weights: op.Up, Out: op.Out}, multiply)
	x := p.prepare(op.In, op.Norm, slices.Concat(gates, ups))
	if p.err != nil {
		return
	}
	if !p.windowed(x, gates) || op.Gate.(*matrix).kind != op.Up.(*matrix).kind {
		p.multiply(x, gates)
		p.multiply(x, ups)
		return
	}
	for i, gate := range gates {
		gate.activation = compute.Identity
		p.matVec(x, []product{gate}, ups[i].part.address)
	}
}

// windowed reports whether to read the weights once for each window of tokens. That beats tiles which are
// mostly empty, or too few to occupy the cores.
func (p *plan) windowed(x prepared, products []product) bool {
	rows := 0
	for _, r := range products {
		rows += r.part.rows
	}
	blocks := pieces(rows, p.tileRows())
	tiles := roundUp(blocks*pieces(x.tokens, tileTokens), p.info.Cores)
	return windowCost*float64(blocks*pieces(x.tokens, compute.MaxWindow)) < float64(tiles)
}

func (p *plan) tileRows() int { return 4 * p.info.Lanes }

func (p *plan) multiply(x prepared, products []product) {
	if p.windowed(x, products) {
		for batch := range slices.Chunk(products, productsPerLaunch) {
			p.matVec(x, batch, 0)
		}
		return
	}
	p.tiles("tile_quantised", x, slices.DeleteFunc(slices.Clone(products), product.float))
	p.tiles("tile_floats", x, slices.DeleteFunc(products, product.quantised))
}

func (p *plan) matVec(x prepared, batch []product, up driver.Address) {
	width := 1 << bits.Len(uint(min(x.tokens, compute.MaxWindow)-1))
	teamRows := 2
	if up != 0 {
		teamRows = 1
	}
	blocks, args := productArgs(x, batch, teamRows)
	p.heavy(fmt.Sprint("matvec_", width), pieces(blocks, p.teams())*pieces(x.tokens, width), 4*p.teams()*width*x.cols, args, up)
}

func (p *plan) tiles(kernel string, x prepared, products []product) {
	for batch := range slices.Chunk(products, productsPerLaunch) {
		blocks, args := productArgs(x, batch, p.tileRows())
		p.heavy(kernel, blocks*pieces(x.tokens, tileTokens), 2*p.tileRows()*tileTokens*x.cols, args)
	}
}

// productArgs returns PRODUCT_ARGUMENTS, and how many blocks of rows the batch makes.
func productArgs(x prepared, batch []product, blockRows int) (blocks int, args []any) {
	for _, r := range batch {
		blocks += pieces(r.part.rows, blockRows)
		mode := int(r.matrix.kind) | int(r.activation)<<8 | int(r.combine)<<16
		args = append(args, r.part.address, r.bias, r.out, r.part.rows, r.matrix.rows, mode)
	}
	for range productsPerLaunch - len(batch) {
		args = append(args, driver.Address(0), driver.Address(0), driver.Address(0), 0, 0, 0)
	}
	return blocks, append(args, x.floats, x.bytes, x.scales, x.tokens, pieces(x.cols, runValues))
}
