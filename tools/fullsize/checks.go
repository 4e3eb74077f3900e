package main

import (
	"context"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"

	"arclight/app"
)

// probe is short, because llama.cpp also reads it on the CPU.
var probe = job{first: 9000, words: 64, reply: 16}

// probed has each engine's likeliest tokens in the reply to probe.
var probed = map[string][]map[int32]float64{}

// checkRunnersUp holds the arithmetic to llama.cpp's. The likeliest token proves little, as its margin is wide.
func checkRunnersUp() {
	card, cpu := probed["llama.cpp"], probed["llama.cpp on the CPU"]
	for _, name := range []string{"Arclight", "Arclight on the CPU"} {
		if ours := probed[name]; ours != nil && card != nil && cpu != nil {
			count, mean, largest := runnerUpGaps(ours, card, cpu)
			_, ownMean, ownLargest := runnerUpGaps(cpu, card, ours)
			expect(count >= 10 && mean <= 2*ownMean && largest <= 2*ownLargest,
				"%s: %d runners-up differ from llama.cpp's by %.4f (largest %.4f); its CPU's from its GPU's by %.4f (%.4f)", name, count, mean, largest, ownMean, ownLargest)
		}
	}
}

// leastLogProb is where llama.cpp's probabilities, which are float32, have too few bits left. This model's
// runners-up are often that unlikely.
const leastLogProb = -100.5

// runnerUpGaps returns the distances over the tokens that all three rank, the likeliest aside.
func runnerUpGaps(a, b, also []map[int32]float64) (count int, mean, largest float64) {
	var gaps []float64
	for step, top := range a {
		for id, x := range top {
			y, ranked := b[step][id]
			if z, rankedAlso := also[step][id]; ranked && rankedAlso && x < math.Log(0.5) && min(x, y, z) > leastLogProb {
				gaps = append(gaps, math.Abs(x-y))
			}
		}
	}
	for _, gap := range gaps {
		mean += gap / float64(len(gaps))
	}
	return len(gaps), mean, slices.Max(append(gaps, 0))
}

// checkRAM holds the process's peak so far to the model's files and 4 GB.
func checkRAM() {
	allowed := 4e9
	for _, name := range []string{"model.gguf", "mtp.gguf", "mmproj.gguf"} {
		allowed += float64(must(os.Stat(file(name))).Size())
	}
	kibibytes := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	peak := 1024 * float64(must(strconv.Atoi(string(kibibytes))))
	expect(peak <= allowed, "Arclight held %.1f GB of RAM, and may hold %.1f", peak/1e9, allowed/1e9)
}

// checkLaunches counts those of a decoding step, in which the card lacks some experts.
func (a *arclight) checkLaunches() {
	step := must(a.Bench(context.Background(), app.Benchmark{Gen: 16, Repeats: 1}))
	expect(step.Launches <= float64(15*limits().layers), "a step takes %.0f launches and %.0f waits for %d layers", step.Launches, step.Waits, limits().layers)
}

// checkSlots holds the cache and the drafts to the figures published for the real model.
func checkSlots() {
	s, long := app.Settings{Device: *device, ExpertCache: app.CacheSize{Fixed: true, Slots: 6144}}, job{first: 1000, words: 512, reply: 1024}
	r := startArclight(setting{arclight: s}).(*arclight)
	defer r.close()
	r.ask(warmUp)
	expect(r.ask(long).hits >= 0.8, "6,144 slots hit 80%% of the time")
	s.Drafts, s.HoldDrafts = new(3), true
	check(r.Apply(context.Background(), s, nil))
	expect(r.ask(long).perRound >= 2.7, "3 drafts yield 2.7 tokens a round")
}
