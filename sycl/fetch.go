package sycl

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

func expertItem(shape compute.ExpertShape) item {
	return item{
		{Type: shape.Gate, Rows: shape.Inner, Cols: shape.Width},
		{Type: shape.Up, Rows: shape.Inner, Cols: shape.Width},
		{Type: shape.Down, Rows: shape.Width, Cols: shape.Inner},
	}
}

// slotLayout returns where up and down start in an expert's slot, after gate, and the slot's size.
// Each is laid out as a loaded matrix is.
func slotLayout(shape compute.ExpertShape) (up, down, bytes int) {
	it := expertItem(shape)
	starts, bytes := it.offsets()
	return starts[1], starts[2], bytes
}

func (d *device) SlotBytes(shape compute.ExpertShape) int {
	_, _, bytes := slotLayout(shape)
	return bytes
}

func parts(e compute.Expert) [3][]byte { return [...][]byte{e.Gate, e.Up, e.Down} }

// check makes sure that the arrange kernel stays within the experts' bytes.
func (it *item) check(moves []compute.Move) error {
	for i, m := range it {
		if !m.Type.Supported() || m.Rows < 1 || m.Cols%m.Type.BlockValues() != 0 {
			return fmt.Errorf("an expert cannot have a %v matrix of %d rows and %d columns", m.Type, m.Rows, m.Cols)
		}
		bytes := m.Rows * m.RowBytes()
		for _, move := range moves {
			if given := len(parts(move.Expert)[i]); given != bytes {
				return fmt.Errorf("%d bytes do not make an expert's %v matrix of %d rows and %d columns", given, m.Type, m.Rows, m.Cols)
			}
		}
	}
	return nil
}

func (s *staging) putExpert(dst driver.Address, e compute.Expert, pinned []extent) {
	for _, part := range parts(e) {
		s.put(dst, part, pinned)
		dst = dst.Plus(len(part))
	}
}

// batch is how many items of that size the landing area takes at once.
func (l *landing) batch(bytes int) int { return l.area.bytes / bytes }

func (d *device) Fetch(shape compute.ExpertShape, moves []compute.Move) error {
	it, l := expertItem(shape), &d.landing
	if err := cmp.Or(d.failed, it.check(moves)); err != nil {
		return err
	}
	bytes := it.fileBytes()
	switch {
	case d.readsInPlace(&it, moves):
		for _, move := range moves {
			d.arrange(&it, move.To, driver.HostAddress(move.Expert.Gate))
		}
	case l.batch(bytes) == 0:
		return d.fetchInPieces(it, moves)
	default:
		for batch := range slices.Chunk(moves, l.batch(bytes)) {
			for i, move := range batch {
				d.staging.putExpert(l.area.address.Plus(i*bytes), move.Expert, d.pinned)
			}
			d.arrangeLanded(&it, batch, bytes)
		}
	}
	return d.note(d.driver.flush())
}

// readsInPlace reports whether the kernel that arranges the experts can read them from pinned memory. That spares two
// hand-overs with the copy engine, and leaves it to the copies that run ahead. It reads floats too narrowly for the link.
func (d *device) readsInPlace(it *item, moves []compute.Move) bool {
	return !formsFor(it[0].Type, it[1].Type, it[2].Type).floats && !slices.ContainsFunc(moves, func(m compute.Move) bool {
		gate, up, down := hostExtent(m.Expert.Gate), hostExtent(m.Expert.Up), hostExtent(m.Expert.Down)
		return gate.end() != up.address || up.end() != down.address || gate.address%2 != 0 || !isPinned(m.Expert.Gate, d.pinned) || !isPinned(m.Expert.Down, d.pinned)
	})
}

// arrangeLanded sends what has been put, and moves on the items that lie `spacing` bytes apart in the landing area.
func (d *device) arrangeLanded(it *item, batch []compute.Move, spacing int) {
	if d.failed != nil || d.note(d.staging.send()) != nil {
		return
	}
	for i, move := range batch {
		d.arrange(it, move.To, d.landing.area.address.Plus(i*spacing))
	}
}

// fetchInPieces is for experts larger than the landing area.
func (d *device) fetchInPieces(it item, moves []compute.Move) error {
	starts, _ := it.offsets()
	for _, move := range moves {
		for i, m := range it {
			m.Data = parts(move.Expert)[i]
			if err := d.upload(driver.Address(move.To).Plus(starts[i]), m); err != nil {
				return err
			}
		}
	}
	return nil
}

// ahead copies experts on the side queue. A kernel there would wait for the main queue's, since an Arc runs
// one at a time, and hold up the copies behind it. So each expert lands in its own slot as the file has it, and
// AwaitAhead has the main queue arrange it.
type ahead struct {
	staging *staging
	queued  chan errand
	// running counts the errands that are not yet queued, and behind those whose forerunners have not yet landed.
	running, behind sync.WaitGroup
	// fence is behind the latest errand.
	fence int
	// earlierErr is how the forerunners fared.
	earlierErr error
	// latest is how many errands the latest FetchAhead started.
	latest int
	// started is what AwaitAhead has yet to arrange, and refused why something was not started.
	started []errand
	refused error
}

