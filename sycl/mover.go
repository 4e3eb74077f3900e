package sycl

import (
	"cmp"
	"slices"
	"unsafe"

	"arclight/engine/compute"
	"arclight/engine/quant"
	"arclight/sycl/driver"
)

const (
	// copyWords is how many a group takes in kernels/copy.cpp.
	copyWords = 1024
	// mostKernelCopy covers a window's rows and a layer's table of places.
	mostKernelCopy = 256 << 10
	// The numbers of kernels/arrange.cpp.
	wordsType = -1
	tileRuns  = 256
	// mostMoves go in one launch.
	mostMoves = 64
	// listBytes holds the moves of several layers' experts. Once it is full, the host waits.
	listBytes = 1 << 20
)

// move is an entry of arrange's list.
type move struct {
	to, from                   driver.Address
	kind, rows, runs, rowBytes int32
}

// mover is a driver whose main queue leaves small copies to a kernel. Handing over to a copy engine and back takes
// longer, and that engine may be busy with a whole layer's experts. Moves wait for the queue's next work, so that
// one launch does several.
type mover struct {
	driver.Driver
	copier, arranger driver.Kernel
	traffic          *compute.Traffic
	// lists is in the driver's host memory. The moves from first on are waiting, and those before may be in use.
	lists []move
	first int
	// touched has what the waiting moves write and read, and tiles the most groups that one of them can occupy.
	touched []struct{ to, from extent }
	tiles   int
	// The kernels' arguments are kept here, off the allocator.
	addresses [2]driver.Address
	integer   [1]int32
}

func (q *mover) start(memory []byte) (err error) {
	q.lists = unsafe.Slice((*move)(unsafe.Pointer(&memory[0])), len(memory)/int(unsafe.Sizeof(move{})))[:0]
	if q.copier, err = q.Kernel("copy"); err == nil {
		q.arranger, err = q.Kernel("arrange")
	}
	return err
}

func (q *mover) Copy(dst, src driver.Address, bytes int) error {
	if bytes > mostKernelCopy || (dst|src|driver.Address(bytes))%4 != 0 {
		return cmp.Or(q.flush(), q.Driver.Copy(dst, src, bytes))
	}
	return q.add(move{dst, src, wordsType, 1, 0, int32(bytes)}, bytes, pieces(bytes/4, copyWords))
}

// arrange adds the move of a matrix of m's shape, which lies at src as a file has it.
func (q *mover) arrange(dst, src driver.Address, m quant.Matrix) error {
	runs := pieces(m.Cols, runValues)
	return q.add(move{dst, src, int32(m.Type), int32(m.Rows), int32(runs), int32(m.RowBytes())},
		m.Rows*rowStride(m.Type, m.Cols), pieces(m.Rows*runs, tileRuns))
}

func (q *mover) add(m move, written, tiles int) (err error) {
	to, from := extent{m.to, written}, extent{m.from, int(m.rows) * int(m.rowBytes)}
	// The moves of one launch have no order.
	if len(q.touched) == mostMoves || slices.ContainsFunc(q.touched, func(t struct{ to, from extent }) bool {
		return t.to.overlaps(to) || t.to.overlaps(from) || t.from.overlaps(to)
	}) {
		err = q.flush()
	}
	if len(q.lists) == cap(q.lists) {
		err = cmp.Or(err, q.Wait())
	}
	q.lists, q.touched, q.tiles = append(q.lists, m), append(q.touched, struct{ to, from extent }{to, from}), max(q.tiles, tiles)
	return err
}

// flush launches the waiting moves.
func (q *mover) flush() error {
	waiting, tiles := q.lists[q.first:], q.tiles
	if len(waiting) == 0 {
		return nil
	}
	// The card may have cached the end of this list, so the next one begins on another line.
	q.first = roundUp(len(q.lists), blockAlignment/int(unsafe.Sizeof(move{})))
	q.lists, q.touched, q.tiles = q.lists[:q.first], q.touched[:0], 0
	q.traffic.Launches++
	if m := waiting[0]; len(waiting) == 1 && m.kind == wordsType {
		q.addresses, q.integer[0] = [...]driver.Address{m.to, m.from}, m.rowBytes/4
		return q.copier.Run(tiles, q.addresses[:], q.integer[:])
	}
	each := min(tiles, pieces(groupsPerCore*q.Info().Cores, len(waiting)))
	q.addresses[0], q.integer[0] = driver.Address(unsafe.Pointer(&waiting[0])), int32(each)
	return q.arranger.Run(each*len(waiting), q.addresses[:1], q.integer[:])
}

func (q *mover) Zero(dst driver.Address, bytes int) error {
	return cmp.Or(q.flush(), q.Driver.Zero(dst, bytes))
}

func (q *mover) Free(address driver.Address) error { return cmp.Or(q.flush(), q.Driver.Free(address)) }

func (q *mover) Mark(fence int) error { return cmp.Or(q.flush(), q.Driver.Mark(fence)) }

func (q *mover) Wait() error {
	err := cmp.Or(q.flush(), q.Driver.Wait())
	q.traffic.Waits++
	q.lists, q.first = q.lists[:0], 0
	return err
}
