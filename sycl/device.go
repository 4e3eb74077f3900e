// Package sycl is the GPU device. Its kernels are written once, in kernels/, and embedded as SPIR-V for
// Intel's OpenCL drivers and as PTX for NVIDIA's CUDA driver.
package sycl

import (
	"cmp"
	"embed"
	"fmt"

	"arclight/engine/compute"
	"arclight/sycl/cuda"
	"arclight/sycl/driver"
	"arclight/sycl/opencl"
)

// ErrNoDevice is wrapped when there is no driver or no suitable device.
var ErrNoDevice = driver.ErrNoDevice

//go:embed kernels/built/*/*.gz
var built embed.FS

var modules = driver.Modules{Files: built, Folder: "kernels/built"}

// Options are the user's settings for a card. The zero value is the default.
type Options struct {
	// VRAMLimit caps the bytes that the process holds on the card, the driver's share included. 0 is no cap.
	VRAMLimit int
	// Reserve is the bytes left free on the card. 0 is the default for the card, and a negative number is none.
	Reserve int
	// GRF is the registers that a thread of the heavy kernels gets on an Intel GPU: 128, 256, or 0 to decide for each.
	GRF int
	// NoMatrixUnits keeps prompts and pictures off the card's matrix units (XMX, tensor cores).
	NoMatrixUnits bool
}

// OpenSYCL opens a discrete Intel GPU. With allowCPU it falls back on an integrated one, and then on
// Intel's CPU OpenCL runtime, both of which may well be slower than the CPU device.
func OpenSYCL(allowCPU bool, o Options) (compute.Card, error) {
	system, err := opencl.ThisPC()
	if err != nil {
		return nil, err
	}
	return openOn(system, allowCPU, o)
}

func openOn(system opencl.System, allowCPU bool, o Options) (compute.Card, error) {
	if o.GRF != 0 && o.GRF != 128 && o.GRF != 256 {
		return nil, fmt.Errorf("a thread cannot have %d registers, so choose a GRF of auto, 128 or 256", o.GRF)
	}
	d, err := opencl.Open(system, modules, opencl.Options{AllowCPU: allowCPU, GRF: o.GRF, MatrixUnits: !o.NoMatrixUnits})
	if err != nil {
		return nil, err
	}
	return newDevice("sycl", d, o)
}

// OpenCUDA opens an NVIDIA GPU.
func OpenCUDA(o Options) (compute.Card, error) {
	if o.NoMatrixUnits {
		return openCUDAWith(o)
	}
	return openCUDAWith(o, driver.WarpGroups, driver.TensorCores)
}

func openCUDAWith(o Options, units ...string) (compute.Card, error) {
	d, err := cuda.Open(modules, units...)
	if err != nil {
		return nil, err
	}
	return newDevice("cuda", d, o)
}

// IsGPU tells a card that this package opened from Intel's CPU runtime.
func IsGPU(card compute.Card) bool {
	d, ours := card.(*device)
	return ours && !d.info.OnCPU
}

// largestAlloc keeps every offset within 31 bits. Alchemist cards wrap at 32, and the kernels index with ints.
const largestAlloc = 2 << 30

type device struct {
	kind       string
	driver     *mover
	info       driver.Info
	coreBudget int
	heap       heap
	staging    *staging
	landing    landing
	ahead      *ahead
	// pinned is the memory from AllocHost.
	pinned []extent
	// busy covers the memory that the device has itself queued writes to since the last wait.
	busy      []extent
	scratches []*scratch
	programs  map[*program]struct{}
	traffic   compute.Traffic
	// failed is set for good once queued work may not have been done.
	failed error
	closed bool
}

func newDevice(kind string, opened driver.Driver, o Options) (compute.Card, error) {
	info := opened.Info()
	info.LargestAlloc = min(info.LargestAlloc, largestAlloc)
	d := &device{kind: kind, info: info, coreBudget: coreBudget, programs: map[*program]struct{}{}}
	d.driver = &mover{Driver: opened, traffic: &d.traffic}
	d.heap = heap{device: d, chunkBytes: min(chunkBytes, info.LargestAlloc), largest: info.LargestAlloc}
	if err := d.start(o); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *device) start(o Options) (err error) {
	if err := d.heap.setLimit(o); err != nil {
		return err
	}
	rings, err := d.driver.AllocHost(2*ringBytes + listBytes)
	if err != nil {
		return err
	}
	if err := d.driver.start(rings[2*ringBytes:]); err != nil {
		return err
	}
	d.staging = newStaging(d.driver, rings[:ringBytes])
	d.ahead = newAhead(newStaging(d.driver.Side(), rings[ringBytes:2*ringBytes]))
	if err := d.makeLanding(); err != nil {
		return err
	}
	return d.checkMatrixUnits()
}

func (d *device) Kind() string { return d.kind }

func (d *device) Traffic() compute.Traffic { return d.traffic }

func (d *device) Name() string { return d.info.Name }

// note takes the result of queuing or awaiting work. After a failure nothing on the card can be trusted, even if the
// driver has reset it and answers again, so the device is lost. Freeing memory cannot help: the cause is not wrapped.
func (d *device) note(err error) error {
	if err != nil && d.failed == nil {
		d.failed = fmt.Errorf("the %s has stopped working, so load the model again or choose another device (%s)", d.info.Name, err.Error())
	}
	return d.failed
}

// noteBusy keeps the first few pieces apart, and joins any more.
func (d *device) noteBusy(memory extent) {
	const apart = 16
	if last := len(d.busy) - 1; last >= apart {
		d.busy[last] = d.busy[last].span(memory)
	} else {
		d.busy = append(d.busy, memory)
	}
}

func (d *device) Wait() error {
	if d.failed != nil {
		return d.failed
	}
	d.busy = d.busy[:0]
	return d.note(d.staging.wait())
}

// Close has nobody to report a failure to, and the driver reclaims everything when the process ends.
func (d *device) Close() {
	if d.closed {
		return
	}
	if d.staging != nil {
		_ = d.note(d.ahead.close())
		d.staging.copiers.close()
	}
	for p := range d.programs {
		p.Free()
	}
	_ = d.note(cmp.Or(d.heap.close(), d.driver.Close()))
	d.closed = true
}

func pieces(n, size int) int { return (n + size - 1) / size }

func roundUp(n, size int) int { return pieces(n, size) * size }
