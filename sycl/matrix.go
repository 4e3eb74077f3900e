package sycl

import (
	"cmp"
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/quant"
	"arclight/sycl/driver"
)

const (
	// runValues is the unit in which kernels/types.hpp lays weights out.
	runValues = 32
	// arrangeBytes is how much of a file is rearranged at a time.
	arrangeBytes = 8 << 20
)

// matrix is weights in the layout of kernels/types.hpp, cut by rows where one allocation cannot hold them.
type matrix struct {
	device     *device
	kind       quant.Type
	rows, cols int
	parts      []matrixPart
}

type matrixPart struct {
	block
	first, rows int
}

func (d *device) Load(m quant.Matrix) (compute.Matrix, error) {
	if !m.Type.Supported() || m.Rows < 1 || m.Cols < 1 || m.Cols%m.Type.BlockValues() != 0 || len(m.Data) < m.Rows*m.RowBytes() {
		return nil, fmt.Errorf("%d bytes do not make a %v matrix of %d rows and %d columns", len(m.Data), m.Type, m.Rows, m.Cols)
	}
	loaded := &matrix{device: d, kind: m.Type, rows: m.Rows, cols: m.Cols}
	stride := roundUp(m.Type.Bytes(roundUp(m.Cols, runValues)), 16)
	step := max(1, d.info.LargestAlloc/stride)
	for first := 0; first < m.Rows; first += step {
		rows := m.Slice(first, min(first+step, m.Rows))
		memory, err := d.heap.alloc(rows.Rows * stride)
		if err == nil {
			loaded.parts = append(loaded.parts, matrixPart{memory, first, rows.Rows})
			err = d.arrange(memory.address, stride, rows)
		}
		if err != nil {
			loaded.Free()
			return nil, err
		}
	}
	return loaded, nil
}

// arrange uploads the file's bytes as they are and lets the device move them into place, so that loading
// runs at the speed of a copy and the host needs no code for each type.
func (d *device) arrange(dst driver.Address, stride int, m quant.Matrix) error {
	if !m.Type.Quantised() && m.RowBytes() == stride {
		return d.staging.upload(dst, m.Data)
	}
	step, runs := max(1, arrangeBytes/m.RowBytes()), pieces(m.Cols, runValues)
	if err := d.reserveScratch(step * m.RowBytes()); err != nil {
		return err
	}
	for first := 0; first < m.Rows; first += step {
		rows := m.Slice(first, min(first+step, m.Rows))
		if err := d.staging.upload(d.scratch.address, rows.Data); err != nil {
			return err
		}
		sequence, err := d.driver.Record([]driver.Launch{launch("arrange", pieces(rows.Rows*runs, groupThreads),
			d.scratch.address, dst.Plus(first*stride), int(m.Type), rows.Rows, runs, m.RowBytes())})
		if err != nil {
			return err
		}
		if err := cmp.Or(sequence.Run(), sequence.Free()); err != nil {
			return err
		}
	}
	return nil
}

func (m *matrix) Free() {
	for i := range m.parts {
		m.device.note(m.device.heap.free(&m.parts[i].block))
	}
	m.parts = nil
}
