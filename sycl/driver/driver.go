// Package driver is the little that the GPU device needs from OpenCL or CUDA.
package driver

import (
	"errors"
	"unsafe"
)

var (
	// ErrNoDevice is wrapped when a driver is not installed or finds no suitable device.
	ErrNoDevice = errors.New("no GPU is available")
	// ErrNoMemory is wrapped when a driver refuses an allocation.
	ErrNoMemory = errors.New("out of memory")
)

// Address points into device memory, or into host memory from AllocHost. Zero is a null pointer.
type Address uintptr

// Plus returns the address so many bytes further on.
func (a Address) Plus(bytes int) Address { return a + Address(bytes) }

// HostAddress is the address of memory from AllocHost.
func HostAddress(memory []byte) Address { return Address(unsafe.Pointer(unsafe.SliceData(memory))) }

// Info describes a device.
type Info struct {
	Name string
	// Lanes is the dialect's team size on this driver.
	Lanes int
	// Cores counts the units that run a group each: Xe cores, multiprocessors or CPU cores.
	Cores int
	// Memory is how many bytes may be allocated in all, and LargestAlloc how many at once.
	Memory, LargestAlloc int
}

// Launch is one run of a kernel. The size of a group comes from the kernel itself.
type Launch struct {
	Kernel string
	Groups int
	// Args are the kernel's fields in order. Each is an Address, an int32 or a float32.
	Args []any
}

// Driver is one device with one in-order queue. It may be called from any thread, but from one at a time.
type Driver interface {
	Info() Info
	Alloc(bytes int) (Address, error)
	// Free waits for queued work first.
	Free(Address) error
	// AllocHost returns memory that the device can copy to and from directly. It lasts until Close.
	AllocHost(bytes int) ([]byte, error)
	// Copy and Zero queue their work.
	Copy(dst, src Address, bytes int) error
	Zero(dst Address, bytes int) error
	// Record builds the kernels that it has not seen before, and binds the arguments.
	Record([]Launch) (Sequence, error)
	Wait() error
	// Close requires all device memory and sequences to have been freed.
	Close() error
}

// Sequence is recorded launches.
type Sequence interface {
	// Run queues the launches without allocating.
	Run() error
	// Free lets queued runs finish.
	Free() error
}
