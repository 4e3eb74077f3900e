package main

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// vnni says that the AVX-512 set is being generated, and wide that new vectors have 512 bits.
var vnni, wide bool

// upperHalf is the mask of the second set's lanes.
var upperHalf = reg.K7

// narrowly emits body with vectors of 256 bits.
func narrowly(body func()) {
	defer func(was bool) { wide = was }(wide)
	wide = false
	body()
}

func vectorBytes() int {
	if wide {
		return 64
	}
	return 32
}

func newVector() vector {
	if wide {
		return ZMM()
	}
	return YMM()
}

// pick chooses between an instruction's names at the two widths.
func pick(forNarrow, forWide instruction) instruction {
	if wide {
		return forWide
	}
	return forNarrow
}

var constants = map[string]Mem{}

// table returns a vector of read-only data, stored once. Eight words serve both halves of a wide one.
func table(words ...uint32) Mem {
	words = slices.Repeat(words, vectorBytes()/4/len(words))
	key := fmt.Sprint(words)
	if _, ok := constants[key]; !ok {
		constants[key] = GLOBL(fmt.Sprintf("constant%d", len(constants)), RODATA|NOPTR)
		for i := 0; i < len(words); i += 2 {
			DATA(4*i, U64(uint64(words[i])|uint64(words[i+1])<<32))
		}
	}
	return constants[key]
}

func dwordVector(lane func(i int) int) Mem {
	var words [8]uint32
	for i := range words {
		words[i] = uint32(lane(i))
	}
	return table(words[:]...)
}

func byteVector(at func(i int) int) Mem { return byteTable(32, at) }
func wideBytes(at func(i int) int) Mem  { return byteTable(64, at) }

func byteTable(bytes int, at func(i int) int) Mem {
	words := make([]uint32, bytes/4)
	for i := range bytes {
		words[i/4] |= uint32(at(i)&255) << (i % 4 * 8)
	}
	return table(words...)
}

func bits(w uint32) Mem    { return table(w, w, w, w, w, w, w, w) }
func everyByte(b byte) Mem { return bits(uint32(b) * 0x01010101) }
func float(f float64) Mem  { return bits(math.Float32bits(float32(f))) }
func sixteenBitOnes() Mem  { return bits(0x00010001) }

// instruction is any of avo's instruction functions, which differ in their number of operands.
type instruction any

func emit(i instruction, operands ...Op) {
	var args []reflect.Value
	for _, op := range operands {
		args = append(args, reflect.ValueOf(op))
	}
	reflect.ValueOf(i).Call(args)
}

// result puts an instruction's result in a new register.
func result(i instruction, operands ...Op) vector {
	v := newVector()
	emit(i, append(operands, v)...)
	return v
}

func load(m Op) vector { return result(VMOVUPS, m) }

func zeros(n int) []vector {
	vs := make([]vector, n)
	for i := range vs {
		vs[i] = newVector()
	}
	zero(vs...)
	return vs
}

func zero(vs ...vector) {
	for _, v := range vs {
		emit(pick(VPXOR, VPXORD), v, v, v)
	}
}

// fold combines v's lanes into each of its low four.
func fold(v vector, combine instruction) Op {
	if wide {
		upper := YMM()
		VEXTRACTF64X4(U8(1), v, upper)
		emit(combine, upper, v.AsY(), v.AsY())
	}
	x, t := v.AsX(), XMM()
	VEXTRACTF128(U8(1), v.AsY(), t)
	emit(combine, t, x, x)
	for _, shuffle := range []U8{0x4e, 0xb1} {
		VPERMILPS(shuffle, x, t)
		emit(combine, t, x, x)
	}
	return x
}

// total combines all lanes of all the vectors.
func total(vs []vector, combine instruction) Op {
	for _, v := range vs[1:] {
		emit(combine, v, vs[0], vs[0])
	}
	return fold(vs[0], combine)
}

// fourTotals combines the four lanes in each 128 bits of vs[j] into lane j of those bits.
func fourTotals(vs []vector, combine instruction) vector {
	return endTotals(beginTotals(vs, combine), combine)
}

func beginTotals(vs []vector, combine instruction) (halfway [2]vector) {
	for i := range halfway {
		a, b := vs[2*i], vs[2*i+1]
		halfway[i] = result(combine, result(VPBLENDD, U8(0xcc), b, a), result(VPALIGNR, U8(8), a, b))
	}
	return halfway
}

func endTotals(halfway [2]vector, combine instruction) vector {
	return result(combine, result(VSHUFPS, U8(0x88), halfway[1], halfway[0]), result(VSHUFPS, U8(0xdd), halfway[1], halfway[0]))
}

// turned transposes the lanes in each 128 bits of four vectors.
func turned(vs []vector) (turned []vector) {
	for _, unpack := range []instruction{VPUNPCKLDQ, VPUNPCKHDQ} {
		a, b := result(unpack, vs[1], vs[0]), result(unpack, vs[3], vs[2])
		turned = append(turned, result(VPUNPCKLQDQ, b, a), result(VPUNPCKHQDQ, b, a))
	}
	return turned
}

// holder keeps the first constants that a function asks for in the last registers.
type holder struct {
	room        int
	held        []Mem
	fill, start string
}

// newHolder must come first in a function, and its finish last. Wide code has 16 more registers to give.
func newHolder(room int) *holder {
	h := &holder{room: room, fill: newLabel("fill"), start: newLabel("start")}
	if wide {
		h.room = 16
	}
	JMP(LabelRef(h.fill))
	Label(h.start)
	return h
}

func (h *holder) register(i int) Op {
	if wide {
		return reg.Vector.Lookup(reg.Index(31-i), reg.S512)
	}
	return reg.Vector.Lookup(reg.Index(15-i), reg.S256)
}

// constant returns m, or a register that holds it.
func (h *holder) constant(m Mem) Op {
	if !slices.Contains(h.held, m) && len(h.held) < h.room {
		h.held = append(h.held, m)
	}
	if i := slices.Index(h.held, m); i >= 0 {
		return h.register(i)
	}
	return m
}

// inRegister is constant for the operands that cannot be memory.
func (h *holder) inRegister(m Mem) Op {
	if op := h.constant(m); !IsMem(op) {
		return op
	}
	return load(m)
}

func (h *holder) finish() {
	end()
	Label(h.fill)
	for i, m := range h.held {
		VMOVUPS(m, h.register(i))
	}
	JMP(LabelRef(h.start))
}