type errand struct {
	item   item
	moves  []compute.Move
	pinned []extent
	// follows says that an earlier errand may not have landed.
	follows bool
}

func newAhead(s *staging) *ahead {
	a := &ahead{staging: s, queued: make(chan errand, 64)}
	go func() {
		for e := range a.queued {
			a.run(e)
		}
	}()
	return a
}

func (a *ahead) run(e errand) {
	s := a.staging
	if e.follows && s.err == nil {
		s.err = s.queue.Await(a.fence)
	}
	a.earlierErr = s.err
	a.behind.Done()
	// Slots may be neighbours in different allocations, so no copy joins two.
	for _, move := range e.moves {
		s.putExpert(driver.Address(move.To), move.Expert, e.pinned)
		s.seal()
	}
	a.fence = s.segment
	s.turn()
	a.running.Done()
}

// quickMoves of pinned experts are queued in less time than it takes to wake a goroutine.
const quickMoves = 8

func (e errand) quick() bool {
	return !e.follows && len(e.moves) <= quickMoves && !slices.ContainsFunc(e.moves, func(m compute.Move) bool { return !isPinned(m.Expert.Down, e.pinned) })
}

// wait returns once the side queue is idle.
func (a *ahead) wait() error {
	a.running.Wait()
	return a.staging.wait()
}

func (a *ahead) close() error {
	err := a.wait()
	a.started = nil
	close(a.queued)
	a.staging.copiers.close()
	return err
}

func (d *device) FetchAhead(shape compute.ExpertShape, moves []compute.Move) {
	a, it := d.ahead, expertItem(shape)
	a.latest = 0
	if a.refused = cmp.Or(a.refused, d.failed, it.check(moves)); a.refused != nil || len(moves) == 0 {
		return
	}
	_, bytes := it.offsets()
	if d.landing.batch(bytes) == 0 {
		a.refused = d.Fetch(shape, moves)
		return
	}
	// The caller cannot know that a new buffer's zeros, or an earlier arrangement, are still in the main queue.
	e := errand{it, moves, d.pinned, len(a.started) > 0}
	if slices.ContainsFunc(d.busy, e.touches) && d.Wait() != nil {
		return
	}
	a.started, a.latest = append(a.started, e), 1
	a.behind.Add(1)
	a.running.Add(1)
	if e.quick() {
		a.run(e)
	} else {
		a.queued <- e
	}
}

func (d *device) AwaitAhead() error { return d.awaitAllBut(0) }

func (d *device) AwaitEarlier() error { return d.awaitAllBut(d.ahead.latest) }

func (d *device) awaitAllBut(latest int) error {
	d.landAhead(latest)
	err := cmp.Or(d.failed, d.ahead.refused)
	d.ahead.refused = nil
	return err
}

// landAhead leaves the latest errand on its way if that is 1, and none if it is 0.
func (d *device) landAhead(latest int) {
	a := d.ahead
	landed := len(a.started) - latest
	if latest > 0 {
		a.behind.Wait()
		_ = d.note(a.earlierErr)
	} else if landed > 0 {
		_ = d.note(a.wait())
	}
	for i := range landed {
		d.settle(&a.started[i])
	}
	a.started, a.latest = slices.Delete(a.started, 0, landed), latest
}

// aimsAt reports whether copies are on their way into some memory.
func (a *ahead) aimsAt(memory extent) bool {
	return slices.ContainsFunc(a.started, func(e errand) bool { return e.touches(memory) })
}

func (e errand) touches(memory extent) bool {
	_, bytes := e.item.offsets()
	return slices.ContainsFunc(e.moves, func(m compute.Move) bool { return memory.overlaps(extent{driver.Address(m.To), bytes}) })
}

// settle arranges experts that have landed in their slots, by way of the landing area. A failure loses the device.
func (d *device) settle(e *errand) {
	l := &d.landing
	_, bytes := e.item.offsets()
	for batch := range slices.Chunk(e.moves, l.batch(bytes)) {
		for done := 0; done < len(batch) && d.failed == nil; {
			slots := d.heap.neighbours(batch[done:], bytes)
			_ = d.note(d.driver.Copy(l.area.address.Plus(done*bytes), slots.address, slots.bytes))
			done += slots.bytes / bytes
			d.noteBusy(slots)
		}
		d.arrangeLanded(&e.item, batch, bytes)
	}
}

// neighbours returns the first move's slot together with those that follow it in the same allocation.
func (h *heap) neighbours(moves []compute.Move, bytes int) extent {
	joined := extent{driver.Address(moves[0].To), bytes}
	i := slices.IndexFunc(h.chunks, func(c *chunk) bool { return c.holds(joined) })
	for _, next := range moves[1:] {
		if i < 0 || driver.Address(next.To) != joined.end() || joined.end() == h.chunks[i].end() {
			break
		}
		joined.bytes += bytes
	}
	return joined
}
