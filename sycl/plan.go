package sycl

import (
	"fmt"
	"slices"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

const (
	// groupThreads is the `threads` of most kernels.
	groupThreads = 128
	// coreBudget is the floating-point operations that a launch, or a stretch of them, gives each core.
	// That is some tens of milliseconds on a GPU: far from the driver's time limit, and quick to cancel.
	coreBudget = 4 << 30
	// groupsPerCore is how many groups it takes to keep a core busy.
	groupsPerCore = 4
)

const null driver.Address = 0

// plan turns operations into launches. The arguments of each are the fields of its struct in kernels/, in order.
type plan struct {
	info                     driver.Info
	coreBudget               int
	scratchUsed, scratchPeak int
	books                    driver.Address
	stretches                [][]driver.Launch
	// partStarts has the first stretch of each part so far, and then that of the next.
	partStarts []int
	// rounded has the bytes of windows that earlier operations left in the first scratchKept bytes.
	rounded     map[compute.Rows]prepared
	scratchKept int
	// The first scratchReserved bytes are the stashes.
	scratchReserved int
	stashes         [2]driver.Address
	unmoved         *unmoved
	// work is the cost of the last stretch so far.
	work int
	// err is the first fault found in the operations.
	err error
}

// add plans the first of ops, with any after it that share its launches, and returns how many that is.
func (p *plan) add(ops []compute.Op) int {
	switch ops[0].(type) {
	case compute.Project, compute.GatedProject, compute.Route, compute.Experts:
	default: // the others do not say what they overwrite
		clear(p.rounded)
	}
	if len(p.rounded) == 0 {
		p.scratchKept = p.scratchReserved
	}
	p.scratchUsed = p.scratchKept
	if count := p.addChain(ops); count > 0 {
		return count
	}
	switch op := ops[0].(type) {
	case compute.Normalize:
		p.normalize(op, 1)
	case compute.Project:
		p.project(op)
	case compute.GatedProject:
		if shared, routed := sharedExpertIn(ops); shared != nil {
			p.experts(routed, shared)
			return 3
		}
		p.gatedProject(op)
	case compute.Attention:
		p.attention(op, halved{})
	case compute.DeltaNet:
		p.deltaNet(op)
	case compute.AddToStreams:
		if read, ok := opAt[compute.ReadStreams](ops, 1); ok && read.Streams == op.Streams && read.Out.Width == op.In.Width && readsInTwo(read) {
			p.readWindow(op, read)
			return 2
		}
		return p.addToStreams(op, ops[1:])
	case compute.ReadStreams:
		p.readStreams(op)
	case compute.NGramGate:
		p.nGramGate(op)
	case compute.Route:
		p.route(op)
	case compute.Experts:
		p.experts(op, nil)
	case compute.Copy:
		p.copy(op)
	case compute.Likeliest:
		p.likeliest(op)
	default:
		p.require(false, "has no kernel for %T", op)
	}
	return 1
}

// opAt returns operation i if there is one of that type.
func opAt[T compute.Op](ops []compute.Op, i int) (op T, ok bool) {
	if i < len(ops) {
		op, ok = ops[i].(T)
	}
	return op, ok
}

// require notes a fault unless ok, and reports whether planning can go on.
func (p *plan) require(ok bool, format string, args ...any) bool {
	if !ok && p.err == nil {
		p.err = fmt.Errorf("the GPU device "+format, args...)
	}
	return p.err == nil
}

// temporary returns scratch memory that lasts for the current operation.
func (p *plan) temporary(bytes int) driver.Address {
	address := unplaced.Plus(p.scratchUsed)
	p.scratchUsed += roundUp(bytes, blockAlignment)
	p.scratchPeak = max(p.scratchPeak, p.scratchUsed)
	return address
}

// bytes returns the address of part of a buffer, and null for no buffer.
func (p *plan) bytes(b compute.Buffer, offset, bytes int) driver.Address {
	if b == nil {
		return 0
	}
	address, err := b.(*buffer).at(offset, bytes)
	p.require(err == nil, "was given too small a buffer: %w", err)
	return address
}

func (p *plan) floats(b compute.Buffer, count int) driver.Address { return p.bytes(b, 0, 4*count) }

// rows returns the address of r, which must have this shape.
func (p *plan) rows(r compute.Rows, count, width int) driver.Address {
	p.require(r.Buffer != nil && count > 0 && width > 0 && r.Count == count && r.Width == width,
		"was given %d rows of %d values where %d rows of %d belong", r.Count, r.Width, count, width)
	return p.bytes(r.Buffer, 4*r.Offset, 4*count*width)
}

// optional is rows, or null for none.
func (p *plan) optional(r compute.Rows, count, width int) driver.Address {
	if r.Buffer == nil {
		return null
	}
	return p.rows(r, count, width)
}

// launch flattens lists among args, and gives integers and flags the kernels' width.
func launch(kernel string, groups int, args ...any) driver.Launch {
	l := driver.Launch{Kernel: kernel, Groups: groups, Args: make([]any, 0, len(args))}
	for _, arg := range args {
		switch v := arg.(type) {
		case []any:
			l.Args = append(l.Args, launch(kernel, groups, v...).Args...)
		case int:
			l.Args = append(l.Args, int32(v))
		case bool:
			var flag int32
			if v {
				flag = 1
			}
			l.Args = append(l.Args, flag)
		default:
			l.Args = append(l.Args, v)
		}
	}
	return l
}

func (p *plan) queue(work int, l driver.Launch) {
	if len(p.stretches) == p.partStarts[len(p.partStarts)-1] || p.work > 0 && p.work+work > p.coreBudget*p.info.Cores {
		p.stretches, p.work = append(p.stretches, nil), 0
	}
	last := &p.stretches[len(p.stretches)-1]
	*last, p.work = append(*last, l), p.work+work
}

// light queues a kernel whose time is negligible or bounded by one pass over memory.
func (p *plan) light(kernel string, groups int, args ...any) {
	p.queue(0, launch(kernel, groups, args...))
}

// heavy queues a kernel that ends with a `first_group` field, in as many launches as keep each within the budget.
func (p *plan) heavy(kernel string, groups, workPerGroup int, args ...any) {
	most := p.info.Cores * max(p.coreBudget/workPerGroup, groupsPerCore)
	step := pieces(groups, pieces(groups, most))
	for first := 0; first < groups; first += step {
		n := min(step, groups-first)
		p.queue(n*workPerGroup, launch(kernel, n, append(slices.Clip(args), first)...))
	}
}

func (p *plan) copy(op compute.Copy) {
	rows, width := op.From.Count, op.From.Width
	p.light("copy", pieces(rows*width, copyWords), p.rows(op.To, rows, width), p.rows(op.From, rows, width), rows*width)
}

// teams is how many teams make a group of groupThreads.
func (p *plan) teams() int { return groupThreads / p.info.Lanes }
