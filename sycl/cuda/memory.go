package cuda

import (
	"cmp"
	"os"
	"unsafe"

	"arclight/sycl/driver"
)

const (
	// reserve is left free for the desktop. NVIDIA's driver says what is in use, and refuses what does not fit.
	reserve = 512 << 20
	// granule is what the driver rounds an allocation up to.
	granule = 2 << 20
	// mostGrowth is more than the driver takes in any one call. A larger change is another program's.
	mostGrowth = 64 << 20
	// mostUnnamed is more than the memory that a context takes and NVML puts down to no process.
	mostUnnamed = 32 << 20
)

// management is NVML, which comes with the driver and can ask about a card without making a context on it.
type management struct {
	Init, DeviceGetHandleByPciBusId, DeviceGetMemoryInfo driver.Function `suffix:"_v2"`
	DeviceGetComputeRunningProcesses                     driver.Function `suffix:"_v3"`
	Shutdown                                             driver.Function
}

// usage is the card's memory that is in use, and this process's part of it. What is unknown is 0: Windows, and some
// containers, tell nothing of a process.
type usage struct{ all, own int }

func (d *device) usage() (u usage) {
	var nvml management
	find, err := driver.OpenLibrary("libnvidia-ml.so.1", "nvml.dll")
	if err != nil || driver.Bind(&nvml, "nvml", find) != nil || int32(nvml.Init.Call()) != 0 {
		return u
	}
	defer nvml.Shutdown.Call()
	var bus [32]byte
	var card uintptr
	var memory struct {
		version                     uint32
		total, reserved, free, used uint64
	}
	memory.version = 2<<24 | uint32(unsafe.Sizeof(memory))
	if d.call(d.cu.DeviceGetPCIBusId, uintptr(unsafe.Pointer(&bus)), uintptr(len(bus)), d.ordinal) != nil ||
		int32(nvml.DeviceGetHandleByPciBusId.Call(uintptr(unsafe.Pointer(&bus)), uintptr(unsafe.Pointer(&card)))) != 0 ||
		int32(nvml.DeviceGetMemoryInfo.Call(card, uintptr(unsafe.Pointer(&memory)))) != 0 {
		return u
	}
	u.all = int(memory.used)
	var processes [256]struct {
		id   uint32
		used int64 // all ones if unknown
		_, _ uint32
	}
	count := uint32(len(processes))
	if int32(nvml.DeviceGetComputeRunningProcesses.Call(card, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&processes)))) != 0 {
		return u
	}
	for _, p := range processes[:count] {
		if int(p.id) == os.Getpid() {
			u.own = max(0, int(p.used))
		}
	}
	return u
}

func (d *device) free() (free int, err error) {
	var total int
	err = d.call(d.cu.MemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// survey takes the driver's share to be all that is used, less what was used before. Another program may come or go
// meanwhile, so the share is held near what NVML puts down to this process.
func (d *device) survey(before usage) (err error) {
	d.info.Free, err = d.free()
	share := d.info.Memory - d.info.Free - before.all
	if own := d.usage().own; own > 0 {
		share = min(max(share, own-before.own), own-before.own+mostUnnamed)
	}
	d.info.Reserve, d.share = reserve, max(granule, share)
	return err
}

// watch adds to the driver's share whatever leaves the card's free memory during a call.
func (d *device) watch(call func() error) error {
	before, err := d.free()
	if err := cmp.Or(err, call()); err != nil {
		return err
	}
	after, err := d.free()
	if growth := before - after; err == nil && -mostGrowth <= growth && growth <= mostGrowth {
		d.share += growth
	}
	return err
}

func (d *device) Share() int { return d.share }

func (d *device) Alloc(bytes int) (address driver.Address, err error) {
	err = d.call(d.cu.MemAlloc, uintptr(unsafe.Pointer(&address)), uintptr(bytes))
	return address, err
}

func (d *device) Free(address driver.Address) error {
	return cmp.Or(d.Wait(), d.quick(d.cu.MemFree, uintptr(address)))
}

func (d *device) AllocHost(bytes int) (memory []byte, err error) {
	err = d.watch(func() (err error) {
		memory, err = d.pin(bytes)
		return err
	})
	return memory, err
}

// allocPinned takes host memory from the driver's own allocator.
func (d *device) allocPinned(bytes int) ([]byte, error) {
	var address uintptr
	if err := d.call(d.cu.MemAllocHost, uintptr(unsafe.Pointer(&address)), uintptr(bytes)); err != nil {
		return nil, err
	}
	d.releaseHost = append(d.releaseHost, func() error { return d.call(d.cu.MemFreeHost, address) })
	return driver.HostBytes(address, bytes), nil
}
