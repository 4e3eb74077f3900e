package cuda

import (
	"cmp"
	"unsafe"

	"arclight/sycl/driver"
)

// queue is a stream.
type queue struct {
	device *device
	stream uintptr
	fences [driver.Fences]uintptr
	// args keeps the arguments of the calls made for every token off the allocator.
	args [11]uintptr
}

func (q *queue) open(d *device) error {
	q.device = d
	err := d.call(d.cu.StreamCreate, uintptr(unsafe.Pointer(&q.stream)), streamNonBlocking)
	// A fence is awaited with a whole ring still to copy, so sleeping costs nothing and leaves a core to the experts.
	for i := range q.fences {
		err = cmp.Or(err, d.call(d.cu.EventCreate, uintptr(unsafe.Pointer(&q.fences[i])), eventBlockingUntimed))
	}
	return err
}

// quick is call for arguments that point at nothing on a Go stack. It does not allocate.
func (q *queue) quick(f driver.Function, args ...uintptr) error {
	return q.device.call(f, q.args[:copy(q.args[:], args)]...)
}

func (q *queue) Copy(dst, src driver.Address, bytes int) error {
	return q.quick(q.device.cu.MemcpyAsync, uintptr(dst), uintptr(src), uintptr(bytes), q.stream)
}

func (q *queue) Mark(fence int) error {
	return q.quick(q.device.cu.EventRecord, q.fences[fence], q.stream)
}

func (q *queue) Await(fence int) error { return q.quick(q.device.cu.EventSynchronize, q.fences[fence]) }

func (q *queue) Wait() error { return q.quick(q.device.cu.StreamSynchronize, q.stream) }

func (q *queue) close() error {
	if q.stream == 0 {
		return nil
	}
	err := cmp.Or(q.Wait(), q.quick(q.device.cu.StreamDestroy, q.stream))
	for _, event := range q.fences {
		err = cmp.Or(err, q.quick(q.device.cu.EventDestroy, event))
	}
	return err
}
