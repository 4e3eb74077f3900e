package cpu

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"arclight/engine/cpu/kernel"
)

// job is work that splits into independent tasks. It starts when the job before it has ended.
type job struct {
	tasks int
	run   func(w *worker, task int)
}

const (
	// spins is how often a waiting worker looks before it offers its core to others: some tens of microseconds.
	spins = 1000
	// patience outlasts the sampling between two tokens, so that workers sleep only when the engine is idle.
	patience = 3 * time.Millisecond
	// A turn is shorter than a scheduler's time slice, and jobs are short if shortJobs of them fit in one.
	turn      = 700 * time.Microsecond
	shortJobs = 6
)

// stage is a job's serial number, which counts on from one run to the next, with a count of tasks.
type stage uint64

const countBits = 24

func newStage(serial uint64, count int) stage { return stage(serial<<countBits) + stage(count) }
func (s stage) serial() uint64                { return uint64(s >> countBits) }
func (s stage) count() int                    { return int(s & (1<<countBits - 1)) }

// counter has a pair of cache lines to itself.
type counter struct {
	atomic.Uint64
	_ [2*cacheLine - 8]byte
}

// pool runs job lists on its workers and the caller. Each has a range of every job's tasks, so that it reads
// neighbouring weights, and then takes what is left of the others'. Nobody waits for a worker that is not in mid-task.
type pool struct {
	kernels *kernel.Set
	caller  *worker
	wake    chan struct{}
	stopped sync.WaitGroup

	// The current run, whose first job has the serial number `first`. A worker reads these only while it holds a task.
	jobs      []job
	first     uint64
	cancelled <-chan struct{}

	// taken has a stage for each range: how many of its tasks have been taken.
	taken []counter
	_     counter
	// current is the stage in hand, with no tasks between runs. unfinished counts its tasks down.
	current, unfinished counter
}

func newPool(kernels *kernel.Set, threads int) *pool {
	p := &pool{kernels: kernels, caller: newWorker(kernels), wake: make(chan struct{}, threads-1), taken: make([]counter, threads)}
	for i := 1; i < threads; i++ {
		p.stopped.Go(func() { p.serve(newWorker(kernels), i) })
	}
	return p
}

func (p *pool) close() {
	close(p.wake)
	p.stopped.Wait()
}

// start sets the workers going. finish must follow.
func (p *pool) start(ctx context.Context, jobs []job) {
	p.jobs, p.first, p.cancelled = jobs, stage(p.current.Load()).serial()+1, ctx.Done()
	p.begin(p.first)
	for len(p.wake) < cap(p.wake) {
		p.wake <- struct{}{}
	}
}

// finish has the caller join in until the run is done.
func (p *pool) finish() {
	for s := stage(p.current.Load()); s.count() > 0; s = stage(p.current.Load()) {
		p.work(p.caller, 0, s)
		for !p.outlast(s) {
			time.Sleep(patience / 10)
		}
	}
}

func (p *pool) run(ctx context.Context, jobs []job) error {
	p.start(ctx, jobs)
	p.finish()
	return ctx.Err()
}

// begin starts the first job with any tasks from that serial number on, or ends the run.
func (p *pool) begin(serial uint64) {
	tasks := 0
	for ; serial-p.first < uint64(len(p.jobs)); serial++ {
		if tasks = p.jobs[serial-p.first].tasks; tasks > 0 {
			break
		}
	}
	p.unfinished.Store(uint64(tasks))
	p.current.Store(uint64(newStage(serial, tasks)))
}

func (p *pool) serve(w *worker, own int) {
	for range p.wake {
		for {
			s := stage(p.current.Load())
			if p.work(w, own, s); p.outlast(s) {
				continue
			}
			if s.count() == 0 {
				break
			}
			time.Sleep(patience / 10)
		}
	}
}

// work takes tasks of a stage until none is left.
func (p *pool) work(w *worker, own int, s stage) {
	w.beforeJob()
	for i := 0; i < len(p.taken) && stage(p.current.Load()) == s; i++ {
		part, done := (own+i)%len(p.taken), uint64(0)
		for task, ok := p.take(part, s); ok; task, ok = p.take(part, s) {
			p.do(w, s.serial(), task)
			done++
		}
		if done > 0 && p.unfinished.Add(-done) == 0 {
			// A job of one task is not worth handing to another core.
			next := s.serial() + 1
			for ; next-p.first < uint64(len(p.jobs)) && p.jobs[next-p.first].tasks == 1; next++ {
				p.do(w, next, 0)
			}
			p.begin(next)
		}
	}
}

func (p *pool) do(w *worker, serial uint64, task int) {
	select {
	case <-p.cancelled:
	default:
		p.jobs[serial-p.first].run(w, task)
	}
}

// courtesy offers a worker's core to other programs between short jobs. A scheduler would otherwise take it in
// mid-task, and hold up all the workers for a time slice. Among long jobs that does little harm.
type courtesy struct {
	since time.Time
	jobs  int
}

func (c *courtesy) beforeJob() {
	if c.jobs++; time.Since(c.since) < turn {
		return
	}
	if c.jobs >= shortJobs {
		yieldCore()
	}
	*c = courtesy{since: time.Now()}
}

// take claims the next task of one range. The first ranges are the longer ones.
func (p *pool) take(part int, s stage) (task int, ok bool) {
	from, to := ceilDiv(s.count()*part, len(p.taken)), ceilDiv(s.count()*(part+1), len(p.taken))
	for from < to {
		old := p.taken[part].Load()
		taken := max(stage(old), newStage(s.serial(), 0))
		if taken >= newStage(s.serial(), to-from) {
			break
		}
		if p.taken[part].CompareAndSwap(old, uint64(taken+1)) {
			return from + taken.count(), true
		}
	}
	return 0, false
}

// outlast reports whether the stage ended within the pool's patience.
func (p *pool) outlast(s stage) bool {
	for range spins {
		if stage(p.current.Load()) != s {
			return true
		}
		p.kernels.Pause()
	}
	for began := time.Now(); time.Since(began) < patience; yieldCore() {
		if stage(p.current.Load()) != s {
			return true
		}
	}
	return false
}
