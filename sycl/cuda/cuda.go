// Package cuda runs the kernels on an NVIDIA GPU, through the CUDA driver alone.
package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

type api struct {
	Init, DriverGetVersion, GetErrorString                        driver.Function
	DeviceGet, DeviceGetName, DeviceGetAttribute                  driver.Function
	DevicePrimaryCtxRetain, CtxSetCurrent                         driver.Function
	StreamCreate, StreamSynchronize                               driver.Function
	ModuleLoadData, ModuleUnload, ModuleGetFunction               driver.Function
	FuncGetAttribute, FuncSetAttribute, LaunchKernel              driver.Function
	MemFreeHost, MemcpyAsync, MemsetD8Async                       driver.Function
	StreamEndCapture, GraphInstantiateWithFlags                   driver.Function
	GraphLaunch, GraphDestroy, GraphExecDestroy                   driver.Function
	GraphUpload, DeviceGetPCIBusId, CtxSetLimit                   driver.Function
	EventCreate, EventRecord, EventSynchronize, MemHostUnregister driver.Function
	DeviceTotalMem, MemAlloc, MemFree, MemAllocHost               driver.Function `suffix:"_v2"`
	MemGetInfo, MemHostRegister, EventDestroy                     driver.Function `suffix:"_v2"`
	DevicePrimaryCtxRelease                                       driver.Function `suffix:"_v2"`
	StreamDestroy, StreamBeginCapture                             driver.Function `suffix:"_v2"`
}

// Constants from cuda.h.
const (
	errorOutOfMemory         = 2
	attributeMultiprocessors = 16
	attributeCapabilityMajor = 75
	attributeCapabilityMinor = 76
	attributeHostPointers    = 91 // CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
	registerForKernels       = 2
	attributeMaxThreads      = 0
	attributeLocalBytes      = 3
	attributeMostShared      = 8
	limitStackBytes          = 0
	eventBlockingUntimed     = 1 | 2
	streamNonBlocking        = 1
	captureRelaxed           = 2
)

// What the PTX needs: compute capability 7.5 and a driver for CUDA 11.4.
const (
	oldestCapability = 75
	oldestDriver     = 11040
)

type device struct {
	queue
	side                queue
	cu                  api
	info                driver.Info
	ordinal, context    uintptr
	modules             []uintptr
	capability, version int
	share               int
	// overlaps says that kernels start early, for which newer is bound.
	overlaps bool
	newer    newerAPI
	// releaseHost has a function for each piece of host memory.
	releaseHost []func() error
	kernels     map[string]kernel
}

// Open takes the first CUDA device, which is the fastest unless CUDA_VISIBLE_DEVICES says otherwise.
// It uses the first of the kinds of matrix unit that the card has.
func Open(modules driver.Modules, units ...string) (driver.Driver, error) {
	find, err := driver.OpenLibrary("libcuda.so.1", "nvcuda.dll")
	if err != nil {
		return nil, fmt.Errorf("%w: NVIDIA's driver is not installed, so install it or choose another device", driver.ErrNoDevice)
	}
	d := &device{kernels: map[string]kernel{}}
	if err := driver.Bind(&d.cu, "cu", find); err != nil {
		return nil, err
	}
	if err := d.identify(); err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrNoDevice, err)
	}
	if i := slices.IndexFunc(units, d.offersUnits); i >= 0 {
		d.info.MatrixUnits = units[i]
	}
	before := d.usage()
	if err := d.call(d.cu.DevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&d.context)), d.ordinal); err != nil {
		return nil, err
	}
	d.overlaps = d.overlaps && driver.Bind(&d.newer, "cu", find) == nil
	if err := d.start(modules); err != nil {
		return nil, cmp.Or(err, d.Close())
	}
	if err := d.survey(before); err != nil {
		return nil, cmp.Or(err, d.Close())
	}
	return d, nil
}

func (d *device) identify() error {
	if err := d.call(d.cu.Init, 0); err != nil {
		return err
	}
	if err := d.call(d.cu.DeviceGet, uintptr(unsafe.Pointer(&d.ordinal)), 0); err != nil {
		return err
	}
	var name [256]byte
	var version, cores, major, minor int32
	err := cmp.Or(
		d.call(d.cu.DriverGetVersion, uintptr(unsafe.Pointer(&version))),
		d.call(d.cu.DeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)), d.ordinal),
		d.call(d.cu.DeviceTotalMem, uintptr(unsafe.Pointer(&d.info.Memory)), d.ordinal),
		d.call(d.cu.DeviceGetAttribute, uintptr(unsafe.Pointer(&cores)), attributeMultiprocessors, d.ordinal),
		d.call(d.cu.DeviceGetAttribute, uintptr(unsafe.Pointer(&major)), attributeCapabilityMajor, d.ordinal),
		d.call(d.cu.DeviceGetAttribute, uintptr(unsafe.Pointer(&minor)), attributeCapabilityMinor, d.ordinal),
	)
	d.info.Name, _, _ = strings.Cut(string(name[:]), "\x00")
	d.info.Lanes, d.info.Cores, d.info.LargestAlloc = 32, int(cores), d.info.Memory
	d.capability, d.version = int(10*major+minor), int(version)
	d.overlaps = d.capability >= overlapCapability && version >= overlapDriver
	switch {
	case err != nil:
		return err
	case d.capability < oldestCapability:
		return fmt.Errorf("the %s is older than the GeForce 16 and 20 series, so choose another device", d.info.Name)
	case version < oldestDriver:
		return fmt.Errorf("NVIDIA's driver supports CUDA %d.%d and 11.4 is needed, so update it to 470 or later", version/1000, version%1000/10)
	}
	return nil
}

func (d *device) start(modules driver.Modules) error {
	if err := cmp.Or(d.open(d), d.side.open(d)); err != nil {
		return err
	}
	return d.load(modules)
}

// call runs f in the device's context. A context belongs to a thread and goroutines move, so it is set each time.
//
//go:uintptrescapes
func (d *device) call(f driver.Function, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if d.context != 0 {
		if err := d.check(d.cu.CtxSetCurrent, unsafe.Slice(&d.context, 1)); err != nil {
			return err
		}
	}
	return d.check(f, args)
}

func (d *device) check(f driver.Function, args []uintptr) error {
	switch status := int32(f.Call(args...)); status {
	case 0:
		return nil
	case errorOutOfMemory:
		return fmt.Errorf("the %s is %w", d.info.Name, compute.ErrNoMemory)
	default:
		return fmt.Errorf("NVIDIA's driver failed in %s with error %d, %s", f.Name, status, d.describe(status))
	}
}

func (d *device) describe(status int32) string {
	var text *byte
	if int32(d.cu.GetErrorString.Call(uintptr(status), uintptr(unsafe.Pointer(&text)))) != 0 {
		return "which it does not explain"
	}
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return unsafe.String(text, length)
}

func (d *device) Info() driver.Info { return d.info }

func (d *device) Side() driver.Queue { return &d.side }

func (d *device) Zero(dst driver.Address, bytes int) error {
	return d.quick(d.cu.MemsetD8Async, uintptr(dst), 0, uintptr(bytes), d.stream)
}

func (d *device) Close() error {
	errs := []error{d.close(), d.side.close()}
	for _, module := range d.modules {
		errs = append(errs, d.quick(d.cu.ModuleUnload, module))
	}
	for _, release := range d.releaseHost {
		errs = append(errs, release())
	}
	return cmp.Or(append(errs, d.quick(d.cu.DevicePrimaryCtxRelease, d.ordinal))...)
}
