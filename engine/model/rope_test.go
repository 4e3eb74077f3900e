package model

import (
	"math"
	"testing"

	"arclight/engine/loader"
	"arclight/engine/weights"
)

// The expected values are those of transformers' ROPE_INIT_FUNCTIONS.
func TestScaledPositions(t *testing.T) {
	for kind, want := range map[string]rope{
		"yarn":   {frequencies: []float64{1, 0.1778279, 0.03162278, 0.00421756, 0.0005, 4.445699e-05, 7.905694e-06, 1.405853e-06}, magnitude: 1.1386294},
		"linear": {frequencies: []float64{0.25, 0.04445698, 0.007905695, 0.001405853, 0.00025, 4.445699e-05, 7.905694e-06, 1.405853e-06}, magnitude: 1},
	} {
		l := loader.New(&weights.File{Meta: weights.Metadata{
			"rope.freq_base": 1e6, "rope.scaling.type": kind, "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": uint32(32768),
		}}, "", nil)
		got := readRope(l, &Model{Context: 131072, attention: attentionShape{headSize: 16}})
		if l.Err() != nil || math.Abs(got.magnitude-want.magnitude) > 1e-6 {
			t.Fatalf("%s: magnitude %v, %v", kind, got.magnitude, l.Err())
		}
		for j, frequency := range want.frequencies {
			if math.Abs(got.frequencies[j]/frequency-1) > 1e-6 {
				t.Errorf("%s: pair %d turns at %g, want %g", kind, j, got.frequencies[j], frequency)
			}
		}
	}
}
