package experts

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"arclight/engine/compute"
	"arclight/internal/pages"
)

// Pin moves experts from the mapped file into the driver's host memory, from which the card fetches them
// at the link's full speed. It takes at most budget bytes. Layers that do not fit, or for which the driver
// has no memory, stay mapped.
func (c *Cache) Pin(ctx context.Context, budget int, progress func(fraction float64)) error {
	var copies errgroup.Group
	copies.SetLimit(runtime.GOMAXPROCS(0))
	for i, l := range c.layers {
		progress(float64(i) / float64(len(c.layers)))
		if l.pinned {
			continue
		}
		if budget -= len(l.Host) * l.Bytes(); budget < 0 || ctx.Err() != nil || !c.pin(l, &copies) {
			break
		}
	}
	return cmp.Or(copies.Wait(), ctx.Err())
}

func (c *Cache) pin(l *layer, copies *errgroup.Group) bool {
	size := l.Bytes()
	// The model's own list must go on describing the file, as this memory goes with the card.
	l.Host = slices.Clone(l.Host)
	for piece := range slices.Chunk(l.Host, max(1, compute.MaxHostBytes/size)) {
		memory, err := c.AllocHost(len(piece) * size)
		if err != nil {
			return false
		}
		const expertsPerCopy = 64
		for batch := range slices.Chunk(piece, expertsPerCopy) {
			mapped := slices.Clone(batch)
			for i := range batch {
				for _, part := range []*[]byte{&batch[i].Gate, &batch[i].Up, &batch[i].Down} {
					*part, memory = memory[:len(*part)], memory[len(*part):]
				}
			}
			copies.Go(func() error {
				for i, from := range mapped {
					copy(batch[i].Gate, from.Gate)
					copy(batch[i].Up, from.Up)
					copy(batch[i].Down, from.Down)
					l.Evict(from.Gate)
					l.Evict(from.Up)
					l.Evict(from.Down)
				}
				return nil
			})
		}
	}
	l.pinned = true
	return true
}

// Preload reads in the experts that the CPU will use where they lie. Left to the first replies, their page faults
// take about as long as the arithmetic. It waits only while they come faster than diskSpeed, in bytes a second,
// and reads the rest in the background. stop must be called before the files are closed.
func Preload(layers []Layer, diskSpeed float64) (stop func()) {
	began, bytes := time.Now(), 0
	for fast := true; fast && len(layers) > 0; layers = layers[1:] {
		moves := make([]compute.Move, len(layers[0].Host))
		for e := range moves {
			moves[e].Expert = layers[0].Host[e]
		}
		pageIn(moves)
		bytes += len(moves) * layers[0].Bytes()
		fast = float64(bytes)/time.Since(began).Seconds() > diskSpeed
	}
	var stopped atomic.Bool
	var reading sync.WaitGroup
	// A goroutine that waits for a page keeps its processor, so there is only one.
	reading.Go(func() {
		for _, l := range layers {
			for i := 0; i < len(l.Host) && !stopped.Load(); i++ {
				readPages(l.Host[i])
			}
		}
	})
	return func() {
		stopped.Store(true)
		reading.Wait()
	}
}

func readPages(e compute.Expert) {
	pages.Read(e.Gate)
	pages.Read(e.Up)
	pages.Read(e.Down)
}

// pageIn has all cores map the experts' pages, which takes the few that stage them far longer than copying does.
func pageIn(moves []compute.Move) {
	const expertsPerTask = 16
	var tasks errgroup.Group
	tasks.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(moves, expertsPerTask) {
		tasks.Go(func() error {
			for _, move := range batch {
				readPages(move.Expert)
			}
			return nil
		})
	}
	_ = tasks.Wait() // none can fail
}
