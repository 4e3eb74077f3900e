package model

import "arclight/engine/compute"

// Peak is the first of a row's largest logits: its token, and that token's probability.
// A NaN among the logits makes the probability NaN.
type Peak struct {
	ID          int32
	Probability float32
}

// outputs is where the head leaves its results. The device finds each row's peak, so that the quarter of a
// million logits behind it need not cross to the host.
type outputs struct {
	vocabulary    int
	logits, peaks compute.Rows
	hostLogits    []float32
	hostPeaks     [2 * compute.MaxWindow]float32
}

func newOutputs(arena *compute.Arena, vocabulary int) outputs {
	return outputs{vocabulary: vocabulary, logits: arena.Rows(compute.MaxWindow, vocabulary), peaks: arena.Rows(compute.MaxWindow, 2)}
}

// awaitPeaks returns when a step with that many rows of logits is done.
func (o *outputs) awaitPeaks(rows int) error { return o.peaks.Read(o.hostPeaks[:2*rows]) }

// Peak returns that of one of the latest step's or draft's rows of logits.
func (o *outputs) Peak(row int) Peak {
	// A broken model may say anything.
	return Peak{min(max(0, int32(o.hostPeaks[2*row])), int32(o.vocabulary-1)), o.hostPeaks[2*row+1]}
}

// Logits returns the rows [from, to) of the latest step or draft. They last until the next call.
func (o *outputs) Logits(from, to int) ([]float32, error) {
	count := (to - from) * o.vocabulary
	if len(o.hostLogits) < count {
		o.hostLogits = make([]float32, count)
	}
	return o.hostLogits[:count], o.logits.Slice(from, to).Read(o.hostLogits[:count])
}

func (h *head) record(r *recorder) {
	in, norm := h.inlet.read(r)
	logits, output := r.state.logits.Slice(0, in.Count), h.output
	if r.rough && h.shortlist != nil {
		output.Weights = h.shortlist
	}
	if r.common {
		logits.Width = r.model.commonTokens()
		output.Weights = output.Weights.Top(logits.Width)
	}
	r.project(in, norm, output.Into(logits))
	r.add(compute.Likeliest{Logits: logits, Out: r.state.peaks.Slice(0, in.Count)})
}
