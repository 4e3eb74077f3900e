package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/model"
)

// SessionOptions size a session. Zero values are the defaults.
type SessionOptions struct {
	// MaxContext is by default the model's own limit.
	MaxContext int
	Int8KV     bool
	// StepRows is the most tokens of a prompt that are read at once.
	StepRows int
}

// DefaultStepRows is enough to keep a dense model's products busy.
const DefaultStepRows = 512

// Session is the state of one conversation. It serves one goroutine at a time.
type Session struct {
	engine  *Engine
	state   *model.State
	options SessionOptions

	// cells is what the state has read, and next the position of the token that follows.
	cells []cell
	next  int32
	// spoiled says that a failure has left the state undefined beyond cells.
	spoiled bool
	// borrowing says that a Read has not been followed by rest.
	borrowing   bool
	checkpoints checkpoints
	blanks      blanks
	window      [compute.MaxWindow]model.Token
}

// NewSession starts an empty conversation.
func (e *Engine) NewSession(o SessionOptions) (*Session, error) {
	o.MaxContext, o.StepRows = cmp.Or(o.MaxContext, e.Model.Context), cmp.Or(o.StepRows, DefaultStepRows)
	state, err := e.Model.NewState(o.MaxContext, o.Int8KV, e.Experts)
	if err != nil {
		return nil, err
	}
	return &Session{engine: e, state: state, options: o, blanks: newBlanks(e.Model.SnapshotBytes())}, nil
}

// Close frees the session's memory.
func (s *Session) Close() { s.state.Free() }

// MaxContext is the most tokens that the session holds.
func (s *Session) MaxContext() int { return s.options.MaxContext }

// Fits refuses a text of more tokens than the context holds.
func (s *Session) Fits(tokens int) error {
	if tokens > s.MaxContext() {
		return fmt.Errorf("the prompt has %d tokens but the context holds %d; shorten it or raise --max-context", tokens, s.MaxContext())
	}
	return nil
}

// Forget drops all that the session has read.
func (s *Session) Forget() error { return cmp.Or(s.rest(), s.rewind(0)) }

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
	if err := cmp.Or(s.rewind(shared), s.state.Reserve(len(tokens))); err != nil {
		return nil, 0, err
	}

	reused, s.next = len(s.cells), next
	for len(s.cells) < len(tokens) && err == nil {
		progress(float64(len(s.cells)-reused) / float64(len(tokens)-reused))
		err = s.readSome(ctx, tokens, in.Stable)
		if errors.Is(err, compute.ErrNoMemory) && s.options.StepRows > compute.MaxWindow {
			// Something else has taken the memory that was planned for.
			s.options.StepRows /= 2
			s.state.FreePrompt()
			err = s.rewind(len(s.cells))
		}
	}
	if err == nil {
		logits, err = s.state.Logits(0, 1)
	}
	s.borrowing = true
	if err != nil {
		return logits, reused, cmp.Or(err, s.rest())
	}
	return logits, reused, nil
}

// rest gives back the memory that Read borrowed. That can wait until the first token is out, so it is left to
// Generate, Try and Forget.
func (s *Session) rest() error {
	if !s.borrowing {
		return nil
	}
	s.borrowing = false
	if s.state.Rest(); s.engine.Experts == nil {
		return nil
	}
	return s.engine.Experts.Refill()
}

// readSome takes one step towards the end of tokens, and saves a checkpoint if one is due.
func (s *Session) readSome(ctx context.Context, tokens []model.Token, stable int) error {
	done, end, snapshotBytes := len(s.cells), len(tokens), s.engine.Model.SnapshotBytes()
	if snapshotBytes > 0 && done < stable {
		end = min(end, stable)
	}
	// Even steps spare a short last one, which would cost a whole pass over the weights.
	steps := (end - done + s.options.StepRows - 1) / s.options.StepRows
	end = done + (end-done+steps-1)/steps
	wanted := 0
	if end == len(tokens) {
		wanted = 1
	}
	err := s.advance(tokens[done:end], s.state.Step(ctx, tokens[done:end], wanted))
	if err != nil {
		return err
	}
	if snapshotBytes == 0 || end != stable && end-s.checkpoints.last().cells < checkpointCells {
		return nil
	}
	if end < len(tokens) {
		err = s.advance(nil, s.state.CatchUp(ctx, tokens[end]))
	}
	return cmp.Or(err, s.checkpoints.save(s.state, end, s.blanks))
}

// advance notes that the state has read tokens, unless it failed to.
func (s *Session) advance(tokens []model.Token, err error) error {
	if err != nil {
		s.spoiled = true
		return err
	}
	for _, token := range tokens {
		s.cells = append(s.cells, cellOf(token))
	}
	return nil
}

// Try reads 1 to compute.MaxWindow more tokens after a Read, and returns the logits that follow each.
// Accept must come next.
func (s *Session) Try(ids ...int32) ([]float32, error) {
	if err := s.try(ids); err != nil {
		return nil, err
	}
	return s.state.Logits(0, len(ids))
}

// try leaves the logits on the device.
func (s *Session) try(ids []int32) error {
	if err := cmp.Or(s.Fits(len(s.cells)+len(ids)), s.rest()); err != nil {
		return err
	}
	for i, id := range ids {
		s.window[i] = textToken(id, s.next+int32(i))
	}
	s.spoiled = true
	return s.state.Try(s.window[:len(ids)])
}

// Accept keeps the first count of the tokens tried, at least one, and takes back the others.
func (s *Session) Accept(count int) error {
	s.next, s.spoiled = s.next+int32(count), false
	return s.advance(s.window[:count], s.state.Accept(count))
}

// Append tries tokens and keeps them all.
func (s *Session) Append(ids ...int32) ([]float32, error) {
	logits, err := s.Try(ids...)
	if err != nil {
		return nil, err
	}
	return logits, s.Accept(len(ids))
}

// rewind goes back to that many cells, or to the nearest checkpoint before them.
func (s *Session) rewind(cells int) error {
	if !s.spoiled && cells == len(s.cells) {
		return nil
	}
	to := checkpoint{cells: cells}
	if s.engine.Model.SnapshotBytes() > 0 {
		s.checkpoints.dropAfter(cells)
		to = s.checkpoints.last()
	}
	s.cells, s.spoiled = s.cells[:to.cells], false
	return s.advance(nil, s.state.Rewind(to.cells, to.snapshot))
}
