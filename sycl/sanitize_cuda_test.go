//go:build cuda

package sycl

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/sycl/cuda"
	"arclight/sycl/driver"
)

var everyShape = flag.Bool("every-shape", false, "launch each kernel on all the suite's shapes and replays, not on a few for each weight type")

// otherShapes leaves each type one shape of Project's.
var otherShapes = regexp.MustCompile(` (3|5|6|19|131|259|1003)x\d+$`)

// TestEveryKernelIsLaunched is what 'make sanitize' watches. A sanitizer makes launches slow, so this goes through the
// conformance suite's programs and runs only those that bring something new. TestCUDA checks the values.
func TestEveryKernelIsLaunched(t *testing.T) {
	launchEveryKernel(t, func(units ...string) (driver.Driver, error) { return cuda.Open(modules, units...) })
}

func launchEveryKernel(t *testing.T, open func(units ...string) (driver.Driver, error)) {
	seen, launches := map[string]bool{}, map[string]int{}
	var kernels []string
	// An H100 has faster instructions for products, so it would never run those of other cards.
	for pass, units := range [][]string{{driver.WarpGroups, driver.TensorCores}, {driver.TensorCores}} {
		d := must(newDevice("cuda", counted{must(open(units...)), launches}, Options{})).(*device)
		d.heap.chunkBytes = 0 // with an allocation for each buffer, a memory checker sees overruns
		s := &sparing{device: d, seen: seen}
		t.Run(d.info.MatrixUnits, func(t *testing.T) { computetest.Run(unchecked{t, s, pass > 0}, s) })
		if err := d.Wait(); err != nil {
			t.Fatal(err)
		}
		d.Close()
		targets := map[string][]string{driver.WarpGroups: {"sm_90a"}, driver.TensorCores: {"sm_80"}}[d.info.MatrixUnits]
		for _, entry := range regexp.MustCompile(`\.entry (\w+)\(`).FindAllSubmatch(slices.Concat(must(modules.PTX(append(targets, "sm_75")...))...), -1) {
			kernels = append(kernels, string(entry[1]))
		}
	}
	t.Logf("launches of %d kernels: %v", len(launches), launches)
	t.Run("NoneIsLeftOut", func(t *testing.T) {
		for _, name := range kernels {
			if launches[name] == 0 {
				t.Errorf("%s was never launched", name)
			}
		}
	})
}

// unchecked lets a case go on past wrong values, as most of its programs do not run.
type unchecked struct {
	*testing.T
	device       *sparing
	productsOnly bool
}

func (unchecked) Fatalf(string, ...any) {}

func (t unchecked) Run(name string, test func(unchecked)) bool {
	if t.productsOnly && isGroupWithoutProducts(t.T, name) || !*everyShape && otherShapes.MatchString(name) {
		return true
	}
	return t.T.Run(name, func(sub *testing.T) {
		s := t.device
		// The cases of Buffer try the kernel that copies. The others would launch it 30,000 times.
		if s.topic = strings.SplitN(sub.Name(), "/", 3)[2]; !strings.HasPrefix(s.topic, "Buffer") {
			s.staging.queue = s.driver
		}
		test(unchecked{sub, s, t.productsOnly})
	})
}

// sparing plans each program for few and many cores, with and without matrix units, and keeps the plans that
// have a launch which the current case has not seen.
type sparing struct {
	*device
	topic string
	seen  map[string]bool
}

func (s *sparing) Record(ops []compute.Op) (compute.Program, error) {
	defer func(info driver.Info) { s.info = info }(s.info)
	p := &plans{}
	for _, s.info.MatrixUnits = range []string{s.info.MatrixUnits, ""} {
		for _, s.info.Cores = range []int{1, 128} {
			planned, err := s.plan(ops)
			if err != nil {
				return nil, err
			}
			before := len(s.seen)
			for _, l := range slices.Concat(planned.stretches...) {
				if !*everyShape {
					l.Groups = 0
				}
				s.seen[fmt.Sprint(s.topic, l.Kernel, l.Groups)] = true
			}
			if len(s.seen) > before {
				p.kept = append(p.kept, must(s.device.Record(ops)))
			}
		}
	}
	return p, nil
}

// plans are one program's.
type plans struct {
	kept []compute.Program
	runs int
}

func (p *plans) Run(ctx context.Context) (err error) {
	if p.runs++; *everyShape || p.runs%3 == 1 {
		for _, program := range p.kept {
			err = cmp.Or(err, program.Run(ctx))
		}
	}
	return err
}

func (p *plans) Free() {
	for _, program := range p.kept {
		program.Free()
	}
}

// counted counts each kernel's launches as they are made. It makes no graphs, as most programs here run once.
type counted struct {
	driver.Driver
	launches map[string]int
}

func (c counted) Record(launches []driver.Launch) (driver.Sequence, error) { return c.List(launches) }

func (c counted) List(launches []driver.Launch) (driver.Sequence, error) {
	s, err := c.Driver.List(launches)
	return countedSequence{s, func() {
		for _, l := range launches {
			c.launches[l.Kernel]++
		}
	}}, err
}

func (c counted) Kernel(name string) (driver.Kernel, error) {
	k, err := c.Driver.Kernel(name)
	return countedKernel{k, func() { c.launches[name]++ }}, err
}

type countedSequence struct {
	driver.Sequence
	count func()
}

func (s countedSequence) Run() error {
	s.count()
	return s.Sequence.Run()
}

type countedKernel struct {
	driver.Kernel
	count func()
}

func (k countedKernel) Run(groups int, addresses []driver.Address, integers []int32) error {
	k.count()
	return k.Kernel.Run(groups, addresses, integers)
}
