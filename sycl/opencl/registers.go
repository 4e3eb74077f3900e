package opencl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/natefinch/atomic"

	"arclight/sycl/driver"
)

// The two sizes of a thread's register file. The large one halves the threads, so it pays only where the small one spills.
const (
	small = iota
	large
)

// LargeGRF builds a module for 256 registers, not the default 128. A group must then have at most 256 items.
const LargeGRF = "-cl-intel-256-GRF-per-thread"

// heavyKernels start the names of the kernels that keep tiles, sums or state in registers.
var heavyKernels = []string{
	"matvec", "tile", "matrix", "flash", "attention_split", "index_score", "delta_scan", "delta_window",
	"experts_up", "experts_down", "streams_up", "streams_down",
}

// Heavy reports whether a kernel may be built for 256 registers.
func Heavy(kernel string) bool {
	return slices.ContainsFunc(heavyKernels, func(prefix string) bool { return strings.HasPrefix(kernel, prefix) })
}

// builds is a kernel's module, built for one size of register file or, while they are on trial, for both.
type builds struct {
	programs [2]uintptr
	chosen   int
	// timings has an entry for each shape of launch during a trial, and is nil otherwise.
	timings map[string]*timing
	// pairs counts the times that both builds have run a shape.
	pairs int
	// verdict is the file in which the choice is kept.
	verdict string
}

// timing has the shortest time of each build for launches that differ only in their addresses.
type timing struct {
	best [2]time.Duration
	runs int
}

// trialPairs ends a trial within the first step or two.
const trialPairs = 12

// buildsOf builds a kernel on first use.
func (d *device) buildsOf(kernel string) (*builds, error) {
	if b, ok := d.builds[kernel]; ok {
		return b, nil
	}
	spirv, err := d.modules.SPIRV(kernel)
	if err != nil {
		return nil, err
	}
	b := &builds{}
	switch {
	case ForMatrixUnits(kernel):
		b.chosen = large
		err = d.buildChosen(b, kernel, spirv)
	case !Heavy(kernel) || d.chosen.rank() == cpuRuntime:
		b.programs[small], err = d.program(kernel, spirv, "")
	case d.grf == 0:
		err = d.buildByNeed(b, kernel, spirv)
	default:
		b.chosen = d.grf / 256
		err = d.buildChosen(b, kernel, spirv)
	}
	if err != nil {
		return nil, cmp.Or(err, d.release(d.cl.ReleaseProgram, b.programs[:]))
	}
	d.builds[kernel] = b
	return b, nil
}

func (d *device) buildChosen(b *builds, kernel string, spirv []byte) (err error) {
	b.programs[b.chosen], err = d.program(kernel, spirv, [...]string{large: LargeGRF}[b.chosen])
	return err
}

// buildByNeed follows an earlier trial, or starts one if the kernel spills.
func (d *device) buildByNeed(b *builds, kernel string, spirv []byte) error {
	b.verdict = filepath.Join(d.system.Trials, d.cached(kernel, spirv, "registers"))
	verdict, _ := os.ReadFile(b.verdict) // without one, the trial is held again
	known := slices.Index(verdicts[:], string(verdict))
	b.chosen = max(known, small)
	if err := d.buildChosen(b, kernel, spirv); err != nil || known >= 0 {
		return err
	}
	object, err := d.newKernel(b.programs[small], kernel)
	if err != nil {
		return err
	}
	var spilled uint64
	err = cmp.Or(query(d.cl.GetKernelWorkGroupInfo, &spilled, object, d.chosen.device, kernelSpillBytes), call(d.cl.ReleaseKernel, object))
	if err != nil || spilled == 0 {
		return err
	}
	// Some integrated GPUs have no large file.
	if b.programs[large], err = d.program(kernel, spirv, LargeGRF); err != nil {
		return nil
	}
	// Attention's time follows the context, which its arguments do not show, so a trial would compare unlike launches.
	if strings.HasPrefix(kernel, "flash") {
		b.chosen = large
	} else {
		b.timings = map[string]*timing{}
	}
	return nil
}

var verdicts = [...]string{small: "128", large: "256"}

func (b *builds) timingOf(l driver.Launch) *timing {
	if b.timings == nil {
		return nil
	}
	shape := fmt.Sprint(l.Groups, slices.DeleteFunc(slices.Clone(l.Args), func(arg any) bool {
		_, address := arg.(driver.Address)
		return address
	}))
	if b.timings[shape] == nil {
		b.timings[shape] = &timing{}
	}
	return b.timings[shape]
}

// try runs a launch alone and times it. Kernels add to their outputs and so cannot be repeated: the builds
// take turns at the real work.
func (d *device) try(launch *bound) error {
	b, t := launch.builds, launch.timing
	size := t.runs % 2
	if err := d.Wait(); err != nil {
		return err
	}
	began := time.Now()
	if err := cmp.Or(d.enqueue(launch.kernels[size], &launch.grid), d.Wait()); err != nil {
		return err
	}
	if took := time.Since(began); t.runs < 2 || took < t.best[size] {
		t.best[size] = took
	}
	t.runs++
	if b.pairs += size; b.pairs == trialPairs {
		if b.decide(); !d.system.Rehearsal {
			_ = atomic.WriteFile(b.verdict, strings.NewReader(verdicts[b.chosen])) // an unwritable cache only costs time
		}
	}
	return nil
}

func (b *builds) decide() {
	var gain time.Duration
	for _, t := range b.timings {
		gain += time.Duration(t.runs/2) * (t.best[small] - t.best[large])
	}
	if b.timings = nil; gain > 0 {
		b.chosen = large
	}
}
