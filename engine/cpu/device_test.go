package cpu

import (
	"fmt"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

func TestRunsAllocateNothing(t *testing.T) {
	f := newBench(t)
	for name, record := range map[string]func(count int) compute.Program{
		"experts": f.mixture(quant.IQ2S, quant.Q2_0, benchChosen+2), "streams": f.readStreams, "attention": f.sparseAttention,
	} {
		for _, count := range []int{1, 3, 12} {
			program, ctx := record(count), t.Context()
			// An average under one leaves room for each worker's scratch to grow once.
			if n := testing.AllocsPerRun(8, func() { f.Fail(program.Run(ctx)) }); n > 0 || f.Err() != nil {
				t.Errorf("%s, %d rows: %v allocations a run, error %v", name, count, n, f.Err())
			}
		}
	}
}

func TestConformance(t *testing.T) {
	// Odd thread counts split the work in ways that the machine's own count may not.
	for i, kernels := range kernel.Available() {
		counts := []int{2}
		if i == 0 {
			counts = []int{1, 5}
		}
		for _, threads := range counts {
			t.Run(fmt.Sprintf("%s/%d", kernels.Name, threads), func(t *testing.T) {
				device := newDevice(kernels, threads)
				defer device.Close()
				computetest.Run(t, device)
			})
		}
	}
}
