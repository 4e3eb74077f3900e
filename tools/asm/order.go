package main

import (
	mathbits "math/bits"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
)

// rowOrder takes a window product's rows from several streams in turn.
type rowOrder struct {
	w, out  integer
	streams int
	// These are on the stack: the rows in a stream, the row that comes next, its address, and the first of its turn.
	each, next, nextRow, turn, rowBytes Mem
}

// ahead is how many bytes ahead a stream is asked for.
func (o rowOrder) ahead() int { return lookAhead * min(2, mostStreams/o.streams) }

// newRowOrder takes at most that many streams. More do not help AVX-512, nor codebooks, which RAM outruns.
func newRowOrder(f blockFormat, streams int, w, out integer) rowOrder {
	if vnni || f.book != nil {
		return rowOrder{w: w, out: out, streams: 1}
	}
	each, rowBytes, zero := number("rows"), number("cols"), GP64()
	ADDQ(U8(streams-1), each)
	SHRQ(U8(mathbits.TrailingZeros(uint(streams))), each)
	SHRQ(U8(mathbits.TrailingZeros(uint(32*f.groups))), rowBytes)
	IMUL3Q(U32(f.bytes), rowBytes, rowBytes)
	XORQ(zero, zero)
	o := rowOrder{w, out, streams, keep(each), keep(zero), keep(w), keep(zero), keep(rowBytes)}

	// No earlier row has asked for the start of a stream. A single row has no others.
	single := newLabel("single")
	CMPQ(home(Param("rows")), U8(1))
	JE(LabelRef(single))
	IMULQ(each, rowBytes)
	starts := newRows(w, rowBytes, streams)
	for line := 0; line < o.ahead(); line += 64 {
		for s := range streams {
			PREFETCHT0(starts.at(s, line))
		}
	}
	Label(single)
	return o
}

// beginRow points w and out at the next row, and finds the one after it.
func (o rowOrder) beginRow() {
	if o.streams == 1 {
		return
	}
	row, within := GP64(), newLabel("within")
	MOVQ(o.next, row)
	MOVQ(o.nextRow, o.w)
	LEAQ(at(base("out"), 0).Idx(row, 4), o.out)
	ADDQ(o.each, row)
	CMPQ(row, home(Param("rows")))
	JL(LabelRef(within))
	INCQ(o.turn)
	MOVQ(o.turn, row)
	Label(within)
	MOVQ(row, o.next)
	IMULQ(o.rowBytes, row)
	ADDQ(home(Param("w").Base()), row)
	MOVQ(row, o.nextRow)
}

// step moves an address on from a span that has `left` values of its row from it on.
func (o rowOrder) step(address integer, bytes int, left integer) {
	ADDQ(U32(bytes), address)
	if o.streams > 1 {
		CMPQ(left, U32(256))
		CMOVQEQ(o.nextRow, address)
	}
}

func (o rowOrder) endRow() {
	if o.streams == 1 {
		ADDQ(U8(4), o.out)
	}
}
