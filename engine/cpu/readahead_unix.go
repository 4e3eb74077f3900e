//go:build unix

package cpu

import (
	"os"

	"golang.org/x/sys/unix"
)

// readAheadBytes is the most that Linux is sure to read for one request.
const readAheadBytes = 128 << 10

// readAhead starts bringing mapped data into memory. It is only a hint, so it cannot fail.
func readAhead(data []byte) {
	skip := -address(data) & (os.Getpagesize() - 1)
	for at := skip; at < len(data); at += readAheadBytes {
		_ = unix.Madvise(data[at:min(len(data), at+readAheadBytes)], unix.MADV_WILLNEED)
	}
}
