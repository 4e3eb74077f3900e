package engine

import (
	"slices"

	"arclight/engine/model"
)

// maxCheckpoints lets the latest few turns be redone cheaply.
const maxCheckpoints = 4

// checkpoints are copies of a session's recurrent state, which cannot be rewound, in the order of their cells.
type checkpoints struct {
	model *model.Model
	saved []checkpoint
}

type checkpoint struct {
	cells int
	state *model.Recurrent
}

// save copies the state, which has read more cells than any checkpoint.
func (c *checkpoints) save(state *model.Recurrent, cells int) error {
	if len(c.saved) == maxCheckpoints {
		c.saved[0].state.Free()
		c.saved = slices.Delete(c.saved, 0, 1)
	}
	saved, err := c.model.NewRecurrent()
	if err != nil {
		return err
	}
	if err := saved.CopyFrom(state); err != nil {
		saved.Free()
		return err
	}
	c.saved = append(c.saved, checkpoint{cells, saved})
	return nil
}

// restore drops the checkpoints beyond that many cells, sets the state to the last one left, and returns its cells.
func (c *checkpoints) restore(state *model.Recurrent, cells int) (int, error) {
	for ; len(c.saved) > 0; c.saved = c.saved[:len(c.saved)-1] {
		last := c.saved[len(c.saved)-1]
		if last.cells <= cells {
			return last.cells, state.CopyFrom(last.state)
		}
		last.state.Free()
	}
	return 0, state.Clear()
}

func (c *checkpoints) free() {
	for _, saved := range c.saved {
		saved.state.Free()
	}
	c.saved = nil
}
