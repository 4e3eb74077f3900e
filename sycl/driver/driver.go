// Package driver is the little that the GPU device needs from OpenCL or CUDA.
package driver

import (
	"errors"
	"unsafe"
)

// ErrNoDevice is wrapped when a driver is not installed or finds no suitable device.
var ErrNoDevice = errors.New("no GPU is available")

// Address points into device memory, or into host memory from AllocHost. Zero is a null pointer.
// An Arc's device memory has addresses whose top bits are set.
type Address uintptr

// Plus returns the address so many bytes further on.
func (a Address) Plus(bytes int) Address { return a + Address(bytes) }

// HostAddress is the address of memory from AllocHost.
func HostAddress(memory []byte) Address { return Address(unsafe.Pointer(unsafe.SliceData(memory))) }

// Info describes a device.
type Info struct {
	Name string
	// OnCPU marks a runtime that only presents the CPU as a card.
	OnCPU bool
	// Lanes is the dialect's team size on this driver.
	Lanes int
	// Cores counts the units that run a group each: Xe cores, multiprocessors or CPU cores.
	Cores int
	// Memory is all the device's bytes, and Free those that nobody used just after opening, as far as is known.
	Memory, Free int
	// Reserve is how much to leave free unless the user says otherwise.
	Reserve int
	// LargestAlloc is the most that may be allocated at once.
	LargestAlloc int
	// MatrixUnits ends the names of the kernels for the device's matrix units. It is empty if there are none to use.
	MatrixUnits string
	// MatrixVerdict, if not empty, says that the units must pass a check first, and names the file for its result.
	MatrixVerdict string
}

// The kinds of matrix units.
const (
	// WarpGroups are tensor cores too, with the faster instructions of compute capability 9.0 for products.
	TensorCores, WarpGroups = "mma", "wgmma"
	// XMX8 is Alchemist's, and XMX16 Battlemage's.
	XMX8, XMX16 = "xmx8", "xmx16"
)

// Launch is one run of a kernel. The size of a group comes from the kernel itself.
type Launch struct {
	Kernel string
	Groups int
	// Args are the kernel's fields in order. Each is an Address, an int32 or a float32.
	Args []any
	// Spread marks a long launch of few groups. Started before the one ahead has ended, they would crowd onto the first free cores.
	Spread bool
}

// Driver is one device with its main queue. It may be called from any thread, but from one at a time.
// A refused allocation wraps compute.ErrNoMemory.
type Driver interface {
	Queue
	Info() Info
	// Share is the device memory that the driver holds for this process beside what Alloc gave.
	Share() int
	Alloc(bytes int) (Address, error)
	// Free waits for queued work first.
	Free(Address) error
	// AllocHost returns memory that the device can copy to and from directly. It lasts until Close.
	AllocHost(bytes int) ([]byte, error)
	// Zero queues its work.
	Zero(dst Address, bytes int) error
	// Record builds the kernels that it has not seen before, and binds the arguments.
	Record([]Launch) (Sequence, error)
	// List is Record for launches that will run once or twice, and so repay no preparation.
	List([]Launch) (Sequence, error)
	// Kernel builds a kernel for launches whose arguments change. It may follow addresses into host memory too, and lasts until Close.
	Kernel(name string) (Kernel, error)
	// Side is a second queue, which another goroutine may use at the same time. Nothing orders the two.
	Side() Queue
	// Close requires all device memory and sequences to have been freed.
	Close() error
}

// Fences is how many fences a queue has.
const Fences = 8

// Queue does its work in order, at any time before a wait for it returns. No wait has a time limit, and
// nothing here allocates.
type Queue interface {
	Copy(dst, src Address, bytes int) error
	// Mark starts the queued work, and moves a fence behind it.
	Mark(fence int) error
	// Await returns once the work before a fence is done.
	Await(fence int) error
	Wait() error
}

// Kernel is a kernel whose fields are addresses and then integers.
type Kernel interface {
	// Run queues a launch on the main queue and starts it, without allocating.
	Run(groups int, addresses []Address, integers []int32) error
}

// Sequence is recorded launches.
type Sequence interface {
	// Run queues the launches and starts them, without allocating.
	Run() error
	// Free lets queued runs finish.
	Free() error
}
