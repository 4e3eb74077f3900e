package sycl

import (
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"arclight/engine/compute"
	"arclight/engine/quant"
	"arclight/sycl/driver"
	"arclight/sycl/internal/a770"
	"arclight/sycl/opencl"
)

func openDouble(t testing.TB, card *a770.Card, o Options) rig { return openSystem(t, card.System(), o) }

func openSystem(t testing.TB, system opencl.System, o Options) rig {
	t.Helper()
	d, err := openOn(system, false, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return newRig(t, d.(*device))
}

// onDouble tells the double, whose calls allocate, from the CPU runtime.
func (r rig) onDouble() bool { return r.info.Memory == a770.VRAM }

// The double lets no copy land before it is awaited, fills new memory with NaNs, and keeps memory that is
// reached through a table from kernels that have not asked for it.
func TestCardOnArc(t *testing.T) {
	testCard(t, func(t testing.TB) *device { return openDouble(t, a770.New(t), Options{}).device })
}

// untouched returns weights that take no RAM.
func untouched(t quant.Type, rows, cols int) quant.Matrix {
	return quant.Matrix{Type: t, Rows: rows, Cols: cols, Data: make([]byte, rows*t.Bytes(cols))}
}

// bare returns rows without filling them.
func (r rig) bare(count, width int) compute.Rows {
	b, err := r.Alloc(4 * count * width)
	r.must(err)
	return compute.Rows{Buffer: b, Count: count, Width: width}
}

func (r rig) product(m quant.Matrix, tokens int) compute.Op {
	return compute.Project{In: r.bare(tokens, m.Cols), Products: []compute.Product{{Weights: r.load(m), Out: r.bare(tokens, m.Rows)}}}
}

func TestArcIsNeverAddressedPast4GiB(t *testing.T) {
	card := a770.New(t)
	r := openDouble(t, card, Options{})
	if _, err := r.Alloc(4<<30 + 1); err == nil {
		t.Error("a buffer of over 4 GiB was granted")
	}
	// Each row of one weight is padded to 128 bytes.
	r.must(r.record(r.product(untouched(quant.F32, 34<<20, 1), 1)).Run(t.Context()))
	if r.must(r.Wait()); len(card.Launches) == 0 {
		t.Error("nothing ran")
	}
}

func TestArcNeedsNoDoubles(t *testing.T) {
	for _, name := range must(modules.Kernels()) {
		if a770.NeedsDoubles(must(modules.SPIRV(name))) {
			t.Errorf("%s would not build on an A770", name)
		}
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(packer.Write(slices.Insert(must(modules.SPIRV("arrange")), 20, 17, 0, 2, 0, 10, 0, 0, 0)))
	if err := packer.Close(); err != nil {
		t.Fatal(err)
	}
	withDoubles := driver.Modules{Files: fstest.MapFS{"built/arrange/arrange.spv.gz": {Data: packed.Bytes()}}, Folder: "built"}
	system := a770.New(t).System()
	system.BuildAtOnce = true
	if _, err := opencl.Open(system, withDoubles, opencl.Options{}); err == nil || !strings.Contains(err.Error(), "does not build") {
		t.Errorf("a module with doubles gives %v", err)
	}
}

// fill takes all the memory that the device gives.
func (r rig) fill() {
	for size := 2<<30 - 1<<20; size >= 256<<20; size /= 2 {
		var err error
		for err == nil {
			_, err = r.Alloc(size)
		}
		if !errors.Is(err, compute.ErrNoMemory) {
			r.Fatal(err)
		}
	}
}

func TestArcFreeVRAM(t *testing.T) {
	const mib, usable = 1 << 20, a770.VRAM / 100 * 95
	for _, driver := range []string{"xe", "i915"} {
		for name, c := range map[string]struct {
			others, reported int
			display          bool
			options          Options
			want             int
		}{
			"known":              {5000 * mib, 5000 * mib, true, Options{}, a770.VRAM - (5000+1536)*mib},
			"everything free":    {3000 * mib, 0, true, Options{}, usable - 2560*mib},
			"nothing free":       {3000 * mib, a770.VRAM, true, Options{}, usable - 2560*mib},
			"unknown, no screen": {0, 0, false, Options{}, usable - 1536*mib},
			"own reserve":        {5000 * mib, 5000 * mib, true, Options{Reserve: 300 * mib}, a770.VRAM - 5300*mib},
			"no reserve":         {5000 * mib, 5000 * mib, true, Options{Reserve: -1}, a770.VRAM - 5000*mib},
			"limit":              {1000 * mib, 1000 * mib, true, Options{VRAMLimit: 8192 * mib}, (8192 - 64) * mib},
			"limit above free":   {9000 * mib, 9000 * mib, true, Options{VRAMLimit: 8192 * mib}, a770.VRAM - (9000+1536)*mib},
		} {
			t.Run(driver+"/"+name, func(t *testing.T) {
				card := a770.New(t)
				card.Driver, card.Others, card.Reported, card.Display = driver, c.others, c.reported, c.display
				r := openDouble(t, card, c.options)
				r.fill()
				m := r.Memory()
				if held, _ := card.Granted(); m.Limit > c.want || m.Limit < c.want*99/100 || held != m.Held || held > m.Limit || m.Total != a770.VRAM {
					t.Errorf("%+v with %d bytes granted, want a limit just under %d", m, held, c.want)
				}
			})
		}
	}
}

func TestArcWithNoRoom(t *testing.T) {
	for words, o := range map[string]Options{"raise the limit": {VRAMLimit: 70 << 20}, "lower the reserve": {Reserve: a770.VRAM}} {
		if _, err := openOn(a770.New(t).System(), false, o); !errors.Is(err, compute.ErrNoMemory) || !strings.Contains(err.Error(), words) {
			t.Errorf("%+v gives %v", o, err)
		}
	}
}

// Page tables for pinned memory come out of the limit, which itself stays.
func TestArcDriverShareGrows(t *testing.T) {
	r := openDouble(t, a770.New(t), Options{VRAMLimit: 128 << 20})
	op, before := r.hungry(4096), r.Memory()
	r.record(op)
	var err error
	for err == nil {
		_, err = r.AllocHost(compute.MaxHostBytes)
		if m := r.Memory(); m.Held+m.Driver > 128<<20 || m.Limit != before.Limit {
			t.Fatalf("memory went from %+v to %+v", before, m)
		}
	}
	if _, err := r.Record([]compute.Op{op}); !errors.Is(err, compute.ErrNoMemory) {
		t.Errorf("recording past the limit gives %v", err)
	}
}

func TestArcRefusesBeforeTheLimit(t *testing.T) {
	card := a770.New(t)
	r := openDouble(t, card, Options{})
	op := r.hungry(8 << 20)
	card.DeviceLimit, _ = card.Granted()
	_, allocErr := r.Alloc(8 << 20)
	if _, err := r.Record([]compute.Op{op}); !errors.Is(err, compute.ErrNoMemory) || !errors.Is(allocErr, compute.ErrNoMemory) {
		t.Errorf("the driver's refusals give %v and %v", allocErr, err)
	}
	card.DeviceLimit = 0
	r.must(r.record(op).Run(t.Context()))
	r.must(r.Wait())
}

// A product that takes a minute must not meet the driver's limit for one launch.
func TestArcSlowLayerIsCutUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		card := a770.New(t)
		r := openDouble(t, card, Options{})
		op, groups := r.product(untouched(quant.F16, 8192, 16384), 16384), 0
		planned, err := r.plan([]compute.Op{op})
		r.must(err)
		for _, l := range slices.Concat(planned.stretches...) {
			groups += l.Groups
		}
		card.Took = func(l a770.Launch) time.Duration {
			return time.Minute * time.Duration(l.Groups) / time.Duration(groups)
		}
		began := time.Now()
		r.must(r.record(op).Run(t.Context()))
		if r.must(r.Wait()); time.Since(began).Round(time.Second) != time.Minute {
			t.Errorf("the double's clock moved by %v", time.Since(began))
		}
	})
}

