package experts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"arclight/engine/compute"
)

// Call is one layer's use of its experts in a step.
type Call struct {
	Layer int
	// In, Choices and Weights follow each other in memory, so that one copy brings them to the host.
	In compute.Rows
	compute.Routing
	// Extra, a buffer of its own, receives the sum of the experts that the CPU computed.
	Extra compute.Rows
}

// NewCall lays out a call for count rows in memory that has width + 2*chosen values for each.
func NewCall(layer int, memory compute.Rows, count, width, chosen int) Call {
	take := memory.Divide(count)
	return Call{Layer: layer, In: take(width), Routing: compute.Routing{Choices: take(chosen), Weights: take(chosen)}}
}

func (call *Call) size() int { return call.In.Count * (call.In.Width + 2*call.Choices.Width) }

// Report is where a call's compute.Route is to leave a copy for the host, or no rows.
func (c *Cache) Report(call *Call) compute.Rows {
	if !usesMailbox(call.In.Count) {
		return compute.Rows{}
	}
	return compute.Rows{Buffer: c.View(c.helper.mailbox.inputs), Count: 1, Width: call.size()}
}

// Collect is what must come between serving a call and reading its Extra.
func (c *Cache) Collect(call *Call) []compute.Op {
	if !usesMailbox(call.In.Count) {
		return nil
	}
	sums := compute.Rows{Buffer: c.View(c.helper.mailbox.sums), Count: call.In.Count, Width: call.In.Width}
	return []compute.Op{compute.Copy{From: sums, To: call.Extra}}
}

// swapRows is the most rows whose misses go into the cache. More would sweep out what the reply needs.
const swapRows = 4 * compute.MaxWindow

// plan is the memory in which a call is worked out.
type plan struct {
	// rows counts the rows that chose each expert.
	rows   []int
	misses []int
	moves  []compute.Move
}

// Serve waits for a call's routing and runs card, the program with its compute.Experts. Missing experts are
// either brought to the card first, or computed by the CPU meanwhile. next is the step's next call, or nil.
func (c *Cache) Serve(ctx context.Context, call, next *Call, card compute.Program) error {
	l, p := c.layers[call.Layer], &c.plan
	inputs, small := call.In.Count*call.In.Width, call.In.Count <= swapRows
	b, err := c.helper.bench(l, call.In.Count)
	if err != nil {
		return err
	}
	host := inPlace[float32](b.inputs.Buffer, call.size())
	c.sendBackfill()
	if usesMailbox(call.In.Count) {
		err = c.Wait()
	} else {
		err = call.Choices.Read(host[inputs:])
	}
	if err != nil {
		return err
	}
	if c.backfill.noteIdle(); !small {
		err = c.advanceTransit(l, next)
	} else if c.backfill.layer == l {
		err = c.land()
	}
	if err != nil {
		return err
	}
	choices := unsafe.Slice((*int32)(unsafe.Pointer(&host[inputs])), call.In.Count*l.Chosen)
	if err := p.count(l, choices); err != nil {
		return err
	}
	latest := choices[max(0, len(choices)-swapRows*l.Chosen):]
	c.trace.add(c, call.Layer, call.In.Count, latest)
	l.note(latest)

	if call.In.Count <= compute.MaxWindow {
		c.countHits(l, choices)
	}

	if small {
		onCPU := c.swap(l)
		if err = c.computeBoth(ctx, l, b, call, card, onCPU); err == nil {
			c.planBackfill(l, onCPU)
		}
		return err
	}
	onCPU, err := c.stream(l)
	if err == nil && len(onCPU) > 0 && !usesMailbox(call.In.Count) {
		err = call.In.Read(host[:inputs])
	}
	if err == nil {
		err = c.computeBoth(ctx, l, b, call, card, onCPU)
	}
	if err == nil {
		c.guessAhead(l, next)
	}
	// The card's table now points into transit.
	l.stale, c.backfill.ended = true, time.Now()
	return err
}

// computeBoth has the card fetch the plan's moves and run, and the CPU compute onCPU.
func (c *Cache) computeBoth(ctx context.Context, l *layer, b *bench, call *Call, card compute.Program, onCPU []int) error {
	p := &c.plan
	// In this order, one launch does all the moves.
	queue := func() error { return cmp.Or(c.landIfDue(), l.sync(), c.Fetch(l.Shape, p.moves), card.Run(ctx)) }
	sums, posted := inPlace[float32](b.out.Buffer, call.In.Count*call.In.Width), usesMailbox(call.In.Count)
	if len(onCPU) == 0 {
		if !posted {
			return cmp.Or(queue(), call.Extra.Buffer.Clear())
		}
		err := queue()
		clear(sums)
		return err
	}
	// The CPU goes first, unless it has to stage the card's experts.
	if !l.pinned {
		if err := queue(); err != nil {
			return err
		}
	}
	began := time.Now()
	running, err := b.start(ctx, l, call.In.Count, onCPU)
	if err != nil {
		return err
	}
	if l.pinned {
		err = queue()
	}
	running.Finish()
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	c.costs.learn(l, onCPU, p.rows, time.Since(began))
	if posted {
		return nil
	}
	return call.Extra.Write(sums)
}

func (c *Cache) countHits(l *layer, choices []int32) {
	l.tried = append(l.tried[:0], choices...)
	for i, e := range choices {
		row := &c.tried[i/l.Chosen]
		if row.uses++; l.places[e] != 0 {
			row.hits++
		}
	}
}

func (p *plan) count(l *layer, choices []int32) error {
	p.rows = slices.Grow(p.rows[:0], len(l.places))[:len(l.places)]
	clear(p.rows)
	for _, e := range choices {
		if e < 0 || int(e) >= len(p.rows) {
			return fmt.Errorf("the card chose expert %d of %d, so its results cannot be trusted; restart Arclight, or choose the CPU", e, len(p.rows))
		}
		p.rows[e]++
	}
	return nil
}

// findMisses lists the chosen experts without a place, those best fetched first: the CPU's time grows with
// an expert's rows while the link's does not, and a hot expert is worth a slot.
func (p *plan) findMisses(l *layer, places []uint64) {
	p.misses, p.moves = p.misses[:0], p.moves[:0]
	for e, rows := range p.rows {
		if rows > 0 && places[e] == 0 {
			p.misses = append(p.misses, e)
		}
	}
	slices.SortFunc(p.misses, func(a, b int) int {
		return cmp.Or(p.rows[b]-p.rows[a], cmp.Compare(l.usage[b].heat(), l.usage[a].heat()), a-b)
	})
}

// missedAgain counts against the CPU that an expert which it computes is still not cached.
const missedAgain = 1.25

// swap plans to bring the link's share of the misses into the cache, and returns the others.
func (c *Cache) swap(l *layer) (onCPU []int) {
	p := &c.plan
	p.findMisses(l, l.places)
	for _, e := range p.misses[:c.costs.linkShare(l, p.misses, p.rows, missedAgain)] {
		victim, _ := l.class.victim(l, p.rows)
		if victim == nil {
			break
		}
		p.moves = append(p.moves, c.occupy(victim, l, e))
	}
	return p.misses[len(p.moves):]
}
