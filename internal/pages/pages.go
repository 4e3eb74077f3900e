// Package pages has the system map memory now, so that the work which uses it later is not held up by a fault on each page.
package pages

import (
	"os"
	"runtime"
	"unsafe"
)

// Read brings in data, which may be part of a mapped file.
func Read(data []byte) {
	var sum byte
	for i, page := 0, os.Getpagesize(); i < len(data); i += page {
		sum += data[i]
	}
	runtime.KeepAlive(sum)
}

// Claim gives fresh zeros pages of their own, which reading them does not. It returns them.
func Claim[T byte | float32](zeros []T) []T {
	for i, page := 0, os.Getpagesize()/int(unsafe.Sizeof(zeros[0])); i < len(zeros); i += page {
		zeros[i] = 0
	}
	return zeros
}
