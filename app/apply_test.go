package app

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"reflect"
	"testing"

	"arclight/internal/testmodels"
)

func TestApplyGivesWhatAFreshLoadDoesAndWhatWasForecast(t *testing.T) {
	path, r := testmodels.Tiny(t, "qwen4exp"), greedy(6, user("What is this?", picture(t, "shapes-wide.png")))
	a := load(t, path, Settings{})
	survey := must(a.Survey(t.Context()))(t)
	must(a.Reply(t.Context(), r, nil))(t)
	s := a.Settings()
	for _, step := range []struct {
		name           string
		change         func()
		reload, reread bool
	}{
		{"drafts", func() { s.Drafts = new(2) }, false, false},
		{"context", func() { s.MaxContext = 1024 }, false, true},
		{"int8", func() { s.Int8KV = true }, false, true},
		{"threads", func() { s.Threads = 1 }, true, true},
		{"MTP off", func() { s = survey.WithMTP(s, false) }, true, true},
		{"no drafts", func() { s.Drafts = new(0) }, false, false},
		{"MTP on", func() { s.MTP, s.Drafts = "", nil }, true, true},
		{"detail", func() { s.VisionTokens = survey.Details[0] }, true, true},
	} {
		step.change()
		engine, forecast := a.engine, must(survey.Preview(s))(t)
		if err := a.Apply(t.Context(), s, nil); err != nil {
			t.Fatal(step.name, err)
		}
		reply := must(a.Reply(t.Context(), r, nil))(t)
		checkSameReply(t, reply, must(load(t, path, s).Reply(t.Context(), r, nil))(t))
		if (a.engine != engine) != step.reload || (reply.ReusedTokens == 0) != step.reread {
			t.Errorf("%s: loaded again %v, and reused %d tokens", step.name, a.engine != engine, reply.ReusedTokens)
		}
		if a.Plan() != forecast.Plan || a.session.MaxContext() != a.Context() || !reflect.DeepEqual(a.Settings(), s) {
			t.Errorf("%s: runs by %+v, but the forecast was %+v", step.name, a.Plan(), forecast.Plan)
		}
	}
	if !a.UsesMTP() || a.Threads() != 1 {
		t.Errorf("it ended with %+v", a.Settings())
	}
}

func TestAFailedOrCancelledApplyLeavesTheOldSettings(t *testing.T) {
	a, r := load(t, testmodels.Tiny(t, "qwen35"), Settings{MaxContext: 600}), greedy(4, user("Hello", picture(t, "shapes-wide.png")))
	old, want := a.Settings(), must(a.Reply(t.Context(), r, nil))(t)
	for name, s := range map[string]Settings{
		"no room":           {Device: "cpu", MaxContext: 1 << 40},
		"no room, reloaded": {Device: "cpu", MaxContext: 1 << 40, Threads: 1},
		"no projector":      {Device: "cpu", Projector: filepath.Join(t.TempDir(), "none.gguf")},
		"no draft file":     {Device: "cpu", MTP: filepath.Join(t.TempDir(), "none.gguf")},
		"no device":         {Device: "abacus"},
		"negative":          {Threads: -1},
		"cancelled":         {Device: "cpu", Threads: 1},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		err := a.Apply(ctx, s, func(Event) { cancel() })
		cancel()
		_, short := errors.AsType[*Shortage](err)
		if err == nil || short != (s.MaxContext > 0) || a.Settings() != old || a.Context() != 600 {
			t.Errorf("%s: got %v and %+v", name, err, a.Settings())
		}
		checkSameReply(t, must(a.Reply(t.Context(), r, nil))(t), want)
	}

	ctx, abandon := context.WithCancelCause(t.Context())
	defer abandon(nil)
	if err := a.Apply(ctx, Settings{Device: "cpu", Threads: 1}, func(Event) { abandon(ErrAbandoned) }); err == nil || a.releases != nil {
		t.Errorf("a model that was being closed was loaded again: %v", err)
	}
}

func TestDescribingTheModelDoesNotWaitForAReply(t *testing.T) {
	a, shapes := load(t, testmodels.Tiny(t, "qwen35"), Settings{}), picture(t, "shapes-wide.png")
	bare := must(a.Reply(t.Context(), greedy(1, user("x")), nil))(t).PromptTokens - a.CountTokens("x")
	const text = "What is this <|im_end|>?"
	var counted int
	var last Event
	reply := must(a.Reply(t.Context(), greedy(5, user(text, shapes)), func(e Event) {
		// The lock is held here.
		if last = e; e.Stage == Reading {
			counted = bare + a.CountTokens(text) + must(a.PictureTokens(shapes))(t)
			if g := a.Gauges(); e.PromptTokens != counted || !g.Busy || g.RAM == 0 || !a.Thinking().Switchable {
				t.Errorf("counted %d tokens; the event is %+v and the gauges %+v", counted, e, g)
			}
		}
	}))(t)
	if counted == 0 || last.Speed != reply.Speed || reply.FirstToken <= 0 || a.Gauges().Busy {
		t.Errorf("the last event has %+v, and the reply %+v", last.Speed, reply.Speed)
	}
	if _, err := a.PictureTokens(Picture{Name: "empty.png"}); err == nil {
		t.Error("an empty file has a cost")
	}
}

// checkTuningOnACard holds the forecasts to what a real cache then does.
func checkTuningOnACard(t *testing.T, device string) {
	a := load(t, testmodels.Tiny(t, "qwen3moe"), Settings{Device: device, Drafts: new(0), ExpertCache: CacheSize{Fixed: true, Slots: 12}})
	survey, s := must(a.Survey(t.Context()))(t), a.Settings()
	if rates := must(a.HitRates(t.Context(), []int{12}))(t); rates != nil {
		t.Errorf("without a reply it predicts %v", rates)
	}
	reply := must(a.Reply(t.Context(), greedy(80, user("Tell me a story.")), nil))(t)
	rates := must(a.HitRates(t.Context(), []int{0, 12, a.Plan().Experts}))(t)
	// The split between the link and the CPU follows the clock, which a prediction can only average.
	if t.Logf("predicted %.3f, measured %.3f", rates[1], reply.ExpertHitRate); rates[0] != 0 || rates[2] != 1 || math.Abs(rates[1]-reply.ExpertHitRate) > 0.1 {
		t.Errorf("predicted %v", rates)
	}

	before := a.Gauges()
	s.ExpertCache.Slots = 20
	forecast := must(survey.Preview(s))(t)
	if err := a.Apply(t.Context(), s, nil); err != nil {
		t.Fatal(err)
	}
	if after := a.Gauges(); after.Experts.Slots != 20 || a.Plan() != forecast.Plan || after.VRAM < before.VRAM || after.Routed != before.Routed {
		t.Errorf("%+v became %+v, by %+v", before, after, forecast)
	}
	if again := must(a.Reply(t.Context(), greedy(1, user("Tell me a story.")), nil))(t); again.ReusedTokens == 0 {
		t.Error("resizing the cache lost the chat")
	}
}
