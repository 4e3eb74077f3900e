package opencl

import (
	"errors"
	"strings"
	"testing"

	"arclight/sycl/driver"
)

func TestChoose(t *testing.T) {
	intel := strings.Join(neededExtensions, " ")
	a380 := candidate{name: "A380", kind: typeGPU, vendor: vendorIntel, extensions: intel, memory: 6 << 30}
	a770 := candidate{name: "A770", kind: typeGPU, vendor: vendorIntel, extensions: intel, memory: 16 << 30}
	iris := candidate{name: "Iris", kind: typeGPU, vendor: vendorIntel, extensions: intel, memory: 60 << 30, unified: 1}
	cpu := candidate{name: "CPU", kind: typeCPU, vendor: vendorIntel, extensions: intel, memory: 64 << 30, unified: 1}
	rusticl := candidate{name: "rusticl", kind: typeGPU, vendor: vendorIntel, extensions: "cl_khr_il_program", memory: 17 << 30}
	other := candidate{name: "other", kind: typeGPU, vendor: 0x10de, extensions: intel, memory: 80 << 30}
	for _, c := range []struct {
		found           []candidate
		strict, lenient string
	}{
		{nil, "", ""},
		{[]candidate{rusticl, other}, "", ""},
		{[]candidate{other, cpu}, "", "CPU"},
		{[]candidate{cpu, iris}, "", "Iris"},
		{[]candidate{cpu, iris, rusticl, a380}, "A380", "A380"},
		{[]candidate{a380, rusticl, a770, iris}, "A770", "A770"},
	} {
		for allowCPU, want := range map[bool]string{false: c.strict, true: c.lenient} {
			got, err := choose(c.found, allowCPU)
			if got.name != want || errors.Is(err, driver.ErrNoDevice) != (want == "") {
				t.Errorf("among %d devices with allowCPU %v: got %q and %v, want %q", len(c.found), allowCPU, got.name, err, want)
			}
		}
	}
}
