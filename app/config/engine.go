package config

import (
	"slices"

	"arclight/app"
)

// Engine is app.Settings as files hold them. The stored names belong to the formats and never change.
type Engine struct {
	Device       string `toml:"device,omitempty" json:"device,omitempty"`
	Projector    string `toml:"projector,omitempty" json:"projector,omitempty"`
	MTP          string `toml:"mtp,omitempty" json:"mtp,omitempty"`
	Threads      int    `toml:"threads,omitempty" json:"threads,omitempty"`
	MaxContext   int    `toml:"max_context,omitempty" json:"max_context,omitempty"`
	VisionTokens int    `toml:"vision_tokens,omitempty" json:"vision_tokens,omitempty"`
	Int8KV       bool   `toml:"kv_int8,omitempty" json:"kv_int8,omitempty"`
	Drafts       *int   `toml:"drafts,omitempty" json:"drafts,omitempty"`
	HoldDrafts   bool   `toml:"hold_drafts,omitempty" json:"hold_drafts,omitempty"`
	CacheFixed   bool   `toml:"expert_cache_fixed,omitempty" json:"expert_cache_fixed,omitempty"`
	CacheSlots   int    `toml:"expert_cache_slots,omitempty" json:"expert_cache_slots,omitempty"`
	CacheBytes   int    `toml:"expert_cache_bytes,omitempty" json:"expert_cache_bytes,omitempty"`
	VRAMLimit    int    `toml:"vram_limit_bytes,omitempty" json:"vram_limit_bytes,omitempty"`
	VRAMReserve  *int   `toml:"vram_reserve_bytes,omitempty" json:"vram_reserve_bytes,omitempty"`
	GRF          int    `toml:"grf,omitempty" json:"grf,omitempty"`
}

// EngineOf returns the stored form of s.
func EngineOf(s app.Settings) Engine {
	return Engine{
		Device: s.Device, Projector: s.Projector, MTP: s.MTP,
		Threads: s.Threads, MaxContext: s.MaxContext, VisionTokens: s.VisionTokens, Int8KV: s.Int8KV,
		Drafts: s.Drafts, HoldDrafts: s.HoldDrafts,
		CacheFixed: s.ExpertCache.Fixed, CacheSlots: s.ExpertCache.Slots, CacheBytes: s.ExpertCache.Bytes,
		VRAMLimit: s.VRAMLimit, VRAMReserve: s.VRAMReserve, GRF: s.GRF,
	}
}

// Settings is the reverse of EngineOf.
func (e Engine) Settings() app.Settings {
	return app.Settings{
		Device: e.Device, Projector: e.Projector, MTP: e.MTP,
		Threads: e.Threads, MaxContext: e.MaxContext, VisionTokens: e.VisionTokens, Int8KV: e.Int8KV,
		Drafts: e.Drafts, HoldDrafts: e.HoldDrafts,
		ExpertCache: app.CacheSize{Fixed: e.CacheFixed, Slots: e.CacheSlots, Bytes: e.CacheBytes},
		VRAMLimit:   e.VRAMLimit, VRAMReserve: e.VRAMReserve, GRF: e.GRF,
	}
}

// Flags lays the engine flags that the window was started with over saved settings. They hold for one run.
type Flags func(saved app.Settings) app.Settings

// tuning holds the settings of one model on one card.
type tuning struct {
	Model string `toml:"model"`
	Card  string `toml:"card"`
	Engine
}

// Engine returns the settings saved for a model on a card, or the defaults.
// model is the name that it was opened by. An empty card stands for the one that the model was last tuned on.
func (c *Config) Engine(model, card string) app.Settings {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range slices.Backward(c.file.Tunings) {
		if t.Model == model && (t.Card == card || card == "") {
			return t.Settings()
		}
	}
	return app.Settings{}
}

// ResetEngine forgets the settings of a model on every card.
func (c *Config) ResetEngine(model string) error {
	return c.change(func(f *file) {
		f.Tunings = slices.DeleteFunc(f.Tunings, func(t tuning) bool { return t.Model == model })
	})
}

// SetEngine saves the settings of a model on a card.
func (c *Config) SetEngine(model, card string, s app.Settings) error {
	return c.change(func(f *file) {
		others := slices.DeleteFunc(f.Tunings, func(t tuning) bool { return t.Model == model && t.Card == card })
		f.Tunings = append(others, tuning{model, card, EngineOf(s)})
	})
}
