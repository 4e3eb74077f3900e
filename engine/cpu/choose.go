package cpu

import (
	"math"
	"slices"

	"arclight/engine/compute"
)

func (p *program) route(op compute.Route) {
	logits, choices, weights := resolve(op.Logits), resolve(op.Choices), resolve(op.Weights)
	p.eachRow(logits.count, func(w *worker, i int) {
		chosen, best := view[int32](choices.row(i)), weights.row(i)
		spoilt := false
		for e, logit := range logits.row(i) {
			at := min(e, len(best))
			if at == len(best) && logit <= best[at-1] {
				continue
			}
			spoilt = spoilt || math.IsNaN(float64(logit))
			for at = min(at, len(best)-1); at > 0 && logit > best[at-1]; at-- {
				best[at], chosen[at] = best[at-1], chosen[at-1]
			}
			best[at], chosen[at] = logit, int32(e)
		}
		if spoilt {
			best[0] = float32(math.NaN())
		}
		w.Affine(best, best, 1/w.ExpSum(best, best[0]), 0)
	})
}

func (p *program) likeliest(op compute.Likeliest) {
	logits, out := resolve(op.Logits), resolve(op.Out)
	p.eachRow(logits.count, func(w *worker, i int) {
		row, run := logits.row(i), w.scratch(4096)
		peak, total := w.Max(row), float32(0)
		for rest := row; len(rest) > 0; {
			n := copy(run, rest)
			total, rest = total+w.ExpSum(run[:n], peak), rest[n:]
		}
		out.row(i)[0], out.row(i)[1] = float32(max(0, slices.Index(row, peak))), 1/total
	})
}
