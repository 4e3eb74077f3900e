package engine

import (
	"slices"

	"arclight/engine/model"
	"arclight/internal/pages"
)

const (
	// maxCheckpoints of Flash-Next take 1 GB of RAM.
	maxCheckpoints = 8
	// checkpointCells is the furthest that a long prompt goes without one.
	checkpointCells = 16384
)

// checkpoints are copies in host memory of the state that cannot be rewound, in the order of their cells.
type checkpoints []checkpoint

type checkpoint struct {
	cells    int
	snapshot []byte
}

// last is the latest checkpoint, or the start of the text.
func (c checkpoints) last() checkpoint {
	if len(c) == 0 {
		return checkpoint{}
	}
	return c[len(c)-1]
}

// blanks hands out memory for snapshots. Touching 100 MB for the first time takes far longer than filling it,
// so the next is always made ready in the background.
type blanks struct {
	bytes int
	ready chan []byte
}

func newBlanks(bytes int) blanks {
	b := blanks{bytes, make(chan []byte, 1)}
	go b.prepare()
	return b
}

func (b blanks) prepare() { b.ready <- pages.Claim(make([]byte, b.bytes)) }

func (b blanks) take() []byte {
	blank := <-b.ready
	go b.prepare()
	return blank
}

// save copies the state, which has read more cells than any checkpoint.
func (c *checkpoints) save(state *model.State, cells int, memory blanks) error {
	var snapshot []byte
	if len(*c) < maxCheckpoints {
		snapshot = memory.take()
	} else {
		i := c.leastMissed(cells)
		snapshot, *c = (*c)[i].snapshot, slices.Delete(*c, i, i+1)
	}
	err := state.Save(snapshot)
	if err == nil {
		*c = append(*c, checkpoint{cells, snapshot})
	}
	return err
}

// leastMissed picks the checkpoint whose loss adds least to reading again from there to the end.
// The latest few turns are the likeliest to be redone, and always stay.
func (c checkpoints) leastMissed(end int) (least int) {
	const spared = 4
	loss := func(i int) float64 { return float64(c[i].cells-c[:i].last().cells) / float64(end-c[i].cells) }
	for i := range len(c) - spared {
		if loss(i) < loss(least) {
			least = i
		}
	}
	return least
}

// dropAfter forgets the checkpoints beyond that many cells.
func (c *checkpoints) dropAfter(cells int) {
	*c = slices.DeleteFunc(*c, func(saved checkpoint) bool { return saved.cells > cells })
}
