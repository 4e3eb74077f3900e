package sycl

import "arclight/engine/compute"

// addToStreams plans op, with the next operation if they share a launch, and returns how many that is.
func (p *plan) addToStreams(op compute.AddToStreams, next []compute.Op) int {
	if read, ok := opAt[compute.ReadStreams](next, 0); ok && read.Streams == op.Streams && read.Out.Width == op.In.Width && p.readsOnUnits(read) {
		p.readOnUnits(op, read)
		return 2
	}
	rows, width := op.Streams.Count, op.In.Width
	p.light("streams_add", pieces(rows*width, groupThreads), p.addArgs(op, width), p.rows(op.Streams, rows, op.Streams.Width))
	return 1
}

func (p *plan) readPrompt(op compute.ReadStreams) {
	if p.readsOnUnits(op) {
		p.readOnUnits(compute.AddToStreams{Streams: op.Streams}, op)
		return
	}
	rows, width := op.Streams.Count, op.Out.Width
	n, weights := p.streamCount(op.Streams, width), null
	products := []compute.Product{{Weights: op.Down, Activation: swish, Out: op.Low}}
	if op.Inject != nil {
		products, weights = append(products, compute.Product{Weights: op.Inject, Out: op.Weights}), p.rows(op.Weights, rows, n)
	}
	p.normalize(compute.Normalize{In: op.Streams, Norm: op.Norm, Streams: n, Out: op.Normed}, 1/float32(n))
	p.project(compute.Project{In: op.Normed, Products: products})
	p.project(compute.Project{In: op.Low, Products: []compute.Product{{Weights: op.Up, Out: op.Gates}}})
	p.light("streams_mix", pieces(rows*max(width, n), groupThreads), rows, n, width,
		p.rows(op.Normed, rows, n*width), p.rows(op.Gates, rows, n*width), p.rows(op.Out, rows, width), weights)
	clear(p.rounded)
}

// readsOnUnits reports whether readOnUnits suits op.
func (p *plan) readsOnUnits(op compute.ReadStreams) bool {
	return p.onUnits(op.Streams.Count) && op.Norm.Gain != nil && op.Out.Width%4 == 0 && len(op.Up.(*matrix).parts) == 1
}

// readOnUnits does an addition, which may have no In, and then op. Neither the gates nor the normalised streams are ever stored as floats.
func (p *plan) readOnUnits(addition compute.AddToStreams, op compute.ReadStreams) {
	rows, width := op.Streams.Count, op.Out.Width
	n := p.streamCount(op.Streams, width)
	mix := streamMix{streams: p.rows(op.Streams, rows, n*width), norms: p.temporary(4 * rows * n), gain: p.floats(op.Norm.Gain, n*width), count: n}

	products := p.products(op.Streams, compute.Product{Weights: op.Down, Activation: swish, Out: op.Low}, replace)
	if op.Inject != nil {
		products = append(products, p.products(op.Streams, compute.Product{Weights: op.Inject, Out: op.Weights}, replace)...)
		mix.weights = p.rows(op.Weights, rows, n)
	}
	normed := p.roomForHalves(rows, n*width, p.orderAlone(products), false)
	p.light("halve_streams", rows*n, p.addArgs(addition, width), mix.gain, mix.streams, mix.norms, normed.halves, normed.factors, int(normed.order), op.Norm.Epsilon)
	p.multiplyOnUnits(normed, products)

	up := op.Up.(*matrix)
	low := p.halve(p.rows(op.Low, rows, up.cols), rows, up.cols, compute.Norm{}, p.orderFor(formsFor(up.kind)), false)
	if p.require(up.rows == n*width, "was given a matrix of %d rows where %d belong", up.rows, n*width) {
		gates := product{kind: up.kind, rows: width, width: width, weights: up.parts[0].address, out: p.result(op.Out, rows, width)}
		p.runOnUnits(unitJob{x: low, products: []product{gates}, ending: mixStreams, mix: mix})
	}
}
