package tuning

import (
	"image/color"
	"reflect"
	"strings"
	"testing"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/test"

	"arclight/app"
	"arclight/ui/kit"
)

func TestAControlThatDoesNotApplySaysWhy(t *testing.T) {
	h := newHarness(t)
	h.shows("empty", "Open a model", "No model")
	h.open("llama", app.Settings{})
	h.shows("dense", "not used on the CPU")
	for r, why := range map[*row]string{h.form.cache: "dense", h.form.mtp: "no MTP layer", h.form.grf: "Intel GPU", h.form.detail: "no projector"} {
		if !r.controls[0].Disabled() || !strings.Contains(r.note.Text, why) {
			t.Errorf("%s says %q", r.title.Text, r.note.Text)
		}
	}
	h.scroll.ScrollToBottom()
	h.shows("dense-end")
	h.open("qwen4exp", app.Settings{})
	if f := h.form; !f.cache.slider.Disabled() || !strings.Contains(f.cache.note.Text, "On the CPU") || f.mtp.check.Disabled() || f.context.slider.Disabled() {
		t.Errorf("a mixture on the CPU shows:\n%s", h.text())
	}
}

func TestAChangeByKeyboardIsForecastAppliedSavedAndMetered(t *testing.T) {
	h := newHarness(t).open("qwen35", app.Settings{})
	h.shows("start", "f16 KV")
	before := h.memory.forecast.RAM.KV
	h.toggle(h.form.int8KV)
	halved := h.memory.forecast.RAM.KV
	h.key(h.form.context.slider, fyne.KeyLeft, 99)
	if now := h.memory.forecast.RAM.KV; halved >= before || now >= halved || h.form.context.check.Checked || h.assistant.Settings().Int8KV {
		t.Errorf("the KV went from %d to %d and %d", before, halved, now)
	}
	want := app.Settings{Device: "cpu", Int8KV: true, MaxContext: 512}
	// With one processor there is nothing to choose.
	if app.MostThreads() > 1 {
		want.Threads = 1
		h.key(h.form.threads.slider, fyne.KeyLeft, 999)
		if top := h.form.threads.view.Position().Y - h.scroll.Offset.Y; top < 0 || top+h.form.threads.view.Size().Height > h.scroll.Size().Height {
			t.Errorf("the focused row is out of view, at %v", top)
		}
	}
	h.shows("changed", "Not applied yet")

	forecast := h.memory.forecast.Plan
	h.press(h.footer.apply)
	if !reflect.DeepEqual(h.saved, []app.Settings{want}) || h.assistant.Plan() != forecast || !h.footer.apply.Disabled() {
		t.Errorf("saved %+v", h.saved)
	}
	h.shows("applied", "int8 KV · 512 tokens", "CPU · 1 thread", "Applied")

	h.toggle(h.form.context)
	if h.model.chosen.MaxContext != 0 {
		t.Error("Auto did nothing")
	}
	if h.press(h.footer.reset); h.model.chosen != want || h.form.context.check.Checked {
		t.Errorf("Reset left %+v", h.model.chosen)
	}
}

func TestACacheIsPredictedMappedAndResized(t *testing.T) {
	h := newHarness(t).open("qwen4exp", app.Settings{Device: "sycl", ExpertCache: app.CacheSize{Fixed: true, Slots: 40}})
	h.shows("unrouted", "After a reply", "40 cached now", "5 layers by 32 experts")
	cold := paintExperts(64, 10, h.experts.experts)
	reply := h.reply(24)
	h.until(func() bool { return h.curveView.Visible() && h.meter.shown[hitsFigure] == percent(reply.ExpertHitRate) })
	h.shows("routed", "at this size", size(h.assistant.Gauges().VRAM))
	if reflect.DeepEqual(cold, paintExperts(64, 10, h.experts.experts)) {
		t.Error("the map did not follow the reply")
	}

	rate, x, bytes := h.curve.figure.Text, h.curve.dot.Position().X, h.memory.forecast.VRAM.Cache
	h.key(h.form.cache.slider, fyne.KeyRight, 20)
	if h.curve.figure.Text == rate || h.curve.dot.Position().X <= x || h.memory.forecast.VRAM.Cache <= bytes {
		t.Errorf("the slider left %s and %d bytes", rate, bytes)
	}
	h.scroll.ScrollToOffset(fyne.NewPos(0, 40))
	h.shows("larger")
	h.toggle(h.form.cache)
	h.press(h.footer.apply)
	h.shows("resident", "Every expert is on the card", "100% at this size")

	h.form.device.menu.SetSelectedIndex(0)
	h.shows("to-cpu", "not used on the CPU", "On the CPU, experts")
	h.press(h.footer.apply)
	if h.reply(2).Device != "cpu" {
		t.Error("the model did not move")
	}
}

