package model

import (
	"cmp"
	"context"

	"arclight/engine/compute"
	"arclight/engine/kv"
)

// MaxStep is the most tokens that one step reads.
const MaxStep = 512

// Token is one input of a step.
type Token struct {
	ID       int32
	Position Position
	// Embedding, if not nil, stands in for the token's own: it is a picture's row.
	Embedding []float32
}

// State is what a model remembers of one text, and the memory in which it takes its steps.
type State struct {
	model     *Model
	cache     *kv.Cache
	recurrent *Recurrent

	arena                            *compute.Arena
	residual, turns, scratch, logits compute.Rows
	start                            compute.Buffer
	host                             struct {
		embeddings, turns, logits []float32
		start                     [1]int32
	}

	programs map[stepShape]compute.Program
}

type stepShape struct{ count, logits int }

// NewState returns the state of an empty text that may grow to maxCells tokens.
func (m *Model) NewState(maxCells int) (*State, error) {
	recurrent, err := m.NewRecurrent()
	if err != nil {
		return nil, err
	}
	arena := compute.NewArena(m.device)
	s := &State{
		model: m, arena: arena, recurrent: recurrent, programs: map[stepShape]compute.Program{},
		cache:    kv.New(m.device, m.attention.layers, m.attention.kvHeads, m.attention.headSize, maxCells),
		residual: arena.Rows(MaxStep, m.Width),
		turns:    arena.Rows(MaxStep, m.rope.width()),
		scratch:  arena.Rows(MaxStep, max(m.attention.scratchWidth(), m.delta.scratchWidth(), m.inner)),
		logits:   arena.Rows(compute.MaxWindow, m.Vocabulary),
		start:    arena.Alloc(4),
	}
	if err := arena.Err(); err != nil {
		s.Free()
		return nil, err
	}
	s.host.embeddings, s.host.turns = make([]float32, MaxStep*m.Width), make([]float32, MaxStep*m.rope.width())
	s.host.logits = make([]float32, compute.MaxWindow*m.Vocabulary)
	return s, nil
}

// Recurrent is the part of the state that cannot be rewound.
func (s *State) Recurrent() *Recurrent { return s.recurrent }

// Step reads 1 to MaxStep tokens into the cells from start on. It returns the logits that follow each of
// the last few, at most compute.MaxWindow; they last until the next step.
// After an error, the recurrent state and the cells from start on are undefined.
func (s *State) Step(ctx context.Context, start int, tokens []Token, logits int) ([]float32, error) {
	if cells := start + len(tokens); !s.cache.Holds(cells) {
		s.forgetPrograms(0)
		if err := s.cache.Grow(cells); err != nil {
			return nil, err
		}
	}
	program, err := s.program(stepShape{len(tokens), logits})
	if err != nil {
		return nil, err
	}
	if err := s.writeInputs(start, tokens); err != nil {
		return nil, err
	}
	if err := program.Run(ctx); err != nil {
		return nil, err
	}
	if logits == 0 {
		return nil, s.model.device.Wait()
	}
	result := s.host.logits[:logits*s.model.Vocabulary]
	return result, s.logits.Read(result)
}

func (s *State) writeInputs(start int, tokens []Token) error {
	m, host := s.model, &s.host
	for i, token := range tokens {
		if embedding := host.embeddings[i*m.Width:][:m.Width]; token.Embedding != nil {
			copy(embedding, token.Embedding)
		} else {
			m.embedding.Type.Decode(embedding, m.embedding.Row(int(token.ID)))
		}
		m.rope.turns(host.turns[i*m.rope.width():], token.Position)
	}
	host.start[0] = int32(start)
	return cmp.Or(
		s.residual.Write(host.embeddings[:len(tokens)*m.Width]),
		s.turns.Write(host.turns[:len(tokens)*m.rope.width()]),
		s.start.Write(0, compute.Bytes(host.start[:])),
	)
}

// keptPrograms bounds the recordings of prompts, whose ends come in every length.
const keptPrograms = 32

func (s *State) program(shape stepShape) (compute.Program, error) {
	if program, ok := s.programs[shape]; ok {
		return program, nil
	}
	if len(s.programs) >= keptPrograms {
		s.forgetPrograms(1)
	}
	program, err := s.model.device.Record(s.model.step(s, shape.count, shape.logits))
	if err == nil {
		s.programs[shape] = program
	}
	return program, err
}

// forgetPrograms frees the recordings of steps longer than count.
func (s *State) forgetPrograms(count int) {
	for shape, program := range s.programs {
		if shape.count > count {
			program.Free()
			delete(s.programs, shape)
		}
	}
}

// Free releases the state's memory.
func (s *State) Free() {
	s.forgetPrograms(0)
	s.cache.Free()
	s.recurrent.Free()
	s.arena.Free()
}
