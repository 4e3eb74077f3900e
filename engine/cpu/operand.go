package cpu

import (
	"math"
	"unsafe"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

// operand is the normalised input of a product, in the forms that its weights need.
type operand struct {
	count, width int
	tolerant     bool
	// floats is the rows end to end.
	floats []float32
	// spans serves quantised weights in a window.
	spans []kernel.Span
	// words serves tiles. Its runs of PanelDepth are ordered [run][row], and so are their scales.
	words      []int16
	wordScales []float32
}

func (x *operand) isWindow() bool { return x.count <= compute.MaxWindow }

// asWords says whether tiles of this type are multiplied as 16-bit integers. That is 1.6 times as
// fast as float32, and rounds about as much as float16 does.
func (x *operand) asWords(t quant.Type) bool { return t.Quantised() || x.tolerant && t != quant.F32 }

// arrange gives the operand the forms that these types need, in memory from allocate.
func (x *operand) arrange(allocate func(floats int) []float32, types ...quant.Type) {
	runs := x.count * ceilDiv(x.width, kernel.PanelDepth)
	var floats, spans, words int
	for _, t := range types {
		switch {
		case x.isWindow() && t.Quantised():
			spans = runs
		case !x.isWindow() && x.asWords(t):
			words = runs
		default:
			floats = x.count * x.width
		}
	}
	spanFloats, wordFloats := spans*int(unsafe.Sizeof(kernel.Span{}))/4, words*kernel.PanelDepth/2
	memory := allocate(wholeLines(spanFloats) + wordFloats + wholeLines(words) + floats)
	x.spans = view[kernel.Span](take(&memory, spanFloats))
	x.words = view[int16](take(&memory, wordFloats))
	x.wordScales = take(&memory, words)
	x.floats = take(&memory, floats)
}

// set puts row i into each form.
func (x *operand) set(w *worker, i int, row []float32) {
	if len(x.floats) > 0 {
		copy(x.floats[i*x.width:], row)
	}
	for at := i; len(row) > 0; at += x.count {
		run := row[:min(len(row), kernel.PanelDepth)]
		if len(x.spans) > 0 {
			w.ToSpan(&x.spans[at], run)
		} else if len(x.words) > 0 {
			x.wordScales[at] = w.roundToWords(x.words[at*kernel.PanelDepth:], run)
		}
		row = row[len(run):]
	}
}

// prepare adds the job that makes the operand for these weights, from what source makes of each row of in.
func (p *program) prepare(in rows, source func(w *worker, i int) []float32, tolerant bool, weights ...quant.Matrix) *operand {
	x := &operand{count: in.count, width: in.width, tolerant: tolerant}
	var types []quant.Type
	for _, m := range weights {
		types = append(types, m.Type)
	}
	x.arrange(p.shared, types...)
	p.eachRow(x.count, func(w *worker, i int) { x.set(w, i, source(w, i)) })
	return x
}

func (p *program) prepareNormalised(input compute.Rows, normalisation compute.Norm, tolerant bool, weights ...quant.Matrix) *operand {
	in, n := resolve(input), resolveNorm(normalisation)
	return p.prepare(in, func(w *worker, i int) []float32 {
		if n.gain == nil {
			return in.row(i)
		}
		row := w.scratch(in.width)
		n.apply(w, row, in.row(i))
		return row
	}, tolerant, weights...)
}

// wordLength is the Euclidean length to which a run is scaled. It keeps each value within 16 bits and,
// by Cauchy-Schwarz, the product of two runs within 32.
const wordLength = 32700

// roundToWords rounds a run of at most PanelDepth values, and returns their scale.
func (w *worker) roundToWords(dst []int16, run []float32) float32 {
	if padded := roundUp(len(run), kernel.WordStep); padded != len(run) {
		clear(w.decoded[copy(w.decoded, run):padded])
		run = w.decoded[:padded]
	}
	// The floor covers runs whose squares vanish.
	length := float32(math.Sqrt(float64(w.Dot(run, run)))) + 1e-17
	w.ToWords(dst[:len(run)], run, wordLength/length)
	return length * (1.0 / wordLength)
}
