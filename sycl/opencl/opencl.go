// Package opencl runs the kernels on an Intel GPU, or on Intel's CPU runtime, through the system's OpenCL loader.
package opencl

import (
	"cmp"
	"fmt"
	"unsafe"

	"arclight/sycl/driver"
)

// alignment suits both vector loads and the copy engine, which crawls or hangs on host memory aligned to less than 64.
const alignment = 128

type device struct {
	cl             api
	usm            usm
	chosen         candidate
	info           driver.Info
	modules        driver.Modules
	context, queue uintptr
	hostMemory     []uintptr
	programs       map[string]uintptr
	zero           [16]byte
	// args keeps the arguments of the calls made for every token off the allocator.
	args [9]uintptr
}

// Open takes a discrete Intel GPU. With allowCPU it falls back on an integrated one, then on the CPU runtime.
func Open(modules driver.Modules, allowCPU bool) (driver.Driver, error) {
	find, err := driver.OpenLibrary("libOpenCL.so.1", "OpenCL.dll")
	if err != nil {
		return nil, fmt.Errorf("%w: OpenCL is not installed, so install Intel's compute runtime (intel-opencl-icd) "+
			"or choose another device", driver.ErrNoDevice)
	}
	d := &device{modules: modules, programs: map[string]uintptr{}}
	if err := driver.Bind(&d.cl, "cl", find); err != nil {
		return nil, err
	}
	if d.chosen, err = choose(d.cl.candidates(), allowCPU); err != nil {
		return nil, err
	}
	if d.info, err = d.cl.describe(d.chosen); err != nil {
		return nil, err
	}
	err = driver.Bind(&d.usm, "cl", func(name string) uintptr {
		return d.cl.GetExtensionFunctionAddressForPlatform.Call(d.chosen.platform, uintptr(unsafe.Pointer(driver.CString(name))))
	})
	if err != nil {
		return nil, err
	}
	if d.context, err = create(d.cl.CreateContext, 0, 1, uintptr(unsafe.Pointer(&d.chosen.device)), 0, 0); err != nil {
		return nil, err
	}
	if d.queue, err = create(d.cl.CreateCommandQueueWithProperties, d.context, d.chosen.device, 0); err != nil {
		return nil, cmp.Or(err, call(d.cl.ReleaseContext, d.context))
	}
	// A card builds every kernel in seconds, and one that cannot is then known before a model is loaded on it.
	// The CPU runtime takes a minute over them, so it builds each when first used.
	if d.chosen.rank() != cpuRuntime {
		if err := d.buildAll(); err != nil {
			return nil, cmp.Or(err, d.Close())
		}
	}
	return d, nil
}

// quick is call for arguments that point at nothing on a Go stack. It does not allocate.
func (d *device) quick(f driver.Function, args ...uintptr) error {
	return call(f, d.args[:copy(d.args[:], args)]...)
}

func (d *device) Info() driver.Info { return d.info }

func (d *device) Alloc(bytes int) (driver.Address, error) {
	address, err := create(d.usm.DeviceMemAllocINTEL, d.context, d.chosen.device, 0, uintptr(bytes), alignment)
	return driver.Address(address), err
}

func (d *device) Free(address driver.Address) error {
	return cmp.Or(d.Wait(), d.quick(d.usm.MemBlockingFreeINTEL, d.context, uintptr(address)))
}

func (d *device) AllocHost(bytes int) ([]byte, error) {
	address, err := create(d.usm.HostMemAllocINTEL, d.context, 0, uintptr(bytes), alignment)
	if err != nil {
		return nil, err
	}
	d.hostMemory = append(d.hostMemory, address)
	return driver.HostBytes(address, bytes), nil
}

func (d *device) Copy(dst, src driver.Address, bytes int) error {
	return d.quick(d.usm.EnqueueMemcpyINTEL, d.queue, 0, uintptr(dst), uintptr(src), uintptr(bytes), 0, 0, 0)
}

func (d *device) Zero(dst driver.Address, bytes int) error {
	// A fill is as fast as its pattern is wide, and the pattern's size must divide both the address and the length.
	pattern := uintptr(len(d.zero))
	if (uintptr(dst)|uintptr(bytes))%pattern != 0 {
		pattern = 1
	}
	return d.quick(d.usm.EnqueueMemFillINTEL, d.queue, uintptr(dst), uintptr(unsafe.Pointer(&d.zero)), pattern, uintptr(bytes), 0, 0, 0)
}

func (d *device) Wait() error { return d.quick(d.cl.Finish, d.queue) }

func (d *device) Close() error {
	errs := []error{d.Wait()}
	for _, address := range d.hostMemory {
		errs = append(errs, d.Free(driver.Address(address)))
	}
	for _, program := range d.programs {
		errs = append(errs, call(d.cl.ReleaseProgram, program))
	}
	return cmp.Or(append(errs, call(d.cl.ReleaseCommandQueue, d.queue), call(d.cl.ReleaseContext, d.context))...)
}
