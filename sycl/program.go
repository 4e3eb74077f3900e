package sycl

import (
	"cmp"
	"context"
	"slices"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// scratch holds what passes between the launches of one operation. Programs run one at a time, so those
// with like needs share one. It goes with the last of them.
type scratch struct {
	block
	users int
}

const (
	// leastScratch serves all small programs.
	leastScratch = 4 << 20
	// scratchExcess is how many times its need a program may keep from being freed.
	scratchExcess = 4
)

// useScratch returns the smallest scratch that suits a need, or else a new one.
func (d *device) useScratch(bytes int) (*scratch, error) {
	bytes = max(bytes, leastScratch)
	i, _ := slices.BinarySearchFunc(d.scratches, bytes, func(s *scratch, bytes int) int { return s.bytes - bytes })
	if i == len(d.scratches) || d.scratches[i].bytes > scratchExcess*bytes {
		// Needs that creep up must not get a scratch each.
		if i > 0 {
			bytes = max(bytes, min(d.scratches[i-1].bytes*3/2, d.info.LargestAlloc))
		}
		memory, err := d.heap.alloc(bytes)
		if err != nil {
			return nil, err
		}
		d.scratches = slices.Insert(d.scratches, i, &scratch{block: memory})
	}
	d.scratches[i].users++
	return d.scratches[i], nil
}

func (d *device) release(s *scratch) {
	if s.users--; s.users == 0 {
		d.heap.free(&s.block)
		d.scratches = slices.DeleteFunc(d.scratches, func(other *scratch) bool { return other == s })
	}
}

// program is a sequence for each stretch of work after which a run checks its context.
type program struct {
	device    *device
	scratch   *scratch
	stretches []driver.Sequence
	launches  int
}

// unplaced stands for the start of scratch memory until the plan has shown how much it needs. No device has such an
// address: their top seven bits are all zeros or, on an Arc, all ones.
const unplaced driver.Address = 1 << 62

// plan turns each part's ops into launches whose scratch memory is unplaced. A part finds what the earlier ones left there.
func (d *device) plan(parts ...[]compute.Op) (*plan, error) {
	p := &plan{info: d.info, coreBudget: d.coreBudget, books: d.landing.books, partStarts: []int{0}}
	p.reserveStashes(slices.Concat(parts...))
	for i, ops := range parts {
		for len(ops) > 0 {
			ops = ops[p.add(ops):]
		}
		if i == len(parts)-1 {
			p.moveHistory()
		}
		p.partStarts = append(p.partStarts, len(p.stretches))
	}
	return p, p.err
}

func (d *device) Record(ops []compute.Op) (compute.Program, error) {
	programs, err := d.RecordParts([][]compute.Op{ops})
	if err != nil {
		return nil, err
	}
	return programs[0], nil
}

func (d *device) RecordParts(parts [][]compute.Op) (programs compute.Programs, err error) {
	planned, err := d.plan(parts...)
	// Recording takes some of the driver's memory, for which there is room only while the device is within its limit.
	if err := cmp.Or(d.failed, err, d.heap.withinLimit()); err != nil {
		return nil, err
	}
	shared, err := d.useScratch(planned.scratchPeak)
	if err != nil {
		return nil, err
	}
	defer d.release(shared)
	for i, ops := range parts {
		p := &program{device: d, scratch: shared}
		shared.users++
		d.programs[p], programs = struct{}{}, append(programs, p)
		if err := p.record(planned.stretches[planned.partStarts[i]:planned.partStarts[i+1]], slices.ContainsFunc(ops, isPrompts)); err != nil {
			programs.Free()
			return nil, err
		}
	}
	return programs, nil
}

func (p *program) record(stretches [][]driver.Launch, once bool) error {
	d := p.device
	record := d.driver.Record
	if once {
		record = d.driver.List
	}
	for _, launches := range stretches {
		for _, l := range launches {
			for i, arg := range l.Args {
				if address, ok := arg.(driver.Address); ok && address>>57 == unplaced>>57 {
					l.Args[i] = p.scratch.address + address - unplaced
				}
			}
		}
		p.launches += len(launches)
		sequence, err := record(launches)
		if err != nil {
			return err
		}
		p.stretches = append(p.stretches, sequence)
	}
	return d.heap.withinLimit()
}

// isPrompts reports whether an operation marks a prompt's or a picture's program. Those come in every length.
func isPrompts(op compute.Op) bool {
	switch op := op.(type) {
	case compute.Attention:
		return op.Q.Count > compute.MaxWindow
	case compute.DeltaNet:
		return op.QKV.Count > compute.MaxWindow
	case compute.Experts:
		return op.In.Count > compute.MaxWindow
	}
	return false
}

func (p *program) Run(ctx context.Context) error {
	d := p.device
	d.traffic.Launches += p.launches
	for i, sequence := range p.stretches {
		if i > 0 {
			if err := cmp.Or(d.Wait(), ctx.Err()); err != nil {
				return err
			}
		}
		if d.failed != nil || d.note(cmp.Or(d.driver.flush(), sequence.Run())) != nil {
			break
		}
	}
	return d.failed
}

func (p *program) Free() {
	d := p.device
	if _, live := d.programs[p]; !live {
		return
	}
	delete(d.programs, p)
	for _, sequence := range p.stretches {
		_ = d.note(sequence.Free()) // the next call reports it
	}
	p.stretches = nil
	d.release(p.scratch)
}