func TestWhatCannotFitCannotBeApplied(t *testing.T) {
	h := newHarness(t).open("qwen4exp", app.Settings{Device: "sycl", MaxContext: 512, VisionTokens: 64, VRAMLimit: 200 << 20})
	h.key(h.form.cache.slider, fyne.KeyLeft, 1)
	h.key(h.form.context.slider, fyne.KeyRight, 99)
	h.key(h.form.detail.slider, fyne.KeyRight, 99)
	h.shows("unfit", "more memory than there is. It would fit with a picture detail of")
	if f := h.footer; !f.apply.Disabled() || !f.measure.Disabled() || !f.tune.Disabled() || strings.Contains(f.status.Text, "--") {
		t.Errorf("the footer says %q", f.status.Text)
	}
}

func TestMeasureComparesAndCanGoBack(t *testing.T) {
	h := newHarness(t).open("llama", app.Settings{})
	h.press(h.footer.measure)
	h.shows("measured", " tok/s", "measure again to compare")
	h.toggle(h.form.int8KV)
	h.press(h.footer.measure)
	h.shows("compared", "Before", "After", "int8 KV")
	h.press(h.report.back)
	if len(h.saved) != 2 || !h.saved[0].Int8KV || h.saved[1].Int8KV || h.form.int8KV.check.Checked {
		t.Errorf("saved %+v", h.saved)
	}
}

func TestTuningCanBeCancelledAndSavesWhatItKeeps(t *testing.T) {
	h := newHarness(t).open("llama", app.Settings{})
	old := h.assistant.Settings()
	h.toggle(h.form.int8KV)
	held := make(chan struct{})
	h.queue.Add(func() { <-held })
	h.key(h.footer.tune, fyne.KeySpace, 1)
	h.shows("busy", "Tuning…", "Cancel")
	if !h.form.context.slider.Disabled() || h.window.Canvas().Focused() != h.footer.stop {
		t.Error("the controls can be used during the work")
	}
	test.Tap(h.footer.stop)
	close(held)
	h.until(func() bool { return h.model.stopWork == nil })
	h.shows("cancelled", "Cancelled")
	if h.saved != nil || h.assistant.Settings() != old {
		t.Errorf("saved %+v", h.saved)
	}

	h.press(h.footer.tune)
	h.shows("tuned", "Your settings", "No speculation")
	if !reflect.DeepEqual(h.saved, []app.Settings{h.assistant.Settings()}) || !h.saved[0].Int8KV || h.model.changed() {
		t.Errorf("saved %+v", h.saved)
	}
}

func TestAFailureSaysWhyAndKeepsTheModel(t *testing.T) {
	h := newHarness(t).open("llama", app.Settings{})
	h.edit(func(s *app.Settings) { s.Projector = "gone.gguf" })
	h.press(h.footer.apply)
	h.shows("failed", "gone.gguf")
	if h.saved != nil || len(h.reply(2).Tokens) == 0 {
		t.Errorf("saved %+v", h.saved)
	}
}

func TestTheMapOrdersEachLayerByPlaceAndHeat(t *testing.T) {
	newHarness(t)
	m := largeMap()
	for e := range m.Layers[1] {
		m.Layers[1][e] = app.ExpertCell{Cached: e%4 == 0, Heat: 9 * float32(e/256)}
	}
	picture := paintExperts(256, 49, m)
	at := func(x, y int) color.Color { return color.NRGBAModel.Convert(picture.At(x, y)) }
	cold := shade(kit.ColorCard)
	if at(31, 1) != shade(cachedShade) || at(32, 1) == at(31, 1) || at(63, 1) == cold || at(64, 1) != shade(missingShade) || at(160, 1) != cold || at(0, 0) != cold {
		t.Error("want an eighth hot and cached, an eighth cold and cached, three eighths hot, and the rest cold")
	}
}

func largeMap() *app.ExpertMap {
	m := &app.ExpertMap{}
	for range 49 {
		m.Layers = append(m.Layers, make([]app.ExpertCell, 512))
	}
	return m
}
