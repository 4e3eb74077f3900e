package experts

import (
	"context"
	"math"
	"slices"
	"testing"
)

func tracedRig(t *testing.T, slots int, link float64) (*rig, *Trace) {
	r, trace := newRig(t, 3, 1<<40), &Trace{}
	r.setSpeeds(link, 1)
	r.check(r.Resize(slots))
	r.TraceTo(trace)
	return r, trace
}

// The rig's routing is seeded, so a second cache sees the same calls as the one that was traced.
func TestOneTracePredictsCachesOfOtherSizes(t *testing.T) {
	sizes := []int{0, 60, 200, 500, 1000}
	for _, c := range []struct {
		name       string
		link       float64
		rows, kept int
	}{{"fast link", 0.3, 1, 1}, {"even", 1, 1, 1}, {"rejected drafts", 1, 4, 2}, {"slow link", 8, 1, 1}} {
		t.Run(c.name, func(t *testing.T) {
			run := func(slots int) (float64, *Trace) {
				r, trace := tracedRig(t, slots, c.link)
				r.step(100)
				r.check(r.Refill())
				for range 400 / c.rows {
					r.step(c.rows)
					r.Keep(c.kept)
				}
				hits, uses := r.Counts()
				return float64(hits) / float64(uses), trace
			}
			_, trace := run(300)
			predicted, err := trace.HitRates(t.Context(), sizes)
			if err != nil {
				t.Fatal(err)
			}
			for i, slots := range sizes {
				measured, _ := run(slots)
				if t.Logf("%d slots: predicted %.3f, measured %.3f", slots, predicted[i], measured); math.Abs(predicted[i]-measured) > 0.01 {
					t.Fail()
				}
			}
		})
	}
}

func TestALongTraceKeepsToItsBoundAndToThePresent(t *testing.T) {
	r, trace := tracedRig(t, 300, 1)
	r.hitRate(2*spanTokens, 1)
	measured := r.hitRate((traceSpans-1)*spanTokens, 1)
	predicted, err := trace.HitRates(t.Context(), []int{300, r.all})
	r.check(err)
	if len(trace.spans) != traceSpans || math.Abs(predicted[0]-measured) > 0.01 || predicted[1] != 1 {
		t.Errorf("%d spans predict %v, and %.3f was measured", len(trace.spans), predicted, measured)
	}
}

func TestATraceWithoutAReplyPredictsNothing(t *testing.T) {
	r, trace := tracedRig(t, 300, 1)
	r.step(100)
	r.TraceTo(nil)
	r.step(1)
	if rates, err := trace.HitRates(t.Context(), []int{10}); rates != nil || err != nil {
		t.Errorf("got %v, %v", rates, err)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := trace.HitRates(stopped, []int{10}); err == nil {
		t.Error("a stopped prediction went on")
	}
	if newRig(t, 2, 1<<40).TraceTo(trace); trace.Calls() != 0 {
		t.Error("the trace of other layers was kept")
	}
}

func TestTheMapShowsWhatIsHotAndCached(t *testing.T) {
	r, _ := tracedRig(t, 300, 0.01)
	r.hitRate(20, 1)
	r.check(r.land())
	m := r.Map()
	cached := slices.DeleteFunc(slices.Concat(m.Layers...), func(c Cell) bool { return !c.Cached })
	if len(cached) != 300 || m.Slots != 300 || m.All != 3*testExperts {
		t.Errorf("%d cells are cached, and %d of %d", len(cached), m.Slots, m.All)
	}
	for _, e := range r.choices {
		if cell := m.Layers[2][e]; !cell.Cached || cell.Heat < 1 {
			t.Errorf("expert %d has just been fetched, but is %+v", e, cell)
		}
	}
}

// flashNext has the layers of that model, and routing at random.
func flashNext() (*Cache, func() []int32) {
	s := span{staged: link{total: 1e-10}}
	heat := make([][]usage, 48)
	for i := range heat {
		s.layers, heat[i] = append(s.layers, tracedLayer{chosen: testChosen, bytes: 1 << 20, cpu: 1e-10}), make([]usage, testExperts)
	}
	c, _ := s.books(heat, 0)
	choices, state := make([]int32, testChosen), uint32(1)
	return c, func() []int32 {
		for i := range choices {
			state = state*1664525 + 1013904223
			choices[i] = int32(i*50) + int32(state>>16%50*(state>>8%50)/50)
		}
		return choices
	}
}

func BenchmarkTraceAToken(b *testing.B) {
	c, route := flashNext()
	trace, choices := &Trace{}, route()
	for b.Loop() {
		for layer := range c.layers {
			trace.add(c, layer, 1, choices)
		}
	}
}

func BenchmarkPredictTenSizes(b *testing.B) {
	c, route := flashNext()
	trace := &Trace{}
	for range traceSpans * spanTokens {
		for layer := range c.layers {
			trace.add(c, layer, 1, route())
		}
	}
	for b.Loop() {
		if _, err := trace.HitRates(b.Context(), []int{100, 400, 900, 1600, 2500, 3600, 4900, 6400, 8100, 10000}); err != nil {
			b.Fatal(err)
		}
	}
}
