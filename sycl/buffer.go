package sycl

import (
	"cmp"
	"fmt"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

type buffer struct {
	device *device
	block  block
	bytes  int
}

func (d *device) Alloc(bytes int) (compute.Buffer, error) {
	memory, err := d.heap.alloc(bytes)
	if err != nil {
		return nil, err
	}
	b := &buffer{d, memory, bytes}
	// A driver may find out only now that it has no room.
	if err := d.driver.Zero(memory.address, memory.bytes); err != nil {
		b.Free()
		return nil, d.heap.refusal(err, bytes)
	}
	d.noteBusy(memory.extent)
	return b, nil
}

func (d *device) View(memory []byte) compute.Buffer {
	return &buffer{d, block{extent: hostExtent(memory)}, len(memory)}
}

func (d *device) Address(b compute.Buffer) uint64 { return uint64(b.(*buffer).block.address) }

// at checks a range. Buffers share chunks, so the driver would not notice an overrun.
func (b *buffer) at(offset, bytes int) (driver.Address, error) {
	if offset < 0 || bytes < 0 || bytes > b.bytes-offset {
		return 0, fmt.Errorf("%d bytes at offset %d do not fit a buffer of %d", bytes, offset, b.bytes)
	}
	return b.block.address.Plus(offset), nil
}

func (b *buffer) Write(offset int, src []byte) error {
	d := b.device
	address, err := b.at(offset, len(src))
	if err := cmp.Or(d.failed, err); err != nil {
		return err
	}
	d.staging.put(address, src, nil)
	return d.note(d.staging.send())
}

func (b *buffer) Read(offset int, dst []byte) error {
	d := b.device
	address, err := b.at(offset, len(dst))
	if err := cmp.Or(d.failed, err); err != nil || len(dst) == 0 {
		return err
	}
	d.busy = d.busy[:0]
	return d.note(d.staging.download(dst, address))
}

func (b *buffer) CopyFrom(offset int, src compute.Buffer, srcOffset, bytes int) error {
	d := b.device
	to, toErr := b.at(offset, bytes)
	from, fromErr := src.(*buffer).at(srcOffset, bytes)
	if err := cmp.Or(d.failed, toErr, fromErr); err != nil || bytes == 0 {
		return err
	}
	return d.note(d.staging.queue.Copy(to, from, bytes))
}

func (b *buffer) Clear() error {
	d := b.device
	if d.failed != nil {
		return d.failed
	}
	return d.note(d.driver.Zero(b.block.address, b.block.bytes))
}

func (b *buffer) Free() {
	if b.device.ahead.aimsAt(b.block.extent) {
		b.device.landAhead(0)
	}
	b.bytes = 0
	b.device.heap.free(&b.block)
}
