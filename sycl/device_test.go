package sycl

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

func openSYCL(t testing.TB) *device {
	t.Helper()
	d, err := OpenSYCL(true, Options{})
	if err != nil {
		t.Fatalf("these tests need Intel's CPU OpenCL runtime, which `make test` installs and selects: %v", err)
	}
	t.Cleanup(d.Close)
	return d.(*device)
}

func TestSYCL(t *testing.T) { testDevice(t, openSYCL) }

func BenchmarkSYCL(b *testing.B) { benchmarkDevice(b, openSYCL(b)) }

func testDevice(t *testing.T, open func(testing.TB) *device) {
	// The number of cores decides between tiles and windows, and how finely attention is split.
	t.Run("ConformanceOnOneCore", func(t *testing.T) {
		d := open(t)
		d.info.Cores = 1
		d.heap.chunkBytes = 0 // with an allocation for each buffer, a memory checker sees overruns
		computetest.Run(t, d)
	})
	t.Run("ConformanceOnManyCores", func(t *testing.T) {
		d := open(t)
		d.info.Cores = 128
		computetest.Run(t, d)
	})
	t.Run("ConformanceWithoutMatrixUnits", func(t *testing.T) {
		if d := open(t); d.info.MatrixUnits != "" {
			d.info.Cores, d.info.MatrixUnits = 1, ""
			computetest.Run(t, d)
		}
	})
	for name, test := range map[string]func(*testing.T, rig){
		"SplitWork":     testSplitWork,
		"Cancel":        testCancel,
		"Step":          testStep,
		"Threads":       testThreads,
		"Refusals":      testRefusals,
		"EarlyClose":    testEarlyClose,
		"LongContext":   eachWay(testLongContext),
		"FlashLaunches": testFlashLaunches,
		"FlashScratch":  testFlashScratch,
		"Sharing":       testSharing,
		"HandOver":      testHandOver,
		"AddingInNorm":  testAddingInTheNorm,
		"SparsePrompt":  eachWay(testSparsePrompt),
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, open(t))) })
	}
}

// Matrices cut by rows, and launches cut by groups, must give exactly what whole ones give.
func testSplitWork(t *testing.T, r rig) {
	const rows, cols = 1001, 512
	r.info.Cores = 1
	whole := r.info
	results := func(kind quant.Type, tokens int) (values []float32, launches int) {
		r.rng = rand.New(rand.NewPCG(3, 4))
		in, attention := r.rows(tokens, cols), r.attention(tokens, 4, 2, 64, 90)
		project := r.project(in, r.norm(cols), kind, rows)
		project.Products[0].Bias = r.random(quant.F32, rows)
		gated := compute.GatedProject{In: in, Gate: project.Products[0].Weights, Up: r.load(r.weights(kind, rows, cols)), Out: r.rows(tokens, rows)}
		ops := []compute.Op{project, gated, attention}
		r.must(r.record(ops...).Run(t.Context()))
		return slices.Concat(r.read(project.Products[0].Out), r.read(gated.Out), r.read(attention.Out)), r.launches(ops)
	}
	for _, kind := range []quant.Type{quant.F16, quant.Q6K} {
		for _, tokens := range []int{1, 70} {
			want, few := results(kind, tokens)
			r.info.LargestAlloc, r.coreBudget = 80_000, 1
			got, many := results(kind, tokens)
			r.info, r.coreBudget = whole, coreBudget
			if many <= few || !slices.Equal(got, want) {
				t.Errorf("%v, %d tokens: %d launches should be more than %d and give the same values", kind, tokens, many, few)
			}
		}
	}
}

func testCancel(t *testing.T, r rig) {
	r.coreBudget = 1
	first, last := r.project(r.rows(64, 64), compute.Norm{}, quant.F16, 64), r.project(r.rows(64, 64), compute.Norm{}, quant.F16, 64)
	before := r.read(last.Products[0].Out)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.record(first, last).Run(ctx); !errors.Is(err, context.Canceled) || !slices.Equal(before, r.read(last.Products[0].Out)) {
		t.Errorf("a long run went on after its context ended, and returned %v", err)
	}
}

func testStep(t *testing.T, r rig) {
	for _, window := range []int{1, compute.MaxWindow} {
		delta, attention := r.layers(quant.Q4K, window, 64, 8)
		if d, a := r.launches(delta), r.launches(attention); d != 9 || a != 10 {
			t.Errorf("a DeltaNet layer takes %d launches and an attention layer %d, but the manual says 9 and 10", d, a)
		}
		step, row, values := r.record(slices.Concat(delta, attention)...), r.rows(1, 64), make([]float32, 64)
		allocations := testing.AllocsPerRun(5, func() {
			if err := errors.Join(row.Write(values), step.Run(t.Context()), row.Read(values)); err != nil {
				t.Fatal(err)
			}
		})
		// The race detector makes sync.Pool, which every driver call uses, drop items at random.
		if allocations > 0 && !racing() {
			t.Errorf("a step allocates %v times", allocations)
		}
	}
}

func racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func testThreads(t *testing.T, r rig) {
	op := r.project(r.rows(1, 256), compute.Norm{}, quant.Q8_0, 64)
	r.must(r.record(op).Run(t.Context()))
	want, got := r.read(op.Products[0].Out), make([]float32, 64)
	var program compute.Program
	for _, step := range []func() error{
		op.Products[0].Out.Buffer.Clear,
		func() (err error) { program, err = r.Record([]compute.Op{op}); return err },
		func() error { return program.Run(t.Context()) },
		func() error { return op.Products[0].Out.Read(got) },
	} {
		done := make(chan error)
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends and the next step gets another
			done <- step()
		}()
		r.must(<-done)
	}
	if !slices.Equal(got, want) {
		t.Error("the results depend on the calling thread")
	}
}

func testRefusals(t *testing.T, r rig) {
	expect := func(err error, words string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one sentence with %q", err, words)
		}
	}
	record := func(op compute.Op) error { _, err := r.Record([]compute.Op{op}); return err }
	small := r.rows(2, 32)
	expect(small.Write(make([]float32, 65)), "260 bytes at offset 0 do not fit a buffer of 256")
	expect(record(compute.Normalize{In: small, Out: small.Slice(1, 3)}), "too small a buffer")
	expect(record(r.attention(1, 2, 1, 100, 8)), "not 100")
	narrow := r.project(r.rows(2, 64), compute.Norm{}, quant.F16, 8)
	narrow.In = small
	expect(record(narrow), "rows of 32 values for a matrix of 64 columns")
	_, err := r.Load(quant.Matrix{Type: quant.Q4K, Rows: 2, Cols: 256, Data: make([]byte, 287)})
	expect(err, "287 bytes")
	_, err = r.Alloc(largestAlloc + 1)
	expect(err, "a buffer of 2049 MiB")
	r.heap.limit = r.heap.held + 100<<20
	_, err = r.Alloc(101 << 20)
	if expect(err, "101 MiB more needed"); !errors.Is(err, compute.ErrNoMemory) {
		t.Errorf("%v is not ErrNoMemory", err)
	}
	r.must(r.record(r.project(small, compute.Norm{}, quant.F16, 8)).Run(t.Context()))
	r.must(r.Wait())
}

// The rig then frees everything, and closes the device, a second time.
func testEarlyClose(t *testing.T, r rig) {
	r.must(r.record(r.project(r.rows(1, 256), compute.Norm{}, quant.Q8_0, 64)).Run(t.Context()))
	r.Close()
	if r.failed != nil || r.heap.held != 0 || len(r.programs) != 0 {
		t.Errorf("closing left %d bytes and %d programs, with error %v", r.heap.held, len(r.programs), r.failed)
	}
}

// eachWay runs a test of attention with the plain kernels, and on any matrix units, which round queries and weights to float16.
func eachWay(test func(t *testing.T, r rig, slack float32)) func(*testing.T, rig) {
	return func(t *testing.T, r rig) {
		if r.info.MatrixUnits != "" {
			test(t, r, 1.0/1024)
		}
		r.info.MatrixUnits = ""
		test(t, r, 1e-5)
	}
}

// At a length where each split is as long as it may be, decoding must agree with the prompt kernel.
func testLongContext(t *testing.T, r rig, slack float32) {
	const rows, cells = compute.MaxWindow + 1, 33 * longestSplit
	r.info.Cores = 1
	prompt := r.attention(rows, 4, 1, 64, cells)
	step := prompt
	step.Q, step.K, step.V = prompt.Q.Slice(rows-1, rows), prompt.K.Slice(rows-1, rows), prompt.V.Slice(rows-1, rows)
	step.Turns, step.Out, step.Start = prompt.Turns.Slice(rows-1, rows), r.rows(1, 256), r.filled(4, compute.Bytes([]int32{cells - 1}))
	r.must(r.record(prompt, step).Run(t.Context()))
	want := r.read(prompt.Out.Slice(rows-1, rows))
	for i, got := range r.read(step.Out) {
		if difference := got - want[i]; !(difference < slack && difference > -slack) {
			t.Fatalf("value %d: decoding gives %v and the prompt kernel %v", i, got, want[i])
		}
	}
}
