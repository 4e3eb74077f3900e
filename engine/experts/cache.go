// Package experts keeps the most used experts on a card, and shares out the others between the CPU and the link.
package experts

import (
	"cmp"
	"errors"
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

// Layer is one layer's experts in host memory.
type Layer struct {
	Shape compute.ExpertShape
	Host  []compute.Expert
	// Chosen is how many of them a token uses.
	Chosen int
	// Evict drops bytes that have been copied elsewhere from the process's memory.
	Evict func(data []byte)
}

// Bytes is the size of one expert in a file.
func (l *Layer) Bytes() int { return len(l.Host[0].Gate) + len(l.Host[0].Up) + len(l.Host[0].Down) }

const (
	// chunkBytes is the step in which the cache grows, and in which it lends memory.
	chunkBytes = 128 << 20
	// Headroom is what the cache leaves free, so that small allocations need not borrow.
	Headroom = 96 << 20
)

// Cache is the card's slots for experts. It is also the device on which everything else is to be allocated:
// when the card is full it gives up slots, and Refill takes back what has become free.
type Cache struct {
	compute.Card
	arena   *compute.Arena
	layers  []*layer
	classes []*class
	// wanted slots are aimed at; held of all the experts have one.
	wanted, held, all int

	helper   *helper
	costs    costs
	transit  transit
	plan     plan
	backfill backfill
	// tried has the counts of each row of the latest window, and kept those of all the rows that were kept.
	tried [compute.MaxWindow]counts
	kept  counts
	trace *Trace
}

type counts struct{ hits, uses int }

type layer struct {
	Layer
	class *class
	// places has each expert's slot, or 0. table is its copy on the card, which may be stale.
	places []uint64
	table  compute.Buffer
	stale  bool
	pinned bool
	usage  []usage
	// tried is the choices of the latest window.
	tried []int32
}

// class is the layers whose slots are of one size, and so can take each other's.
type class struct {
	slotBytes int
	layers    []*layer
	experts   int
	slots     []slot
	chunks    []chunk
	// hand is where the next search for a victim starts.
	hand int
}

type slot struct {
	address uint64
	layer   *layer // nil while it is empty
	expert  int
}

type chunk struct {
	buffer compute.Buffer
	slots  int
}

// New returns a cache with no layers and no slots. cpu computes what the card lacks.
func New(card compute.Card, cpu CPU) *Cache {
	return &Cache{Card: card, arena: compute.NewArena(card), helper: &helper{cpu: cpu}}
}

// Attach hands over the model's experts.
func (c *Cache) Attach(layers []Layer) error {
	for _, described := range layers {
		count, size := len(described.Host), c.SlotBytes(described.Shape)
		i := slices.IndexFunc(c.classes, func(k *class) bool { return k.slotBytes == size })
		if i < 0 {
			i, c.classes = len(c.classes), append(c.classes, &class{slotBytes: size})
		}
		l := &layer{Layer: described, class: c.classes[i], places: make([]uint64, count), table: c.arena.Alloc(8 * count), usage: make([]usage, count)}
		l.class.layers, l.class.experts = append(l.class.layers, l), l.class.experts+count
		c.layers, c.all = append(c.layers, l), c.all+count
	}
	return cmp.Or(c.arena.Err(), c.helper.openMailbox(c.Card, &layers[0]))
}

// Places is the table of a layer's slots, for compute.Experts.
func (c *Cache) Places(layer int) compute.Buffer { return c.layers[layer].table }

// Complete reports whether every expert is on the card, so that a step needs nothing from the host.
func (c *Cache) Complete() bool { return c.held == c.all }

// Slots is the number of experts that the cache has room for now.
func (c *Cache) Slots() (slots int) {
	for _, k := range c.classes {
		slots += len(k.slots)
	}
	return slots
}

// Counts returns how often a kept token has used an expert while the cache was not complete, and how often it was there.
func (c *Cache) Counts() (hits, uses int) { return c.kept.hits, c.kept.uses }

// Resize aims at that many slots, which the layers share alike.
func (c *Cache) Resize(slots int) error {
	if err := c.land(); err != nil {
		return err
	}
	c.wanted = min(slots, c.all)
	for i, k := range c.classes {
		for len(k.slots) > c.share(i) {
			c.dropChunk(k)
		}
	}
	return c.Refill()
}

// share is a class's part of the wanted slots.
func (c *Cache) share(class int) int {
	before := 0
	for _, k := range c.classes[:class] {
		before += k.experts
	}
	return c.wanted*(before+c.classes[class].experts)/c.all - c.wanted*before/c.all
}

func (k *class) fullness() float64 { return float64(len(k.slots)) / float64(k.experts) }

// Refill ends a prompt's streaming, and grows towards the wanted size as far as the card's memory goes.
func (c *Cache) Refill() error {
	if err := c.endPrompt(); err != nil {
		return err
	}
	for grown := true; grown; {
		var err error
		if grown, err = c.addChunk(); err != nil {
			return err
		}
	}
	for _, k := range c.classes {
		if err := c.fillEmptySlots(k); err != nil {
			return err
		}
	}
	for _, l := range c.layers {
		if err := l.sync(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache) room() int {
	memory := c.Memory()
	return memory.Limit - memory.Held - Headroom
}

func (c *Cache) addChunk() (added bool, err error) {
	var emptiest *class
	count := 0
	for i, k := range c.classes {
		if lacking := c.share(i) - len(k.slots); lacking > 0 && (emptiest == nil || k.fullness() < emptiest.fullness()) {
			emptiest, count = k, min(lacking, max(1, chunkBytes/k.slotBytes), c.room()/k.slotBytes)
		}
	}
	if count <= 0 {
		return false, nil
	}
	buffer, err := c.Card.Alloc(count * emptiest.slotBytes)
	if errors.Is(err, compute.ErrNoMemory) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	emptiest.chunks = append(emptiest.chunks, chunk{buffer, count})
	for i := range count {
		emptiest.slots = append(emptiest.slots, slot{address: c.Address(buffer) + uint64(i*emptiest.slotBytes)})
	}
	return true, nil
}

func (c *Cache) dropChunk(k *class) {
	last := k.chunks[len(k.chunks)-1]
	kept := len(k.slots) - last.slots
	for i := kept; i < len(k.slots); i++ {
		c.vacate(&k.slots[i])
	}
	last.buffer.Free()
	k.chunks, k.slots = k.chunks[:len(k.chunks)-1], k.slots[:kept]
}

func (c *Cache) vacate(s *slot) {
	if s.layer != nil {
		s.layer.places[s.expert], s.layer.stale = 0, true
		s.layer, c.held = nil, c.held-1
	}
}

// occupy gives a slot to an expert, and returns the move that must be queued before the slot is used.
func (c *Cache) occupy(s *slot, l *layer, expert int) compute.Move {
	c.vacate(s)
	s.layer, s.expert, c.held = l, expert, c.held+1
	l.places[expert], l.stale = s.address, true
	return compute.Move{Expert: l.Host[expert], To: s.address}
}

// fillEmptySlots brings in the best of the class's missing experts.
func (c *Cache) fillEmptySlots(k *class) error {
	var best []candidate
	moves := map[*layer][]compute.Move{}
	for i := range k.slots {
		if s := &k.slots[i]; s.layer == nil {
			if best == nil {
				best = missing(k.layers...)
			}
			moves[best[0].layer] = append(moves[best[0].layer], c.occupy(s, best[0].layer, best[0].expert))
			best = best[1:]
		}
	}
	for l, list := range moves {
		if !l.pinned {
			pageIn(list)
		}
		if err := c.Fetch(l.Shape, list); err != nil {
			return err
		}
	}
	return nil
}

func (l *layer) sync() error {
	if !l.stale {
		return nil
	}
	l.stale = false
	return l.table.Write(0, compute.Bytes(l.places))
}

// borrow tries to make something on the card, giving up slots for as long as memory is short.
func borrow[T any](c *Cache, bytes int, create func() (T, error)) (T, error) {
	for {
		made, err := create()
		if !errors.Is(err, compute.ErrNoMemory) || !c.shrink() {
			return made, err
		}
		for c.room()+Headroom < bytes && c.shrink() {
		}
	}
}

func (c *Cache) shrink() bool {
	if c.land() != nil {
		return false
	}
	var fullest *class
	for _, k := range c.classes {
		if len(k.slots) > 0 && (fullest == nil || k.fullness() > fullest.fullness()) {
			fullest = k
		}
	}
	if fullest != nil {
		c.dropChunk(fullest)
	}
	return fullest != nil
}

// Alloc borrows from the cache if it must.
func (c *Cache) Alloc(bytes int) (compute.Buffer, error) {
	return borrow(c, bytes, func() (compute.Buffer, error) { return c.Card.Alloc(bytes) })
}

// Load borrows from the cache if it must.
func (c *Cache) Load(m quant.Matrix) (compute.Matrix, error) {
	return borrow(c, len(m.Data), func() (compute.Matrix, error) { return c.Card.Load(m) })
}

// Record borrows from the cache if it must.
func (c *Cache) Record(ops []compute.Op) (compute.Program, error) {
	return borrow(c, 0, func() (compute.Program, error) { return c.Card.Record(ops) })
}

// RecordParts borrows from the cache if it must.
func (c *Cache) RecordParts(parts [][]compute.Op) (compute.Programs, error) {
	return borrow(c, 0, func() (compute.Programs, error) { return c.Card.RecordParts(parts) })
}

// Close releases the card and the CPU.
func (c *Cache) Close() {
	// Copies that failed no longer matter, but none may still be reading the experts.
	_ = c.AwaitAhead()
	c.Card.Close()
	c.helper.cpu.Close()
}
