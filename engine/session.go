package engine

import (
	"context"
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/model"
)

// Session is the state of one conversation. It serves one goroutine at a time.
type Session struct {
	engine     *Engine
	state      *model.State
	maxContext int

	// cells is what the state has read, and next the position of the token that follows.
	cells []cell
	next  int32
	// spoiled says that a failed step has left the recurrent state undefined.
	spoiled     bool
	checkpoints checkpoints
	window      [compute.MaxWindow]model.Token
}

// NewSession starts a conversation of at most maxContext tokens, or with 0 of the model's own limit.
func (e *Engine) NewSession(maxContext int) (*Session, error) {
	if maxContext == 0 {
		maxContext = e.Model.Context
	}
	state, err := e.Model.NewState(maxContext)
	if err != nil {
		return nil, err
	}
	return &Session{engine: e, state: state, maxContext: maxContext, checkpoints: checkpoints{model: e.Model}}, nil
}

// Close frees the session's memory.
func (s *Session) Close() {
	s.checkpoints.free()
	s.state.Free()
}

// Fits refuses a conversation of more tokens than the context holds.
func (s *Session) Fits(tokens int) error {
	if tokens > s.maxContext {
		return fmt.Errorf("the conversation has %d tokens but the context holds %d; shorten it, start a new chat or raise --max-context", tokens, s.maxContext)
	}
	return nil
}

// Forget drops all that the session has read.
func (s *Session) Forget() error { return s.rewind(0) }

// Read brings the session to the end of the input, reusing what it can of what it has read before.
// It returns the logits of the next token, which last until the next call, and the number of tokens reused.
func (s *Session) Read(ctx context.Context, in Input, progress func(fraction float64)) (logits []float32, reused int, err error) {
	if err := s.Fits(len(in.Tokens)); err != nil {
		return nil, 0, err
	}
	tokens, next, err := in.place(s.engine.Model)
	if err != nil {
		return nil, 0, err
	}
	// The last token is always read, for its logits.
	shared := 0
	for shared < min(len(s.cells), len(tokens)-1) && s.cells[shared] == cellOf(tokens[shared]) {
		shared++
	}
	if err := s.rewind(shared); err != nil {
		return nil, 0, err
	}

	reused = len(s.cells)
	for done := reused; done < len(tokens); done = len(s.cells) {
		progress(float64(done-reused) / float64(len(tokens)-reused))
		end, saving := len(tokens), !s.engine.Model.Rewinds()
		if saving && done < in.Stable {
			end = min(end, in.Stable)
		}
		// Even steps spare a short last one, which would cost a whole pass over the weights.
		steps := (end - done + model.MaxStep - 1) / model.MaxStep
		end = done + (end-done)/steps
		wanted := 0
		if end == len(tokens) {
			wanted = 1
		}
		if logits, err = s.step(ctx, tokens[done:end], wanted); err != nil {
			return nil, reused, err
		}
		if saving && end == in.Stable {
			if err := s.checkpoints.save(s.state.Recurrent(), end); err != nil {
				return nil, reused, err
			}
		}
	}
	s.next = next
	return logits, reused, nil
}

// Append reads 1 to compute.MaxWindow more tokens after a Read, and returns the logits that follow each.
func (s *Session) Append(ids ...int32) ([]float32, error) {
	if err := s.Fits(len(s.cells) + len(ids)); err != nil {
		return nil, err
	}
	for i, id := range ids {
		s.window[i] = textToken(id, s.next)
		s.next++
	}
	// A window is soon done, and stopping in the middle of one would spoil the state.
	return s.step(context.Background(), s.window[:len(ids)], len(ids))
}

func (s *Session) step(ctx context.Context, tokens []model.Token, wanted int) ([]float32, error) {
	logits, err := s.state.Step(ctx, len(s.cells), tokens, wanted)
	if err != nil {
		s.spoiled = true
		return nil, err
	}
	for _, token := range tokens {
		s.cells = append(s.cells, cellOf(token))
	}
	return logits, nil
}

// rewind goes back to that many cells, or to the nearest checkpoint before them.
func (s *Session) rewind(cells int) (err error) {
	if !s.engine.Model.Rewinds() && (s.spoiled || cells < len(s.cells)) {
		cells, err = s.checkpoints.restore(s.state.Recurrent(), cells)
	}
	s.cells, s.spoiled = s.cells[:cells], err != nil
	return err
}
