package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"arclight/engine/compute"
	"arclight/internal/pages"
	"arclight/sycl/driver"
)

// pin registers huge pages that all cores have faulted in. The driver's own allocator takes small pages on one core.
func (d *device) pin(bytes int) ([]byte, error) {
	// Kernels take host addresses as they are, and under WSL registered memory has other ones on the card.
	var sameAddresses int32
	if d.call(d.cu.DeviceGetAttribute, uintptr(unsafe.Pointer(&sameAddresses)), attributeHostPointers, d.ordinal) != nil || sameAddresses == 0 {
		return d.allocPinned(bytes)
	}
	// Linux aligns a mapping to huge pages if its length is.
	mapped, err := unix.Mmap(-1, 0, (bytes+granule-1)/granule*granule, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("the PC is %w: %w", compute.ErrNoMemory, err)
	}
	_ = unix.Madvise(mapped, unix.MADV_HUGEPAGE) // small pages only cost time
	var touching sync.WaitGroup
	for part := range slices.Chunk(mapped, (len(mapped)/granule/runtime.GOMAXPROCS(0)+1)*granule) {
		touching.Go(func() { pages.Claim(part) })
	}
	touching.Wait()
	address := uintptr(driver.HostAddress(mapped))
	if err := d.call(d.cu.MemHostRegister, address, uintptr(len(mapped)), registerForKernels); err != nil {
		return nil, cmp.Or(err, unix.Munmap(mapped))
	}
	d.releaseHost = append(d.releaseHost, func() error { return cmp.Or(d.call(d.cu.MemHostUnregister, address), unix.Munmap(mapped)) })
	return mapped[:bytes:bytes], nil
}
