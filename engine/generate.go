package engine

import (
	"cmp"
	"context"
	"math"
	"slices"

	"arclight/engine/sample"
	"arclight/engine/speculate"
)

// Generation says how to write a reply.
type Generation struct {
	Sampler *sample.Sampler
	// MaxTokens limits the reply, unless it is 0.
	MaxTokens   int
	Speculation speculate.Options
	// Emit gets each token but the closing one.
	Emit func(id int32, logProb float32)
	// Observe, if not nil, sees and may change the logits that each token is about to be sampled from.
	Observe func(logits []float32)
	// Checked, if not nil, is told each round's drafts and how many were right.
	Checked func(drafted, accepted int)
}

// Ending says why a reply ended.
type Ending int

// The endings.
const (
	Closed      Ending = iota // by the model
	Limited                   // by MaxTokens
	ContextFull               // the last token was emitted but not read
	Interrupted               // by an error or a cancellation
)

// Generate continues from a Read.
//
// Each round checks a window of drafts. Every token is sampled from the model's own logits, in order, and a
// draft only saves a step when it equals the sample. So drafts change neither the distribution nor a seed's reply.
func (s *Session) Generate(ctx context.Context, g Generation) (_ Ending, err error) {
	defer func() { err = cmp.Or(err, s.rest()) }()
	drafter := s.newDrafter(g.Speculation)
	left := g.MaxTokens
	if left == 0 {
		left = math.MaxInt
	}
	var window []int32
	recordings := 0
	for {
		var id int32
		closed, accepted := false, 0
		for ; ; accepted++ {
			var logProb float32
			if id, logProb, err = s.sample(&g, accepted); err != nil {
				return Interrupted, err
			}
			if closed = s.engine.Tokenizer.IsStop(id); !closed {
				g.Emit(id, logProb)
				drafter.Emitted(id)
				left--
			}
			if closed || accepted+1 >= len(window) || window[accepted+1] != id {
				break
			}
		}
		if window != nil {
			if err := s.Accept(1 + accepted); err != nil {
				return Interrupted, err
			}
			drafter.Checked(accepted, s.state.Recordings() == recordings)
			if g.Checked != nil {
				g.Checked(len(window)-1, accepted)
			}
		}

		room := s.MaxContext() - len(s.cells)
		switch {
		case closed:
			return Closed, nil
		case left == 0:
			return Limited, nil
		case room == 0:
			return ContextFull, nil
		case ctx.Err() != nil:
			return Interrupted, ctx.Err()
		}
		if err := s.rest(); err != nil {
			return Interrupted, err
		}
		if window, err = drafter.Propose(id, min(left, room)-1); err != nil {
			return Interrupted, s.advance(nil, err)
		}
		recordings = s.state.Recordings()
		if err := s.try(window); err != nil {
			return Interrupted, err
		}
	}
}

// sample chooses a token from one row of logits. The log-probability is the model's own, before any setting.
func (s *Session) sample(g *Generation, row int) (id int32, logProb float32, err error) {
	peak := s.state.Peak(row)
	if !(peak.Probability > 0) {
		return 0, 0, sample.ErrBadLogits
	}
	logProb = min(0, float32(math.Log(float64(peak.Probability))))
	if _, unused := slices.BinarySearch(s.engine.unused, peak.ID); g.Sampler.Greedy() && !unused && g.Observe == nil {
		return peak.ID, logProb, nil
	}
	logits, err := s.state.Logits(row, row+1)
	if err != nil {
		return 0, 0, err
	}
	top := logits[peak.ID]
	if g.Observe != nil {
		g.Observe(logits)
	}
	for _, id := range s.engine.unused {
		logits[id] = float32(math.Inf(-1))
	}
	id, err = g.Sampler.Next(logits)
	return id, logits[id] - top + logProb, err
}

func (s *Session) newDrafter(o speculate.Options) *speculate.Drafter {
	e := s.engine
	var predict speculate.Predictor
	if e.Model.Drafts() {
		predict = s.state.Draft
	}
	// A draft costs most where it brings experts of its own to read, and least on a card.
	draftShare := 0.2
	switch {
	case len(e.Model.Experts) > 0 && (e.Experts == nil || !e.Experts.Complete()):
		draftShare = 0.3
	case e.onCard:
		draftShare = 0.1
	}
	prompt := make([]int32, len(s.cells))
	for i, c := range s.cells {
		prompt[i] = c.id
	}
	return speculate.NewDrafter(o, prompt, predict, draftShare)
}

// DraftLogits returns the draft layer's logits for the token after next, which follows a Read or the
// token given in the call before. They are there to be checked against a reference.
func (s *Session) DraftLogits(next int32) ([]float32, error) {
	s.state.DraftAll = true
	defer func() { s.state.DraftAll = false }()
	if _, _, err := s.state.Draft(next); err != nil {
		return nil, s.advance(nil, err)
	}
	return s.state.Logits(0, 1)
}
