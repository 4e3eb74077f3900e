package sycl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"arclight/sycl/driver"
)

const (
	// Drivers round an allocation up to 64 KiB or 2 MiB, so those under a quarter of this size share chunks.
	chunkBytes = 64 << 20
	// blockAlignment is a whole number of cache lines on every device.
	blockAlignment = 256
)

// heap hands out device memory. A freed block may be reused at once, because the queue is in order.
type heap struct {
	driver     driver.Driver
	info       driver.Info
	chunkBytes int
	chunks     []*chunk
	held       int
}

// chunk is one allocation from the driver. Its gaps are in order, and no two touch.
type chunk struct {
	extent
	gaps []extent
}

type extent struct {
	address driver.Address
	bytes   int
}

func (e extent) end() driver.Address { return e.address.Plus(e.bytes) }

type block struct {
	extent
	chunk *chunk
}

func mebibytes(bytes int) int { return pieces(bytes, 1<<20) }

func (h *heap) alloc(bytes int) (block, error) {
	if bytes < 0 || bytes > h.info.LargestAlloc {
		return block{}, fmt.Errorf("a buffer of %d MiB is over the %s's limit of %d MiB, so choose a shorter context or a smaller model",
			mebibytes(bytes), h.info.Name, h.info.LargestAlloc>>20)
	}
	bytes = roundUp(max(bytes, 1), blockAlignment)
	for _, c := range h.chunks {
		if b, ok := c.take(bytes); ok {
			return b, nil
		}
	}
	size := bytes
	if bytes < h.chunkBytes/4 {
		size = h.chunkBytes
	}
	address, err := driver.Address(0), driver.ErrNoMemory
	if h.held+size <= h.info.Memory {
		address, err = h.driver.Alloc(size)
	}
	if errors.Is(err, driver.ErrNoMemory) {
		err = fmt.Errorf("the %s is %w with %d MiB in use and %d MiB more needed, so choose a smaller model, a shorter context or the CPU",
			h.info.Name, driver.ErrNoMemory, mebibytes(h.held), mebibytes(size))
	}
	if err != nil {
		return block{}, err
	}
	c := &chunk{extent{address, size}, []extent{{address, size}}}
	h.chunks, h.held = append(h.chunks, c), h.held+size
	b, _ := c.take(bytes)
	return b, nil
}

func (c *chunk) take(bytes int) (block, bool) {
	i := slices.IndexFunc(c.gaps, func(gap extent) bool { return gap.bytes >= bytes })
	if i < 0 {
		return block{}, false
	}
	gap := c.gaps[i]
	if c.gaps[i] = (extent{gap.address.Plus(bytes), gap.bytes - bytes}); gap.bytes == bytes {
		c.gaps = slices.Delete(c.gaps, i, i+1)
	}
	return block{extent{gap.address, bytes}, c}, true
}

// free empties b, so that freeing it again, or after close, does nothing.
func (h *heap) free(b *block) error {
	c, freed := b.chunk, b.extent
	if *b = (block{}); c == nil || h.chunks == nil {
		return nil
	}
	i, _ := slices.BinarySearchFunc(c.gaps, freed, func(a, b extent) int { return cmp.Compare(a.address, b.address) })
	c.gaps = slices.Insert(c.gaps, i, freed)
	for _, j := range []int{i + 1, i} {
		if j > 0 && j < len(c.gaps) && c.gaps[j-1].end() == c.gaps[j].address {
			c.gaps[j-1].bytes += c.gaps[j].bytes
			c.gaps = slices.Delete(c.gaps, j, j+1)
		}
	}
	if c.gaps[0] != c.extent {
		return nil
	}
	h.chunks, h.held = slices.DeleteFunc(h.chunks, func(other *chunk) bool { return other == c }), h.held-c.bytes
	return h.driver.Free(c.address)
}

func (h *heap) close() error {
	var errs []error
	for _, c := range h.chunks {
		errs = append(errs, h.driver.Free(c.address))
	}
	h.chunks, h.held = nil, 0
	return cmp.Or(errs...)
}
