package opencl

import (
	"fmt"
	"strings"
	"unsafe"

	"arclight/engine/compute"
	"arclight/sycl/driver"
)

// api is what the system's loader provides.
type api struct {
	GetPlatformIDs, GetDeviceIDs, GetDeviceInfo                driver.Function
	GetExtensionFunctionAddressForPlatform                     driver.Function
	CreateContext, ReleaseContext                              driver.Function
	CreateCommandQueueWithProperties, ReleaseCommandQueue      driver.Function
	CreateProgramWithIL, CreateProgramWithBinary, BuildProgram driver.Function
	GetProgramInfo, GetProgramBuildInfo, ReleaseProgram        driver.Function
	CreateKernel, GetKernelWorkGroupInfo, ReleaseKernel        driver.Function
	SetKernelArg, EnqueueNDRangeKernel, Flush, Finish          driver.Function
	SetKernelExecInfo                                          driver.Function
	EnqueueMarkerWithWaitList, WaitForEvents, ReleaseEvent     driver.Function
}

// usm is Intel's extension for memory that is addressed by plain pointers.
type usm struct {
	DeviceMemAllocINTEL, HostMemAllocINTEL, MemBlockingFreeINTEL         driver.Function
	SetKernelArgMemPointerINTEL, EnqueueMemcpyINTEL, EnqueueMemFillINTEL driver.Function
}

// Constants from cl.h.
const (
	errorAllocationFailure = -4
	errorOutOfResources    = -5
	errorOutOfHostMemory   = -6
	errorInvalidSize       = -61

	typeCPU = 1 << 1
	typeGPU = 1 << 2

	deviceType           = 0x1000
	deviceVendorID       = 0x1001
	deviceComputeUnits   = 0x1002
	deviceMaxAlloc       = 0x1010
	deviceSingleFPConfig = 0x101b
	deviceMemory         = 0x101f
	deviceName           = 0x102b
	driverVersion        = 0x102d
	deviceExtensions     = 0x1030
	deviceUnifiedMemory  = 0x1035
	deviceSubGroupSizes  = 0x4108 // CL_DEVICE_SUB_GROUP_SIZES_INTEL
	devicePCIAddress     = 0x410f // CL_DEVICE_PCI_BUS_INFO_KHR
	deviceUnitsPerCore   = 0x4254 // CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL

	correctlyRoundedDivide = 1 << 7

	programBinarySizes   = 0x1165
	programBinaries      = 0x1166
	programBuildLog      = 0x1183
	kernelGroupSize      = 0x11b1
	kernelSpillBytes     = 0x4109 // CL_KERNEL_SPILL_MEM_SIZE_INTEL
	kernelHostAccess     = 0x4200 // CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL
	kernelIndirectAccess = 0x4201 // CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL
)

func failure(f driver.Function, status int32) error {
	switch status {
	case 0:
		return nil
	case errorAllocationFailure, errorOutOfHostMemory:
		return fmt.Errorf("the OpenCL driver is %w", compute.ErrNoMemory)
	default:
		return fmt.Errorf("the OpenCL driver failed in %s with error %d", f.Name, status)
	}
}

// call runs a function that returns a status.
//
//go:uintptrescapes
func call(f driver.Function, args ...uintptr) error { return failure(f, int32(f.Call(args...))) }

// create runs a function that returns an object, and takes a pointer to a status after args.
//
//go:uintptrescapes
func create(f driver.Function, args ...uintptr) (uintptr, error) {
	status := new(int32)
	object := withLast(f, args, uintptr(unsafe.Pointer(status)))
	// From a queue, errorOutOfResources means a reset. Here it is a refusal.
	if object == 0 && (*status == 0 || *status == errorOutOfResources || *status == errorInvalidSize) {
		*status = errorAllocationFailure
	}
	return object, failure(f, *status)
}

//go:uintptrescapes
func withLast(f driver.Function, args []uintptr, last ...uintptr) uintptr {
	return f.Call(append(args, last...)...)
}

// query runs one of the functions that end in (size, value, size returned), for a value of known type.
func query[T any](f driver.Function, value *T, args ...uintptr) error {
	return failure(f, int32(withLast(f, args, unsafe.Sizeof(*value), uintptr(unsafe.Pointer(value)), 0)))
}

// queryText is query for a string of any length.
func queryText(f driver.Function, text *string, args ...uintptr) error {
	var size uintptr
	if err := failure(f, int32(withLast(f, args, 0, 0, uintptr(unsafe.Pointer(&size))))); err != nil {
		return err
	}
	bytes := make([]byte, size+1)
	status := withLast(f, args, size, uintptr(unsafe.Pointer(&bytes[0])), 0)
	*text = strings.Trim(string(bytes), "\x00 \n")
	return failure(f, int32(status))
}

// list runs a function that ends in (capacity, handles, count returned). It gives nothing if the function fails,
// which is how a loader with no platforms and a platform with no devices answer.
func list(f driver.Function, args ...uintptr) []uintptr {
	var handles [64]uintptr
	var count uint32
	if int32(withLast(f, args, uintptr(len(handles)), uintptr(unsafe.Pointer(&handles)), uintptr(unsafe.Pointer(&count)))) != 0 {
		return nil
	}
	return handles[:min(int(count), len(handles))]
}
