package main

import (
	"context"
	"sync"

	"arclight/engine"
	"arclight/engine/weights"
)

// The machine of docs/performance.md, in bytes and operations a second. The CPU's arithmetic is from its data
// sheet, with VNNI; the others are measured, the card's arithmetic with cuBLAS in 16 bits.
const (
	vramSpeed, linkSpeed, ramSpeed = 2900e9, 50e9, 110e9
	cardFlops, cpuOperations       = 798e12, 9.2e12
)

// Flash-Next's operations for a token of a prompt, without attention, and for a picture.
const tokenFlops, towerFlops256, towerFlops720 = 12e9, 993e9, 3458e9

// sizes are the model's.
type sizes struct {
	stepBytes, chosenBytes, expertBytes float64
	layers                              int
}

var limits = sync.OnceValue(func() (s sizes) {
	model := must(weights.OpenGGUF(file("model.gguf")))
	needs := must(engine.Measure(context.Background(), engine.Files{Text: model}))
	check(model.Close())
	s.stepBytes, s.layers = float64(needs.Step), len(needs.Experts)
	for _, l := range needs.Experts {
		s.chosenBytes, s.expertBytes = s.chosenBytes+float64(l.Chosen*l.Bytes()), s.expertBytes+float64(len(l.Host)*l.Bytes())
	}
	return s
})

func (sizes) prompt(flops float64) float64 { return flops / tokenFlops }

// streamedPrompt has a quarter of the experts cached. A short prompt uses about two thirds of the others, which the
// CPU can share. A long one brings them all over the link, once for each step.
func (s sizes) streamedPrompt(tokens int) float64 {
	const stepRows = 8192
	missing := 0.75 * s.expertBytes
	if tokens < 1024 {
		return float64(tokens) / (missing * 2 / 3 / ramSpeed)
	}
	return float64(tokens) / (float64((tokens+stepRows-1)/stepRows) * missing / linkSpeed)
}

// decoding reads the dense weights once a round, and each token's experts from VRAM or, if missed, from RAM.
func (s sizes) decoding(a answer) float64 {
	return 1 / ((s.stepBytes-s.chosenBytes)/a.perRound/vramSpeed + s.chosenBytes*(a.hits/vramSpeed+(1-a.hits)/ramSpeed))
}

func (s sizes) decodingOnCPU(a answer) float64 {
	return ramSpeed / ((s.stepBytes-s.chosenBytes)/a.perRound + s.chosenBytes)
}
