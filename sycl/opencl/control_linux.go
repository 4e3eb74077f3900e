package opencl

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func control(node string, request uintptr, argument unsafe.Pointer) error {
	file, err := os.Open("/dev/dri/" + node)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(argument)); errno != 0 {
		err = errno
	}
	return errors.Join(err, file.Close())
}
