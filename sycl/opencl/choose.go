package opencl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"arclight/sycl/driver"
)

// candidate is what a device says of itself.
type candidate struct {
	platform, device                   uintptr
	name, version, extensions          string
	vendor, unified, units             uint32
	kind, memory, largestAlloc, floats uint64
}

func (cl *api) candidates() (found []candidate) {
	for _, platform := range list(cl.GetPlatformIDs) {
		for _, device := range list(cl.GetDeviceIDs, platform, typeCPU|typeGPU) {
			c, f := candidate{platform: platform, device: device}, cl.GetDeviceInfo
			err := cmp.Or(
				queryText(f, &c.name, device, deviceName),
				queryText(f, &c.version, device, driverVersion),
				queryText(f, &c.extensions, device, deviceExtensions),
				query(f, &c.vendor, device, deviceVendorID),
				query(f, &c.unified, device, deviceUnifiedMemory),
				query(f, &c.units, device, deviceComputeUnits),
				query(f, &c.kind, device, deviceType),
				query(f, &c.memory, device, deviceMemory),
				query(f, &c.largestAlloc, device, deviceMaxAlloc),
				query(f, &c.floats, device, deviceSingleFPConfig),
			)
			// Another vendor's broken driver must not hide a working card.
			if err == nil {
				found = append(found, c)
			}
		}
	}
	return found
}

// The extensions that the kernels and this package rely on. Mesa's rusticl, which lists an Arc a second
// time, lacks the first.
var neededExtensions = []string{
	"cl_intel_unified_shared_memory", "cl_intel_subgroups", "cl_intel_required_subgroup_size", "cl_khr_il_program",
}

const vendorIntel = 0x8086

// The ranks of devices, from the worst.
const (
	unusable = iota
	cpuRuntime
	integrated
	discrete
)

func (c candidate) has(extension string) bool {
	return slices.Contains(strings.Fields(c.extensions), extension)
}

func (c candidate) rank() int {
	switch {
	case slices.ContainsFunc(neededExtensions, func(e string) bool { return !c.has(e) }):
		return unusable
	case c.kind&typeCPU != 0:
		return cpuRuntime
	case c.vendor != vendorIntel:
		return unusable
	case c.unified != 0:
		return integrated
	default:
		return discrete
	}
}

// choose takes the best rank, and within it the most memory.
func choose(found []candidate, allowCPU bool) (candidate, error) {
	best := slices.MaxFunc(append(found, candidate{}), func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.memory, b.memory))
	})
	if best.rank() == discrete || allowCPU && best.rank() != unusable {
		return best, nil
	}
	return candidate{}, fmt.Errorf("%w: OpenCL lists no Intel Arc card, so install Intel's compute runtime "+
		"(intel-opencl-icd) and join the render group, or choose another device", driver.ErrNoDevice)
}

func (cl *api) describe(c candidate) (driver.Info, error) {
	info := driver.Info{
		Name: c.name, Lanes: 16, Cores: int(c.units), Memory: int(c.memory), Free: int(c.memory), LargestAlloc: int(c.largestAlloc),
	}
	if c.rank() == cpuRuntime {
		info.Name, info.OnCPU = info.Name+" (OpenCL)", true
		return info, nil
	}
	// A GPU counts its vector engines as units.
	unitsPerCore := uint32(16)
	var err error
	if c.has("cl_intel_device_attribute_query") {
		err = query(cl.GetDeviceInfo, &unitsPerCore, c.device, deviceUnitsPerCore)
	}
	info.Cores = int(max(1, c.units/max(1, unitsPerCore)))
	return info, err
}
