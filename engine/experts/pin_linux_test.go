package experts

import (
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"arclight/engine/compute"
)

func TestPreloadMapsEveryExpertAtOnceOrLater(t *testing.T) {
	const count = 2 * 20 * 3
	for _, diskSpeed := range []float64{0, 1e30} {
		memory, err := unix.Mmap(-1, 0, count*unix.Getpagesize(), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_ANON)
		if err != nil {
			t.Fatal(err)
		}
		layers := make([]Layer, 2)
		for i, parts := 0, slices.Collect(slices.Chunk(memory, unix.Getpagesize())); i < count; i += 3 {
			layers[i%2].Host = append(layers[i%2].Host, compute.Expert{Gate: parts[i], Up: parts[i+1], Down: parts[i+2]})
		}
		mapped := func() bool {
			var present [count]byte
			_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(unsafe.Pointer(&present)))
			return errno == 0 && !slices.Contains(present[:], 0)
		}
		stop := Preload(layers, diskSpeed)
		for tries := 0; diskSpeed > 0 && !mapped() && tries < 30000; tries++ {
			time.Sleep(time.Millisecond)
		}
		if stop(); !mapped() {
			t.Errorf("with a disk speed of %v, pages are missing", diskSpeed)
		}
		// Reading on after a stop would now crash.
		Preload(layers, diskSpeed)()
		if err := unix.Munmap(memory); err != nil {
			t.Fatal(err)
		}
	}
}
