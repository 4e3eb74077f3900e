package sycl

import (
	"cmp"
	"fmt"
	"slices"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

const (
	// granule is what drivers round an allocation up to.
	granule = 2 << 20
	// Matrices under chunkBytes share chunks of about that size.
	chunkBytes = 64 << 20
	// blockAlignment is a whole number of cache lines on every device.
	blockAlignment = 256
)

// heap hands out device memory. A freed block may be reused at once, because the queue is in order.
type heap struct {
	device *device
	budget
	chunkBytes, largest int
	chunks              []*chunk
	held                int
}

// A lifetime keeps what is freed often from holding up a chunk of what is not.
type lifetime int

const (
	// alone has a chunk to itself, which goes back to the driver with it.
	alone lifetime = iota
	brief
	lasting
)

// chunk is one allocation from the driver. Its gaps are in order, and no two touch.
type chunk struct {
	extent
	lifetime lifetime
	gaps     []extent
}

type extent struct {
	address driver.Address
	bytes   int
}

func (e extent) end() driver.Address { return e.address.Plus(e.bytes) }

func (e extent) holds(part extent) bool { return e.address <= part.address && part.end() <= e.end() }

func (e extent) overlaps(other extent) bool {
	return e.address < other.end() && other.address < e.end()
}

// span is the least extent that holds both.
func (e extent) span(other extent) extent {
	if e.bytes == 0 {
		return other
	}
	first := min(e.address, other.address)
	return extent{first, int(max(e.end(), other.end()) - first)}
}

type block struct {
	extent
	chunk *chunk
}

func mebibytes(bytes int) int { return pieces(bytes, 1<<20) }

// alloc is for memory that comes and goes.
func (h *heap) alloc(bytes int) (block, error) {
	if bytes >= h.chunkBytes/16 {
		return h.place(bytes, alone, 0)
	}
	return h.place(bytes, brief, h.chunkBytes/8)
}

// allocLasting is for weights, which are freed together and so can fill each other's gaps.
func (h *heap) allocLasting(bytes int) (block, error) {
	// The first chunks are small, for the sake of small models.
	return h.place(bytes, lasting, min(h.chunkBytes, h.held/4))
}

// place takes the tightest gap, or else a new chunk of up to sharedBytes.
func (h *heap) place(bytes int, l lifetime, sharedBytes int) (block, error) {
	d := h.device
	if d.failed != nil {
		return block{}, d.failed
	}
	if bytes < 0 || bytes > h.largest {
		return block{}, fmt.Errorf("a buffer of %d MiB is over the %s's limit of %d MiB, so choose a shorter context or a smaller model",
			mebibytes(bytes), d.info.Name, h.largest>>20)
	}
	bytes = roundUp(max(bytes, 1), blockAlignment)
	if c, gap := h.tightest(bytes, l); c != nil {
		return c.take(gap, bytes), nil
	}
	// Models repeat their sizes, so a chunk holds a whole number of its first block.
	size := max(1, min(sharedBytes, h.room()/granule*granule)/bytes) * bytes
	if h.chunkBytes > 0 {
		size = min(roundUp(size, granule), h.largest)
	}
	if roundUp(size, granule) > h.room() {
		return block{}, h.refusal(compute.ErrNoMemory, bytes)
	}
	address, err := d.driver.Alloc(size)
	if err != nil {
		return block{}, h.refusal(err, bytes)
	}
	c := &chunk{extent{address, size}, l, []extent{{address, size}}}
	h.chunks, h.held = append(h.chunks, c), h.held+roundUp(size, granule)
	return c.take(0, bytes), nil
}

func (h *heap) tightest(bytes int, l lifetime) (best *chunk, at int) {
	for _, c := range h.chunks {
		if c.lifetime != l || l == alone {
			continue
		}
		for i, gap := range c.gaps {
			if gap.bytes >= bytes && (best == nil || gap.bytes < best.gaps[at].bytes) {
				best, at = c, i
			}
		}
	}
	return best, at
}

func (c *chunk) take(i, bytes int) block {
	gap := c.gaps[i]
	if c.gaps[i] = (extent{gap.address.Plus(bytes), gap.bytes - bytes}); gap.bytes == bytes {
		c.gaps = slices.Delete(c.gaps, i, i+1)
	}
	return block{extent{gap.address, bytes}, c}
}

// free empties b, so that freeing it again, or after close, does nothing.
func (h *heap) free(b *block) {
	c, freed := b.chunk, b.extent
	if *b = (block{}); c == nil || h.chunks == nil {
		return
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
		return
	}
	h.chunks, h.held = slices.DeleteFunc(h.chunks, func(other *chunk) bool { return other == c }), h.held-roundUp(c.bytes, granule)
	_ = h.device.note(h.device.driver.Free(c.address)) // the next call reports it
}

func (h *heap) close() error {
	var errs []error
	for _, c := range h.chunks {
		errs = append(errs, h.device.driver.Free(c.address))
	}
	h.chunks, h.held = nil, 0
	return cmp.Or(errs...)
}
