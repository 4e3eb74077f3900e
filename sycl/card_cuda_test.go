//go:build cuda

package sycl

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

func TestCardOnCUDA(t *testing.T) { testCard(t, openCUDA) }

func BenchmarkLinkOnCUDA(b *testing.B) { benchmarkLink(b, openCUDA(b)) }

// The other programs are this one again, whose contexts come at about the same time.
func TestTheShareLeavesOutAProgramThatStartsMeanwhile(t *testing.T) {
	alone := openCUDA(t)
	want := alone.driver.Share()
	alone.Close()
	others := make([]*exec.Cmd, 3)
	for i := range others {
		others[i] = exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^TestCardOnCUDA$/LongWrite")
		if err := others[i].Start(); err != nil {
			t.Fatal(err)
		}
	}
	got := openCUDA(t).driver.Share()
	t.Logf("the share is %d MiB alone and %d MiB beside others", want>>20, got>>20)
	if got < want-64<<20 || got > want+64<<20 {
		t.Error("those are too far apart")
	}
	for _, other := range others {
		if err := other.Wait(); err != nil {
			t.Error(err)
		}
	}
}

// The card must have no other user.
func TestLimitAgainstNvidiaSMI(t *testing.T) {
	const limit = 16 << 30
	card, err := OpenCUDA(Options{VRAMLimit: limit})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(card.Close)
	r := newRig(t, card.(*device))
	check := func(when string) (used int) {
		out, err := exec.CommandContext(t.Context(), "nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0").Output()
		r.must(err)
		used, err = strconv.Atoi(strings.TrimSpace(string(out)))
		r.must(err)
		m := r.Memory()
		t.Logf("%s: nvidia-smi %d MiB; limit %d, heap %d, driver %d", when, used, m.Limit>>20, r.heap.held>>20, r.driver.Share()>>20)
		if used<<20 > limit || used<<20 > m.Held+m.Driver+growthGuard {
			t.Errorf("%s, the process holds more than it counts or may", when)
		}
		return used << 20
	}
	check("after opening")
	began := time.Now()
	for range 8 {
		_, err := r.AllocHost(compute.MaxHostBytes)
		r.must(err)
	}
	t.Logf("pinning took %v", time.Since(began))
	check("with 8 GiB pinned")
	delta, attention := r.layers(quant.Q4K, 4, 64, 8)
	var fillers []compute.Buffer
	for size := 127<<20 + 1; size > 1<<20; size /= 2 {
		for {
			filler, err := r.Alloc(size)
			if errors.Is(err, compute.ErrNoMemory) {
				break
			}
			r.must(err)
			fillers = append(fillers, filler)
		}
	}
	if used := check("full"); used < limit*99/100 {
		t.Errorf("%d MiB of the limit go unused", (limit-used)>>20)
	}
	for i := 1; i <= 3000; {
		program, err := r.Record([][]compute.Op{delta, attention}[i%2])
		if errors.Is(err, compute.ErrNoMemory) {
			fillers[len(fillers)-1].Free()
			fillers = fillers[:len(fillers)-1]
			continue
		}
		r.must(err)
		r.must(program.Run(t.Context()))
		if i%1000 == 0 {
			r.must(r.Wait())
			check("with " + strconv.Itoa(i) + " programs")
		}
		i++
	}
}
