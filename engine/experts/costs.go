package experts

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"arclight/engine/compute"
)

// costs holds the measured speeds by which misses are shared out, in seconds for each byte.
type costs struct {
	// staged and direct are the link's, from the mapped file and from the driver's host memory.
	staged, direct link
	// cpu is for one row. It is kept for each size of expert, as types differ much in speed.
	cpu map[*class]float64
	// card is for computing an expert that is in its slot.
	card float64
}

// link has the time until a byte has landed, and the part of it that the CPU spends on staging it.
type link struct{ total, host float64 }

// rowShare is what each further row costs the CPU, relative to the first.
const rowShare = 0.25

func (c *costs) link(l *layer) link {
	if l.pinned {
		return c.direct
	}
	return c.staged
}

func work(experts, rows []int) (total float64) {
	for _, e := range experts {
		total += 1 + rowShare*float64(rows[e]-1)
	}
	return total
}

// linkShare is how many of the first misses to fetch, so that the card and the CPU finish soonest. The card
// computes its experts only once the link has brought them. The CPU's time counts cpuFactor times.
func (c *costs) linkShare(l *layer, misses, rows []int, cpuFactor float64) (share int) {
	link, cpu, left := c.link(l), cpuFactor*c.cpu[l.class], work(misses, rows)
	card := 0.0
	for _, count := range rows {
		if count > 0 {
			card += c.card
		}
	}
	best := max(card, left*cpu)
	for i := range misses {
		left -= work(misses[i:i+1], rows)
		if took := max(float64(i+1)*link.total+card, float64(i+1)*link.host+left*cpu); took < best {
			best, share = took, i+1
		}
	}
	return share
}

// learn follows the CPU's speed, which varies with what else the PC does. One slow call counts for little.
func (c *costs) learn(l *layer, experts, rows []int, took time.Duration) {
	old := c.cpu[l.class]
	c.cpu[l.class] += (min(2*old, took.Seconds()/work(experts, rows)/float64(l.Bytes())) - old) / 16
}

// probeExperts of a layer are timed at once: a usual number of misses.
const probeExperts = 4

// Calibrate times the card, the link and the CPU. It must come before the first call is served, and after Pin.
func (c *Cache) Calibrate(ctx context.Context) error {
	c.costs = costs{cpu: map[*class]float64{}}
	if err := c.timeCard(ctx, c.layers[0]); err != nil {
		return err
	}
	for _, l := range c.layers {
		link := &c.costs.staged
		if l.pinned {
			link = &c.costs.direct
		}
		if link.total == 0 {
			if err := c.timeLink(l, link); err != nil {
				return err
			}
		}
		if c.costs.cpu[l.class] == 0 {
			if err := c.timeCPU(ctx, l); err != nil {
				return err
			}
		}
	}
	return nil
}

// probe returns the least time for each byte over a few tries, each on other experts so that no cache helps.
func probe(l *layer, try func(experts []int) (time.Duration, error)) (float64, error) {
	best, experts := math.Inf(1), make([]int, min(probeExperts, l.Chosen))
	for round := range 4 {
		for i := range experts {
			experts[i] = (round*len(experts) + i) % len(l.Host)
		}
		took, err := try(experts)
		if err != nil {
			return 0, err
		}
		best = min(best, max(took, time.Microsecond).Seconds()/float64(len(experts)*l.Bytes()))
	}
	return best, nil
}

func (c *Cache) timeLink(l *layer, link *link) error {
	buffer, err := c.Alloc(probeExperts * l.class.slotBytes)
	if err != nil {
		return err
	}
	defer buffer.Free()
	hostShare := 1.0
	if l.pinned {
		hostShare = 0 // nothing is staged
	}
	link.total, err = probe(l, func(experts []int) (time.Duration, error) {
		var moves []compute.Move
		for i, e := range experts {
			moves = append(moves, compute.Move{Expert: l.Host[e], To: c.Address(buffer) + uint64(i*l.class.slotBytes)})
		}
		began := time.Now()
		err := c.Fetch(l.Shape, moves)
		queued := time.Since(began)
		err = cmp.Or(err, c.Wait())
		took := max(time.Since(began), time.Microsecond)
		hostShare = min(hostShare, queued.Seconds()/took.Seconds())
		return took, err
	})
	link.host = hostShare * link.total
	return err
}

// timeCard runs one token's experts several times over, which hides the wait at the end.
func (c *Cache) timeCard(ctx context.Context, l *layer) error {
	const times = 8
	arena := compute.NewArena(c)
	defer arena.Free()
	call := NewCall(0, arena.Rows(1, l.Shape.Width+2*l.Chosen), 1, l.Shape.Width, l.Chosen)
	// Slots of zeros take as long as any.
	slots, table := arena.Alloc(l.Chosen*l.class.slotBytes), arena.Alloc(8*len(l.Host))
	op := compute.Experts{In: call.In, Routing: call.Routing, Shape: l.Shape, Host: l.Host, Places: table, Out: arena.Rows(1, l.Shape.Width)}
	program := arena.Record(slices.Repeat([]compute.Op{op}, times))
	if err := arena.Err(); err != nil {
		return err
	}
	choices, places := make([]int32, l.Chosen), make([]uint64, l.Chosen)
	for i := range choices {
		choices[i], places[i] = int32(i), c.Address(slots)+uint64(i*l.class.slotBytes)
	}
	err := cmp.Or(call.Choices.Buffer.Write(4*call.Choices.Offset, compute.Bytes(choices)), table.Write(0, compute.Bytes(places)))
	best := math.Inf(1)
	for try := 0; try < 3 && err == nil; try++ {
		began := time.Now()
		err = cmp.Or(program.Run(ctx), c.Wait())
		best = min(best, time.Since(began).Seconds())
	}
	c.costs.card = best / float64(times*l.Chosen*l.Bytes())
	return err
}

func (c *Cache) timeCPU(ctx context.Context, l *layer) error {
	b, err := c.helper.bench(l, 1)
	if err != nil {
		return err
	}
	inputs := inPlace[int32](b.inputs.Buffer, l.Shape.Width+2*l.Chosen)
	clear(inputs)
	choices := inputs[l.Shape.Width:][:l.Chosen]
	c.costs.cpu[l.class], err = probe(l, func(experts []int) (time.Duration, error) {
		for i := range choices {
			choices[i] = int32((experts[0] + i) % len(l.Host))
		}
		began := time.Now()
		running, err := b.start(ctx, l, 1, experts)
		if err != nil {
			return 0, err
		}
		running.Finish()
		return time.Since(began), ctx.Err()
	})
	return err
}
