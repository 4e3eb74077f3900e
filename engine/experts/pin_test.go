package experts

import (
	"context"
	"errors"
	"slices"
	"testing"

	"arclight/engine/compute"
)

func TestPreloadReportsEachLayerAndStops(t *testing.T) {
	layers := slices.Repeat([]Layer{{Host: []compute.Expert{{Gate: make([]byte, 1<<14)}}}}, 4)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var reported []float64
	err := Preload(ctx, layers, func(fraction float64) {
		if reported = append(reported, fraction); fraction == 0.5 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) || !slices.Equal(reported, []float64{0, 0.25, 0.5}) {
		t.Errorf("got %v after reports of %v", err, reported)
	}
}
