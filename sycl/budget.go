package sycl

import (
	"cmp"
	"errors"
	"fmt"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

const (
	// The driver's share grows with each program and with pinned host memory. A 128th of the memory,
	// up to mostAllowance, is set aside for that, so that the limit need not move.
	mostAllowance = 128 << 20
	// growthGuard of it is for what the driver takes before the device can measure it.
	growthGuard = 8 << 20
)

// budget is how much the heap may hold. An Arc does not refuse memory past its size: it evicts to RAM, and
// slows tenfold or resets.
type budget struct {
	limit int
	// allowedShare is the driver's share that the limit allows for. Any more counts as held.
	allowedShare int
}

func (h *heap) setLimit(o Options) error {
	info, share := h.device.info, h.device.driver.Share()
	reserve := max(0, cmp.Or(o.Reserve, info.Reserve))
	h.limit = info.Free - reserve
	capped := o.VRAMLimit > 0 && o.VRAMLimit-share < h.limit
	if capped {
		h.limit = o.VRAMLimit - share
	}
	h.allowedShare = share
	if share > 0 {
		allowance := min(max(h.limit/128, 2*growthGuard), mostAllowance)
		h.limit, h.allowedShare = h.limit-allowance, share+allowance-growthGuard
	}
	h.limit = h.limit / granule * granule
	switch least := 4 * leastScratch; {
	case h.limit >= least:
		return nil
	case capped:
		return fmt.Errorf("the %s is %w under a VRAM limit of %d MiB, as it needs %d MiB before any model, so raise the limit",
			info.Name, compute.ErrNoMemory, mebibytes(o.VRAMLimit), mebibytes(o.VRAMLimit-h.limit+least))
	default:
		return fmt.Errorf("the %s is %w with %d MiB free and a reserve of %d MiB, so close other programs or lower the reserve",
			info.Name, compute.ErrNoMemory, info.Free>>20, mebibytes(reserve))
	}
}

func (h *heap) room() int {
	return h.limit - h.held - max(0, h.device.driver.Share()-h.allowedShare)
}

// withinLimit fails once the driver's share has outgrown the room that the heap leaves it.
func (h *heap) withinLimit() error {
	if over := -h.room(); over > 0 {
		return h.refusal(compute.ErrNoMemory, over)
	}
	return nil
}

// refusal explains why so many bytes could not be had.
func (h *heap) refusal(err error, bytes int) error {
	if !errors.Is(err, compute.ErrNoMemory) {
		return h.device.note(err)
	}
	return fmt.Errorf("the %s is %w with %d MiB in use and %d MiB more needed, so choose a smaller model, a shorter context or the CPU",
		h.device.info.Name, compute.ErrNoMemory, mebibytes(h.limit-h.room()), mebibytes(bytes))
}

func (d *device) Memory() compute.Memory {
	h := &d.heap
	return compute.Memory{Total: d.info.Memory, Limit: h.limit, Held: h.limit - h.room(), Driver: min(d.driver.Share(), h.allowedShare)}
}

func (d *device) AllocHost(bytes int) ([]byte, error) {
	if d.failed != nil {
		return nil, d.failed
	}
	if bytes < 1 || bytes > compute.MaxHostBytes {
		return nil, fmt.Errorf("the %s is %w for %d MiB of host memory in one piece", d.info.Name, compute.ErrNoMemory, mebibytes(bytes))
	}
	// The card's page tables for it take a part of the guard.
	if err := d.heap.withinLimit(); err != nil {
		return nil, err
	}
	memory, err := d.driver.AllocHost(bytes)
	if err != nil {
		return nil, err
	}
	d.pinned = append(d.pinned, hostExtent(memory))
	return memory, nil
}

func hostExtent(memory []byte) extent { return extent{driver.HostAddress(memory), len(memory)} }
