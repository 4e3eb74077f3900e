//go:build cuda

package vision

import (
	"fmt"
	"image"
	"math/rand/v2"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/loader"
	"arclight/engine/quant"
	"arclight/sycl"
)

// randomTower has the shape of Flash-Next's.
func randomTower(arena *compute.Arena) *tower {
	const width, inner, side = 1152, 4304, 48
	rng, drawn := rand.New(rand.NewPCG(1, 1)), map[[2]int]quant.Matrix{}
	values := func(count int) []float32 {
		all := make([]float32, count)
		for i := range all {
			all[i] = rng.Float32()
		}
		return all
	}
	linear := func(t quant.Type, in, out int) loader.Linear {
		shape := [2]int{in, out}
		if drawn[shape].Data == nil {
			drawn[shape] = computetest.RandomMatrix(rng, t, out, in)
		}
		return loader.Linear{Weights: arena.Load(drawn[shape]), Bias: arena.Floats(values(out))}
	}
	norm := compute.Norm{Gain: arena.Floats(values(width)), Bias: arena.Floats(values(width)), Epsilon: 1e-6}
	t := &tower{
		width: width, inner: inner, heads: 16, patchSize: 16, merge: 2, outputWidth: 2560, rotary: true, lastNorm: norm,
		patches: linear(quant.F32, 768, width), positions: positionTable{side, width, values(side * side * width)},
		hidden: linear(quant.BF16, 4*width, 4*width), output: linear(quant.BF16, 4*width, 2560),
	}
	for range 27 {
		square := func() loader.Linear { return linear(quant.BF16, width, width) }
		t.blocks = append(t.blocks, towerBlock{
			firstNorm: norm, secondNorm: norm, query: square(), key: square(), value: square(), output: square(),
			up: linear(quant.BF16, width, inner), down: linear(quant.BF16, inner, width),
		})
	}
	return t
}

// BenchmarkTowerOnCUDA times all of Encode but decoding and resizing.
func BenchmarkTowerOnCUDA(b *testing.B) {
	card, err := sycl.OpenCUDA(sycl.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer card.Close()
	arena := compute.NewArena(card)
	e := &Encoder{Layout: gridLayout{32, 1, 4096 << 10}, device: card, tower: randomTower(arena)}
	if err := arena.Err(); err != nil {
		b.Fatal(err)
	}
	for _, groups := range []image.Point{{16, 16}, {30, 24}, {64, 64}} {
		b.Run(fmt.Sprint(groups.X*groups.Y, " rows"), func(b *testing.B) {
			picture := image.NewNRGBA(image.Rectangle{Max: groups.Mul(32)})
			for b.Loop() {
				if _, err := e.Encode(b.Context(), Decoded(picture), func(float64) {}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
