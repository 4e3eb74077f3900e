package opencl

import (
	"cmp"
	"fmt"
	"math"
	"unsafe"

	"arclight/sycl/driver"
)

// bound is a kernel object of its own, with its arguments set once.
type bound struct {
	kernel uintptr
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

func (d *device) bind(b *bound, l driver.Launch) error {
	program, err := d.program(l.Kernel)
	if err != nil {
		return err
	}
	// SYCL names an entry point after its type, mangled.
	entry := fmt.Sprintf("_ZTS%d%s", len(l.Kernel), l.Kernel)
	if b.kernel, err = create(d.cl.CreateKernel, program, uintptr(unsafe.Pointer(driver.CString(entry)))); err != nil {
		return err
	}
	if err := query(d.cl.GetKernelWorkGroupInfo, &b.local, b.kernel, d.chosen.device, kernelGroupSize); err != nil {
		return err
	}
	b.global = uintptr(l.Groups) * b.local[0]
	var word uint32
	for i, arg := range l.Args {
		switch v := arg.(type) {
		case driver.Address:
			if err := d.quick(d.usm.SetKernelArgMemPointerINTEL, b.kernel, uintptr(i), uintptr(v)); err != nil {
				return err
			}
			continue
		case float32:
			word = math.Float32bits(v)
		default:
			word = uint32(v.(int32))
		}
		if err := call(d.cl.SetKernelArg, b.kernel, uintptr(i), unsafe.Sizeof(word), uintptr(unsafe.Pointer(&word))); err != nil {
			return err
		}
	}
	return nil
}

// flushEvery lets the GPU start on a step while the rest is being queued, without paying i915's
// system call for every launch.
const flushEvery = 32

func (s *sequence) Run() error {
	d := s.device
	for i := range s.launches {
		b := &s.launches[i]
		err := d.quick(d.cl.EnqueueNDRangeKernel, d.queue, b.kernel, 1, 0,
			uintptr(unsafe.Pointer(&b.global)), uintptr(unsafe.Pointer(&b.local)), 0, 0, 0)
		if err == nil && (i%flushEvery == flushEvery-1 || i == len(s.launches)-1) {
			err = d.quick(d.cl.Flush, d.queue)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sequence) Free() error {
	var errs []error
	for _, b := range s.launches {
		if b.kernel != 0 {
			errs = append(errs, s.device.quick(s.device.cl.ReleaseKernel, b.kernel))
		}
	}
	return cmp.Or(errs...)
}
