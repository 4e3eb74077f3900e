package sycl

import (
	"context"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// scratch holds what passes between the launches of one operation. Programs run one at a time, so they
// share it. When one needs more, the older block lasts as long as the programs bound to it.
type scratch struct {
	block
	users int
}

func (d *device) reserveScratch(bytes int) error {
	if d.scratch != nil {
		if bytes <= d.scratch.bytes {
			return nil
		}
		bytes = max(bytes, min(d.scratch.bytes*3/2, d.info.LargestAlloc))
	}
	memory, err := d.heap.alloc(bytes)
	if err != nil {
		return err
	}
	if d.scratch != nil {
		d.release(d.scratch)
	}
	d.scratch = &scratch{memory, 1}
	return nil
}

func (d *device) release(s *scratch) {
	if s.users--; s.users == 0 {
		d.note(d.heap.free(&s.block))
	}
}

// program is a sequence for each stretch of work after which a run checks its context.
type program struct {
	device    *device
	scratch   *scratch
	stretches []driver.Sequence
}

// plan turns ops into launches, with scratch memory large enough for them.
func (d *device) plan(ops []compute.Op) (*plan, error) {
	for {
		p := &plan{info: d.info, coreBudget: d.coreBudget}
		if d.scratch != nil {
			p.scratch = d.scratch.extent
		}
		for _, op := range ops {
			p.add(op)
		}
		if p.err != nil || d.scratch != nil && p.scratchPeak <= p.scratch.bytes {
			return p, p.err
		}
		if err := d.reserveScratch(p.scratchPeak); err != nil {
			return nil, err
		}
	}
}

func (d *device) Record(ops []compute.Op) (compute.Program, error) {
	planned, err := d.plan(ops)
	if err != nil {
		return nil, err
	}
	p := &program{device: d, scratch: d.scratch}
	p.scratch.users++
	d.programs[p] = struct{}{}
	for _, launches := range planned.stretches {
		sequence, err := d.driver.Record(launches)
		if err != nil {
			p.Free()
			return nil, err
		}
		p.stretches = append(p.stretches, sequence)
	}
	return p, nil
}

func (p *program) Run(ctx context.Context) error {
	for i, sequence := range p.stretches {
		if i > 0 {
			if err := p.device.Wait(); err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		if err := sequence.Run(); err != nil {
			return err
		}
	}
	return nil
}

func (p *program) Free() {
	d := p.device
	if _, live := d.programs[p]; !live {
		return
	}
	delete(d.programs, p)
	for _, sequence := range p.stretches {
		d.note(sequence.Free())
	}
	p.stretches = nil
	d.release(p.scratch)
}
