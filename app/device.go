package app

import (
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/cpu"
)

func openDevice(s Settings) (compute.Device, error) {
	switch s.Device {
	case "", "auto", "cpu":
		return cpu.New(s.Threads), nil
	}
	return nil, fmt.Errorf("there is no device %q; choose auto, cpu, sycl or cuda", s.Device)
}
