package compute

import "arclight/engine/quant"

// Arena makes things on a device and frees them together. After its first failure it makes nothing more,
// so a caller can build a whole structure and check Err once.
type Arena struct {
	device Device
	owned  []interface{ Free() }
	err    error
}

// NewArena returns an empty arena.
func NewArena(device Device) *Arena { return &Arena{device: device} }

// Err is the first failure.
func (a *Arena) Err() error { return a.err }

// Fail records err, unless it is nil or comes second.
func (a *Arena) Fail(err error) {
	if a.err == nil {
		a.err = err
	}
}

func own[T interface{ Free() }](a *Arena, create func() (T, error)) (thing T) {
	if a.err == nil {
		if thing, a.err = create(); a.err == nil {
			a.owned = append(a.owned, thing)
		}
	}
	return thing
}

// Alloc returns a buffer of zeros.
func (a *Arena) Alloc(bytes int) Buffer {
	return own(a, func() (Buffer, error) { return a.device.Alloc(bytes) })
}

// Rows returns rows of zeros.
func (a *Arena) Rows(count, width int) Rows {
	return Rows{Buffer: a.Alloc(4 * count * width), Count: count, Width: width}
}

// Floats returns a buffer that holds values.
func (a *Arena) Floats(values []float32) Buffer {
	buffer := a.Alloc(4 * len(values))
	if a.err == nil {
		a.err = buffer.Write(0, Bytes(values))
	}
	return buffer
}

// Load makes weights ready for products.
func (a *Arena) Load(m quant.Matrix) Matrix {
	return own(a, func() (Matrix, error) { return a.device.Load(m) })
}

// Record prepares ops for replay.
func (a *Arena) Record(ops []Op) Program {
	return own(a, func() (Program, error) { return a.device.Record(ops) })
}

// RecordParts is Card's, unless there is only one part.
func (a *Arena) RecordParts(parts [][]Op) Programs {
	if len(parts) == 1 {
		return Programs{a.Record(parts[0])}
	}
	return own(a, func() (Programs, error) { return a.device.(Card).RecordParts(parts) })
}

// Free releases all that the arena made, the latest first.
func (a *Arena) Free() {
	for i := len(a.owned) - 1; i >= 0; i-- {
		a.owned[i].Free()
	}
	a.owned = nil
}
