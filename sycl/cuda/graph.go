package cuda

import (
	"cmp"
	"unsafe"

	"arclight/sycl/driver"
)

// graph is an instantiated CUDA graph.
type graph struct {
	device *device
	handle uintptr
}

// leastGraph launches repay a graph, which takes the driver time to make and to free, and some of the card's memory.
const leastGraph = 3

// Record captures the launches. Only the relaxed mode lets a capture move between threads.
func (d *device) Record(launches []driver.Launch) (driver.Sequence, error) {
	listed, err := d.List(launches)
	if len(launches) < leastGraph {
		return listed, err
	}
	if err == nil {
		err = d.quick(d.cu.StreamBeginCapture, d.stream, captureRelaxed)
	}
	if err != nil {
		return nil, err
	}
	var captured uintptr
	err = cmp.Or(listed.Run(), d.call(d.cu.StreamEndCapture, d.stream, uintptr(unsafe.Pointer(&captured))))
	g := &graph{device: d}
	if err == nil {
		err = d.watch(func() error { return g.instantiate(captured) })
	}
	if captured != 0 {
		err = cmp.Or(err, d.quick(d.cu.GraphDestroy, captured))
	}
	return g, err
}

// instantiate also uploads, so that the graph takes its memory now and not on its first run.
func (g *graph) instantiate(captured uintptr) error {
	d := g.device
	if err := d.call(d.cu.GraphInstantiateWithFlags, uintptr(unsafe.Pointer(&g.handle)), captured, 0); err != nil {
		return err
	}
	if err := d.quick(d.cu.GraphUpload, g.handle, d.stream); err != nil {
		return cmp.Or(err, d.quick(d.cu.GraphExecDestroy, g.handle))
	}
	return nil
}

func (g *graph) Run() error {
	return g.device.quick(g.device.cu.GraphLaunch, g.handle, g.device.stream)
}

func (g *graph) Free() error {
	return g.device.watch(func() error { return g.device.quick(g.device.cu.GraphExecDestroy, g.handle) })
}
