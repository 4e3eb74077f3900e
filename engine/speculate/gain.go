package speculate

// odds counts how often guesses of one kind were right, the latest weighing most.
type odds struct{ right, tried float64 }

// priorWeight is how many guesses the prior is worth.
const priorWeight = 4

func (o odds) estimate(prior float64) float64 {
	return (o.right + priorWeight*prior) / (o.tried + priorWeight)
}

func (o *odds) note(right bool) {
	if o.tried++; right {
		o.right++
	}
}

func (o *odds) fade(keep float64) { o.right, o.tried = o.right*keep, o.tried*keep }

// timing fits the time of checking a window to a line in its number of drafts. As old rounds fade, so does
// what is known of the slope: it returns to its prior, and drafting that has stopped is tried again.
type timing struct {
	// prior is the slope as a share of the mean time.
	prior                              float64
	rounds, drafts, squares, time, sum float64
}

func (t *timing) note(drafts int, seconds, keep float64) {
	d := float64(drafts)
	t.rounds, t.drafts, t.squares = t.rounds*keep+1, t.drafts*keep+d, t.squares*keep+d*d
	t.time, t.sum = t.time*keep+seconds, t.sum*keep+d*seconds
}

// line returns the time without drafts, and what each draft adds.
func (t *timing) line() (base, slope float64) {
	if t.rounds == 0 {
		return 1, t.prior
	}
	drafts, mean := t.drafts/t.rounds, t.time/t.rounds
	prior := t.prior * mean / (1 + t.prior*drafts)
	slope = (t.sum - t.drafts*mean + priorWeight*prior) / (t.squares - t.drafts*drafts + priorWeight)
	// Noise must not make drafts look free, nor the first token.
	slope = min(max(slope, 0.02*mean), mean/(1+drafts))
	return mean - slope*drafts, slope
}
