package library

import (
	"github.com/shirou/gopsutil/v4/mem"

	"arclight/app/library/hub"
)

// workingRAM is an estimate of what a dense model needs besides its files.
const workingRAM = 1_500_000_000

// RAM is about how many bytes of memory a PC needs for the model.
func (e Entry) RAM() int64 {
	if e.RAMGigabytes > 0 {
		return e.RAMGigabytes * 1e9
	}
	return e.Size() + workingRAM
}

// PC has the bytes that a model must fit in. 0 stands for a figure that is not known.
type PC struct {
	// RAM is all that is installed, and Disk what is free where downloads go.
	RAM, Disk int64
}

// ThisPC measures the PC as it is now.
func ThisPC() (pc PC) {
	if ram, err := mem.VirtualMemory(); err == nil {
		pc.RAM = int64(ram.Total)
	}
	if free, known := hub.FreeSpace(hub.New().Dir); known {
		pc.Disk = max(free, 1)
	}
	return pc
}

// Lacks says what the PC is short of for a model of which held bytes are on disk already.
func (pc PC) Lacks(e Entry, held int64) (ram, disk bool) {
	return pc.RAM > 0 && pc.RAM < e.RAM(), pc.Disk > 0 && pc.Disk < e.Size()-held
}
