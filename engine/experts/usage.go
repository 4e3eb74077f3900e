package experts

import (
	"cmp"
	"math"
	"slices"
)

// usage is the share of tokens that have chosen an expert: lately, and in the long run.
type usage struct{ recent, lasting float32 }

// The weight of each new token in the two shares.
const (
	recentRate  = 1.0 / 24
	lastingRate = 1.0 / 256
)

// heat estimates how likely the expert is to be chosen again soon.
func (u usage) heat() float32 { return u.recent + u.lasting }

// note counts the choices of some tokens.
func (l *layer) note(choices []int32) {
	tokens := float64(len(choices) / l.Chosen)
	recent, lasting := float32(math.Pow(1-recentRate, tokens)), float32(math.Pow(1-lastingRate, tokens))
	// The floor keeps unused experts out of slow denormals.
	const floor = 1e-12
	for e, u := range l.usage {
		l.usage[e] = usage{u.recent*recent + floor, u.lasting*lasting + floor}
	}
	for _, e := range choices {
		l.usage[e].recent += recentRate
		l.usage[e].lasting += lastingRate
	}
}

// Keep says that only the first rows of the latest window were right. The others' choices are forgotten.
func (c *Cache) Keep(rows int) {
	c.trace.endStep(rows)
	for _, row := range c.tried[:rows] {
		c.kept.hits, c.kept.uses = c.kept.hits+row.hits, c.kept.uses+row.uses
	}
	for _, l := range c.layers {
		for _, e := range l.tried[min(len(l.tried), rows*l.Chosen):] {
			u := &l.usage[e]
			u.recent, u.lasting = max(0, u.recent-recentRate), max(0, u.lasting-lastingRate)
		}
	}
}

// forgetWindow drops the latest window's counts and choices.
func (c *Cache) forgetWindow() {
	clear(c.tried[:])
	c.forgetChoices()
}

func (c *Cache) forgetChoices() {
	for _, l := range c.layers {
		l.tried = l.tried[:0]
	}
}

type candidate struct {
	layer  *layer
	expert int
	heat   float32
	// turn settles ties, in which the layers take turns.
	turn int32
}

// missing lists the layers' experts without a slot, the hottest first.
func missing(layers ...*layer) (list []candidate) {
	for i, l := range layers {
		for e, place := range l.places {
			if place == 0 {
				list = append(list, candidate{l, e, l.usage[e].heat(), int32(e*len(layers) + i)})
			}
		}
	}
	slices.SortFunc(list, func(a, b candidate) int {
		if a.heat != b.heat {
			return cmp.Compare(b.heat, a.heat)
		}
		return int(a.turn - b.turn)
	})
	return list
}

// victimSample slots are looked at for each swap. The coldest of them is about as good as the coldest of all.
const victimSample = 64

// victim returns a cold slot and its heat, or nil. It spares slots that are being filled, and the experts
// that a layer has rows for.
func (k *class) victim(current *layer, rows []int) (coldest *slot, heat float32) {
	for range min(victimSample, len(k.slots)) {
		k.hand = (k.hand + 1) % len(k.slots)
		s := &k.slots[k.hand]
		if s.layer == nil || s.layer == current && rows[s.expert] > 0 {
			continue
		}
		if h := s.layer.usage[s.expert].heat(); coldest == nil || h < heat {
			coldest, heat = s, h
		}
	}
	return coldest, heat
}

// Ranking returns each expert's share of tokens in the long run, layer after layer.
func (c *Cache) Ranking() []float32 {
	ranking := make([]float32, 0, c.all)
	for _, l := range c.layers {
		for _, u := range l.usage {
			ranking = append(ranking, u.lasting)
		}
	}
	return ranking
}

// SetRanking takes what Ranking returned in an earlier run, for as many layers as it covers.
func (c *Cache) SetRanking(ranking []float32) {
	for _, l := range c.layers {
		if len(ranking) < len(l.usage) {
			return
		}
		for e := range l.usage {
			if share := ranking[e]; 0 <= share && share <= 1 {
				l.usage[e] = usage{share, share}
			}
		}
		ranking = ranking[len(l.usage):]
	}
}
