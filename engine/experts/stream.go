package experts

import (
	"cmp"
	"errors"
	"time"

	"arclight/engine/compute"
)

// AheadRows is the length from which a step uses nearly every expert. Fetching them all while the layer
// before is computed then beats waiting for the routing.
const AheadRows = 1024

// transit is the slots through which a prompt's experts pass without entering the cache.
type transit struct {
	// With two areas, the next layer's experts land in one while this layer's are read from the other.
	areas          [2]area
	count, current int
	// ahead is the layer on its way into the other area.
	ahead *layer
	// idle is how long the link had nothing to do before the latest layer's routing came.
	idle time.Duration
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

// Begin prepares for a step of that many rows. For a long one it borrows transit slots from the cache, and the card
// must be done with the step before.
func (c *Cache) Begin(rows int) error {
	c.trace.endStep(0)
	c.forgetWindow()
	if rows <= swapRows || c.Complete() {
		return nil
	}
	if err := cmp.Or(c.land(), c.borrowAreas(rows)); err != nil {
		return err
	}
	if rows >= AheadRows {
		c.fetchAhead(c.layers[0], compute.MaxExperts)
	}
	return nil
}

func (c *Cache) borrowAreas(rows int) error {
	t, bytes, spare := &c.transit, 0, c.room()
	for _, k := range c.classes {
		l := k.layers[0]
		// Neighbouring tokens share about half their experts.
		bytes, spare = max(bytes, min(k.experts-len(k.slots), len(l.Host), rows*l.Chosen/2)*k.slotBytes), spare+len(k.slots)*k.slotBytes
	}
	if bytes = min(bytes, compute.MaxHostBytes, spare/(2*len(t.areas))); rows < AheadRows {
		// Some experts go unused, and the CPU takes others.
		bytes = bytes * 2 / 3
	}
	for t.count < len(t.areas) && bytes > 0 {
		buffer, err := c.Alloc(bytes)
		if errors.Is(err, compute.ErrNoMemory) {
			break // the CPU takes what does not fit
		} else if err != nil {
			return err
		}
		t.areas[t.count], t.count = area{buffer: buffer, bytes: bytes}, t.count+1
	}
	return nil
}

func (c *Cache) endPrompt() error {
	err := c.land()
	for _, a := range c.transit.areas[:c.transit.count] {
		a.buffer.Free()
	}
	c.transit = transit{}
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

// area is where the current layer's experts pass.
func (t *transit) area() *area { return &t.areas[t.current] }

// advanceTransit waits for what was fetched ahead for a layer, whose routing has just come. The card is thus done
// with the layer before, and the next layer's copies queue behind this one's, so that the link never idles.
func (c *Cache) advanceTransit(l *layer, next *Call) error {
	t := &c.transit
	if t.idle = time.Since(c.backfill.ended); t.count > 0 {
		t.current = (t.current + 1) % t.count
	}
	if t.ahead != l {
		t.area().empty()
	} else if next != nil && next.In.Count >= AheadRows {
		c.fetchAhead(c.layers[next.Layer], compute.MaxExperts)
		return c.AwaitEarlier()
	}
	err := c.land()
	t.ahead = nil
	return err
}

// stream plans to bring the link's share of a long step's misses into transit, and returns the others.
func (c *Cache) stream(l *layer) (onCPU []int, err error) {
	t, p, a := &c.transit, &c.plan, c.transit.area()
	t.places = append(t.places[:0], l.places...)
	for i, e := range a.experts {
		t.places[e] = a.moves[i].To
	}
	p.findMisses(l, t.places)
	landed, share := len(a.moves), c.costs.linkShare(l, p.misses, p.rows, 1)
	for onCPU = p.misses; share > 0 && c.admit(a, l, onCPU[0]); share-- {
		t.places[onCPU[0]], onCPU = a.moves[len(a.moves)-1].To, onCPU[1:]
	}
	p.moves, l.stale = append(p.moves, a.moves[landed:]...), false
	return onCPU, l.table.Write(0, compute.Bytes(t.places))
}

// guessAhead keeps the link busy between the layers of a step too short to use every expert. It fills only part of
// the time, as its own copies lengthen what is measured.
func (c *Cache) guessAhead(done *layer, next *Call) {
	if t := &c.transit; done != c.layers[0] && t.ahead == nil && next != nil && next.In.Count > swapRows {
		l := c.layers[next.Layer]
		c.fetchAhead(l, int(0.8*t.idle.Seconds()/c.costs.link(l).total/float64(l.Bytes())))
	}
}

// fetchAhead starts the hottest of a layer's missing experts on their way into the other area, if there is one.
func (c *Cache) fetchAhead(l *layer, most int) {
	t := &c.transit
	if t.count < len(t.areas) || most <= 0 {
		return
	}
	a := &t.areas[1-t.current]
	a.empty()
	for _, best := range missing(l) {
		if len(a.moves) == most || !c.admit(a, l, best.expert) {
			break
		}
	}
	t.ahead = l
	c.FetchAhead(l.Shape, a.moves)
}
