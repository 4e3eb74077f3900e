package cpu

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var prefetchVirtualMemory = windows.NewLazySystemDLL("kernel32.dll").NewProc("PrefetchVirtualMemory")

// readAhead starts bringing mapped data into memory. It is only a hint, so it cannot fail.
func readAhead(data []byte) {
	entry := struct {
		address *byte
		bytes   int
	}{&data[0], len(data)}
	_, _, _ = syscall.SyscallN(prefetchVirtualMemory.Addr(), uintptr(windows.CurrentProcess()), 1, uintptr(unsafe.Pointer(&entry)), 0)
}
