package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"
)

// Each round of a measurement writes about a topic of its own, so that the expert cache cannot learn the text.
// The first only warms up.
var measuredTopics = []string{"a lighthouse", "a public library", "a bakery", "a railway station", "a vegetable garden"}

// measuredTasks are prose, which drafts rarely guess, and code, which they often do.
var measuredTasks = []string{
	"Write a long essay on a day at %s.",
	"Write a Python class that keeps the records of %s, with methods to add, remove, find and list them.",
}

const (
	measuredTokens = 48
	// longestWriting keeps a slow setting from taking minutes.
	longestWriting = 4 * time.Second
)

// Measurement is a model's speed at writing real text. Random tokens would not do: they have no favourite experts,
// and no draft can guess them.
type Measurement struct {
	// Speed is over all rounds. Its FirstToken is a mean.
	Speed
	// Rounds has each round's tokens a second.
	Rounds []float64
}

// Measure writes ten short replies. The chat's next reply has to read the chat again.
func (a *Assistant) Measure(ctx context.Context, progress func(fraction float64)) (Measurement, error) {
	return withModel(a, func() (Measurement, error) {
		defer a.readGauges(false)
		if cache := a.engine.Experts; cache != nil {
			// These replies say nothing of what the user writes about.
			defer cache.SetRanking(cache.Ranking())
			defer cache.TraceTo(&a.routing)
			cache.TraceTo(nil)
		}
		defer func(kept firstKept) { a.firstKept = kept }(a.firstKept)
		return a.measure(ctx, progress)
	})
}

// Compare measures, applies the settings, and measures again. If it fails or ctx ends, the old settings are back.
func (a *Assistant) Compare(ctx context.Context, s Settings, progress func(fraction float64)) (before, after Measurement, err error) {
	old := a.Settings()
	if before, err = a.Measure(ctx, func(f float64) { progress(0.4 * f) }); err != nil {
		return before, after, err
	}
	if err = a.Apply(ctx, s, func(e Event) { progress(0.4 + 0.2*e.Fraction) }); err != nil {
		return before, after, err
	}
	if after, err = a.Measure(ctx, func(f float64) { progress(0.6 + 0.4*f) }); err != nil {
		err = a.goBack(ctx, old, err)
	}
	return before, after, err
}

func (a *Assistant) measure(ctx context.Context, progress func(float64)) (Measurement, error) {
	m := Measurement{Speed: Speed{Device: a.device.Kind()}}
	replies := float64((len(measuredTopics) - 1) * len(measuredTasks))
	var all stopwatch
	for round, topic := range measuredTopics {
		var watch stopwatch
		for i, task := range measuredTasks {
			progress(float64(round*len(measuredTasks)+i) / float64(len(measuredTopics)*len(measuredTasks)))
			reply, err := a.writeSample(ctx, fmt.Sprintf(task, topic))
			if err != nil {
				return m, err
			}
			if round > 0 {
				watch.add(reply)
				all.add(reply)
				m.PromptTokens, m.Drafted, m.Accepted = m.PromptTokens+reply.PromptTokens, m.Drafted+reply.Drafted, m.Accepted+reply.Accepted
				m.PrefillRate, m.ExpertHitRate = m.PrefillRate+reply.PrefillRate/replies, m.ExpertHitRate+reply.ExpertHitRate/replies
				m.FirstToken += reply.FirstToken / time.Duration(replies)
			}
		}
		if round > 0 {
			if watch.tokens == 0 {
				return m, errors.New("the model ends its replies at once, so its speed cannot be measured; choose its instruct version")
			}
			m.Rounds = append(m.Rounds, watch.tokens/watch.seconds)
		}
	}
	m.DecodeRate = all.tokens / all.seconds
	return m, nil
}

type stopwatch struct{ tokens, seconds float64 }

func (w *stopwatch) add(r Reply) {
	if tokens := float64(len(r.Tokens)); r.DecodeRate > 0 && tokens > 0 {
		w.tokens, w.seconds = w.tokens+tokens, w.seconds+tokens/r.DecodeRate
	}
}

func (a *Assistant) writeSample(ctx context.Context, text string) (reply Reply, err error) {
	if err := a.session.Forget(); err != nil {
		return reply, err
	}
	writing, stop := context.WithCancel(ctx)
	defer stop()
	var began time.Time
	watch := func(e Event) {
		if e.Stage != Writing {
			return
		}
		if began = cmp.Or(began, time.Now()); e.Tokens > 1 && time.Since(began) > longestWriting {
			stop()
		}
	}
	r := Request{
		Messages: []Message{{Role: RoleUser, Text: text}}, Raw: !a.engine.Template.Usable(), Think: new(false),
		MaxTokens: measuredTokens, Sampling: Sampling{Temperature: new(0.0)},
	}
	if err = a.reply(writing, r, a.gauged(watch, &reply.Speed), &reply); errors.Is(err, context.Canceled) {
		err = nil
	}
	return reply, cmp.Or(ctx.Err(), err)
}

// leastGain is the smallest difference in speed that is believed, however steady the rounds were.
const leastGain = 0.03

// Against compares the speed with an earlier one, round by round. gain is 0.1 for a tenth faster,
// and clear is false if it could be noise.
func (m Measurement) Against(before Measurement) (gain float64, clear bool) {
	var sum, squares float64
	for i, rate := range m.Rounds {
		step := math.Log(rate / before.Rounds[i])
		sum, squares = sum+step, squares+step*step
	}
	n := float64(len(m.Rounds))
	mean := sum / n
	standardError := math.Sqrt(max(0, squares/n-mean*mean) / (n - 1))
	// Student's t for four rounds, which chance exceeds one time in forty.
	const t = 3.18
	gain = m.DecodeRate/before.DecodeRate - 1
	return gain, math.Abs(gain) >= leastGain && math.Abs(mean) > t*standardError && gain*mean > 0
}
