package sycl

import "arclight/engine/compute"

// addChain plans the leading operations for as long as each can leave the next one's input in float16, which saves
// a launch and a pass over memory. It returns how many they are, or 0 if the first cannot.
func (p *plan) addChain(ops []compute.Op) (count int) {
	var x halved
	for ; p.err == nil; count++ {
		next, ok := opAt[compute.Project](ops, count+1)
		if !ok || !p.links(ops[count], next) {
			break
		}
		y := p.roomForHalves(next.In.Count, next.In.Width, p.orderAlone(p.productsOf(next)), false)
		if next.Norm.Gain == nil {
			y.factors = null
		}
		before := p.scratchUsed
		switch op := ops[count].(type) {
		case compute.Attention:
			p.attention(op, y)
		case compute.Project:
			products := p.productsOf(op)
			if count == 0 {
				x = p.halveFor(op, products)
			}
			if p.err == nil {
				p.runOnUnits(unitJob{x: x, products: products, next: y, norm: next.Norm})
			}
		}
		p.scratchUsed, x = before, y
	}
	if count == 0 {
		return 0
	}
	p.multiplyOnUnits(x, p.productsOf(ops[count].(compute.Project)))
	return count + 1
}

// links reports whether op can hand its results over to next, or else add them to rows that next normalises.
func (p *plan) links(op compute.Op, next compute.Project) bool {
	in := next.In
	if !p.onUnits(in.Count) || in.Width%4 != 0 || needsPrecision(next) || !p.multipliesOnUnits(in, p.productsOf(next)) {
		return false
	}
	handed := next.Consumes && next.Tolerant && next.Norm.Gain == nil
	switch op := op.(type) {
	case compute.Attention: // it pads no row
		return handed && op.Out == in && in.Width%stageValues == 0 && op.KVHeads > 0 && p.attendsOnTensorCores(op)
	case compute.Project:
		if len(op.Products) != 1 || op.Products[0].Out != in || len(op.Products[0].Weights.(*matrix).parts) != 1 {
			return false
		}
		product := op.Products[0]
		if !product.Add {
			return handed
		}
		return product.Activation == compute.Identity && product.Gate.Buffer == nil && isShort(p.rows(in, in.Count, in.Width), in.Width, next.Norm, false)
	}
	return false
}
