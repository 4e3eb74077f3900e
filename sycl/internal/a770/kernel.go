package a770

import (
	"encoding/binary"
	"maps"
	"strings"
	"time"
	"unsafe"

	"arclight/sycl/driver"
	"arclight/sycl/opencl"
)

// kernel keeps its arguments, as each launch takes those set when it was queued.
type kernel struct {
	name                            string
	large, indirect, indirectToHost bool
	words                           map[uintptr]uint32
	pointers                        map[uintptr]uintptr
}

// NeedsDoubles reports whether a SPIR-V module declares 64-bit floats, which the card lacks.
func NeedsDoubles(spirv []byte) bool {
	const headerBytes, capability, float64s = 20, 2<<16 | 17, 10
	for rest := spirv[headerBytes:]; binary.LittleEndian.Uint32(rest) == capability; rest = rest[8:] {
		if binary.LittleEndian.Uint32(rest[4:]) == float64s {
			return true
		}
	}
	return false
}

func (c *Card) createProgram(k *call) uintptr {
	program, spirv := k.forward(), driver.HostBytes(k.args[1], int(k.args[2]))
	c.refused[program] = NeedsDoubles(spirv)
	if usesDPAS(spirv) {
		c.unlinked[program] = k.args[0]
	}
	return program
}

func (c *Card) build(k *call) uintptr {
	program, options := k.args[0], text(k.args[3])
	if c.refused[program] {
		delete(c.refused, program)
		return status(buildFailure)
	}
	c.large[program] = strings.Contains(options, opencl.LargeGRF)
	if context, ok := c.unlinked[program]; ok {
		return c.linkDPAS(program, context)
	}
	options = strings.ReplaceAll(options, opencl.LargeGRF, "")
	return invoke(k.real, program, k.args[1], k.args[2], uintptr(unsafe.Pointer(driver.CString(options))), 0, 0)
}

func (c *Card) createKernel(k *call) uintptr {
	large, name := c.large[k.args[0]], strings.TrimLeft(strings.TrimPrefix(text(k.args[1]), "_ZTS"), "0123456789")
	if c.BrokenMatrixCompiler && opencl.ForMatrixUnits(name) {
		*at[int32](k.args[2]) = buildFailure
		return 0
	}
	handle := c.onLinked(k)
	c.kernels[handle] = &kernel{name: name, large: large, words: map[uintptr]uint32{}, pointers: map[uintptr]uintptr{}}
	return handle
}

func (c *Card) kernelInfo(k *call) uintptr {
	if uint32(k.args[2]) != 0x4109 { // CL_KERNEL_SPILL_MEM_SIZE_INTEL
		return k.forward()
	}
	if c.kernels[k.args[0]].large {
		return answer(k.args[3], k.args[4], uint64(0))
	}
	return answer(k.args[3], k.args[4], uint64(c.Spills))
}

func (c *Card) setExecInfo(k *call) uintptr {
	switch uint32(k.args[1]) {
	case 0x4200: // CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL
		c.kernels[k.args[0]].indirectToHost = *at[uint32](k.args[3]) != 0
	case 0x4201: // CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL
		c.kernels[k.args[0]].indirect = *at[uint32](k.args[3]) != 0
	}
	return k.forward()
}

func (c *Card) setWord(k *call) uintptr {
	c.kernels[k.args[0]].words[k.args[1]] = *at[uint32](k.args[3])
	return 0
}

func (c *Card) setPointer(k *call) uintptr {
	c.kernels[k.args[0]].pointers[k.args[1]] = k.args[2]
	return 0
}

