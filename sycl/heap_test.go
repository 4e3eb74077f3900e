package sycl

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// addressSpace is a driver that hands out addresses with no memory behind them.
type addressSpace struct {
	driver.Driver
	next  driver.Address
	live  map[driver.Address]int
	calls int
	full  bool
}

func (s *addressSpace) Alloc(bytes int) (driver.Address, error) {
	if s.full {
		return 0, compute.ErrNoMemory
	}
	address := s.next
	s.next, s.live[address] = s.next.Plus(bytes), bytes
	s.calls++
	return address, nil
}

func (s *addressSpace) Free(address driver.Address) error {
	if s.live[address] == 0 {
		return errors.New("not allocated")
	}
	delete(s.live, address)
	return nil
}

func (*addressSpace) Share() int { return 0 }

func newTestHeap() (*heap, *addressSpace) {
	space := &addressSpace{next: 1 << 20, live: map[driver.Address]int{}}
	d := &device{driver: &mover{Driver: space}, info: driver.Info{Name: "test card"}}
	d.heap = heap{device: d, budget: budget{limit: 1 << 40}, chunkBytes: chunkBytes, largest: largestAlloc}
	return &d.heap, space
}

func TestHeapBlocksNeverOverlapAndAllMemoryReturns(t *testing.T) {
	h, space := newTestHeap()
	rng := rand.New(rand.NewPCG(1, 2))
	var live []block
	for step := 0; step < 5000 || len(live) > 0; step++ {
		if step >= 5000 || len(live) > 0 && rng.IntN(100) < 45 {
			i := rng.IntN(len(live))
			h.free(&live[i])
			if h.free(&live[i]); h.device.failed != nil {
				t.Fatal(h.device.failed)
			}
			live = slices.Delete(live, i, i+1)
			continue
		}
		bytes := rng.IntN(1 << rng.IntN(27))
		b := must([]func(int) (block, error){h.alloc, h.allocLasting}[rng.IntN(2)](bytes))
		overlaps := func(other block) bool { return b.overlaps(other.extent) }
		inside := b.address >= b.chunk.address && b.end() <= b.chunk.address.Plus(space.live[b.chunk.address])
		if b.bytes < bytes || b.address%blockAlignment != 0 || !inside || slices.ContainsFunc(live, overlaps) {
			t.Fatalf("step %d: %d bytes got the bad block %+v", step, bytes, b.extent)
		}
		live = append(live, b)
	}
	if len(space.live) != 0 || h.held != 0 {
		t.Errorf("%d allocations and %d bytes are still held", len(space.live), h.held)
	}
}

func TestSmallBuffersShareOneAllocation(t *testing.T) {
	h, space := newTestHeap()
	for range 1000 {
		must(h.alloc(8192))
	}
	if space.calls != 1 {
		t.Errorf("1,000 norm gains took %d allocations", space.calls)
	}
}

func TestARefusedAllocationGivesTheNumbers(t *testing.T) {
	h, space := newTestHeap()
	must(h.alloc(300 << 20))
	space.full = true
	_, err := h.alloc(200 << 20)
	if !errors.Is(err, compute.ErrNoMemory) || !strings.Contains(err.Error(), "the test card is out of memory with 300 MiB in use and 200 MiB more needed") {
		t.Errorf("got %v", err)
	}
}

func TestWeightsWasteUnderAHundredth(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	// Sizes lie from 1 to 500 MB, the small ones ever more often.
	for _, skew := range []float64{1, 2, 4, 12} {
		h, _ := newTestHeap()
		asked := 0
		for range 1200 {
			asked += must(h.allocLasting(int(1e6 * math.Pow(500, math.Pow(rng.Float64(), skew))))).bytes
		}
		if h.held > asked+asked/100 {
			t.Errorf("%d MiB of weights take %d", asked>>20, h.held>>20)
		}
	}
}
