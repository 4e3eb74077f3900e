package app

import (
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/cpu"
	"arclight/sycl"
)

func openDevice(s Settings) (compute.Device, error) {
	switch s.Device {
	case "cpu":
		return cpu.New(s.Threads), nil
	case "sycl":
		return sycl.OpenSYCL(true)
	case "cuda":
		return sycl.OpenCUDA()
	case "", "auto":
		// A card that does not start is passed over; naming it shows why.
		if device, err := sycl.OpenSYCL(false); err == nil {
			return device, nil
		}
		if device, err := sycl.OpenCUDA(); err == nil {
			return device, nil
		}
		return cpu.New(s.Threads), nil
	}
	return nil, fmt.Errorf("there is no device %q; choose auto, cpu, sycl or cuda", s.Device)
}
