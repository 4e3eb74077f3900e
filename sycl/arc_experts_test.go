package sycl

import (
	"errors"
	"math"
	"slices"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/cpu"
	"arclight/engine/experts"
	"arclight/engine/quant"
	"arclight/sycl/internal/a770"
)

var smallExperts = compute.ExpertShape{Gate: quant.Q8_0, Up: quant.Q8_0, Down: quant.Q8_0, Width: 64, Inner: 32}

// mixture is layers of experts behind the real cache.
type mixture struct {
	rig
	cache  *experts.Cache
	layers []experts.Layer
}

func (r rig) mixture(shape compute.ExpertShape, layers ...[]compute.Expert) *mixture {
	m := &mixture{rig: r, cache: experts.New(r.device, cpu.New(1))}
	r.Cleanup(m.cache.Close)
	for _, host := range layers {
		m.layers = append(m.layers, experts.Layer{Shape: shape, Host: host, Chosen: 2, Evict: func([]byte) {}})
	}
	r.must(m.cache.Attach(m.layers))
	return m
}

// step serves every layer for random rows and choices, and compares the sums with the CPU's. It returns the
// most launches that a layer took.
func (m *mixture) step(rows int) (launches int) {
	onCard, host := compute.NewArena(m.cache), cpu.New(1)
	defer host.Close()
	defer onCard.Free()
	m.must(m.cache.Begin(rows))
	for i, l := range m.layers {
		width := l.Shape.Width
		inputs := make([]float32, rows*(width+2*l.Chosen))
		for j := range inputs {
			inputs[j] = float32(m.rng.NormFloat64())
		}
		for row := range rows {
			for j, e := range m.rng.Perm(len(l.Host))[:l.Chosen] {
				inputs[rows*width+row*l.Chosen+j] = math.Float32frombits(uint32(e))
			}
		}
		record := func(arena *compute.Arena, places compute.Buffer) (experts.Call, compute.Rows, compute.Program) {
			call, out := experts.NewCall(i, compute.Rows{Buffer: arena.Floats(inputs)}, rows, width, l.Chosen), arena.Rows(rows, width)
			call.Extra = arena.Rows(rows, width)
			program := arena.Record([]compute.Op{compute.Experts{In: call.In, Routing: call.Routing, Shape: l.Shape, Host: l.Host, Places: places, Out: out}})
			m.must(arena.Err())
			return call, out, program
		}
		_, exact, whole := record(compute.NewArena(host), nil)
		call, out, program := record(onCard, m.cache.Places(i))
		var next *experts.Call
		if i+1 < len(m.layers) {
			next = &experts.Call{Layer: i + 1, In: call.In}
		}
		if report := m.cache.Report(&call); report.Buffer != nil {
			m.must(report.Buffer.CopyFrom(0, call.In.Buffer, 0, 4*report.Width))
		}
		collect := onCard.Record(m.cache.Collect(&call))
		m.must(errors.Join(whole.Run(m.Context()), m.Wait()))
		before := m.Traffic().Launches
		m.must(errors.Join(m.cache.Serve(m.Context(), &call, next, program), collect.Run(m.Context())))
		launches = max(launches, m.Traffic().Launches-before)
		want, extra := m.read(exact), m.read(call.Extra)
		largest := float64(slices.Max(want))
		for j, got := range m.read(out) {
			// The devices round their activations to bytes, and not always alike.
			if !(math.Abs(float64(got+extra[j]-want[j])) < largest/50) {
				m.Fatalf("%d rows, layer %d, value %d: got %v + %v, want %v", rows, i, j, got, extra[j], want[j])
			}
		}
	}
	return launches
}

func TestMissesCostALayerTwoLaunches(t *testing.T) {
	r := openDouble(t, a770.New(t), Options{})
	shape := compute.ExpertShape{Gate: quant.Q8_0, Up: quant.Q8_0, Down: quant.Q8_0, Width: 512, Inner: 256}
	m := r.mixture(shape, r.hostExperts(shape, 12, 0), r.hostExperts(shape, 12, 0), r.hostExperts(shape, 12, 0))
	r.must(errors.Join(m.cache.Pin(t.Context(), math.MaxInt, func(float64) {}), m.cache.Calibrate(t.Context()), m.cache.Resize(12)))
	// Recorded by themselves, the experts also round their input.
	const own = 3
	for range 8 {
		if launches := m.step(2); launches > own+2 {
			t.Errorf("a layer's experts took %d launches", launches)
		}
	}
}

// The double holds each copy back until it is awaited, and grants host memory for none, one or all of the layers.
func TestArcSlotsAreUsedOnlyOnceFilled(t *testing.T) {
	const count = 12
	for name, pinned := range map[string]int{"mapped": 0, "refused midway": 1, "pinned": 3} {
		t.Run(name, func(t *testing.T) {
			card := a770.New(t)
			r := openDouble(t, card, Options{})
			m := r.mixture(smallExperts, r.hostExperts(smallExperts, count, 0), r.hostExperts(smallExperts, count, 0), r.hostExperts(smallExperts, count, 0))
			_, before := card.Granted()
			card.HostLimit = before + pinned*count*m.layers[0].Bytes()
			r.must(m.cache.Pin(t.Context(), math.MaxInt, func(float64) {}))
			if _, host := card.Granted(); host != card.HostLimit {
				t.Errorf("%d bytes are pinned, want %d", host, card.HostLimit)
			}
			r.must(m.cache.Calibrate(t.Context()))
			for _, slots := range []int{count, 0, 3 * count} {
				r.must(m.cache.Resize(slots))
				for _, rows := range []int{1, 4, 40, experts.AheadRows} {
					m.step(rows)
				}
				r.must(m.cache.Refill())
				m.step(2)
			}
		})
	}
}

// A layer of over 3 GiB must be asked for in pieces. The double grants only the first, which keeps the test small.
func TestArcPinsInPieces(t *testing.T) {
	card := a770.New(t)
	r := openDouble(t, card, Options{})
	if _, err := r.AllocHost(compute.MaxHostBytes + 1); !errors.Is(err, compute.ErrNoMemory) {
		t.Errorf("too large a piece gives %v", err)
	}
	shape := compute.ExpertShape{Gate: quant.Q8_0, Up: quant.Q8_0, Down: quant.Q8_0, Width: 2048, Inner: 512}
	m := r.mixture(shape, slices.Repeat(r.hostExperts(shape, 1, 0), 970))
	card.HostLimit = compute.MaxHostBytes * 3 / 2
	r.must(m.cache.Pin(t.Context(), math.MaxInt, func(float64) {}))
	if _, host := card.Granted(); host < compute.MaxHostBytes {
		t.Errorf("only %d bytes of a layer of over 3 GiB are pinned", host)
	}
}
