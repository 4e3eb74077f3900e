package cpu

import (
	"unsafe"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
)

const (
	cacheLine = 64
	// Go gives large allocations whole pages of this size.
	goPage, largeBytes = 8 << 10, 256 << 10
)

// aligned returns zeros that start on a cache line, with a line's spare capacity for kernels that read whole vectors.
func aligned[T any](n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	room := size + 2*cacheLine
	if room >= largeBytes {
		room = roundUp(room, goPage)
	}
	raw := make([]byte, room)
	if room >= largeBytes {
		preferHugePages(raw)
	}
	skip := -address(raw) & (cacheLine - 1)
	return view[T](raw[skip : skip+size+cacheLine])[:n]
}

func address(data []byte) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }

// view reinterprets memory, up to its capacity.
func view[To, From any](s []From) []To {
	from, to := int(unsafe.Sizeof(*new(From))), int(unsafe.Sizeof(*new(To)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), cap(s)*from/to)[:len(s)*from/to]
}

type buffer struct {
	data []byte
	// taps is made from a convolution's weights when they are first recorded.
	taps rows
}

func (b *buffer) Write(offset int, src []byte) error {
	copy(b.data[offset:offset+len(src)], src)
	return nil
}

func (b *buffer) Read(offset int, dst []byte) error {
	copy(dst, b.data[offset:offset+len(dst)])
	return nil
}

func (b *buffer) CopyFrom(offset int, src compute.Buffer, srcOffset, bytes int) error {
	return b.Write(offset, src.(*buffer).data[srcOffset:srcOffset+bytes])
}

func (b *buffer) Clear() error {
	clear(b.data)
	return nil
}

// Memory implements compute.Open.
func (b *buffer) Memory() []byte { return b.data }

func (b *buffer) Free() { b.data = nil }

// contents returns nil for no buffer.
func contents[T any](b compute.Buffer) []T {
	if b == nil {
		return nil
	}
	return view[T](b.(*buffer).data)
}

// rows is compute.Rows resolved to memory.
type rows struct {
	values       []float32
	count, width int
}

func resolve(r compute.Rows) rows {
	return rows{contents[float32](r.Buffer)[r.Offset:][:r.Count*r.Width], r.Count, r.Width}
}

func (r rows) slice(from, to int) rows {
	return rows{r.values[from*r.width : to*r.width], to - from, r.width}
}

func (r rows) row(i int) []float32 { return r.values[i*r.width:][:r.width] }

// head returns part h of row i, where each part has size values.
func (r rows) head(i, h, size int) []float32 { return r.row(i)[h*size:][:size] }

// worker is one thread's kernels and scratch memory.
type worker struct {
	*kernel.Set
	panel       kernel.Panel
	decoded     []float32
	spare, held []float32
	// input is what a layer of experts last put in held.
	input expertInput
	courtesy
}

// windowScratch is enough values for the tasks of a window, whose sizes may vary from run to run.
const windowScratch = 1 << 16

func newWorker(kernels *kernel.Set) *worker {
	return &worker{
		Set: kernels,
		panel: kernel.Panel{
			Staged: aligned[float32](kernel.PanelRows * kernel.PanelDepth),
			Values: aligned[float32](kernel.PanelRows * kernel.PanelDepth),
			Scales: aligned[float32](kernel.PanelRows),
		},
		decoded: aligned[float32](kernel.PanelDepth),
		spare:   aligned[float32](windowScratch),
		held:    aligned[float32](windowScratch),
	}
}

// scratch returns n values that last until the next call. It soon stops growing.
func (w *worker) scratch(n int) []float32 { return grow(&w.spare, n) }

// hold is a second scratch, for what must outlast calls that use the first.
func (w *worker) hold(n int) []float32 { return grow(&w.held, n) }

func grow(memory *[]float32, n int) []float32 {
	if len(*memory) < n {
		*memory = aligned[float32](max(n, 2*len(*memory)))
	}
	return (*memory)[:n]
}

// wholeLines rounds a number of values up to whole cache lines.
func wholeLines(n int) int { return roundUp(n, cacheLine/4) }

// take cuts n values, and the rest of their cache line, from the front of memory.
func take(memory *[]float32, n int) []float32 {
	part := (*memory)[:n]
	*memory = (*memory)[min(len(*memory), wholeLines(n)):]
	return part
}
