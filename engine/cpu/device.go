// Package cpu runs compute's operations on the processor's cores, with weights used where they are mapped.
package cpu

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
	"arclight/internal/pages"
)

// Device is the processor as a compute.Device.
type Device struct {
	pool    *pool
	threads int
	// shared passes data between the jobs of one operation.
	shared []float32
	// wary counts down the layers of experts since one was found on disk.
	wary int
}

// Processors is how many threads this process may run at once.
var Processors = runtime.GOMAXPROCS(0)

// New starts a device with that many threads, or with 0 one for each physical core.
func New(threads int) *Device { return newDevice(kernel.Available()[0], Threads(threads)) }

// Threads is how many a device starts when it is asked for that many.
func Threads(threads int) int {
	if threads <= 0 {
		threads = Processors
		if cores := cpuid.CPU.PhysicalCores; cores > 0 && cpuid.CPU.ThreadsPerCore > 1 {
			threads = cores
		}
	}
	// More workers than processors would only wait for each other.
	return min(threads, Processors)
}

func newDevice(kernels *kernel.Set, threads int) *Device {
	// Spinning workers would leave Go's scheduler no place for other goroutines, such as the window's.
	if wanted := threads + 2; runtime.GOMAXPROCS(0) < wanted {
		runtime.GOMAXPROCS(wanted)
	}
	return &Device{pool: newPool(kernels, threads), threads: threads}
}

// Kind is "cpu".
func (*Device) Kind() string { return "cpu" }

// Name gives the processor, its kernels and the number of threads.
func (d *Device) Name() string {
	return strings.TrimSpace(fmt.Sprintf("%s (%s, %d threads)", cpuid.CPU.BrandName, d.pool.kernels.Name, d.threads))
}

// Alloc returns ordinary memory.
func (*Device) Alloc(bytes int) (compute.Buffer, error) {
	return &buffer{data: aligned[byte](bytes)}, nil
}

// View implements compute.Viewer. Kernels read whole vectors, so a cache line's capacity must follow the memory.
func (*Device) View(memory []byte) compute.Buffer { return &buffer{data: memory} }

type matrix struct{ quant.Matrix }

func (m matrix) Top(rows int) compute.Matrix { return matrix{m.Slice(0, rows)} }

func (matrix) Free() {}

// Load uses the weights in place. It touches each page, so that the disk is read now and not in mid-reply.
func (*Device) Load(m quant.Matrix) (compute.Matrix, error) {
	pages.Read(m.Data)
	return matrix{m}, nil
}

// Record turns ops into a job list.
func (d *Device) Record(ops []compute.Op) (compute.Program, error) {
	p := &program{device: d}
	for _, op := range ops {
		p.sharedUsed = 0
		switch op := op.(type) {
		case compute.Normalize:
			p.normalize(op)
		case compute.Project:
			p.project(op)
		case compute.GatedProject:
			p.gatedProject(op)
		case compute.Attention:
			p.attention(op)
		case compute.DeltaNet:
			p.deltaNet(op)
		case compute.AddToStreams:
			p.addToStreams(op)
		case compute.ReadStreams:
			p.readStreams(op)
		case compute.NGramGate:
			p.nGramGate(op)
		case compute.Route:
			p.route(op)
		case compute.Experts:
			p.experts(op)
		case compute.Likeliest:
			p.likeliest(op)
		default:
			return nil, fmt.Errorf("the CPU has no kernel for %T", op)
		}
	}
	return p, nil
}

// Wait has nothing to wait for, as Run returns when its work is done.
func (*Device) Wait() error { return nil }

// Close stops the workers.
func (d *Device) Close() { d.pool.close() }

type program struct {
	device *Device
	jobs   []job
	// sharedUsed is how much of the device's shared memory the operation being recorded has taken.
	sharedUsed int
}

func (p *program) Run(ctx context.Context) error { return p.device.pool.run(ctx, p.jobs) }

// Start and Finish implement compute.Background.
func (p *program) Start(ctx context.Context) { p.device.pool.start(ctx, p.jobs) }
func (p *program) Finish()                   { p.device.pool.finish() }

func (*program) Free() {}

func (p *program) add(tasks int, run func(w *worker, task int)) {
	p.jobs = append(p.jobs, job{tasks, run})
}

// eachRow adds a job that shares out rows, in a few runs for each thread.
func (p *program) eachRow(rows int, run func(w *worker, row int)) {
	tasks := min(rows, 4*p.device.threads)
	p.add(tasks, func(w *worker, task int) {
		for row, end := share(rows, tasks, task); row < end; row++ {
			run(w, row)
		}
	})
}

// shared returns n more values that are the current operation's alone while it runs.
func (p *program) shared(n int) []float32 {
	from := p.sharedUsed
	p.sharedUsed += wholeLines(n)
	if d := p.device; len(d.shared) < p.sharedUsed {
		d.shared = aligned[float32](p.sharedUsed)
	}
	return p.device.shared[from:][:n]
}

func (p *program) sharedRows(count, width int) rows {
	return rows{p.shared(count * width), count, width}
}

// share returns one of `parts` nearly equal ranges of n items.
func share(n, parts, part int) (from, to int) { return n * part / parts, n * (part + 1) / parts }

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
