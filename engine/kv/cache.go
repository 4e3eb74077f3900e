// Package kv holds the keys and values of a conversation's attention layers, and grows with it.
package kv

import "arclight/engine/compute"

// firstCells is the least that a cache holds. Each growth doubles it.
const firstCells = 1024

// Cache is the keys and values of every attention layer.
type Cache struct {
	device          compute.Device
	heads, headSize int
	limit           int
	layers          []layer
}

type layer struct {
	compute.Cache
	arena *compute.Arena
}

// New returns a cache that holds nothing yet, and will never grow beyond limit cells.
func New(device compute.Device, layers, heads, headSize, limit int) *Cache {
	return &Cache{device, heads, headSize, limit, make([]layer, layers)}
}

// Layer returns the buffers of one layer. Growing replaces them.
func (c *Cache) Layer(i int) compute.Cache { return c.layers[i].Cache }

// Holds reports whether there is room for that many cells.
func (c *Cache) Holds(cells int) bool {
	return len(c.layers) == 0 || c.layers[len(c.layers)-1].Cells >= cells
}

// Grow makes room for that many cells and keeps the contents, also when it fails.
// It goes a layer at a time, so that the old and new caches are never both held whole.
func (c *Cache) Grow(cells int) error {
	capacity := firstCells
	for capacity < cells {
		capacity *= 2
	}
	capacity = max(cells, min(capacity, c.limit))
	for i := range c.layers {
		old := &c.layers[i]
		if old.Cells >= cells {
			continue
		}
		arena := compute.NewArena(c.device)
		grown := compute.Cache{
			Keys:   c.widen(arena, old.Keys, old.Cells, capacity),
			Values: c.widen(arena, old.Values, old.Cells, capacity),
			Cells:  capacity,
		}
		arena.Fail(c.device.Wait())
		if err := arena.Err(); err != nil {
			arena.Free()
			return err
		}
		old.free()
		*old = layer{grown, arena}
	}
	return nil
}

func (c *Cache) widen(arena *compute.Arena, old compute.Buffer, oldCells, cells int) compute.Buffer {
	cellBytes := 2 * c.headSize
	buffer := arena.Alloc(c.heads * cells * cellBytes)
	for h := 0; h < c.heads && old != nil && arena.Err() == nil; h++ {
		arena.Fail(buffer.CopyFrom(h*cells*cellBytes, old, h*oldCells*cellBytes, oldCells*cellBytes))
	}
	return buffer
}

func (l *layer) free() {
	if l.arena != nil {
		l.arena.Free()
	}
	*l = layer{}
}

// Free empties the cache.
func (c *Cache) Free() {
	for i := range c.layers {
		c.layers[i].free()
	}
}
