package app

import (
	"os"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"arclight/engine/compute"
	"arclight/engine/experts"
)

// ExpertMap tells which experts are hot, and which are on the card.
type ExpertMap = experts.Map

// ExpertCell is one expert in the map.
type ExpertCell = experts.Cell

// Gauges are the model's memory at one moment.
type Gauges struct {
	// VRAM is the bytes held on the card, of VRAMTotal. Both are 0 on the CPU.
	VRAM, VRAMTotal int
	// RAM is the process's resident bytes, mapped weights included.
	RAM int
	// Experts is nil without an expert cache. It must not be changed.
	Experts *ExpertMap
	// Routed grows with the routing that HitRates works from.
	Routed int
	// Busy says that a reply is under way.
	Busy bool

	read time.Time
}

// gaugePeriod is how often a busy assistant reads its gauges.
const gaugePeriod = 200 * time.Millisecond

// Gauges returns the latest reading. It never waits for a reply.
func (a *Assistant) Gauges() Gauges {
	g := *a.gauges.Load()
	// A reading that the system refuses stays 0.
	if info, err := (&process.Process{Pid: int32(os.Getpid())}).MemoryInfo(); err == nil {
		g.RAM = int(info.RSS)
	}
	return g
}

// Watch has f called after each reading, on the goroutine that does the work. There is one watcher, or with nil none.
func (a *Assistant) Watch(f func()) { a.watcher.Store(&f) }

// readGauges needs the lock, as a device serves one goroutine.
func (a *Assistant) readGauges(busy bool) {
	g := &Gauges{Busy: busy, Routed: a.routing.Calls(), read: time.Now()}
	if card, ok := a.device.(compute.Card); ok {
		memory := card.Memory()
		g.VRAM, g.VRAMTotal = memory.Held+memory.Driver, memory.Total
	}
	if a.engine.Experts != nil {
		g.Experts = a.engine.Experts.Map()
	}
	a.gauges.Store(g)
	if f := a.watcher.Load(); f != nil && *f != nil {
		(*f)()
	}
}

// gauged keeps the gauges fresh while a reply is written, and adds its counters to each event.
func (a *Assistant) gauged(notify reporter, speed *Speed) reporter {
	return func(e Event) {
		if last := a.gauges.Load(); !last.Busy || time.Since(last.read) >= gaugePeriod {
			a.readGauges(true)
		}
		e.Speed = *speed
		notify.send(e)
	}
}
