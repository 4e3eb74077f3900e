package weights

import (
	"math"
	"slices"

	"arclight/engine/quant"
)

// transform re-lays a float tensor. It only checks the shape, reporting false
// for one that it cannot take: the work is done when the bytes are asked for.
type transform func(tensor) (tensor, bool)

// computed is a tensor whose values are made on demand.
func computed(shape []int, values func() []float32) tensor {
	return tensor{quant.F32, shape, func() []byte {
		data := make([]byte, quant.F32.Bytes(product(shape)))
		quant.F32.Encode(data, values())
		return data
	}}
}

func eachValue(change func(float32) float32) transform {
	return func(t tensor) (tensor, bool) {
		return computed(t.shape, func() []float32 {
			values := t.floats()
			for i, value := range values {
				values[i] = change(value)
			}
			return values
		}), true
	}
}

var (
	plusOne    = eachValue(func(gain float32) float32 { return gain + 1 })
	negatedExp = eachValue(func(logRate float32) float32 { return float32(-math.Exp(float64(logRate))) })
)

// dropUnitAxis turns a depthwise convolution's taps×1×channels into taps×channels.
func dropUnitAxis(t tensor) (tensor, bool) {
	if len(t.shape) != 3 || t.shape[1] != 1 {
		return t, false
	}
	t.shape = []int{t.shape[0], t.shape[2]}
	return t, true
}

// frame takes one of the two time slices of a video patch kernel.
func frame(index int) transform {
	return func(t tensor) (tensor, bool) {
		if len(t.shape) != 5 || t.shape[2] != 2 {
			return t, false
		}
		size := t.kind.Bytes(t.shape[0] * t.shape[1])
		return tensor{t.kind, slices.Concat(t.shape[:2], t.shape[3:]), func() []byte {
			source := t.bytes()
			data := make([]byte, 0, len(source)/2)
			for both := range slices.Chunk(source, 2*size) {
				data = append(data, both[index*size:][:size]...)
			}
			return data
		}}, true
	}
}

// regroup deals the runs along an axis out like cards. After skip entries come
// groups of members, each a run of entries; the result has every group's first
// member, then every group's second, and so on. A longer axis repeats the pattern.
type regroup struct{ skip, groups, members, run int }

func (g regroup) columns(t tensor) (tensor, bool) { return g.along(0, t) }

func (g regroup) rows(t tensor) (tensor, bool) { return g.along(len(t.shape)-1, t) }

func (g regroup) along(axis int, t tensor) (tensor, bool) {
	period := g.skip + g.groups*g.members*g.run
	fits := t.shape[axis]%period == 0
	if !fits || g.groups == 1 || g.members == 1 {
		return t, fits
	}
	entry := t.kind.Bytes(product(t.shape[:axis]))
	skip, run := g.skip*entry, g.run*entry
	return tensor{t.kind, t.shape, func() []byte {
		source := t.bytes()
		data := make([]byte, 0, len(source))
		for span := range slices.Chunk(source, period*entry) {
			data = append(data, span[:skip]...)
			for member := range g.members {
				for group := range g.groups {
					data = append(data, span[skip+(group*g.members+member)*run:][:run]...)
				}
			}
		}
		return data
	}}, true
}
