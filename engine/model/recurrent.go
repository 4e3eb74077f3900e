package model

import "arclight/engine/compute"

// Recurrent is the memory of a model's recurrent layers, or a copy of it. Zeros are the start of a text.
type Recurrent struct {
	arena   *compute.Arena
	buffers []compute.Buffer
	sizes   []int
}

// Rewinds reports whether a state can go back to any earlier cell, as it can when nothing in it is recurrent.
func (m *Model) Rewinds() bool { return m.delta.layers == 0 }

// NewRecurrent returns the memory of an empty text.
func (m *Model) NewRecurrent() (*Recurrent, error) {
	r := &Recurrent{arena: compute.NewArena(m.device), sizes: m.delta.bufferSizes()}
	for _, size := range r.sizes {
		r.buffers = append(r.buffers, r.arena.Alloc(size))
	}
	if err := r.arena.Err(); err != nil {
		r.Free()
		return nil, err
	}
	return r, nil
}

// CopyFrom makes r equal to another memory of the same model.
func (r *Recurrent) CopyFrom(src *Recurrent) error {
	for i, buffer := range r.buffers {
		if err := buffer.CopyFrom(0, src.buffers[i], 0, r.sizes[i]); err != nil {
			return err
		}
	}
	return nil
}

// Clear goes back to the start of a text.
func (r *Recurrent) Clear() error {
	for _, buffer := range r.buffers {
		if err := buffer.Clear(); err != nil {
			return err
		}
	}
	return nil
}

// Free releases the memory.
func (r *Recurrent) Free() { r.arena.Free() }
