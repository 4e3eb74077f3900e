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
	return made(quant.F32, shape, func() []byte {
		data := make([]byte, quant.F32.Bytes(product(shape)))
		quant.F32.Encode(data, values())
		return data
	})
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

// rowRange takes rows [from, to) of a matrix of total rows, or of each matrix of a stack, without copying.
func rowRange(from, to, total int) transform {
	return func(t tensor) (tensor, bool) {
		if len(t.shape) < 2 || t.shape[1] != total || to > total {
			return t, false
		}
		shape, row := slices.Clone(t.shape), t.kind.Bytes(t.shape[0])
		shape[1] = to - from
		return tensor{kind: t.kind, shape: shape, part: t.part, runs: func() (runs [][]byte) {
			for _, run := range t.runs() {
				for matrix := range slices.Chunk(run, total*row) {
					runs = append(runs, matrix[from*row:to*row:to*row])
				}
			}
			return runs
		}}, true
	}
}

// joinAlongLastAxis puts tensors of one type, and of one shape but for their last axis, end to end without copying.
func joinAlongLastAxis(parts []tensor) (tensor, bool) {
	if len(parts) == 0 || len(parts[0].shape) < 2 {
		return tensor{}, false
	}
	kind, last := parts[0].kind, len(parts[0].shape)-1
	shape := append(slices.Clone(parts[0].shape[:last]), 0)
	for _, part := range parts {
		if part.kind != kind || len(part.shape) != len(shape) || !slices.Equal(part.shape[:last], shape[:last]) {
			return tensor{}, false
		}
		shape[last] += part.shape[last]
	}
	return tensor{kind: kind, shape: shape, runs: func() (runs [][]byte) {
		for _, part := range parts {
			runs = append(runs, part.runs()...)
		}
		return runs
	}}, true
}

// sideBySide makes each row from a row of left and then one of right.
func sideBySide(left, right tensor) (tensor, bool) {
	if len(left.shape) != 2 || !slices.Equal(left.shape, right.shape) || left.kind != right.kind {
		return tensor{}, false
	}
	both, _ := joinAlongLastAxis([]tensor{left, right})
	both, _ = regroup{groups: 2, members: left.shape[1], run: 1}.rows(both)
	return made(both.kind, []int{2 * left.shape[0], left.shape[1]}, both.bytes), true
}

// frame takes one of the two time slices of a video patch kernel.
func frame(index int) transform {
	return func(t tensor) (tensor, bool) {
		if len(t.shape) != 5 || t.shape[2] != 2 {
			return t, false
		}
		size := t.kind.Bytes(t.shape[0] * t.shape[1])
		return made(t.kind, slices.Concat(t.shape[:2], t.shape[3:]), func() []byte {
			source := t.bytes()
			data := make([]byte, 0, len(source)/2)
			for both := range slices.Chunk(source, 2*size) {
				data = append(data, both[index*size:][:size]...)
			}
			return data
		}), true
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
	return made(t.kind, t.shape, func() []byte {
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
	}), true
}
