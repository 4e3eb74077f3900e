package cpu

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"arclight/engine/cpu/kernel"
)

func TestPoolRunsEachTaskOnceAndJobsInOrder(t *testing.T) {
	p, rng := newPool(kernel.Available()[0], 4), rand.New(rand.NewPCG(2, 2))
	defer p.close()
	for range 300 {
		jobs := make([]job, rng.IntN(12))
		counts := make([][]int, len(jobs))
		for j := range jobs {
			counts[j] = make([]int, 1+rng.IntN(7))
			jobs[j] = job{len(counts[j]), func(_ *worker, task int) {
				if j > 0 && slices.Min(counts[j-1]) == 0 {
					t.Errorf("job %d began before job %d had ended", j, j-1)
				}
				counts[j][task]++
			}}
		}
		if err := p.run(t.Context(), jobs); err != nil {
			t.Fatal(err)
		}
		for j, c := range counts {
			if slices.Min(c) != 1 || slices.Max(c) != 1 {
				t.Fatalf("the tasks of job %d ran %v times", j, c)
			}
		}
	}
}

func TestPoolStopsWhenCancelled(t *testing.T) {
	p := newPool(kernel.Available()[0], 2)
	defer p.close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var ran atomic.Int32
	counting := job{10, func(*worker, int) { ran.Add(1) }}
	err := p.run(ctx, []job{counting, {1, func(*worker, int) { cancel() }}, counting})
	if !errors.Is(err, context.Canceled) || ran.Load() != 10 {
		t.Fatalf("got %v after %d tasks, want a cancellation after 10", err, ran.Load())
	}
	if err := p.run(t.Context(), []job{counting}); err != nil || ran.Load() != 20 {
		t.Fatalf("the next run gave %v and %d tasks in all", err, ran.Load())
	}
}
