package cpu

import (
	"fmt"
	"runtime"
	"testing"

	"arclight/engine/compute/computetest"
	"arclight/engine/cpu/kernel"
)

func TestConformance(t *testing.T) {
	// Odd thread counts split the work in ways that the machine's own count may not.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for i, kernels := range kernel.Available() {
		counts := []int{2}
		if i == 0 {
			counts = []int{1, 2, 5}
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
