package cpu

import (
	"math"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

const (
	// Starting a window's task costs about as much as reading half of this.
	windowTaskBytes = 8 << 10
	// windowRows is the unit in which a window's weights are shared out.
	windowRows = 4
	// A tile task's results, tileTaskRows by tileTaskTokens, stay in the second-level cache.
	tileTaskRows   = 4 * kernel.PanelRows
	tileTaskTokens = 516
	// Packing weights for a tile takes about as long as multiplying them by packingTokens.
	packingTokens = 40
	// Up to directRows rows read float weights as they lie; more repay transposing them.
	directRows = 40
)

// patch is one task's part of a product: some of the weights' rows, for some of the operand's.
type patch struct {
	product      int
	from, to     int
	first, count int
	// gap is the distance in bytes from the end of its weights to those that the worker reads next.
	gap int
}

func (t patch) stride() int { return roundUp(t.to-t.from, kernel.PanelRows) }

// cut divides products into patches, a multiple of the threads' number of them where that is possible.
func (p *program) cut(x *operand, weights ...quant.Matrix) []patch {
	var patches []patch
	blocks, threads := p.tokenBlocks(x.count, weights), p.device.threads
	for block := range blocks {
		first, end := share(x.count, blocks, block)
		for i, m := range weights {
			parts, unit := ceilDiv(m.Rows, tileTaskRows), kernel.PanelRows
			if x.isWindow() {
				// This many tasks cost as much to start as the threads lose by waiting for the last.
				parts, unit = 1+int(math.Sqrt(float64(len(m.Data)*threads/windowTaskBytes))), windowRows
			}
			if blocks == 1 {
				parts = roundUp(parts, threads)
			}
			units := ceilDiv(m.Rows, unit)
			parts = min(units, parts)
			for part := range parts {
				from, to := share(units, parts, part)
				patches = append(patches, patch{product: i, from: from * unit, to: min(m.Rows, to*unit), first: first, count: end - first})
			}
		}
	}
	return patches
}

// tokenBlocks is the number of parts in which products take their tokens. Weights with too few rows to go round
// take more, as each thread would otherwise read all of the operand for a few rows.
func (p *program) tokenBlocks(tokens int, weights []quant.Matrix) int {
	rows := 0
	for _, m := range weights {
		rows += m.Rows
	}
	parts, least := max(1, rows/tileTaskRows), ceilDiv(tokens, tileTaskTokens)
	duration := func(blocks int) int { return ceilDiv(parts*blocks, p.device.threads) * (tokens/blocks + packingTokens) }
	best := least
	for blocks := least + 1; blocks <= tokens/tileTaskRows; blocks++ {
		if duration(blocks) < duration(best) {
			best = blocks
		}
	}
	return best
}

// multiply sets a row of out, t.stride() apart, for each of the patch's rows of x.
func (w *worker) multiply(out []float32, weights quant.Matrix, x *operand, t patch) {
	weights = weights.Slice(t.from, t.to)
	switch form := x.form(w.Set, weights.Type); {
	case form == asSpans:
		w.MatVecSpans(out, t.stride(), weights, x.spans, x.count)
	case form == asFloats && t.count <= directRows:
		w.MatVecFloats(out, t.stride(), weights, x.floats[t.first*x.width:], t.count)
	default:
		w.multiplyTiles(out, weights, x, t)
	}
}

func (w *worker) multiplyTiles(out []float32, weights quant.Matrix, x *operand, t patch) {
	form, stride := x.form(w.Set, weights.Type), t.stride()
	if form == asRuns {
		clear(out[:t.count*stride])
	}
	// The rows that follow are asked for in order, which RAM serves best.
	ahead, rowBytes := len(weights.Data), weights.RowBytes()
	for k := 0; k < x.width; k += kernel.PanelDepth {
		depth, at := min(kernel.PanelDepth, x.width-k), k/kernel.PanelDepth*x.count+t.first
		part, depthBytes := weights, weights.Type.Bytes(depth)
		for r := 0; r < weights.Rows; r += kernel.PanelRows {
			// Slicing would divide.
			part.Rows = min(weights.Rows-r, kernel.PanelRows)
			part.Data = weights.Data[r*rowBytes:][:part.Rows*rowBytes]
			bytes := part.Rows * depthBytes
			if part.Type.Quantised() {
				w.Pack(&w.panel, part, k, depth, ahead+t.gap-r*rowBytes)
			} else {
				room := cap(weights.Data)
				w.Prefetch(weights.Data[min(room, ahead):min(room, ahead+bytes)])
				if form == asWords {
					w.packWords(part, k, depth)
				} else {
					w.packFloats(part, k, depth)
				}
			}
			ahead += bytes
			switch form {
			case asRuns:
				w.TileRuns(out[r:], stride, x.runs[at:][:t.count], &w.panel, part.Type, depth)
			case asWords:
				w.TileWords(out[r:], stride, x.words[at*kernel.PanelDepth:], x.wordFactors[at:],
					view[int16](w.panel.Values), w.panel.Scales, t.count, roundUp(depth, kernel.WordStep), k > 0)
			default:
				w.TileFloats(out[r:], stride, x.floats[t.first*x.width+k:], x.width, w.panel.Values, kernel.PanelRows, t.count, depth, k > 0)
			}
		}
	}
}

// packFloats makes the panel of m's columns from k on. Results for rows that m lacks are meaningless.
func (w *worker) packFloats(m quant.Matrix, k, depth int) {
	offset, rowBytes := m.Type.Bytes(k), m.RowBytes()
	for r := range m.Rows {
		w.Decode(m.Type, w.panel.Staged[r*kernel.PanelDepth:][:depth], m.Data[r*rowBytes+offset:])
	}
	// Words left there would read as denormals, which are slow.
	clear(w.panel.Staged[m.Rows*kernel.PanelDepth:])
	w.Transpose(w.panel.Values, w.panel.Staged, kernel.PanelDepth, depth)
}

func (w *worker) packWords(m quant.Matrix, k, depth int) {
	staged := view[int16](w.panel.Staged)
	for r := range m.Rows {
		w.Decode(m.Type, w.decoded[:depth], m.Data[r*m.RowBytes()+m.Type.Bytes(k):])
		w.panel.Scales[r] = w.roundToWords(staged[r*kernel.PanelDepth:], w.decoded[:depth]).Scale
	}
	w.Transpose(w.panel.Values, w.panel.Staged, kernel.PanelDepth/2, roundUp(depth, kernel.WordStep)/2)
}

func (p *program) project(op compute.Project) {
	if s, ok := op.Products[0].Weights.(shortlisted); ok {
		p.projectShortlisted(op, s)
		return
	}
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
		out, width := outs[t.product].slice(t.first, t.first+t.count), t.to-t.from
		if bias != nil {
			w.AddRows(results, stride, bias[t.from:t.to], 0, t.count, width)
		}
		w.activate(results, product.Activation)
		for i, gate := 0, gates[t.product]; i < t.count && gate.count > 0; i++ {
			y := results[i*stride:][:width]
			w.Affine(y, y, kernel.Sigmoid(gate.values[t.first+i]), 0)
		}
		if product.Add {
			w.AddRows(out.values[t.from:], out.width, results, stride, t.count, width)
			return
		}
		for i := range t.count {
			copy(out.row(i)[t.from:t.to], results[i*stride:])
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
