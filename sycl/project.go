package sycl

import (
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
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

const productsPerLaunch = 5

// product is a compute.Product over some rows of its matrix, which has `width` in all.
type product struct {
	kind                     quant.Type
	rows, width              int
	weights, bias, gate, out driver.Address
	activation               compute.Activation
	combine                  combine
}

func (r product) quantised() bool { return r.kind.Quantised() }

func (r product) float() bool { return !r.quantised() }

func formsOf(products []product) forms {
	return forms{floats: slices.ContainsFunc(products, product.float), bytes: slices.ContainsFunc(products, product.quantised)}
}

func (p *plan) products(in compute.Rows, described compute.Product, how combine) (products []product) {
	m := described.Weights.(*matrix)
	p.require(m.cols == in.Width, "was given rows of %d values for a matrix of %d columns", in.Width, m.cols)
	for _, part := range m.parts {
		products = append(products, product{
			kind: m.kind, rows: part.rows, width: m.rows, weights: part.address, activation: described.Activation, combine: how,
			bias: p.bytes(described.Bias, 4*part.first, 4*part.rows), gate: p.optional(described.Gate, in.Count, 1),
			out: p.result(described.Out, in.Count, m.rows).Plus(4 * part.first),
		})
	}
	return products
}

func (p *plan) productsOf(op compute.Project) (products []product) {
	for _, described := range op.Products {
		how := replace
		if described.Add {
			how = add
		}
		products = append(products, p.products(op.In, described, how)...)
	}
	return products
}

func (p *plan) project(op compute.Project) {
	if products := p.productsOf(op); p.multipliesOnUnits(op.In, products) {
		p.multiplyOnUnits(p.halveFor(op, products), products)
	} else if x := p.prepare(op.In, op.Norm, formsOf(products)); p.err == nil {
		p.multiply(x, products)
	}
}

func (p *plan) gatedProject(op compute.GatedProject) {
	gates := p.products(op.In, compute.Product{Weights: op.Gate, Activation: swish, Out: op.Out}, replace)
	ups := p.products(op.In, compute.Product{Weights: op.Up, Out: op.Out}, multiply)
	if p.multipliesOnUnits(op.In, slices.Concat(gates, ups)) {
		p.gatedOnUnits(op, gates, ups)
		return
	}
	x := p.prepare(op.In, op.Norm, formsOf(slices.Concat(gates, ups)))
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
		p.matVec(x, []product{gate}, ups[i].weights, gate.width)
	}
}

func (p *plan) multiply(x prepared, products []product) {
	if p.windowed(x, products) {
		for batch := range slices.Chunk(products, productsPerLaunch) {
			p.matVec(x, batch, null, allRows(products))
		}
		return
	}
	p.multiplyInTiles(x, products)
}

func allRows(products []product) (rows int) {
	for _, r := range products {
		rows += r.rows
	}
	return rows
}

// productArgs returns PRODUCT_ARGUMENTS, and how many blocks of rows the batch makes.
func (p *plan) productArgs(x prepared, batch []product, blockRows int) (blocks int, args []any) {
	for _, r := range batch {
		blocks += pieces(r.rows, blockRows)
		mode := int(r.kind) | int(r.activation)<<8 | int(r.combine)<<16
		args = append(args, r.weights, r.bias, r.gate, r.out, r.rows, r.width, mode)
	}
	for range productsPerLaunch - len(batch) {
		args = append(args, null, null, null, null, 0, 0, 0)
	}
	return blocks, append(args, p.books, x.args(), x.tokens, x.runs())
}
