package app

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"arclight/engine"
	"arclight/engine/compute"
)

// Benchmark says what to time. Each part starts from an empty context, and a part of size 0 is left out.
type Benchmark struct {
	// Prompt random tokens are read at once, and Gen one by one, without sampling.
	Prompt, Gen int
	// Repeats is the number of timed runs after the warm-up; 0 means 5.
	Repeats int
	// Picture is decoded, resized and encoded, bypassing the cache.
	Picture *Picture
}

// Timing is a benchmark's result.
type Timing struct {
	Speed
	// Launches of kernels, Waits of the host for the card, and Bytes read are the means of a decoding step.
	// The first two are 0 on the CPU.
	Launches, Waits, Bytes float64
}

// traffic is 0 on the CPU.
func (a *Assistant) traffic() compute.Traffic {
	if card, ok := a.device.(compute.Card); ok {
		return card.Traffic()
	}
	return compute.Traffic{}
}

// Bench measures speed as llama-bench does: the mean of the rates of several runs.
func (a *Assistant) Bench(ctx context.Context, b Benchmark) (Timing, error) {
	return withModel(a, func() (Timing, error) { return a.bench(ctx, b) })
}

func (a *Assistant) bench(ctx context.Context, b Benchmark) (speed Timing, err error) {
	if min(b.Prompt, b.Gen, b.Repeats) < 0 {
		return speed, fmt.Errorf("a benchmark cannot have a prompt of %d, %d new tokens and %d runs; give no negative numbers", b.Prompt, b.Gen, b.Repeats)
	}
	if err := a.session.Fits(max(b.Prompt, b.Gen)); err != nil {
		return speed, err
	}
	if b.Picture != nil && a.sight == nil {
		return speed, a.blindness
	}
	speed.Speed = Speed{PromptTokens: b.Prompt, Device: a.device.Kind()}
	repeats := cmp.Or(b.Repeats, 5)
	meanRate := func(units int, work func() error) (mean float64) {
		for run := 0; run <= repeats && err == nil && units > 0; run++ {
			if err = a.session.Forget(); err != nil {
				break
			}
			began := time.Now()
			if err = work(); run > 0 {
				mean += rate(units, began) / float64(repeats)
			}
		}
		return mean
	}

	tokens := make([]int32, max(b.Prompt, b.Gen))
	random := rand.New(rand.NewPCG(1, 1))
	for i := range tokens {
		tokens[i] = random.Int32N(int32(a.engine.Tokenizer.Size()))
	}
	read := func(count int) error {
		_, _, err := a.session.Read(ctx, engine.Input{Tokens: tokens[:count]}, func(float64) {})
		return err
	}
	speed.PrefillRate = meanRate(b.Prompt, func() error { return read(b.Prompt) })
	hitRate := a.watchExperts()
	speed.DecodeRate = meanRate(b.Gen, func() error {
		err := read(1)
		before := a.traffic()
		for i := 1; i < b.Gen && err == nil; i++ {
			_, err = a.session.Append(tokens[i])
			err = cmp.Or(err, ctx.Err())
		}
		after, steps := a.traffic(), float64(max(1, b.Gen-1))
		speed.Launches, speed.Waits = float64(after.Launches-before.Launches)/steps, float64(after.Waits-before.Waits)/steps
		speed.Bytes = float64(a.needs.Step + b.Gen/2*a.needs.cell(a.settings))
		return err
	})
	speed.ExpertHitRate = hitRate()
	if b.Picture != nil {
		perSecond := meanRate(1, func() error {
			defer a.restSight()
			_, err := a.sight.look(ctx, *b.Picture, func(float64) {})
			return err
		})
		speed.PictureTime = time.Duration(float64(time.Second) / perSecond)
	}
	return speed, err
}
