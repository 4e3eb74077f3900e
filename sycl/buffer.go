package sycl

import (
	"cmp"
	"fmt"
	"slices"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

const (
	stagingBytes = 16 << 20
	// A long upload goes in pieces, so that the device fetches one while the host fills the next.
	uploadPiece = 2 << 20
)

// staging passes every transfer through a ring of the driver's host memory, which the device reads
// and writes directly. An upload waits only when the ring has filled since the last wait.
type staging struct {
	driver driver.Driver
	ring   []byte
	used   int
}

func (s *staging) wait() error {
	s.used = 0
	return s.driver.Wait()
}

func (s *staging) upload(dst driver.Address, src []byte) error {
	for piece := range slices.Chunk(src, uploadPiece) {
		if s.used+len(piece) > len(s.ring) {
			if err := s.wait(); err != nil {
				return err
			}
		}
		slot := s.ring[s.used:]
		s.used += roundUp(copy(slot, piece), blockAlignment)
		if err := s.driver.Copy(dst, driver.HostAddress(slot), len(piece)); err != nil {
			return err
		}
		dst = dst.Plus(len(piece))
	}
	return nil
}

// download may use the whole ring, because uploads queued earlier will have left it by then.
func (s *staging) download(dst []byte, src driver.Address) error {
	for piece := range slices.Chunk(dst, len(s.ring)) {
		if err := cmp.Or(s.driver.Copy(driver.HostAddress(s.ring), src, len(piece)), s.wait()); err != nil {
			return err
		}
		src = src.Plus(copy(piece, s.ring))
	}
	return nil
}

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
	if err := b.Clear(); err != nil {
		b.Free()
		return nil, err
	}
	return b, nil
}

// at checks a range. Buffers share chunks, so the driver would not notice an overrun.
func (b *buffer) at(offset, bytes int) (driver.Address, error) {
	if offset < 0 || bytes < 0 || bytes > b.bytes-offset {
		return 0, fmt.Errorf("%d bytes at offset %d do not fit a buffer of %d", bytes, offset, b.bytes)
	}
	return b.block.address.Plus(offset), nil
}

func (b *buffer) Write(offset int, src []byte) error {
	address, err := b.at(offset, len(src))
	if err != nil {
		return err
	}
	return b.device.staging.upload(address, src)
}

func (b *buffer) Read(offset int, dst []byte) error {
	address, err := b.at(offset, len(dst))
	if err != nil {
		return err
	}
	b.device.note(b.device.staging.download(dst, address))
	return b.device.failed
}

func (b *buffer) CopyFrom(offset int, src compute.Buffer, srcOffset, bytes int) error {
	to, toErr := b.at(offset, bytes)
	from, fromErr := src.(*buffer).at(srcOffset, bytes)
	if err := cmp.Or(toErr, fromErr); err != nil || bytes == 0 {
		return err
	}
	return b.device.driver.Copy(to, from, bytes)
}

func (b *buffer) Clear() error { return b.device.driver.Zero(b.block.address, b.block.bytes) }

func (b *buffer) Free() {
	b.bytes = 0
	b.device.note(b.device.heap.free(&b.block))
}
