package opencl

import (
	"cmp"
	"fmt"
	"math"
	"unsafe"

	"arclight/sycl/driver"
)

// bound is a launch with kernel objects of its own, whose arguments are set once.
type bound struct {
	// kernels has an object for each of the builds.
	kernels [2]uintptr
	builds  *builds
	// timing is for builds that are on trial.
	timing *timing
	grid
}

type grid struct {
	global uintptr
	local  [3]uintptr
}

type sequence struct {
	device   *device
	launches []bound
}

func (d *device) Record(launches []driver.Launch) (driver.Sequence, error) {
	s := &sequence{d, make([]bound, len(launches))}
	for i, l := range launches {
		if err := d.bind(&s.launches[i], l); err != nil {
			return nil, cmp.Or(err, s.Free())
		}
	}
	return s, nil
}

func (d *device) List(launches []driver.Launch) (driver.Sequence, error) { return d.Record(launches) }

func (d *device) bind(b *bound, l driver.Launch) (err error) {
	if b.builds, err = d.buildsOf(l.Kernel); err != nil {
		return err
	}
	b.timing = b.builds.timingOf(l)
	for size, program := range b.builds.programs {
		if size != b.builds.chosen && b.timing == nil {
			continue
		}
		if b.kernels[size], err = d.newKernel(program, l.Kernel); err != nil {
			return err
		}
		if err := d.setArgs(b.kernels[size], l.Args); err != nil {
			return err
		}
	}
	err = query(d.cl.GetKernelWorkGroupInfo, &b.local, b.kernels[b.builds.chosen], d.chosen.device, kernelGroupSize)
	b.global = uintptr(l.Groups) * b.local[0]
	return err
}

// newKernel lets every kernel follow addresses that it reads from memory. Without that an Arc makes only the
// arguments resident, and no test on the CPU runtime would notice a kernel left out.
func (d *device) newKernel(program uintptr, name string) (uintptr, error) {
	// SYCL names an entry point after its type, mangled.
	kernel, err := create(d.cl.CreateKernel, program, uintptr(unsafe.Pointer(driver.CString(fmt.Sprintf("_ZTS%d%s", len(name), name)))))
	if err != nil {
		return 0, err
	}
	if err := d.allow(kernel, kernelIndirectAccess); err != nil {
		return 0, cmp.Or(err, call(d.cl.ReleaseKernel, kernel))
	}
	return kernel, nil
}

func (d *device) allow(kernel, access uintptr) error {
	yes := uint32(1)
	return call(d.cl.SetKernelExecInfo, kernel, access, unsafe.Sizeof(yes), uintptr(unsafe.Pointer(&yes)))
}

func (d *device) setArgs(kernel uintptr, args []any) (err error) {
	for i, arg := range args {
		switch v := arg.(type) {
		case driver.Address:
			err = d.setAddress(kernel, i, v)
		case float32:
			err = d.setWord(kernel, i, math.Float32bits(v))
		default:
			err = d.setWord(kernel, i, uint32(v.(int32)))
		}
		if err != nil {
			break
		}
	}
	return err
}

func (d *device) setAddress(kernel uintptr, index int, address driver.Address) error {
	return d.quick(d.usm.SetKernelArgMemPointerINTEL, kernel, uintptr(index), uintptr(address))
}

func (d *device) setWord(kernel uintptr, index int, word uint32) error {
	d.word = word
	return d.quick(d.cl.SetKernelArg, kernel, uintptr(index), unsafe.Sizeof(d.word), uintptr(unsafe.Pointer(&d.word)))
}

// enqueue needs g to be on the heap.
func (d *device) enqueue(kernel uintptr, g *grid) error {
	return d.quick(d.cl.EnqueueNDRangeKernel, d.handle, kernel, 1, 0,
		uintptr(unsafe.Pointer(&g.global)), uintptr(unsafe.Pointer(&g.local)), 0, 0, 0)
}

// flushEvery lets the GPU start on a step while the rest is being queued, without paying i915's
// system call for every launch.
const flushEvery = 32

func (s *sequence) Run() error {
	d := s.device
	for i := range s.launches {
		var err error
		if b := &s.launches[i]; b.builds.timings != nil {
			err = d.try(b)
		} else {
			err = d.enqueue(b.kernels[b.builds.chosen], &b.grid)
		}
		if err == nil && (i%flushEvery == flushEvery-1 || i == len(s.launches)-1) {
			err = d.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sequence) Free() (err error) {
	for _, b := range s.launches {
		err = cmp.Or(err, s.device.release(s.device.cl.ReleaseKernel, b.kernels[:]))
	}
	return err
}

// direct is a kernel object whose arguments are set for each launch.
type direct struct {
	device *device
	kernel uintptr
	grid
}

func (d *device) Kernel(name string) (driver.Kernel, error) {
	b, err := d.buildsOf(name)
	if err != nil {
		return nil, err
	}
	k := &direct{device: d}
	if k.kernel, err = d.newKernel(b.programs[b.chosen], name); err != nil {
		return nil, err
	}
	d.direct = append(d.direct, k)
	return k, cmp.Or(d.allow(k.kernel, kernelHostAccess), query(d.cl.GetKernelWorkGroupInfo, &k.local, k.kernel, d.chosen.device, kernelGroupSize))
}

func (k *direct) Run(groups int, addresses []driver.Address, integers []int32) (err error) {
	d := k.device
	for i, address := range addresses {
		err = cmp.Or(err, d.setAddress(k.kernel, i, address))
	}
	for i, integer := range integers {
		err = cmp.Or(err, d.setWord(k.kernel, len(addresses)+i, uint32(integer)))
	}
	if err != nil {
		return err
	}
	k.global = uintptr(groups) * k.local[0]
	return cmp.Or(d.enqueue(k.kernel, &k.grid), d.flush())
}
