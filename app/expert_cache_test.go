package app

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"arclight/engine/experts"
	"arclight/internal/testmodels"
)

// checkExpertCache holds a card to transformers' answers with its cache empty, partial and full.
func checkExpertCache(t *testing.T, device string) {
	const name = "qwen4exp"
	a := load(t, testmodels.Tiny(t, name), Settings{Device: device, ExpertCache: CacheSize{Fixed: true}, Drafts: new(2), HoldDrafts: true})
	all := a.plan.Experts
	for _, slots := range []int{0, all / 3, all, 5} {
		t.Run(fmt.Sprint(slots), func(t *testing.T) {
			s := a.Settings()
			s.ExpertCache.Slots = slots
			if err := a.Apply(t.Context(), s, nil); err != nil {
				t.Fatal(err)
			}
			for _, c := range testmodels.Cases(t, name) {
				rate := checkGreedyReply(t, a, c).ExpertHitRate
				if a.engine.Experts.Slots() != slots || slots == 0 && rate != 0 || slots == all != (rate == 1) || slots == all/3 && rate == 0 {
					t.Errorf("%s: %d slots gave a hit rate of %v", c.Name, a.engine.Experts.Slots(), rate)
				}
			}
		})
	}
}

// checkStreaming reads a prompt long enough for experts to be fetched a layer ahead.
func checkStreaming(t *testing.T, device string) {
	path := testmodels.Tiny(t, "qwen3moe")
	r := greedy(4, user(fmt.Sprint(rand.New(rand.NewPCG(8, 8)).Perm(330))))
	replies := map[bool]Reply{}
	for _, fixed := range []bool{false, true} {
		replies[fixed] = must(load(t, path, Settings{Device: device, MaxContext: 4096, ExpertCache: CacheSize{Fixed: fixed, Slots: 3}}).Reply(t.Context(), r, nil))(t)
	}
	if replies[true].PromptTokens < experts.AheadRows {
		t.Fatalf("the prompt has only %d tokens", replies[true].PromptTokens)
	}
	checkSameReply(t, replies[true], replies[false])
}

// checkLentTower has a model see with a tower that is loaded for each picture.
func checkLentTower(t *testing.T, device string) {
	const name = "qwen4exp"
	a := load(t, testmodels.Tiny(t, name), Settings{Device: device})
	a.plan.LendsTower = true
	a.restSight()
	cases := slices.DeleteFunc(testmodels.Cases(t, name), func(c testmodels.Case) bool {
		return !slices.ContainsFunc(c.Messages, func(m testmodels.Message) bool { return m.Pictures != nil })
	})
	for _, c := range cases {
		a.sight.identity = t.TempDir() // so that no rows are cached
		if took := checkGreedyReply(t, a, c).PictureTime; took == 0 || a.sight.tower != nil {
			t.Errorf("%s: pictures took %v, and the tower is held: %v", c.Name, took, a.sight.tower != nil)
		}
	}
	if len(cases) == 0 {
		t.Error("no case has a picture")
	}
}

func checkRankingIsKept(t *testing.T, device string) {
	path, s := testmodels.Tiny(t, "qwen3moe"), Settings{Device: device, ExpertCache: CacheSize{Fixed: true, Slots: 8}}
	first := load(t, path, s)
	must(first.Reply(t.Context(), greedy(6, user("Hello")), nil))(t)
	if want, got := first.engine.Experts.Ranking(), load(t, path, s).engine.Experts.Ranking(); !slices.Equal(got, want) || slices.Max(got) == 0 {
		t.Errorf("the next run began with %v, want %v", got, want)
	}
}

func checkCard(t *testing.T, device string) {
	for name, check := range map[string]func(*testing.T, string){
		"models": checkTinyModels, "speculation": checkSpeculation, "int8": checkInt8KV,
		"cache": checkExpertCache, "streaming": checkStreaming, "ranking": checkRankingIsKept, "tuning": checkTuningOnACard, "tower": checkLentTower,
	} {
		t.Run(name, func(t *testing.T) { check(t, device) })
	}
}
