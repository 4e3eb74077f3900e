package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"arclight/engine/cpu"
)

// Trial is one setting that Tune has tried.
type Trial struct {
	// Name says what differs from the best settings until then.
	Name     string
	Settings Settings
	Measurement
	// Kept says that it was clearly faster than those.
	Kept bool
	// Err says why it could not run.
	Err error
}

// Tuning is what Tune has found. The first trial is the settings that it began with.
type Tuning struct {
	Trials []Trial
	Best   Trial
}

// Tune varies the settings that change only the speed, one at a time, and leaves the fastest in force. It never
// touches the KV type, the context setting or picture detail. If it fails or ctx ends, the old settings are back.
func (v *Survey) Tune(ctx context.Context, from Settings, progress func(trying string, fraction float64)) (Tuning, error) {
	a := v.assistant
	old := a.Settings()
	t, err := v.search(ctx, from, progress, func(s Settings, measuring func(float64)) (Measurement, error) {
		if err := a.Apply(ctx, s, nil); err != nil {
			return Measurement{}, err
		}
		return a.Measure(ctx, measuring)
	})
	if err == nil {
		err = a.Apply(ctx, t.Best.Settings, nil)
	}
	if err != nil {
		return t, a.goBack(ctx, old, err)
	}
	return t, nil
}

func (v *Survey) search(ctx context.Context, from Settings, progress func(string, float64), try func(Settings, func(float64)) (Measurement, error)) (t Tuning, err error) {
	// The device comes first, as it decides what else matters.
	axes := []func(Settings, Forecast) []Trial{
		func(s Settings, _ Forecast) []Trial { return []Trial{{Name: "Your settings", Settings: s}} },
		v.otherDevices, fullCache, otherThreads, otherRegisters, v.otherMTP, otherDrafts,
	}
	// An automatic device is the one in use now, wherever a trial has left the model.
	home := v.assistant.Device().Kind
	preview := func(s Settings) (Forecast, error) {
		if cmp.Or(s.Device, "auto") == "auto" {
			s.Device = home
		}
		return v.Preview(s)
	}
	t.Best.Settings = from
	for i, axis := range axes {
		best, err := preview(t.Best.Settings)
		if err != nil {
			return t, err
		}
		trials := slices.DeleteFunc(axis(t.Best.Settings, best), func(trial Trial) bool {
			p, err := preview(trial.Settings)
			// An automatic context must not shrink for the sake of speed, unless the whole model moves.
			return i > 0 && (err != nil || p.Shortage != nil || p.Device.Kind == best.Device.Kind && p.Plan.Context < best.Plan.Context*9/10)
		})
		for n, trial := range trials {
			report := func(fraction float64) {
				progress(trial.Name, (float64(i)+(float64(n)+fraction)/float64(len(trials)))/float64(len(axes)))
			}
			report(0)
			trial.Measurement, trial.Err = try(trial.Settings, report)
			switch {
			case ctx.Err() != nil:
				return t, ctx.Err()
			case i == 0 && trial.Err != nil:
				return t, trial.Err
			case i == 0:
				t.Best = trial
			case trial.Err == nil:
				if gain, clear := trial.Against(t.Best.Measurement); clear && gain > 0 {
					trial.Kept = true
					t.Best = trial
				}
			}
			t.Trials = append(t.Trials, trial)
		}
	}
	return t, nil
}

func (v *Survey) otherDevices(s Settings, p Forecast) (trials []Trial) {
	for _, d := range v.Devices {
		if s.Device = d.Kind; d.Kind != p.Device.Kind {
			trials = append(trials, Trial{Name: d.Label(), Settings: s})
		}
	}
	return trials
}

// fullCache has no smaller sizes to try, as a larger cache is never slower.
func fullCache(s Settings, p Forecast) []Trial {
	if !s.ExpertCache.Fixed || p.Plan.Slots == p.Plan.Experts {
		return nil
	}
	s.ExpertCache = CacheSize{}
	return []Trial{{Name: "Automatic expert cache", Settings: s}}
}

func otherThreads(s Settings, p Forecast) (trials []Trial) {
	if p.Device.Kind != "cpu" && (p.Plan.Experts == 0 || p.Plan.Slots == p.Plan.Experts) {
		return nil
	}
	cores := cpu.Threads(0)
	for _, threads := range slices.Compact([]int{cpu.Processors, cores, cores * 3 / 4, cores / 2}) {
		if s.Threads = threads; threads > 0 && threads != p.Threads {
			name := fmt.Sprint(threads, " threads")
			if threads == 1 {
				name = "1 thread"
			}
			trials = append(trials, Trial{Name: name, Settings: s})
		}
	}
	return trials
}

func otherRegisters(s Settings, p Forecast) (trials []Trial) {
	for _, grf := range []int{0, 128, 256} {
		if p.Device.HasGRF() && grf != s.GRF {
			trial := Trial{Name: fmt.Sprint("GRF ", grf), Settings: s}
			if trial.Settings.GRF = grf; grf == 0 {
				trial.Name = "Automatic GRF"
			}
			trials = append(trials, trial)
		}
	}
	return trials
}

func (v *Survey) otherMTP(s Settings, _ Forecast) []Trial {
	switch {
	case !v.MTP:
		return nil
	case s.MTP == "off" || s.drafts() == 0:
		s.Drafts = nil
		return []Trial{{Name: "MTP on", Settings: v.WithMTP(s, true)}}
	}
	return []Trial{{Name: "MTP off", Settings: v.WithMTP(s, false)}}
}

func otherDrafts(s Settings, _ Forecast) (trials []Trial) {
	for _, drafts := range []int{MaxDrafts, 2, 0} {
		if drafts != s.drafts() || s.HoldDrafts {
			trial := Trial{Name: fmt.Sprintf("Up to %d drafts", drafts), Settings: s}
			if trial.Settings.Drafts, trial.Settings.HoldDrafts = &drafts, false; drafts == 0 {
				trial.Name = "No speculation"
			}
			trials = append(trials, trial)
		}
	}
	return trials
}
