package sycl

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"arclight/sycl/internal/a770"
	"arclight/sycl/opencl"
)

// deltaSteps runs a DeltaNet, whose scan is heavy and whose other kernels are not, and returns its last output.
func (r rig) deltaSteps(steps int) []float32 {
	op := r.deltaNet(32, 1, 1)
	program := r.record(op)
	for range steps {
		r.must(program.Run(r.Context()))
	}
	return r.read(op.Out)
}

// largeLaunches spells out which of the scan's launches had 256 registers.
func largeLaunches(t *testing.T, card *a770.Card) string {
	var sizes strings.Builder
	for _, l := range card.Launches {
		if strings.HasPrefix(l.Kernel, "delta_scan") {
			sizes.WriteString(map[bool]string{false: "s", true: "L"}[l.LargeGRF])
		} else if l.LargeGRF {
			t.Errorf("%s is light, yet has 256 registers", l.Kernel)
		}
	}
	return sizes.String()
}

func TestGRF(t *testing.T) {
	const steps = 30
	all := func(size string, n int) string { return strings.Repeat(size, n) }
	var want []float32
	for _, c := range []struct {
		name        string
		grf, spills int
		largeTakes  time.Duration
		first, next string
	}{
		{"128", 128, 512, 1, all("s", steps), all("s", steps)},
		{"256", 256, 0, 3, all("L", steps), all("L", steps)},
		{"no spills", 0, 0, 1, all("s", steps), all("s", steps)},
		{"spills cost more", 0, 512, 1, all("sL", 12) + all("L", 6), all("L", steps)},
		{"threads matter more", 0, 512, 3, all("sL", 12) + all("s", 6), all("s", steps)},
	} {
		t.Run(c.name, func(t *testing.T) {
			trials := t.TempDir()
			for _, sizes := range []string{c.first, c.next} {
				synctest.Test(t, func(t *testing.T) {
					card := a770.New(t)
					card.Spills, card.Took = c.spills, func(l a770.Launch) time.Duration {
						return map[bool]time.Duration{false: 2, true: c.largeTakes}[l.LargeGRF] * time.Millisecond
					}
					system := card.System()
					system.Trials = trials
					got := openSystem(t, system, Options{GRF: c.grf}).deltaSteps(steps)
					if want == nil {
						want = got
					}
					if used := largeLaunches(t, card); used != sizes || !slices.Equal(got, want) {
						t.Errorf("the launches were %s, want %s and the same results", used, sizes)
					}
				})
			}
		})
	}
	if _, err := OpenSYCL(true, Options{GRF: 192}); err == nil || !strings.Contains(err.Error(), "auto, 128 or 256") {
		t.Errorf("a GRF of 192 gives %v", err)
	}
}

func TestAttentionTakesTheLargeGRFOnlyIfItSpills(t *testing.T) {
	for _, spills := range []int{0, 512} {
		card := a770.New(t)
		card.Spills = spills
		r := openSystem(t, card.System(), Options{})
		r.info.Cores = 1
		op := r.attention(20, 1, 1, 72, 0)
		r.must(r.record(op, op).Run(t.Context()))
		r.must(r.Wait())
		flashes := slices.DeleteFunc(card.Launches, func(l a770.Launch) bool { return l.Kernel != "flash_96" })
		if len(flashes) != 2 || slices.ContainsFunc(flashes, func(l a770.Launch) bool { return l.LargeGRF != (spills > 0) }) {
			t.Errorf("with %d bytes spilled, the launches were %+v", spills, flashes)
		}
	}
}

func TestHeavyKernelsSuitTheLargeGRF(t *testing.T) {
	const modeLocalSize, mostItems = 17, 256
	for _, name := range must(modules.Kernels()) {
		spirv, fits := must(modules.SPIRV(name)), false
		for items := uint32(16); items <= mostItems; items += 16 {
			fits = fits || hasInstruction(spirv, opExecutionMode, modeLocalSize, items, 1, 1)
		}
		if opencl.Heavy(name) && !fits {
			t.Errorf("a group of %s has over %d items", name, mostItems)
		}
	}
	for _, name := range []string{"delta_scan", "flash_64"} {
		if info, _ := compileForA770(t, must(modules.SPIRV(name)), opencl.LargeGRF); !regexp.MustCompile(`grf_count: +256`).MatchString(info) {
			t.Errorf("%s does not get 256 registers", name)
		}
	}
}
