package opencl

import (
	"cmp"
	"unsafe"

	"arclight/sycl/driver"
)

// queue is in order. Only the host waits for its events: queues that wait for each other have hung Arcs.
type queue struct {
	device *device
	handle uintptr
	fences [driver.Fences]uintptr
	// args keeps the arguments of the calls made for every token off the allocator.
	args [9]uintptr
}

func (q *queue) open(d *device) (err error) {
	q.device = d
	q.handle, err = create(d.cl.CreateCommandQueueWithProperties, d.context, d.chosen.device, 0)
	return err
}

// quick is call for arguments that point at nothing on a Go stack. It does not allocate.
func (q *queue) quick(f driver.Function, args ...uintptr) error {
	return call(f, q.args[:copy(q.args[:], args)]...)
}

func (q *queue) Copy(dst, src driver.Address, bytes int) error {
	return q.quick(q.device.usm.EnqueueMemcpyINTEL, q.handle, 0, uintptr(dst), uintptr(src), uintptr(bytes), 0, 0, 0)
}

func (q *queue) flush() error { return q.quick(q.device.cl.Flush, q.handle) }

func (q *queue) Mark(fence int) error {
	cl, event := &q.device.cl, &q.fences[fence]
	if old := *event; old != 0 {
		*event = 0
		if err := q.quick(cl.ReleaseEvent, old); err != nil {
			return err
		}
	}
	return cmp.Or(q.quick(cl.EnqueueMarkerWithWaitList, q.handle, 0, 0, uintptr(unsafe.Pointer(event))), q.flush())
}

func (q *queue) Await(fence int) error {
	return q.quick(q.device.cl.WaitForEvents, 1, uintptr(unsafe.Pointer(&q.fences[fence])))
}

func (q *queue) Wait() error { return q.quick(q.device.cl.Finish, q.handle) }

func (q *queue) close() error {
	if q.handle == 0 {
		return nil
	}
	cl := &q.device.cl
	return cmp.Or(q.Wait(), q.device.release(cl.ReleaseEvent, q.fences[:]), call(cl.ReleaseCommandQueue, q.handle))
}
