package model

import (
	"cmp"
	"context"
	"runtime"
	"sync"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

// inParts works on the rows [0, count), on all cores if they are a prompt's. A card is idle meanwhile.
func inParts(count int, work func(from, to int)) {
	const leastRows = 8
	size := max(leastRows, count/runtime.GOMAXPROCS(0)+1)
	var parts sync.WaitGroup
	for from := size; from < count; from += size {
		parts.Go(func() { work(from, min(from+size, count)) })
	}
	work(0, min(size, count))
	parts.Wait()
}

func (w *workspace) writeEmbeddings(dst compute.Rows, table quant.Matrix, tokens []Token) error {
	if len(tokens) <= compute.MaxWindow {
		embed(w.host, table, tokens)
	} else {
		inParts(len(tokens), func(from, to int) { embed(w.host[from*table.Cols:], table, tokens[from:to]) })
	}
	return dst.Write(w.host[:len(tokens)*table.Cols])
}

func embed(dst []float32, table quant.Matrix, tokens []Token) {
	for i, token := range tokens {
		if embedding := dst[i*table.Cols:][:table.Cols]; token.Embedding != nil {
			copy(embedding, token.Embedding)
		} else {
			table.Type.Decode(embedding, table.Row(int(token.ID)))
		}
	}
}

// writePlaces tells the device the first cell, and how each cell turns.
func (s *State) writePlaces(w *workspace, start, count int) error {
	m := s.model
	s.hostStart[0] = int32(start)
	turns := w.host[:count*m.rope.width()]
	if count <= compute.MaxWindow {
		s.turn(turns, start, start+count)
	} else {
		inParts(count, func(from, to int) { s.turn(turns[from*m.rope.width():], start+from, start+to) })
	}
	err := cmp.Or(s.start.Write(0, compute.Bytes(s.hostStart[:])), w.turns.Write(turns))
	if block := m.index.block; block > 0 {
		for i := block - 1 - start%block; i < count; i += block {
			m.rope.turns(turns[i*m.rope.width():], s.position(start+i-(block-1)))
		}
		err = cmp.Or(err, w.blockTurns.Write(turns))
	}
	return err
}

func (s *State) turn(turns []float32, from, to int) {
	for cell := from; cell < to; cell++ {
		s.model.rope.turns(turns[(cell-from)*s.model.rope.width():], s.position(cell))
	}
}

// position is that of a cell of the text or, beyond it, of a draft.
func (s *State) position(cell int) Position {
	if cell < len(s.text) {
		return s.text[cell].position
	}
	p := s.text[len(s.text)-1].position[0] + int32(cell-len(s.text)+1)
	return Position{p, p, p}
}

// startNGrams begins to read the n-gram rows of the text from start on, in the background if the step is long.
// finishNGrams must follow, and hands them to the device.
func (s *State) startNGrams(ctx context.Context, w *workspace, start int) {
	switch {
	case s.model.ngrams == nil:
	case w == s.window:
		w.ngramErr = s.readNGrams(ctx, w, start)
	default:
		w.reading.Go(func() { w.ngramErr = s.readNGrams(ctx, w, start) })
	}
}

func (w *workspace) finishNGrams(count int) error {
	if w.reading.Wait(); w.ngramErr != nil || w.ngrams.Buffer == nil {
		return w.ngramErr
	}
	return w.ngrams.Write(w.hostNGrams[:count*w.ngrams.Width])
}

func (s *State) readNGrams(ctx context.Context, w *workspace, start int) error {
	n := s.model.ngrams
	w.ngramRows = w.ngramRows[:0]
	for cell := start; cell < len(s.text); cell++ {
		w.ngramRows = n.appendRows(w.ngramRows, s.text[:cell+1])
	}
	// A long step's rows can take seconds to come from the disk, and Stop must not wait for them all.
	const run = 8192
	for from := 0; from < len(w.ngramRows); from += run {
		if from > 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := n.table.Read(w.hostNGrams[from*n.rowWidth:], w.ngramRows[from:min(from+run, len(w.ngramRows))]); err != nil {
			return err
		}
	}
	return nil
}
