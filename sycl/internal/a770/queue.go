package a770

import (
	"slices"
	"time"

	"arclight/sycl/driver"
)

// queue holds its commands back until the host waits for them.
type queue struct {
	commands []func() time.Duration
	// done commands have left the list, and the last unflushed have not been sent to the card.
	done, unflushed int
}

type event struct {
	queue *queue
	after int
}

func (c *Card) queue(handle uintptr) *queue {
	if c.queues[handle] == nil {
		c.queues[handle] = &queue{}
	}
	return c.queues[handle]
}

func (c *Card) enqueue(k *call, command func() time.Duration) uintptr {
	q := c.queue(k.args[0])
	q.commands, q.unflushed = append(q.commands, command), q.unflushed+1
	return 0
}

// Queued counts the commands that wait, and those of them that the card has not been told to start.
func (c *Card) Queued() (commands, unflushed int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, q := range c.queues {
		commands, unflushed = commands+len(q.commands), unflushed+q.unflushed
	}
	return commands, unflushed
}

// Reset makes the next wait fail, with its queue's work undone. Then the card answers as if nothing had happened.
func (c *Card) Reset() { c.reset = true }

func (c *Card) run(k *call, q *queue, until int) uintptr {
	for ; q.done < until && !c.reset; q.done++ {
		k.took += q.commands[0]()
		q.commands = q.commands[1:]
	}
	q.unflushed = min(q.unflushed, len(q.commands))
	if c.reset {
		c.reset, *q = false, queue{done: q.done + len(q.commands)}
		return status(outOfResources)
	}
	return 0
}

func (c *Card) flush(k *call) uintptr {
	c.queue(k.args[0]).unflushed = 0
	return 0
}

func (c *Card) finish(k *call) uintptr {
	q := c.queue(k.args[0])
	return c.run(k, q, q.done+len(q.commands))
}

func (c *Card) mark(k *call) uintptr {
	q := c.queue(k.args[0])
	c.handles++
	c.events[c.handles], *at[uintptr](k.args[3]) = event{q, q.done + len(q.commands)}, c.handles
	return 0
}

func (c *Card) await(k *call) uintptr {
	e, ok := c.events[*at[uintptr](k.args[1])]
	if !ok {
		return status(invalidValue)
	}
	return c.run(k, e.queue, e.after)
}

func (c *Card) releaseEvent(k *call) uintptr {
	delete(c.events, k.args[0])
	return 0
}

func (c *Card) copy(k *call) uintptr {
	return c.enqueue(k, func() time.Duration {
		copy(c.bytes(k.args[2], k.args[4]), c.bytes(k.args[3], k.args[4]))
		return 0
	})
}

func (c *Card) fill(k *call) uintptr {
	pattern := slices.Clone(driver.HostBytes(k.args[2], int(k.args[3])))
	return c.enqueue(k, func() time.Duration {
		repeat(c.bytes(k.args[1], k.args[4]), pattern)
		return 0
	})
}

func repeat(memory, pattern []byte) {
	for done := copy(memory, pattern); done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}
