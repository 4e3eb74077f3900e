package app

import (
	"errors"
	"fmt"

	"arclight/engine/speculate"
)

// Settings choose how a model runs. Zero values are the defaults.
type Settings struct {
	// Device is auto, cpu, sycl or cuda.
	Device string
	// Projector is the model's mmproj file. By default it is looked for beside the model.
	Projector string
	// MTP is the file of the draft layer, auto to look in and beside the model, or off.
	MTP string

	Threads, MaxContext, VisionTokens int
	Int8KV                            bool

	// Drafts is the most drafts in a round of speculation; nil allows a whole window.
	Drafts *int
	// HoldDrafts makes that many whenever it can, whatever they gain.
	HoldDrafts bool

	ExpertCache CacheSize
	// VRAMLimit caps, in bytes, all that the process holds on the card.
	VRAMLimit int
	// VRAMReserve is the bytes to leave free on the card; nil leaves what its driver needs.
	VRAMReserve *int
	// GRF is the registers for each thread of an Arc's heavy kernels: 128, 256, or 0 to measure.
	GRF int
}

// CacheSize is the size of the expert cache. Unless it is Fixed, the cache takes the memory that is left.
type CacheSize struct {
	Fixed bool
	// Slots counts experts over all layers. Bytes applies instead if it is not 0.
	Slots, Bytes int
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}

// MaxDrafts is the most that Settings.Drafts may be, and its default.
const MaxDrafts = speculate.MaxDrafts

func (s Settings) drafts() int { return valueOr(s.Drafts, MaxDrafts) }

func (s Settings) check() error {
	switch {
	case min(s.Threads, s.MaxContext, s.VisionTokens, s.ExpertCache.Slots, s.ExpertCache.Bytes, s.VRAMLimit, valueOr(s.VRAMReserve, 0)) < 0:
		return errors.New("counts and sizes cannot be negative; give a positive number, or 0 for the default")
	case s.drafts() < 0 || s.drafts() > speculate.MaxDrafts:
		return fmt.Errorf("a round cannot have %d drafts; allow from 0 to %d", s.drafts(), speculate.MaxDrafts)
	case s.GRF != 0 && s.GRF != 128 && s.GRF != 256:
		return fmt.Errorf("a thread cannot have %d registers; choose 128, 256 or auto", s.GRF)
	}
	return nil
}
