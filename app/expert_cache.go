package app

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/natefinch/atomic"
	"github.com/shirou/gopsutil/v4/mem"

	"arclight/engine/compute"
)

// spareRAM is left to the PC when experts move into memory that cannot be paged out.
const spareRAM = 6 << 30

// diskSpeed is more bytes a second than page faults get from a disk, and fewer than from the system's cache.
const diskSpeed = 3e9

// fitsInRAM says whether so many bytes of mapped files can stay in the system's cache, with a tenth to spare.
func fitsInRAM(bytes float64) bool {
	ram, err := mem.VirtualMemory()
	return err == nil && bytes <= 0.9*float64(ram.Available)
}

func (a *Assistant) sizeExpertCache(ctx context.Context, progress func(float64)) error {
	cache := a.engine.Experts
	if ram, err := mem.VirtualMemory(); err == nil && a.plan.Slots < a.plan.Experts {
		if err := cache.Pin(ctx, int(ram.Available)-spareRAM, progress); err != nil {
			return err
		}
	}
	slots := a.plan.Experts
	if a.settings.ExpertCache.Fixed {
		slots = a.plan.Slots
	}
	if err := cache.Calibrate(ctx); err != nil {
		return err
	}
	return cmp.Or(cache.Resize(slots), cache.Wait())
}

func (a *Assistant) loadExpertCache(ctx context.Context, progress func(float64)) error {
	identity, err := fingerprint(a.files.Text.Path)
	if err != nil {
		return err
	}
	a.rankingPath = filepath.Join(xdg.CacheHome, "arclight", "experts", identity)
	a.engine.Experts.TraceTo(&a.routing)
	// Without a ranking the cache only starts colder.
	data, _ := os.ReadFile(a.rankingPath)
	ranking := make([]float32, len(data)/4)
	if _, err := binary.Decode(data, binary.NativeEndian, ranking); err == nil {
		a.engine.Experts.SetRanking(ranking)
	}
	return a.sizeExpertCache(ctx, progress)
}

// saveRanking keeps what the cache has learnt for the next run, if it can.
func (a *Assistant) saveRanking() {
	if os.MkdirAll(filepath.Dir(a.rankingPath), 0o700) == nil {
		_ = atomic.WriteFile(a.rankingPath, bytes.NewReader(compute.Bytes(a.engine.Experts.Ranking())))
	}
}

// watchExperts returns a function that gives the cache's hit rate since now.
func (a *Assistant) watchExperts() func() float64 {
	cache := a.engine.Experts
	if cache == nil {
		return func() float64 { return 0 }
	}
	hitsBefore, usesBefore := cache.Counts()
	return func() float64 {
		if hits, uses := cache.Counts(); uses > usesBefore {
			return float64(hits-hitsBefore) / float64(uses-usesBefore)
		}
		if cache.Complete() {
			return 1
		}
		return 0
	}
}
