package experts

import (
	"context"
	"slices"
	"time"

	"arclight/engine/compute"
)

// HitRates serves the trace again for a cache of each size, by the cache's own rules and at the speeds that it
// measured, and returns the hit rates. They are nil if no reply is in the trace.
func (t *Trace) HitRates(ctx context.Context, sizes []int) ([]float64, error) {
	t.mu.Lock()
	spans, cut := slices.Clone(t.spans), t.cut
	t.mu.Unlock()
	if len(spans) == 0 || len(sizes) == 0 {
		return nil, nil
	}
	// Heat depends on the routing alone, so the shadows share it.
	heat := make([][]usage, len(spans[0].layers))
	for i, l := range spans[0].layers {
		heat[i] = slices.Clone(l.usage)
	}
	shadows := make([]*Cache, len(sizes))
	for i, slots := range sizes {
		var err error
		if shadows[i], err = spans[len(spans)-1].shadow(heat, slots); err != nil {
			return nil, err
		}
	}
	for i, s := range spans {
		// What the cache held in mid-trace is a guess, so the first span then only warms the shadows up.
		if err := s.replay(ctx, shadows, i > 0 || !cut); err != nil {
			return nil, err
		}
	}
	if shadows[0].uses == 0 {
		return nil, nil
	}
	rates := make([]float64, len(sizes))
	for i, c := range shadows {
		rates[i] = float64(c.hits) / float64(c.uses)
	}
	return rates, nil
}

// nowhere and noTable stand in for the card, as a shadow moves no bytes.
type (
	nowhere struct{ compute.Card }
	noTable struct{ compute.Buffer }
)

func (nowhere) Fetch(compute.ExpertShape, []compute.Move) error { return nil }
func (noTable) Write(int, []byte) error                         { return nil }

// shadow returns a cache that only keeps the books, filled with the hottest experts.
func (s span) shadow(heat [][]usage, slots int) (*Cache, error) {
	c := &Cache{Card: nowhere{}, costs: costs{staged: s.staged, direct: s.direct, cpu: map[*class]float64{}}}
	for i, traced := range s.layers {
		if traced.class == len(c.classes) {
			c.classes = append(c.classes, &class{})
		}
		k, count := c.classes[traced.class], len(heat[i])
		l := &layer{Layer: Layer{Chosen: traced.chosen}, class: k, places: make([]uint64, count), table: noTable{}, pinned: traced.pinned, usage: heat[i]}
		if len(k.layers) > 0 && len(k.layers[0].Host) == count {
			l.Host = k.layers[0].Host
		} else {
			l.Host = make([]compute.Expert, count)
			l.Host[0].Gate = make([]byte, traced.bytes)
		}
		k.layers, k.experts, c.costs.cpu[k] = append(k.layers, l), k.experts+count, traced.cpu
		c.layers, c.all = append(c.layers, l), c.all+count
	}
	c.wanted = min(slots, c.all)
	for i, k := range c.classes {
		for address := range c.share(i) {
			k.slots = append(k.slots, slot{address: 1 + uint64(address)})
		}
		if err := c.fillEmptySlots(k); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (s span) replay(ctx context.Context, shadows []*Cache, counted bool) error {
	first := shadows[0]
	var choices []int32
	for calls := s.calls; len(calls) > 0 && ctx.Err() == nil; {
		index, rows := int(calls[0]), int(calls[1])
		count := min(rows, swapRows) * first.layers[index].Chosen
		choices = choices[:0]
		for _, e := range calls[callHeader:][:count] {
			choices = append(choices, int32(e))
		}
		calls = calls[callHeader+count:]
		if first.layers[index].note(choices); rows > swapRows {
			continue
		}
		if err := first.plan.count(first.layers[index], choices); err != nil {
			return err
		}
		for _, c := range shadows {
			l := c.layers[index]
			c.plan.rows = first.plan.rows
			onCPU, err := c.swap(l, counted && rows <= compute.MaxWindow)
			if err != nil {
				return err
			}
			c.costs.earn(c.costs.cpuTime(l, onCPU, c.plan.rows))
		}
	}
	return ctx.Err()
}

func (c *costs) cpuTime(l *layer, experts, rows []int) time.Duration {
	return time.Duration(work(experts, rows) * float64(l.Bytes()) * c.cpu[l.class] * float64(time.Second))
}
