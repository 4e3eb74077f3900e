package app

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"arclight/internal/testmodels"
	"arclight/vision"

	"arclight/engine/cpu"
)

// largeSurvey is of about Flash-Next, on an Arc with that much memory.
func largeSurvey(vram int) *Survey {
	n, a := largeMixture(), &Assistant{}
	arc := Device{Kind: "sycl", Name: "Arc", GPU: true, memory: cardOf(vram - gib), total: vram}
	a.profile.Store(&profile{device: arc})
	plain := n.Needs
	plain.Draft = 0
	return &Survey{
		Devices: []Device{{Kind: "cpu", memory: memory{limit: 32 * gib}, total: 32 * gib}, arc}, Mixture: true, MTP: true, assistant: a,
		plain: textNeeds{plain, 42 * gib}, drafting: textNeeds{n.Needs, 42 * gib}, vision: map[int]vision.Needs{0: n.vision},
	}
}

func TestTheBarsOverflowExactlyWhenThePlanDoesNotFit(t *testing.T) {
	rng, refused := rand.New(rand.NewPCG(3, 3)), 0
	for range 500 {
		s := Settings{MaxContext: rng.IntN(2) * rng.IntN(262144), Int8KV: rng.IntN(2) == 0, Device: []string{"", "sycl", "cpu"}[rng.IntN(3)]}
		s.ExpertCache = CacheSize{Fixed: rng.IntN(2) == 0, Slots: rng.IntN(9000)}
		f := must(largeSurvey(4*gib + rng.IntN(20*gib)).Preview(s))(t)
		excess := max(f.VRAM.Used()-f.VRAM.Total, f.RAM.Used()-f.RAM.Total)
		if f.Shortage != nil {
			refused++
			excess -= f.Shortage.Bytes
		}
		if excess > 0 || excess < 0 && f.Shortage != nil || f.RAM.OnDisk == 0 || (s.Device == "cpu") != (f.VRAM == Budget{}) {
			t.Fatalf("%+v gives %+v", s, f)
		}
	}
	if refused < 50 || refused > 450 {
		t.Errorf("%d of 500 were refused, which tests too little", refused)
	}
}

func rounds(rates ...float64) (m Measurement) {
	for _, rate := range rates {
		m.Rounds, m.DecodeRate = append(m.Rounds, rate), m.DecodeRate+rate/float64(len(rates))
	}
	return m
}

func TestOnlyASteadyDifferenceIsClear(t *testing.T) {
	before := rounds(10, 20, 30, 20)
	for _, c := range []struct {
		after Measurement
		clear bool
	}{{rounds(11, 22.2, 33, 21.8), true}, {rounds(5, 11, 14, 10), true}, {rounds(10.1, 20.2, 30.3, 20.2), false}, {rounds(9, 30, 29, 24), false}, {before, false}} {
		if gain, clear := c.after.Against(before); clear != c.clear {
			t.Errorf("%v: a gain of %.2f is clear: %v", c.after.Rounds, gain, clear)
		}
	}
}

func TestTuningKeepsClearGainsAndNothingLossy(t *testing.T) {
	defer func(real int) { cpu.Processors = real }(cpu.Processors)
	cpu.Processors = 4
	from := Settings{MaxContext: 8192, ExpertCache: CacheSize{Fixed: true, Slots: 100}}
	var done float64
	survey := largeSurvey(16 * gib)
	tuning := must(survey.search(t.Context(), from, func(_ string, fraction float64) {
		if fraction < done || fraction > 1 {
			t.Errorf("progress went from %v to %v", done, fraction)
		}
		done = fraction
	}, func(s Settings, _ func(float64)) (Measurement, error) {
		// A trial moves the model, as Apply would.
		if survey.assistant.profile.Store(&profile{device: survey.Devices[1]}); s.Device == "cpu" {
			survey.assistant.profile.Store(&profile{device: survey.Devices[0]})
		}
		speed := 20.0
		for factor, applies := range map[float64]bool{
			0.2: s.Device == "cpu", 1.5: !s.ExpertCache.Fixed, 1.1: s.GRF == 256, 0.8: s.MTP == "off", 1.02: s.Threads != 0, 1.06: s.drafts() == 2,
		} {
			if applies {
				speed *= factor
			}
		}
		if s.GRF == 128 {
			return Measurement{}, errors.New("the driver refuses")
		}
		return rounds(speed, 1.2*speed, speed, 0.9*speed), nil
	}))(t)
	if want := (Settings{MaxContext: 8192, GRF: 256, Drafts: new(2)}); !reflect.DeepEqual(tuning.Best.Settings, want) {
		t.Errorf("it kept %+v", tuning.Best.Settings)
	}
	for _, tried := range []func(Trial) bool{
		func(t Trial) bool { return t.Name == "CPU" }, func(t Trial) bool { return t.Settings.Threads != 0 },
		func(t Trial) bool { return t.Name == "MTP off" }, func(t Trial) bool { return t.Err != nil },
	} {
		if !slices.ContainsFunc(tuning.Trials, tried) {
			t.Errorf("a trial is missing from %+v", tuning.Trials)
		}
	}
}

func TestCancelledTuningAndComparingGoBack(t *testing.T) {
	a := load(t, testmodels.Tiny(t, "llama"), Settings{})
	survey, old := must(a.Survey(t.Context()))(t), a.Settings()
	other := Settings{Device: "cpu", Int8KV: true}
	for name, work := range map[string]func(context.Context, func()) error{
		"tuning": func(ctx context.Context, step func()) error {
			_, err := survey.Tune(ctx, other, func(string, float64) { step() })
			return err
		},
		"comparing": func(ctx context.Context, step func()) error {
			_, _, err := a.Compare(ctx, other, func(float64) { step() })
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		err := work(ctx, func() {
			if a.Settings() != old {
				cancel()
			}
		})
		if cancel(); !errors.Is(err, context.Canceled) || a.Settings() != old {
			t.Errorf("%s: got %v and %+v", name, err, a.Settings())
		}
		must(a.Reply(t.Context(), greedy(1, user("Hello")), nil))(t)
	}
}
