package a770

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"testing/fstest"
	"unsafe"

	"arclight/sycl/driver"
)

type allocation struct {
	address, bytes uintptr
	host           bool
}

func (a allocation) sparse() bool { return !a.host && a.bytes >= sparseBytes }

func (c *Card) find(address uintptr) (allocation, bool) {
	i := slices.IndexFunc(c.memory, func(a allocation) bool { return address-a.address < a.bytes })
	if i < 0 {
		return allocation{}, false
	}
	return c.memory[i], true
}

// Granted is the memory that the program holds, with the card's rounded up to whole pages.
func (c *Card) Granted() (device, host int) {
	const page = 2 << 20
	for _, a := range c.memory {
		if a.host {
			host += int(a.bytes)
		} else {
			device += int(a.bytes+page-1) / page * page
		}
	}
	return device, host
}

func (c *Card) allocDevice(k *call) uintptr {
	a := allocation{bytes: k.args[3]}
	held, _ := c.Granted()
	if c.DeviceLimit > 0 && held+int(a.bytes) > c.DeviceLimit {
		*at[int32](k.args[5]) = outOfResources
		return 0
	}
	if held+int(a.bytes)+c.Others > VRAM {
		c.fault("the card is overfull, and evicts to RAM")
	}
	if a.sparse() {
		c.handles++
		a.address = 1<<56 + c.handles<<36
	} else if a.address = k.forward(); a.address != 0 {
		repeat(driver.HostBytes(a.address, int(a.bytes)), []byte{0xff}) // NaNs
	}
	c.memory = append(c.memory, a)
	return a.address
}

func (c *Card) allocHost(k *call) uintptr {
	bytes := k.args[2]
	if _, held := c.Granted(); bytes > largestHost || c.HostLimit > 0 && held+int(bytes) > c.HostLimit {
		*at[int32](k.args[4]) = invalidBufferSize
		return 0
	}
	address := k.forward()
	c.memory = append(c.memory, allocation{address, bytes, true})
	return address
}

// free runs no queued work: whatever still needs the memory is then found out.
func (c *Card) free(k *call) uintptr {
	a, _ := c.find(k.args[1])
	c.memory = slices.DeleteFunc(c.memory, func(other allocation) bool { return other == a })
	if a.sparse() {
		return 0
	}
	return k.forward()
}

// bytes returns part of an allocation, and nil if there is no memory behind it.
func (c *Card) bytes(address, count uintptr) []byte {
	a, ok := c.find(address)
	if !ok || address+count > a.address+a.bytes {
		c.fault("%d bytes are copied or filled outside any one allocation", count)
		return nil
	}
	if a.sparse() {
		return nil
	}
	return driver.HostBytes(address, int(count))
}

func (c *Card) devices() fs.FS {
	const folder = "0000:0b:00.0/"
	screen := map[bool]string{true: "connected\n", false: "disconnected\n"}[c.Display]
	return fstest.MapFS{
		folder + "uevent":                      {Data: []byte("DRIVER=" + c.Driver + "\nPCI_ID=8086:56A0\n")},
		folder + "drm/renderD129/dev":          {},
		folder + "drm/card1/card1-DP-1/status": {Data: []byte("disconnected\n")},
		folder + "drm/card1/card1-DP-2/status": {Data: []byte(screen)},
	}
}

// regions is a header, the PC's RAM and the card's VRAM. Both drivers give a region 88 bytes.
func regions(headerBytes, vramPart int) []byte {
	list := make([]byte, headerBytes+2*88)
	list[0] = 2
	for class, sizes := range [][]uint64{{64 << 30, 1 << 30}, {VRAM, uint64(vramPart)}} {
		region := list[headerBytes+88*class:]
		region[0] = byte(class)
		binary.LittleEndian.PutUint64(region[8:], sizes[0])
		binary.LittleEndian.PutUint64(region[16:], sizes[1])
	}
	return list
}

// control answers the two drivers' queries for memory regions, by the offsets of xe_drm.h and i915_drm.h.
func (c *Card) control(node string, request uintptr, argument unsafe.Pointer) error {
	field := func(offset int) unsafe.Pointer { return unsafe.Add(argument, offset) }
	switch {
	case node != "renderD129":
	case c.Driver == "xe" && request == 0xc0286440 && *(*uint32)(field(8)) == 1:
		list, size := regions(8, c.Reported), (*uint32)(field(12))
		if *size == 0 {
			*size = uint32(len(list))
			return nil
		} else if int(*size) == len(list) {
			copy(driver.HostBytes(*(*uintptr)(field(16)), len(list)), list)
			return nil
		}
	case c.Driver == "i915" && request == 0xc0106479 && *(*uint32)(field(0)) == 1:
		list, item := regions(16, VRAM-c.Reported), *(*uintptr)(field(8))
		if *at[uint64](item) == 4 && int(*at[int32](item + 8)) >= len(list) {
			copy(driver.HostBytes(*at[uintptr](item + 16), len(list)), list)
			return nil
		}
	}
	return errors.New("invalid argument")
}
