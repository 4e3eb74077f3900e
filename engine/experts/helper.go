package experts

import (
	"context"
	"unsafe"

	"arclight/engine/compute"
)

// CPU computes the experts that the card lacks.
type CPU interface {
	compute.Device
	compute.Viewer
}

// helper computes experts on the CPU.
type helper struct {
	cpu CPU
	// mailbox is memory that both devices work in, for the inputs and sums of steps under AheadRows.
	mailbox struct{ inputs, sums []byte }
	// window is kept; prompt lasts as long as the prompt.
	window, prompt *bench
}

// bench is the CPU's memory for calls of up to so many rows, and its programs for them.
type bench struct {
	arena       *compute.Arena
	inputs, out compute.Rows
	places      compute.Buffer
	programs    map[job]compute.Program
}

type job struct {
	layer *layer
	rows  int
}

// usesMailbox reports whether a call's rows pass between the devices without the host's asking. Those of a longer
// step are seldom needed, as its experts are on the card before it is routed.
func usesMailbox(rows int) bool { return rows < AheadRows }

func (h *helper) openMailbox(card compute.Card, l *Layer) error {
	inputs, sums := 4*AheadRows*(l.Shape.Width+2*l.Chosen), 4*AheadRows*l.Shape.Width
	memory, err := card.AllocHost(inputs + sums)
	if err == nil {
		h.mailbox.inputs, h.mailbox.sums = memory[:inputs], memory[inputs:]
	}
	return err
}

func (h *helper) rest() {
	if h.prompt != nil {
		h.prompt.arena.Free()
		h.prompt = nil
	}
}

func (h *helper) bench(l *layer, rows int) (*bench, error) {
	b := &h.window
	if rows > compute.MaxWindow {
		if b = &h.prompt; h.prompt != nil && h.prompt.out.Count != rows {
			h.rest()
		}
	}
	if *b == nil {
		arena, rows, width := compute.NewArena(h.cpu), max(rows, compute.MaxWindow), l.Shape.Width
		*b = &bench{arena: arena, places: arena.Alloc(8 * compute.MaxExperts), programs: map[job]compute.Program{}}
		if usesMailbox(rows) {
			(*b).inputs = compute.Rows{Buffer: h.cpu.View(h.mailbox.inputs), Count: rows, Width: width + 2*l.Chosen}
			(*b).out = compute.Rows{Buffer: h.cpu.View(h.mailbox.sums), Count: rows, Width: width}
		} else {
			(*b).inputs, (*b).out = arena.Rows(rows, width+2*l.Chosen), arena.Rows(rows, width)
		}
	}
	return *b, (*b).arena.Err()
}

// inPlace views the first values of a CPU's buffer.
func inPlace[T any](b compute.Buffer, count int) []T {
	memory := b.(compute.Open).Memory()[:count*int(unsafe.Sizeof(*new(T)))]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), count)
}

// start begins on the given experts for the rows in inputs. Once it has finished, out has their weighted sums.
func (b *bench) start(ctx context.Context, l *layer, rows int, experts []int) (compute.Background, error) {
	program := b.programs[job{l, rows}]
	if program == nil {
		own := NewCall(0, b.inputs, rows, l.Shape.Width, l.Chosen)
		program = b.arena.Record([]compute.Op{compute.Experts{
			In: own.In, Routing: own.Routing, Shape: l.Shape, Host: l.Host, Places: b.places, Out: b.out.Slice(0, rows), Replace: true,
		}})
		b.programs[job{l, rows}] = program
	}
	if err := b.arena.Err(); err != nil {
		return nil, err
	}
	chosen := inPlace[uint64](b.places, len(l.Host))
	clear(chosen)
	for _, e := range experts {
		chosen[e] = 1
	}
	running := program.(compute.Background)
	running.Start(ctx)
	return running, nil
}
