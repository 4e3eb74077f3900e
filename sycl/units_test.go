package sycl

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"arclight/engine/compute/computetest"
	"arclight/sycl/internal/a770"
	"arclight/sycl/opencl"
)

// openWithUnits opens a double on which a launch for matrix units takes unitsTake, and a plain product a millisecond.
// It reports whether the former was made.
func openWithUnits(t *testing.T, card *a770.Card, trials string, unitsTake time.Duration, o Options) (r rig, tried bool) {
	whole := trialShape
	defer func() { trialShape, card.Took = whole, nil }()
	trialShape.tokens, trialShape.rows, trialShape.cols = 64, 256, 128
	card.Took = func(l a770.Launch) time.Duration {
		if opencl.ForMatrixUnits(l.Kernel) {
			tried = true
			return unitsTake
		}
		if opencl.Heavy(l.Kernel) {
			return time.Millisecond
		}
		return 0
	}
	system := card.System()
	system.Trials = trials
	r = openSystem(t, system, o)
	return r, tried
}

// productsOnly leaves out the groups of the conformance suite that multiply by no weights, and any cases that are slow.
type productsOnly struct {
	*testing.T
	slow *regexp.Regexp
}

func isGroupWithoutProducts(parent *testing.T, name string) bool {
	return strings.Count(parent.Name(), "/") == 1 && !slices.Contains([]string{"Project", "GatedProject", "ReadStreams", "Experts"}, name)
}

func (t productsOnly) Run(name string, test func(productsOnly)) bool {
	if isGroupWithoutProducts(t.T, name) || t.slow != nil && t.slow.MatchString(name) {
		return true
	}
	return t.T.Run(name, func(sub *testing.T) { test(productsOnly{sub, t.slow}) })
}

// slowInSoftware still leaves every type some shapes, of which Q8_0 keeps all.
var slowInSoftware = regexp.MustCompile(`^(I|Q[2-6]|B?F16).* (5|6|131|259|1003)x|of 1023|^2 of 3 \{I`)

// The modules that a card would get are linked with a `dpas` in software.
func TestXMX(t *testing.T) {
	for _, lanes := range []int{8, 16} {
		t.Run(fmt.Sprint(lanes), func(t *testing.T) {
			card, trials := a770.New(t), t.TempDir()
			card.MatrixLanes = lanes
			synctest.Test(t, func(t *testing.T) { openWithUnits(t, card, trials, 0, Options{}) })
			r, _ := openWithUnits(t, card, trials, 0, Options{})
			card.Launches = nil
			computetest.Run(productsOnly{t, slowInSoftware}, r.device)
			kernel := fmt.Sprint("matrix_48_xmx", lanes)
			if !slices.ContainsFunc(card.Launches, func(l a770.Launch) bool { return l.Kernel == kernel && l.LargeGRF }) {
				t.Errorf("%s never ran with 256 registers", kernel)
			}
		})
	}
}

func TestXMXIsUsedOnlyIfItPassesItsCheck(t *testing.T) {
	for _, c := range []struct {
		name           string
		faulty, broken bool
		takes          time.Duration
		options        Options
		tried, used    bool
		verdicts       int
	}{
		{name: "faster", tried: true, used: true, verdicts: 1},
		{name: "slower", takes: time.Second, tried: true, verdicts: 1},
		{name: "wrong", faulty: true, tried: true, verdicts: 1},
		{name: "does not build", broken: true, verdicts: 1},
		{name: "turned off", options: Options{NoMatrixUnits: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			trials := t.TempDir()
			for _, wantTried := range []bool{c.tried, false} {
				synctest.Test(t, func(t *testing.T) {
					card := a770.New(t)
					card.MatrixLanes, card.FaultyMatrixUnits, card.BrokenMatrixCompiler = 8, c.faulty, c.broken
					r, tried := openWithUnits(t, card, trials, c.takes, c.options)
					if used := r.info.MatrixUnits != ""; tried != wantTried || used != c.used || len(r.programs) > 0 {
						t.Errorf("tried %v and used %v, want %v and %v; %d programs are left", tried, used, wantTried, c.used, len(r.programs))
					}
				})
			}
			if files := must(os.ReadDir(trials)); len(files) != c.verdicts {
				t.Errorf("%d verdicts were kept, want %d", len(files), c.verdicts)
			}
		})
	}
}
