//go:build !linux

package cuda

import (
	"unsafe"

	"arclight/sycl/driver"
)

func (d *device) pin(bytes int) ([]byte, error) {
	var address uintptr
	if err := d.call(d.cu.MemAllocHost, uintptr(unsafe.Pointer(&address)), uintptr(bytes)); err != nil {
		return nil, err
	}
	d.releaseHost = append(d.releaseHost, func() error { return d.call(d.cu.MemFreeHost, address) })
	return driver.HostBytes(address, bytes), nil
}
