package tuning

import (
	"cmp"
	"fmt"
	"slices"

	"arclight/app"
	"arclight/app/phrase"
)

// form is the settings' rows.
type form struct {
	cache, int8KV, context, drafts, mtp, device, threads, grf, detail *row
}

var grfChoices = []int{0, 128, 256}

// newForm's controls call edit with each change of the user's.
func newForm(survey func() *app.Survey, edit func(change func(*app.Settings))) *form {
	// number makes the callbacks of a slider for a setting whose default is 0.
	number := func(field func(*app.Settings) *int) (func(int), func()) {
		set := func(value int) { edit(func(s *app.Settings) { *field(s) = value }) }
		return set, func() { set(0) }
	}
	setCache := func(size app.CacheSize) { edit(func(s *app.Settings) { s.ExpertCache = size }) }
	return &form{
		cache: newRow("Expert cache", "Keeps the most used experts on the card. More is faster.").withSlider(
			func(slots int) { setCache(app.CacheSize{Fixed: true, Slots: slots}) }, func() { setCache(app.CacheSize{}) }),
		int8KV: newRow("Int8 KV", "Halves the context's memory, with slightly more rounding.").withCheck(func(on bool) {
			edit(func(s *app.Settings) { s.Int8KV = on })
		}),
		context: newRow("Context", "How much of a chat the model sees at once.").withSlider(number(func(s *app.Settings) *int { return &s.MaxContext })),
		drafts: newRow("Speculation", "Checks guessed tokens in one step. The reply is the same.").withSlider(func(drafts int) {
			edit(func(s *app.Settings) {
				if s.Drafts = &drafts; drafts == app.MaxDrafts {
					s.Drafts = nil
				}
			})
		}, nil),
		mtp: newRow("MTP", "Guesses with the model's own draft layer, for some memory.").withCheck(func(on bool) {
			edit(func(s *app.Settings) { *s = survey().WithMTP(*s, on) })
		}),
		device: newRow("Device", "Where the model runs.").withMenu(240, func(i int) {
			edit(func(s *app.Settings) { s.Device = survey().Devices[i].Kind })
		}),
		threads: newRow("Threads", "Workers on the CPU. One for each core is usually best.").withSlider(number(func(s *app.Settings) *int { return &s.Threads })),
		grf: newRow("GRF", "Registers for each Arc thread. Auto times both sizes.").withMenu(100, func(i int) {
			edit(func(s *app.Settings) { s.GRF = grfChoices[i] })
		}),
		detail: newRow("Picture detail", "More tokens show finer print, but take longer to read.").withSlider(number(func(s *app.Settings) *int { return &s.VisionTokens })),
	}
}

func (f *form) rows() []*row {
	return []*row{f.cache, f.context, f.int8KV, f.drafts, f.mtp, f.device, f.threads, f.grf, f.detail}
}

// when returns the reason if it holds.
func when(holds bool, reason string) string {
	if holds {
		return reason
	}
	return ""
}

func (f *form) show(v *app.Survey, s app.Settings, forecast app.Forecast, busy bool) {
	plan, onCPU := forecast.Plan, forecast.Device.Kind == "cpu"

	f.cache.slider.set(cacheNotches(largestCache(forecast)), plan.Slots)
	f.cache.check.set(!s.ExpertCache.Fixed)
	f.cache.show(fmt.Sprintf("%s of %s · %s", count(plan.Slots), count(plan.Experts), size(plan.Cache)), cmp.Or(
		when(!v.Mixture, "This model is dense, so it has no experts to cache."),
		when(onCPU, "On the CPU, experts are used where they lie in RAM.")), busy)

	f.context.slider.set(contextNotches(v.Context), plan.Context)
	f.context.check.set(s.MaxContext == 0)
	f.context.show(count(plan.Context)+" tokens", "", busy)

	f.int8KV.check.set(s.Int8KV)
	f.int8KV.show("", "", busy)

	drafts := *cmp.Or(s.Drafts, new(app.MaxDrafts))
	f.drafts.slider.set(span(0, app.MaxDrafts), drafts)
	f.drafts.show(cmp.Or(when(drafts == 0, "Off"), "Up to "+phrase.Count(drafts, "draft")), "", busy)

	f.mtp.check.set(v.MTP && s.MTP != "off" && drafts > 0)
	f.mtp.show("", cmp.Or(when(!v.MTP, "This model has no MTP layer, so drafts come from the chat."), when(drafts == 0, "Speculation is off.")), busy)

	var devices []string
	for _, d := range v.Devices {
		devices = append(devices, d.Label())
	}
	f.device.menu.set(devices, max(0, slices.IndexFunc(v.Devices, func(d app.Device) bool { return d.Kind == forecast.Device.Kind })))
	f.device.show("", when(len(devices) == 1, "No Intel or NVIDIA GPU was found on this PC."), busy)

	processors := app.MostThreads()
	f.threads.slider.set(span(1, processors), forecast.Threads)
	f.threads.check.set(s.Threads == 0)
	f.threads.show(fmt.Sprint(forecast.Threads, " of ", processors), cmp.Or(
		when(!onCPU && !v.Mixture, "The card does all the work for this model."), when(processors == 1, "This PC has one processor.")), busy)

	f.grf.menu.set([]string{"Auto", "128", "256"}, max(0, slices.Index(grfChoices, s.GRF)))
	f.grf.show("", when(!forecast.Device.HasGRF(), "Only an Intel GPU has this choice of registers."), busy)

	detail := cmp.Or(s.VisionTokens, v.DefaultDetail)
	f.detail.slider.set(v.Details, detail)
	f.detail.check.set(s.VisionTokens == 0)
	f.detail.show("Up to "+count(detail)+" tokens", cmp.Or(
		when(len(v.Details) == 0, "This model has no projector, so it reads no pictures."),
		when(len(v.Details) == 1, "This model reads every picture at one size.")), busy)
}

func span(from, to int) (values []int) {
	for ; from <= to; from++ {
		values = append(values, from)
	}
	return values
}

// largestCache ends the slider and the curve: all the experts, or as many as the bare card would hold.
func largestCache(f app.Forecast) int {
	return min(f.Plan.Experts, f.Plan.Limit/max(1, f.SlotBytes))
}

func cacheNotches(most int) []int {
	const steps = 50
	values := span(0, steps)
	for i := range values {
		values[i] = most * i / steps
	}
	return slices.Compact(values)
}

// contextNotches are the powers of two, and the sizes halfway between them.
func contextNotches(most int) (values []int) {
	for tokens := 512; tokens < most; tokens *= 2 {
		if values = append(values, tokens); tokens*3/2 < most {
			values = append(values, tokens*3/2)
		}
	}
	return append(values, most)
}
