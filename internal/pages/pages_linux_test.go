package pages

import (
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestEveryPageIsMapped(t *testing.T) {
	const count = 40
	for name, touch := range map[string]func([]byte){
		"read":   Read,
		"bytes":  func(m []byte) { Claim(m) },
		"floats": func(m []byte) { Claim(unsafe.Slice((*float32)(unsafe.Pointer(&m[0])), len(m)/4)) },
	} {
		memory, err := unix.Mmap(-1, 0, count*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)
		if err != nil {
			t.Fatal(err)
		}
		touch(memory)
		var present [count]byte
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(unsafe.Pointer(&present)))
		if errno != 0 || slices.Contains(present[:], 0) || slices.Max(memory) != 0 {
			t.Errorf("%s: the pages present are %v, and the largest byte is %d (error %d)", name, present, slices.Max(memory), errno)
		}
		if err := unix.Munmap(memory); err != nil {
			t.Fatal(err)
		}
	}
}
