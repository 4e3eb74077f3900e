package experts

import (
	"cmp"
	"errors"

	"arclight/engine/compute"
)

// AheadRows is the length from which a step uses nearly every expert. Fetching them all while the layer
// before is computed then beats waiting for the routing.
const AheadRows = 1024

// transit is the slots through which a prompt's experts pass without entering the cache.
type transit struct {
	// With two areas, the next layer's experts land in one while this layer's are read from the other.
	areas   []area
	current int
	// ahead is the layer on its way into the other area.
	ahead *layer
	// places is the layer's table with the transit slots added.
	places []uint64
}

type area struct {
	buffer compute.Buffer
	bytes  int
	// experts[i] is brought by moves[i].
	experts []int
	moves   []compute.Move
}

// Begin prepares for a step of that many rows, borrowing transit slots from the cache if it is a long one.
func (c *Cache) Begin(rows int) error {
	t := &c.transit
	c.trace.endStep(0)
	c.forgetWindow()
	if rows <= swapRows || c.Complete() {
		return nil
	}
	count, bytes, spare := 1, 0, c.room()
	if rows >= AheadRows {
		count = 2
	}
	if len(t.areas) >= count {
		return nil
	}
	for _, k := range c.classes {
		l := k.layers[0]
		// Neighbouring tokens share about half their experts.
		bytes, spare = max(bytes, min(k.experts-len(k.slots), len(l.Host), rows*l.Chosen/2)*k.slotBytes), spare+len(k.slots)*k.slotBytes
	}
	bytes = min(bytes, compute.MaxHostBytes, spare/(2*count))
	for len(t.areas) < count && bytes > 0 {
		buffer, err := c.Alloc(bytes)
		if errors.Is(err, compute.ErrNoMemory) {
			break // the CPU takes what does not fit
		} else if err != nil {
			return err
		}
		t.areas = append(t.areas, area{buffer: buffer, bytes: bytes})
	}
	return nil
}

func (c *Cache) endPrompt() error {
	err := c.land()
	for _, a := range c.transit.areas {
		a.buffer.Free()
	}
	c.transit, c.plan.inputs = transit{}, nil
	c.helper.rest()
	return err
}

// admit gives an expert the area's next slot, if there is one.
func (c *Cache) admit(a *area, l *layer, expert int) bool {
	offset := len(a.moves) * l.class.slotBytes
	if offset+l.class.slotBytes > a.bytes {
		return false
	}
	a.experts = append(a.experts, expert)
	a.moves = append(a.moves, compute.Move{Expert: l.Host[expert], To: c.Address(a.buffer) + uint64(offset)})
	return true
}

func (a *area) empty() { a.experts, a.moves = a.experts[:0], a.moves[:0] }

// stream places a long step's misses in transit, and returns those left to the CPU.
// The card is idle and all copies have landed, so the areas hold nothing that is still needed.
func (c *Cache) stream(l *layer, next *Call) (onCPU []int, err error) {
	t, p := &c.transit, &c.plan
	a := &area{}
	if len(t.areas) > 0 {
		t.current = (t.current + 1) % len(t.areas)
		a = &t.areas[t.current]
	}
	if t.ahead != l {
		a.empty()
	}
	t.ahead = nil
	t.places = append(t.places[:0], l.places...)
	for i, e := range a.experts {
		t.places[e] = a.moves[i].To
	}
	p.findMisses(l, t.places)
	landed, share := len(a.moves), c.costs.linkShare(l, p.misses, p.rows)
	for onCPU = p.misses; share > 0 && c.admit(a, l, onCPU[0]); share-- {
		t.places[onCPU[0]], onCPU = a.moves[len(a.moves)-1].To, onCPU[1:]
	}
	l.stale = true
	err = cmp.Or(c.Fetch(l.Shape, a.moves[landed:]), l.table.Write(0, compute.Bytes(t.places)))
	if err == nil && next != nil && next.In.Count >= AheadRows && len(t.areas) == 2 {
		// The link takes copies in turn, so this layer's must be through before the next one's start.
		if err = c.Wait(); err == nil {
			c.fetchAhead(&t.areas[1-t.current], c.layers[next.Layer])
		}
	}
	return onCPU, err
}

func (c *Cache) fetchAhead(a *area, l *layer) {
	a.empty()
	for e, place := range l.places {
		if place == 0 && !c.admit(a, l, e) {
			break
		}
	}
	c.transit.ahead = l
	c.FetchAhead(l.Shape, a.moves)
}
