package weights

import (
	"os"

	"golang.org/x/sys/unix"
)

// These are hints, so a failure costs only memory or time.

func dropPages(data []byte) { _ = unix.Madvise(data, unix.MADV_DONTNEED) }

// startReading has the kernel fetch a range into its cache, and does not wait for the disk.
func startReading(file *os.File, offset int64, size int) {
	_ = unix.Fadvise(int(file.Fd()), offset, int64(size), unix.FADV_WILLNEED)
}
