package cpu

import (
	"math"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

const (
	// A window's task reads about this much: enough to stream, little enough to even out the threads.
	windowTaskBytes = 256 << 10
	// windowRows is the unit in which a window's weights are shared out.
	windowRows = 4
	// A tile task's results, tileTaskRows by tileTaskTokens, stay in the second-level cache.
	tileTaskRows   = 4 * kernel.PanelRows
	tileTaskTokens = 516
)

// patch is one task's part of a product: some of the weights' rows, for some of the operand's.
type patch struct {
	product      int
	from, to     int
	first, count int
}

func (t patch) stride() int { return roundUp(t.to-t.from, kernel.PanelRows) }

// cut divides products into patches, a multiple of the threads' number of them where that is possible.
func (p *program) cut(x *operand, weights ...quant.Matrix) []patch {
	var patches []patch
	blocks := ceilDiv(x.count, tileTaskTokens)
	for block := range blocks {
		first, end := share(x.count, blocks, block)
		for i, m := range weights {
			parts, unit := ceilDiv(m.Rows, tileTaskRows), kernel.PanelRows
			if x.isWindow() {
				parts, unit = ceilDiv(len(m.Data), windowTaskBytes), windowRows
			}
			units := ceilDiv(m.Rows, unit)
			parts = min(units, roundUp(parts, p.device.threads))
			for part := range parts {
				from, to := share(units, parts, part)
				patches = append(patches, patch{i, from * unit, min(m.Rows, to*unit), first, end - first})
			}
		}
	}
	return patches
}

// multiply sets a row of out, t.stride() apart, for each of the patch's rows of x.
func (w *worker) multiply(out []float32, weights quant.Matrix, x *operand, t patch) {
	weights = weights.Slice(t.from, t.to)
	switch {
	case !x.isWindow():
		w.multiplyTiles(out, weights, x, t)
	case weights.Type.Quantised():
		w.MatVecSpans(out, t.stride(), weights, x.spans, x.count)
	default:
		w.MatVecFloats(out, t.stride(), weights, x.floats, x.count)
	}
}

func (w *worker) multiplyTiles(out []float32, weights quant.Matrix, x *operand, t patch) {
	for k := 0; k < x.width; k += kernel.PanelDepth {
		depth := min(kernel.PanelDepth, x.width-k)
		for r := 0; r < weights.Rows; r += kernel.PanelRows {
			part := weights.Slice(r, min(weights.Rows, r+kernel.PanelRows))
			if x.asWords(weights.Type) {
				w.packWords(part, k, depth)
				at := k/kernel.PanelDepth*x.count + t.first
				w.TileWords(out[r:], t.stride(), x.words[at*kernel.PanelDepth:], x.wordScales[at:],
					view[int16](w.panel), w.panelScales, t.count, roundUp(depth, kernel.WordStep), k > 0)
			} else {
				w.packFloats(part, k, depth)
				w.TileFloats(out[r:], t.stride(), x.floats[t.first*x.width+k:], x.width, w.panel, kernel.PanelRows, t.count, depth, k > 0)
			}
		}
	}
}

// packFloats makes the panel of m's columns from k on. Results for rows that m lacks are meaningless.
func (w *worker) packFloats(m quant.Matrix, k, depth int) {
	offset, rowBytes := m.Type.Bytes(k), m.RowBytes()
	for r := range m.Rows {
		w.Decode(m.Type, w.staged[r*kernel.PanelDepth:][:depth], m.Data[r*rowBytes+offset:])
	}
	// Words left there would read as denormals, which are slow.
	clear(w.staged[m.Rows*kernel.PanelDepth:])
	w.Transpose(w.panel, w.staged, kernel.PanelDepth, depth)
}

func (w *worker) packWords(m quant.Matrix, k, depth int) {
	staged := view[int16](w.staged)
	if m.Type.Quantised() {
		w.WeightsToWords(staged, w.panelScales, m, k, depth)
	} else {
		for r := range m.Rows {
			w.Decode(m.Type, w.decoded[:depth], m.Data[r*m.RowBytes()+m.Type.Bytes(k):])
			w.panelScales[r] = w.roundToWords(staged[r*kernel.PanelDepth:], w.decoded[:depth])
		}
	}
	w.Transpose(w.panel, w.staged, kernel.PanelDepth/2, roundUp(depth, kernel.WordStep)/2)
}

func (p *program) project(op compute.Project) {
	weights := make([]quant.Matrix, len(op.Products))
	biases, gates, outs := make([][]float32, len(weights)), make([]rows, len(weights)), make([]rows, len(weights))
	for i, product := range op.Products {
		weights[i], biases[i], outs[i] = product.Weights.(matrix).Matrix, contents[float32](product.Bias), resolve(product.Out)
		gates[i] = resolve(product.Gate)
	}
	x := p.prepareNormalised(op.In, op.Norm, op.Tolerant, weights...)
	patches := p.cut(x, weights...)
	p.add(len(patches), func(w *worker, task int) {
		t := patches[task]
		product, bias, stride := &op.Products[t.product], biases[t.product], t.stride()
		results := w.scratch(t.count * stride)
		w.multiply(results, weights[t.product], x, t)
		for i := range t.count {
			y, out := results[i*stride:][:t.to-t.from], outs[t.product].row(t.first + i)[t.from:t.to]
			if bias != nil {
				w.Add(y, y, bias[t.from:t.to])
			}
			w.activate(y, product.Activation)
			if gate := gates[t.product]; gate.count > 0 {
				w.Affine(y, y, kernel.Sigmoid(gate.values[t.first+i]), 0)
			}
			if product.Add {
				w.Add(out, out, y)
			} else {
				copy(out, y)
			}
		}
	})
}

func (w *worker) activate(y []float32, activation compute.Activation) {
	switch activation {
	case compute.Identity:
	case compute.GELUTanh:
		w.GELU(y)
	case compute.GELUErf:
		for i, v := range y {
			y[i] = v / 2 * float32(1+math.Erf(float64(v)/math.Sqrt2))
		}
	}
}

func (p *program) gatedProject(op compute.GatedProject) {
	gate, up, out := op.Gate.(matrix).Matrix, op.Up.(matrix).Matrix, resolve(op.Out)
	x := p.prepareNormalised(op.In, op.Norm, false, gate, up)
	patches := p.cut(x, gate)
	p.add(len(patches), func(w *worker, task int) { w.multiplyGated(out, gate, up, x, patches[task]) })
}

func (w *worker) multiplyGated(out rows, gate, up quant.Matrix, x *operand, t patch) {
	stride := t.stride()
	ups := w.scratch(2 * t.count * stride)
	gates := take(&ups, t.count*stride)
	w.multiply(gates, gate, x, t)
	w.multiply(ups, up, x, t)
	for i := range t.count {
		w.SiLUMul(out.row(t.first + i)[t.from:t.to], gates[i*stride:], ups[i*stride:])
	}
}
