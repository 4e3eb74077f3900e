package model

import (
	"math"

	"arclight/engine/loader"
)

// Position is a token's place in time, height and width. For text all three are equal.
type Position [3]int32

// rope gives each rotated pair of a head its angle. The host works the angles out, in float64,
// so that devices need know nothing of M-RoPE or of scaling.
type rope struct {
	frequencies []float64
	axes        []int
	magnitude   float64
}

func readRope(l *loader.Loader, m *Model) rope {
	rotated, base := l.SizeOr("rope.dimension_count", m.attention.headSize), l.NumberOr("rope.freq_base", 1e4)
	l.Require(rotated%2 == 0 && rotated <= m.attention.headSize, "it rotates %d of a head's %d values", rotated, m.attention.headSize)
	if l.Err() != nil {
		return rope{}
	}
	r := rope{make([]float64, rotated/2), make([]int, rotated/2), 1}
	sections, _ := l.File.Meta.Ints(l.Prefix + "rope.dimension_sections")
	for j := range r.frequencies {
		r.frequencies[j] = math.Pow(base, -2*float64(j)/float64(rotated))
		if axis := j % 3; len(sections) >= 3 && j < 3*sections[axis] {
			r.axes[j] = axis
		}
	}
	if l.File.Has("rope_freqs.weight") {
		for j, divisor := range l.Values("rope_freqs.weight", len(r.frequencies)) {
			r.frequencies[j] /= float64(divisor)
		}
	}

	switch kind, _ := l.File.Meta.String(l.Prefix + "rope.scaling.type"); kind {
	case "none":
	case "linear", "":
		r.stretch(l.NumberOr("rope.scaling.factor", 1), func(int) float64 { return 1 })
	case "yarn":
		r.yarn(l.NumberOr("rope.scaling.factor", 1), base, l.SizeOr("rope.scaling.original_context_length", m.Context))
	default:
		l.Require(false, "it scales positions by %q", kind)
	}
	return r
}

// stretch slows each pair by factor, to the degree that share gives.
func (r *rope) stretch(factor float64, share func(pair int) float64) {
	for j := range r.frequencies {
		r.frequencies[j] *= 1 - share(j)*(1-1/factor)
	}
}

// yarn stretches the pairs that turn less than once over the original context, and leaves those that turn 32 times.
func (r *rope) yarn(factor, base float64, context int) {
	pairs := float64(len(r.frequencies))
	pairTurning := func(times float64) float64 {
		return pairs * math.Log(float64(context)/(2*math.Pi*times)) / math.Log(base)
	}
	low, high := max(0, math.Floor(pairTurning(32))), min(2*pairs-1, math.Ceil(pairTurning(1)))
	r.stretch(factor, func(j int) float64 { return min(1, max(0, (float64(j)-low)/max(high-low, 1e-3))) })
	r.magnitude = 1 + 0.1*math.Log(max(1, factor))
}

func (r *rope) width() int { return 2 * len(r.frequencies) }

// turns sets dst to the cosines, then the sines.
func (r *rope) turns(dst []float32, p Position) {
	for j, frequency := range r.frequencies {
		sin, cos := math.Sincos(float64(p[r.axes[j]]) * frequency)
		dst[j], dst[len(r.frequencies)+j] = float32(r.magnitude*cos), float32(r.magnitude*sin)
	}
}
