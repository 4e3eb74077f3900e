package sycl

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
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
			testHandOver(t, r)
			testAddingInTheNorm(t, r)
			kernel := fmt.Sprint("matrix_48_xmx", lanes)
			if !slices.ContainsFunc(card.Launches, func(l a770.Launch) bool { return l.Kernel == kernel && l.LargeGRF }) {
				t.Errorf("%s never ran with 256 registers", kernel)
			}
		})
	}
}

// Results that go straight to the next product are rounded as they would be on their way through memory, but for the smallest.
func testHandOver(t *testing.T, r rig) {
	const tokens, cols = 70, 96
	check := func(name string, first compute.Op, mid compute.Rows, kind quant.Type, handed bool) {
		next := r.project(mid, compute.Norm{}, kind, 40)
		next.Tolerant = true
		results := func() ([]float32, int) {
			ops := []compute.Op{first, next}
			r.must(r.record(ops...).Run(t.Context()))
			return r.read(next.Products[0].Out), r.launches(ops)
		}
		want, many := results()
		r.must(mid.Buffer.Clear())
		next.Consumes = true
		got, few := results()
		if few == many-1 != handed {
			t.Errorf("%s into %v: %d launches, and %d without handing over", name, kind, few, many)
		}
		expectClose(t, fmt.Sprint(name, " into ", kind), got, want, 1e-4)
	}
	r.info.Cores = 1
	p := plan{info: r.info}
	for _, kind := range []quant.Type{quant.BF16, quant.Q8_0} {
		for _, bias := range []float32{0, 900_000} {
			first := r.project(r.rows(tokens, cols), r.norm(cols), kind, 160)
			first.Tolerant, first.Products[0].Activation = true, compute.GELUTanh
			first.Products[0].Bias = r.filled(4*160, compute.Bytes([]float32{bias, 0, -bias}))
			check(fmt.Sprint("a product with a bias of ", bias), first, first.Products[0].Out, kind, p.onUnits(tokens))
		}
		attention := r.attention(tokens, 16, 16, 72, 0)
		check("attention", attention, attention.Out, kind, p.onTensorCores(tokens))
	}
}

// A product that adds to rows leaves its sums to the norm that follows, however many groups share out its columns.
func testAddingInTheNorm(t *testing.T, r rig) {
	const tokens, cols, width = 50, 800, 160
	for _, r.info.Cores = range []int{1, 4, 128} {
		for _, kind := range []quant.Type{quant.BF16, quant.Q8_0} {
			first := r.project(r.rows(tokens, cols), compute.Norm{}, kind, width)
			first.Tolerant, first.Products[0].Add, first.Products[0].Bias = true, true, r.random(quant.F32, width)
			sums, norm := first.Products[0].Out, r.norm(width)
			norm.Bias = r.random(quant.F32, width)
			next := r.project(sums, norm, kind, 40)
			next.Tolerant = true
			before := r.read(sums)
			results := func(programs ...compute.Program) (added, out []float32) {
				r.must(sums.Write(before))
				for _, program := range programs {
					r.must(program.Run(t.Context()))
				}
				return r.read(sums), r.read(next.Products[0].Out)
			}
			added, out := results(r.record(first, next))
			wantAdded, wantOut := results(r.record(first), r.record(next))
			name := fmt.Sprint(kind, " on ", r.info.Cores, " cores")
			expectClose(t, name, added, wantAdded, 1e-6)
			expectClose(t, name, out, wantOut, 1e-4)
			if launches := r.launches([]compute.Op{first, next}); r.info.MatrixUnits != "" && launches != 4 {
				t.Errorf("%s takes %d launches, want 4", name, launches)
			}
		}
	}
}

// expectClose allows a share of the largest value.
func expectClose(t *testing.T, name string, got, want []float32, share float64) {
	t.Helper()
	slack := share * float64(max(slices.Max(want), -slices.Min(want)))
	for i := range got {
		if !(math.Abs(float64(got[i]-want[i])) <= slack) {
			t.Fatalf("%s: value %d is %v, want %v", name, i, got[i], want[i])
		}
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
