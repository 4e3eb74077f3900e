package model

import (
	"cmp"
	"context"
	"math/bits"

	"arclight/engine/compute"
	"arclight/engine/experts"
	"arclight/engine/kv"
)

// Token is one input of a step.
type Token struct {
	ID       int32
	Position Position
	// Embedding, if not nil, stands in for the token's own: it is a picture's row.
	Embedding []float32
}

// trace is what later steps need to know of a token.
type trace struct {
	id       int32
	position Position
}

// State is what a model remembers of one text, and the memory in which it takes its steps.
// After an error, only Rewind makes it usable again.
type State struct {
	model   *Model
	experts *experts.Cache
	cache   *kv.Cache
	text    []trace

	outputs
	arena     *compute.Arena
	recurrent []compute.Buffer
	start     compute.Buffer
	hostStart [1]int32
	trials    compute.Rows

	// window is held for good, and prompt until Rest unless it is small.
	window, prompt       *workspace
	rowBytes, recordings int
	// tried is the size of the latest trial.
	tried int
	// undrafted is the end of the text, whose residuals lie in the window, unseen by the draft layer.
	undrafted []Token
	// drafted counts the drafts since the latest step, and draftRow is the residual of the last.
	drafted, draftRow int
	// DraftAll has drafts weigh every token, however rare.
	DraftAll bool
}

// NewState returns the state of an empty text that may grow to maxCells tokens.
// cache holds the experts on a card, and is nil on the CPU.
func (m *Model) NewState(maxCells int, int8KV bool, cache *experts.Cache) (*State, error) {
	arena := compute.NewArena(m.device)
	s := &State{
		model: m, experts: cache, arena: arena, cache: kv.New(m.device, m.KV, int8KV, maxCells),
		start: arena.Alloc(4), outputs: newOutputs(arena, m.Vocabulary),
		trials:    arena.Rows(len(m.deltaNets)*compute.MaxWindow, m.delta.inputWidth()),
		rowBytes:  m.RowBytes(),
		window:    m.newWorkspace(m.device, compute.MaxWindow),
		undrafted: make([]Token, 0, compute.MaxWindow+1),
	}
	for _, size := range m.recurrentSizes {
		s.recurrent = append(s.recurrent, arena.Alloc(size))
	}
	if err := cmp.Or(arena.Err(), s.window.arena.Err()); err != nil {
		s.Free()
		return nil, err
	}
	return s, nil
}

// Free releases the state's memory.
func (s *State) Free() {
	s.prompt.free()
	s.window.free()
	s.cache.Free()
	s.arena.Free()
}

// Reserve makes room for a text of that many cells.
func (s *State) Reserve(cells int) error {
	if s.cache.Holds(cells) {
		return nil
	}
	// Freeing a window's many recordings takes a while, so a prompt does not wait for it.
	s.window.outdate()
	s.prompt.forget()
	return s.cache.Grow(cells)
}

// Rest gives up the memory that only long steps need, unless it is little and nothing else wants it.
func (s *State) Rest() {
	if s.window.freeOutdated(); s.prompt != nil && !s.keeps(s.prompt.rows) {
		s.FreePrompt()
	}
}

// keeps reports whether a workspace of so many rows stays between prompts. On a card, making it and its
// recordings takes as long as a short prompt does.
func (s *State) keeps(rows int) bool {
	_, onCard := s.model.device.(compute.Card)
	return onCard && (s.experts == nil || s.experts.Complete()) && rows*s.rowBytes <= experts.Headroom*3/4
}

// FreePrompt gives up all that memory.
func (s *State) FreePrompt() {
	s.prompt.free()
	s.prompt = nil
}

// Step reads tokens, and works out the logits that follow each of the last few, at most compute.MaxWindow.
// They last until the next step or draft.
func (s *State) Step(ctx context.Context, tokens []Token, logits int) error {
	return s.step(ctx, stepShape{kind: trunkStep, count: len(tokens), logits: logits}, tokens)
}

