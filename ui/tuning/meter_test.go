package tuning

import (
	"slices"
	"testing"
	"time"

	"fyne.io/fyne/v2/test"

	"arclight/app"
	"arclight/app/phrase"
	"arclight/ui/kit"
)

func TestTheMeterShowsTheEnginesCounters(t *testing.T) {
	h := newHarness(t).open("qwen4exp", app.Settings{Drafts: new(2), HoldDrafts: true})
	objects := slices.Clone(h.meter.view.objects)
	r := h.reply(12)
	h.until(func() bool { return h.meter.shown[draftsFigure] == acceptance(r.Accepted, r.Drafted) })
	h.shows("metered", tokenRate(r.PrefillRate), seconds(r.FirstToken), "MTP")
	if m := h.meter; r.Drafted == 0 || m.shown[ramFigure] == unknown || m.shown[hitsFigure] != unknown || len(m.points) < 2 || !slices.Equal(objects, m.view.objects) {
		t.Errorf("it shows %q for %+v", m.shown, r.Speed)
	}
	if h.meter.SetAssistant(nil); h.meter.shown[speedFigure] != unknown || len(h.meter.points) > 0 {
		t.Error("the last model's figures stayed")
	}
}

func TestTheGraphFollowsThePresentSpeed(t *testing.T) {
	h := newHarness(t)
	now := time.Now()
	for token := 1; token <= 1500; token++ {
		pause := 10 * time.Millisecond
		if token > 1400 {
			pause = 50 * time.Millisecond
		}
		now = now.Add(pause)
		h.meter.note(app.Event{Stage: app.Writing, Tokens: token, Speed: app.Speed{DecodeRate: 79}}, now)
	}
	h.until(func() bool { return len(h.meter.points) == graphSamples })
	h.shows("graph", phrase.Rate(79))
	if s := h.meter.samples; len(s) != graphSamples || s[0] != 100 || s[graphSamples-1] != 20 {
		t.Errorf("the samples are %v", s)
	}
}

func BenchmarkPaintTheMap(b *testing.B) {
	test.NewTempApp(b).Settings().SetTheme(kit.Theme{})
	for m := largeMap(); b.Loop(); {
		paintExperts(348, mapHeight, m)
	}
}
