package app

import (
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"arclight/engine"
	"arclight/engine/compute"
	"arclight/engine/experts"
	"arclight/vision"
)

const mib, gib = 1 << 20, 1 << 30

// largeMixture has about the needs of Flash-Next.
func largeMixture() needs {
	n := needs{engine.Needs{Weights: 4 * gib, Draft: 100 * mib, State: 150 * mib, Cell: 27456, Int8Cell: 14976, Row: 300_000, Context: 262144}, vision.Needs{Weights: 900 * mib, Work: 200 * mib}}
	for range 48 {
		n.Experts = append(n.Experts, experts.Layer{Host: make([]compute.Expert, 512)})
	}
	return n
}

func cardOf(limit int) memory {
	return memory{"the card", limit, func(compute.ExpertShape) int { return 7 * mib / 4 }}
}

func TestTheCacheTakesWhatIsLeft(t *testing.T) {
	p := must(largeMixture().plan(Settings{}, cardOf(15*gib)))(t)
	if left := p.Limit - p.fixed() - p.Cache; left < 0 || left > 2*mib || p.Context != 262144 || p.StepRows != 8192 || !p.LendsTower || p.Vision > 0 {
		t.Errorf("%+v", p)
	}
	if p = must(largeMixture().plan(Settings{}, cardOf(80*gib)))(t); p.Slots != p.Experts || p.LendsTower {
		t.Errorf("%+v", p)
	}
}

func TestAPlanFitsOrNamesASettingThatDoes(t *testing.T) {
	rng, n := rand.New(rand.NewPCG(7, 7)), largeMixture()
	remedy := regexp.MustCompile(`--(expert-cache|max-context|kv|vram-limit) (\d*)`)
	refused := 0
	for range 500 {
		s := Settings{MaxContext: rng.IntN(2) * rng.IntN(262144), Int8KV: rng.IntN(2) == 0, VRAMLimit: 3*gib + rng.IntN(20*gib)}
		s.ExpertCache = CacheSize{Fixed: rng.IntN(2) == 0, Slots: rng.IntN(9000)}
		p, err := n.plan(s, cardOf(s.VRAMLimit))
		if err == nil {
			if p.fixed()+p.KV > p.Limit || p.fixed()+p.Cache > p.Limit || s.ExpertCache.Fixed && p.fixed()+p.KV+p.Cache > p.Limit {
				t.Fatalf("%+v overflows: %+v", s, p)
			}
			continue
		}
		refused++
		remedies := remedy.FindAllStringSubmatch(err.Error(), -1)
		if len(remedies) == 0 && !strings.Contains(err.Error(), "--mtp off") {
			t.Fatalf("no remedy in: %v", err)
		}
		for _, match := range remedies {
			changed := s
			switch number, _ := strconv.Atoi(match[2]); match[1] {
			case "expert-cache":
				changed.ExpertCache = CacheSize{Fixed: match[2] != "", Slots: number}
			case "max-context":
				changed.MaxContext = number
			case "kv":
				changed.Int8KV = true
			case "vram-limit":
				changed.VRAMLimit = number * mib
			}
			if _, again := n.plan(changed, cardOf(changed.VRAMLimit)); again != nil {
				t.Fatalf("%v; but then %v", err, again)
			}
		}
	}
	if refused < 50 || refused > 450 {
		t.Errorf("%d of 500 were refused, which tests too little", refused)
	}
}
