// Package sycl is the GPU device. Its kernels are written once, in kernels/, and embedded as SPIR-V for
// Intel's OpenCL drivers and as PTX for NVIDIA's CUDA driver.
package sycl

import (
	"cmp"
	"embed"

	"arclight/engine/compute"
	"arclight/sycl/cuda"
	"arclight/sycl/driver"
	"arclight/sycl/opencl"
)

// ErrNoDevice is wrapped when there is no driver or no suitable device.
var ErrNoDevice = driver.ErrNoDevice

//go:embed kernels/built/*.gz
var built embed.FS

var modules = driver.Modules{Files: built, Folder: "kernels/built"}

// OpenSYCL opens a discrete Intel GPU. With allowCPU it falls back on an integrated one, and then on
// Intel's CPU OpenCL runtime, both of which may well be slower than the CPU device.
func OpenSYCL(allowCPU bool) (compute.Device, error) {
	d, err := opencl.Open(modules, allowCPU)
	if err != nil {
		return nil, err
	}
	return newDevice("sycl", d)
}

// OpenCUDA opens an NVIDIA GPU.
func OpenCUDA() (compute.Device, error) {
	d, err := cuda.Open(modules)
	if err != nil {
		return nil, err
	}
	return newDevice("cuda", d)
}

// largestAlloc keeps every offset within 31 bits. Alchemist cards wrap at 32, and the kernels index with ints.
const largestAlloc = 2 << 30

type device struct {
	kind       string
	driver     driver.Driver
	info       driver.Info
	coreBudget int
	heap       heap
	staging    staging
	scratch    *scratch
	programs   map[*program]struct{}
	// failed is an error from a method that cannot return one. The next Wait or Read does.
	failed error
	closed bool
}

func newDevice(kind string, d driver.Driver) (compute.Device, error) {
	ring, err := d.AllocHost(stagingBytes)
	if err != nil {
		return nil, cmp.Or(err, d.Close())
	}
	info := d.Info()
	info.LargestAlloc = min(info.LargestAlloc, largestAlloc)
	return &device{
		kind: kind, driver: d, info: info, coreBudget: coreBudget, programs: map[*program]struct{}{},
		heap:    heap{driver: d, info: info, chunkBytes: min(chunkBytes, info.LargestAlloc)},
		staging: staging{driver: d, ring: ring},
	}, nil
}

func (d *device) Kind() string { return d.kind }

func (d *device) Name() string { return d.info.Name }

func (d *device) note(err error) {
	if d.failed == nil {
		d.failed = err
	}
}

func (d *device) Wait() error {
	d.note(d.staging.wait())
	return d.failed
}

// Close has nobody to report a failure to, and the driver reclaims everything when the process ends.
func (d *device) Close() {
	if d.closed {
		return
	}
	for p := range d.programs {
		p.Free()
	}
	d.note(d.heap.close())
	d.note(d.driver.Close())
	d.closed = true
}

func pieces(n, size int) int { return (n + size - 1) / size }

func roundUp(n, size int) int { return pieces(n, size) * size }
