package sycl

import (
	"cmp"
	"fmt"

	"arclight/engine/quant"
	"arclight/sycl/driver"
)

// landingBytes is enough that the launch after each batch costs the link little.
const landingBytes = 32 << 20

// landing is where a file's bytes arrive as they are, for the device to move them into place. Loading thus runs at
// the speed of a copy, and the host needs no code for each type.
type landing struct {
	// books shares the memory, as it too lasts as long as the device.
	books driver.Address
	area  extent
}

func (d *device) makeLanding() error {
	memory, err := d.heap.place(min(landingBytes, roundUp(d.heap.limit/32, granule)), alone, 0)
	if err != nil {
		return err
	}
	d.landing = landing{books: memory.address, area: extent{memory.address.Plus(booksBytes), memory.bytes - booksBytes}}
	d.staging.put(d.landing.books, codebooks(d.kind == "cuda"), nil)
	return d.staging.send()
}

// item is the shapes of what goes to one slot: an expert's gate, up and down.
type item [3]quant.Matrix

func (it *item) fileBytes() (bytes int) {
	for _, m := range it {
		bytes += m.Rows * m.RowBytes()
	}
	return bytes
}

// offsets returns where each of the matrices starts in its place, and the room that they take.
func (it *item) offsets() (starts [3]int, bytes int) {
	for i, m := range it {
		starts[i] = bytes
		bytes += roundUp(m.Rows*rowStride(m.Type, m.Cols), blockAlignment)
	}
	return starts, bytes
}

// arrange adds the moves of an item whose matrices lie end to end at src. A failure loses the device.
func (d *device) arrange(it *item, slot uint64, src driver.Address) {
	starts, _ := it.offsets()
	for i, m := range it {
		_ = d.note(d.driver.arrange(driver.Address(slot).Plus(starts[i]), src, m))
		src = src.Plus(m.Rows * m.RowBytes())
	}
}

// upload brings a matrix of any size to dst.
func (d *device) upload(dst driver.Address, m quant.Matrix) error {
	l, stride := &d.landing, rowStride(m.Type, m.Cols)
	if !m.Type.Quantised() && m.RowBytes() == stride {
		d.staging.put(dst, m.Data, nil)
		return d.note(d.staging.send())
	}
	step := l.area.bytes / m.RowBytes()
	if step == 0 {
		return fmt.Errorf("a row of %d weights is too long for the %s, so choose the CPU", m.Cols, d.info.Name)
	}
	for first := 0; first < m.Rows; first += step {
		rows := m.Slice(first, min(first+step, m.Rows))
		d.staging.put(l.area.address, rows.Data, nil)
		if err := d.note(cmp.Or(d.staging.send(), d.driver.arrange(dst.Plus(first*stride), l.area.address, rows), d.driver.flush())); err != nil {
			return err
		}
	}
	return nil
}
