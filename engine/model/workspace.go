package model

import (
	"maps"
	"slices"
	"sync"

	"arclight/engine/compute"
)

// workspace is the memory in which steps of up to so many tokens work, with their recordings.
type workspace struct {
	arena *compute.Arena
	rows  int

	residual, streamWeights, scratch compute.Rows
	exchange, output, extra          compute.Rows
	turns, blockTurns, ngrams        compute.Rows
	// host holds each input on its way to the device.
	host, hostNGrams []float32
	ngramRows        []int
	// reading is the filling of hostNGrams, and ngramErr how it ended.
	reading  sync.WaitGroup
	ngramErr error

	recordings map[stepShape]*recording
	// outdated recordings have yet to be freed.
	outdated []*recording
}

type recording struct {
	arena    *compute.Arena
	segments []segment
}

// windowRecordings covers every kind of window. Prompts come in every length, so only a few of theirs are kept.
const windowRecordings, promptRecordings = 64, 8

func (m *Model) scratchWidth() int {
	return max(m.streams.scratchWidth(), m.attention.scratchWidth()+m.index.scratchWidth(), m.delta.scratchWidth(), m.routing.experts+m.inner+1)
}

// RowBytes is the memory that a step takes for each of its tokens, with an allowance for the device's own scratch.
func (m *Model) RowBytes() int {
	tally := &compute.Tally{}
	const rows = 64
	m.newWorkspace(tally, rows)
	// A device prepares the widest input of an operation, in up to 6 bytes a value, or an expert's in 8.
	own := max(6*max(m.inner, m.streams.width, m.attention.outputWidth(), m.delta.channels()), 8*m.routing.chosen*m.routing.inner)
	return tally.Take()/rows + own
}

func (m *Model) newWorkspace(device compute.Device, rows int) *workspace {
	arena := compute.NewArena(device)
	w := &workspace{
		arena: arena, rows: rows, recordings: map[stepShape]*recording{},
		residual: arena.Rows(rows, m.streams.width), streamWeights: arena.Rows(rows, m.streams.count),
		scratch:  arena.Rows(rows, m.scratchWidth()),
		exchange: arena.Rows(rows, m.Width+2*m.routing.chosen), output: arena.Rows(rows, m.Width),
		turns: arena.Rows(rows, m.rope.width()),
		host:  make([]float32, rows*max(m.Width, m.rope.width())),
	}
	if m.mixture {
		w.extra = arena.Rows(rows, m.Width)
	}
	if m.index.block > 0 {
		w.blockTurns = arena.Rows(rows, m.rope.width())
	}
	if m.ngrams != nil {
		w.ngrams, w.hostNGrams = arena.Rows(rows, m.ngrams.width()), make([]float32, rows*m.ngrams.width())
	}
	return w
}

// recording returns the step's recording, which it makes on first use.
func (s *State) recording(w *workspace, shape stepShape) (*recording, error) {
	if r, ok := w.recordings[shape]; ok {
		return r, nil
	}
	if len(w.recordings) >= windowRecordings || w == s.prompt && len(w.recordings) >= promptRecordings {
		w.forget()
	}
	w.freeOutdated()
	r := &recording{compute.NewArena(s.model.device), s.describe(w, shape)}
	var parts [][]compute.Op
	for _, segment := range r.segments {
		parts = append(parts, segment.ops)
	}
	for i, program := range r.arena.RecordParts(parts) {
		r.segments[i].program = program
	}
	if err := r.arena.Err(); err != nil {
		r.arena.Free()
		return nil, err
	}
	w.recordings[shape] = r
	s.recordings++
	return r, nil
}

// Recordings counts the steps that had to be recorded, which makes them slow.
func (s *State) Recordings() int { return s.recordings }

// outdate stops using the recordings.
func (w *workspace) outdate() {
	w.outdated = slices.AppendSeq(w.outdated, maps.Values(w.recordings))
	clear(w.recordings)
}

func (w *workspace) freeOutdated() {
	for _, r := range w.outdated {
		r.arena.Free()
	}
	w.outdated = nil
}

func (w *workspace) forget() {
	if w != nil {
		w.outdate()
		w.freeOutdated()
	}
}

func (w *workspace) free() {
	if w != nil {
		w.forget()
		w.arena.Free()
	}
}