// Try is a step over a window that may be taken back in part. Accept must come next.
func (s *State) Try(tokens []Token) error {
	shape := stepShape{kind: trialStep, count: len(tokens), logits: len(tokens)}
	if s.tried = len(tokens); s.tried == 1 {
		shape.kind = trunkStep
	}
	// A window is soon done, and stopping in the middle of one would spoil the state.
	return s.step(context.Background(), shape, tokens)
}

// Accept keeps the first count tokens of the trial, at least one, and forgets the others.
func (s *State) Accept(count int) error {
	s.text, s.undrafted = s.text[:len(s.text)-s.tried+count], s.undrafted[:min(count, len(s.undrafted))]
	if s.experts != nil {
		s.experts.Keep(count)
	}
	if s.tried == 1 || len(s.model.deltaNets) == 0 {
		return nil
	}
	return s.run(context.Background(), s.window, stepShape{kind: acceptStep, count: count})
}

func (s *State) step(ctx context.Context, shape stepShape, tokens []Token) error {
	m, start := s.model, len(s.text)
	if err := cmp.Or(s.CatchUp(ctx, tokens[0]), s.Reserve(start+len(tokens))); err != nil {
		return err
	}
	w, err := s.workspace(len(tokens))
	if err != nil {
		return err
	}
	for _, token := range tokens {
		s.text = append(s.text, trace{token.ID, token.Position})
	}
	s.startNGrams(ctx, w, start)
	// The first layer's experts are on their way while the host prepares the inputs.
	r, err := s.ready(w, shape)
	if err == nil && s.experts != nil {
		err = s.experts.Begin(shape.count)
	}
	if err != nil {
		w.reading.Wait()
		return err
	}
	embeddings := w.residual
	if m.hyper {
		embeddings = w.output
	}
	if err := cmp.Or(w.writeEmbeddings(embeddings, m.embedding, tokens), s.writePlaces(w, start, len(tokens)), w.finishNGrams(len(tokens))); err != nil {
		return err
	}
	if err := s.replay(ctx, r); err != nil {
		return err
	}
	if shape.logits > 0 {
		err = s.awaitPeaks(shape.logits)
	}
	if err == nil && m.draft != nil {
		err = s.keepForDraft(ctx, w, tokens)
	}
	if err == nil && shape.logits == 0 {
		err = m.device.Wait()
	}
	return err
}

func (s *State) workspace(rows int) (*workspace, error) {
	if rows <= compute.MaxWindow {
		return s.window, nil
	}
	if s.prompt == nil || s.prompt.rows < rows {
		s.FreePrompt()
		if ample := 1 << bits.Len(uint(rows-1)); s.keeps(ample) {
			rows = ample
		}
		s.prompt = s.model.newWorkspace(s.model.device, rows)
		if err := s.prompt.arena.Err(); err != nil {
			s.FreePrompt()
			return nil, err
		}
	}
	return s.prompt, nil
}

// ready returns a step's recording, which is split if the card lacks any expert.
func (s *State) ready(w *workspace, shape stepShape) (*recording, error) {
	shape.split = s.experts != nil && !s.experts.Complete()
	r, err := s.recording(w, shape)
	if err == nil && s.experts != nil && shape.split == s.experts.Complete() {
		// The recording has taken its memory from the cache.
		return s.ready(w, shape)
	}
	return r, err
}

func (s *State) run(ctx context.Context, w *workspace, shape stepShape) error {
	r, err := s.ready(w, shape)
	if err != nil {
		return err
	}
	return s.replay(ctx, r)
}

// replay hands each layer's misses to the expert cache if the step is split.
func (s *State) replay(ctx context.Context, r *recording) (err error) {
	for i, part := range r.segments {
		if part.call == nil {
			err = part.program.Run(ctx)
		} else {
			var next *experts.Call
			if i+2 < len(r.segments) {
				next = r.segments[i+2].call
			}
			err = s.experts.Serve(ctx, part.call, next, part.program)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