// However long the queue takes, a read returns the result and not what was there before.
func TestArcWaitsNeverGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		card := a770.New(t)
		r := openDouble(t, card, Options{})
		op := compute.Normalize{In: r.rows(1, 64), Norm: r.norm(64), Out: r.rows(1, 64)}
		r.must(r.record(op).Run(t.Context()))
		want := r.read(op.Out)
		card.Took = func(a770.Launch) time.Duration { return a770.JobLimit }
		r.must(op.Out.Buffer.Clear())
		began := time.Now()
		// The read is a launch too.
		r.must(r.record(slices.Repeat([]compute.Op{op}, 719)...).Run(t.Context()))
		if got := r.read(op.Out); !slices.Equal(got, want) || time.Since(began) != time.Hour {
			t.Errorf("after %v on the double's clock, the result is %v", time.Since(began), got)
		}
	})
}

func TestArcLostForGood(t *testing.T) {
	shape := smallExperts
	for _, first := range []string{"Wait", "Read", "Write", "FetchAhead"} {
		t.Run(first, func(t *testing.T) {
			card := a770.New(t)
			r := openDouble(t, card, Options{})
			op, moves := r.hungry(4096), r.moves(shape, r.hostExperts(shape, 2, 0))
			program, large := r.record(op), r.bare(1, ringBytes).Buffer
			calls := map[string]func() error{
				"Wait":       r.Wait,
				"Read":       func() error { return large.Read(0, make([]byte, 4)) },
				"Write":      func() error { return large.Write(0, make([]byte, 2*ringBytes)) },
				"Clear":      large.Clear,
				"CopyFrom":   func() error { return large.CopyFrom(0, large, 4, 4) },
				"Run":        func() error { return program.Run(t.Context()) },
				"Fetch":      func() error { return r.Fetch(shape, moves) },
				"FetchAhead": func() error { return r.fetchAhead(shape, moves) },
				"Alloc":      func() error { _, err := r.Alloc(4); return err },
				"AllocHost":  func() error { _, err := r.AllocHost(4); return err },
				"Load":       func() error { _, err := r.Load(untouched(quant.F32, 4, 32)); return err },
				"Record":     func() error { _, err := r.Record([]compute.Op{op}); return err },
			}
			r.must(r.Wait())
			card.Reset()
			lost := calls[first]()
			if lost == nil || errors.Is(lost, compute.ErrNoMemory) || !strings.Contains(lost.Error(), "has stopped working, so load the model again") {
				t.Fatalf("a reset gives %v", lost)
			}
			for name, call := range calls {
				if err := call(); !errors.Is(err, lost) {
					t.Errorf("%s then gives %v", name, err)
				}
			}
		})
	}
}

// The card must work while the host computes, and nothing but a read may wait for it.
func TestArcStartsWorkAtOnce(t *testing.T) {
	card := a770.New(t)
	r := openDouble(t, card, Options{})
	shape := smallExperts
	experts := r.hostExperts(shape, 6, 6)
	row := r.rows(1, 64)
	program := r.record(compute.Normalize{In: row, Norm: r.norm(64), Out: r.rows(1, 64)})
	moves, beside := r.moves(shape, []compute.Expert{experts[4], experts[0], experts[2]}), r.moves(shape, experts[:2])
	r.must(r.Wait())
	expect := func(after string, want int) {
		t.Helper()
		if commands, unflushed := card.Queued(); commands != want || unflushed > 0 {
			t.Errorf("after %s, %d commands are queued and %d not started, want %d and 0", after, commands, unflushed, want)
		}
	}
	r.must(r.Fetch(shape, moves))
	expect("fetching pinned experts", 1)
	r.must(errors.Join(row.Write(make([]float32, 64)), row.Buffer.Clear(), program.Run(t.Context())))
	expect("a write, a clear and a run", 4)
	r.FetchAhead(shape, beside)
	r.ahead.running.Wait()
	expect("fetching ahead", 6)
}