func (c *Card) launch(k *call) uintptr {
	handle, global, local := k.args[1], *at[uintptr](k.args[4]), *at[uintptr](k.args[5])
	queued := *c.kernels[handle]
	queued.words, queued.pointers = maps.Clone(queued.words), maps.Clone(queued.pointers)
	if global%local != 0 {
		return status(invalidGroupSize)
	}
	if queued.large && local > 256 {
		c.fault("%s loses the device with 256 registers and %d items a group", queued.name, local)
	}
	if c.FaultyMatrixUnits && opencl.ForMatrixUnits(queued.name) {
		global -= local
	}
	invoke(c.real("clRetainKernel"), handle)
	return c.enqueue(k, func() (took time.Duration) {
		defer invoke(c.real("clReleaseKernel"), handle)
		launch := Launch{queued.name, int(global / local), queued.large}
		if c.Launches = append(c.Launches, launch); c.Took != nil {
			took = c.Took(launch)
		}
		if took > JobLimit {
			c.reset = true
		} else if c.reaches(&queued, launch.Groups) && !c.execute(k.args[0], handle, &queued, global, local) {
			c.fault("%s does not run", queued.name)
		}
		return took
	})
}

// reaches reports whether there is memory behind all that a kernel is given, and it may use it.
func (c *Card) reaches(k *kernel, groups int) bool {
	if k.name == "arrange" {
		c.checkMoves(k, groups/int(k.words[1]))
		return true
	}
	reached := true
	for _, pointer := range k.pointers {
		a, ok := c.find(pointer)
		switch {
		case !ok:
			// A null pointer, or one to the end of an allocation for no values.
			continue
		case a.bytes > largestAddressed:
			c.fault("%s gets wrong bytes past 4 GiB of an allocation of %d", k.name, a.bytes)
		case a.sparse():
		case k.name == "copy":
			// It moves tables of addresses without following them.
			continue
		default:
			target, table := c.follow(pointer, a)
			if table && !k.indirect {
				c.fault("%s follows addresses to memory that is not resident", k.name)
			} else if !target.sparse() {
				continue
			} else if target.bytes > largestAddressed {
				c.fault("%s gets wrong bytes past 4 GiB of an allocation of %d", k.name, target.bytes)
			}
		}
		reached = false
	}
	return reached
}

// checkMoves follows the list that `arrange` is given, and empties the moves that have no memory behind them.
func (c *Card) checkMoves(k *kernel, count int) {
	type move struct {
		ends                 [2]uintptr
		_, rows, _, rowBytes uint32
	}
	for i := range uintptr(count) {
		m := at[move](k.pointers[0] + i*unsafe.Sizeof(move{}))
		for _, address := range m.ends {
			a, _ := c.find(address)
			if a.host && !k.indirectToHost || !a.host && !k.indirect {
				c.fault("%s follows addresses to memory that is not resident", k.name)
			} else if a.bytes > largestAddressed {
				c.fault("%s gets wrong bytes past 4 GiB of an allocation of %d", k.name, a.bytes)
			}
			if c.bytes(address, uintptr(m.rows*m.rowBytes)) == nil {
				m.rows, m.rowBytes = 0, 0
			}
		}
	}
}

// follow takes memory for a table of places if its first word that is not zero is an address on the card.
func (c *Card) follow(pointer uintptr, a allocation) (target allocation, table bool) {
	for end := min(pointer+8<<10, a.address+a.bytes); pointer%8 == 0 && pointer+8 <= end; pointer += 8 {
		if word := *at[uintptr](pointer); word != 0 {
			return c.find(word)
		}
	}
	return allocation{}, false
}

func (c *Card) execute(queue, handle uintptr, k *kernel, global, local uintptr) bool {
	var failed uintptr
	for index, word := range k.words {
		failed |= invoke(realOf("clSetKernelArg"), handle, index, 4, uintptr(unsafe.Pointer(&word)))
	}
	for index, pointer := range k.pointers {
		failed |= invoke(realOf("clSetKernelArgMemPointerINTEL"), handle, index, pointer)
	}
	failed |= invoke(realOf("clEnqueueNDRangeKernel"), queue, handle, 1, 0, uintptr(unsafe.Pointer(&global)), uintptr(unsafe.Pointer(&local)), 0, 0, 0)
	return int32(failed|invoke(realOf("clFinish"), queue)) == 0
}
