// Command asm generates the AVX2 kernels of engine/cpu/kernel. Run it with `go generate ./engine/cpu/kernel`.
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

type (
	vector  = reg.VecVirtual
	integer = reg.GPVirtual
)

func main() {
	ConstraintExpr("amd64,!purego")
	elementwise()
	reductions()
	rounding()
	for _, f := range floatFormats {
		f.generate()
	}
	for _, f := range slices.Concat(plainFormats, codebookFormats) {
		f.matVec()
		f.words()
	}
	tiles()
	deltaRule()

	begin("pause", "func()")
	PAUSE()
	RET()
	Generate()
}

func begin(name, signature string) {
	TEXT(name, 0, signature)
	Pragma("noescape")
}

func end() {
	VZEROUPPER()
	RET()
}

func base(slice string) integer   { return Load(Param(slice).Base(), GP64()).(integer) }
func length(slice string) integer { return Load(Param(slice).Len(), GP64()).(integer) }
func number(name string) integer  { return Load(Param(name), GP64()).(integer) }

// stride loads a count of values as a count of bytes.
func stride(name string, valueBytes int) integer {
	r := number(name)
	IMUL3Q(U32(valueBytes), r, r)
	return r
}

func spread(name string) vector {
	v := YMM()
	VBROADCASTSS(Load(Param(name), XMM()), v)
	return v
}

func duplicate(r integer) integer {
	c := GP64()
	MOVQ(r, c)
	return c
}

func at(r integer, offset int) Mem { return Mem{Base: r, Disp: offset} }

var labels int

func newLabel(name string) string {
	labels++
	return fmt.Sprintf("%s%d", name, labels)
}

// while repeats body as long as count is at least step, taking step from it each time.
func while(count integer, step int, body func()) {
	top, done := newLabel("loop"), newLabel("done")
	CMPQ(count, U32(step))
	JL(LabelRef(done))
	Label(top)
	body()
	SUBQ(U32(step), count)
	CMPQ(count, U32(step))
	JGE(LabelRef(top))
	Label(done)
}

// repeat runs body count times, which is at least once.
func repeat(count integer, body func()) {
	top := newLabel("loop")
	Label(top)
	body()
	DECQ(count)
	JG(LabelRef(top))
}

// choose emits body for each value from 1 to most, and runs the one that equals value, if any.
func choose(value integer, most int, body func(n int)) {
	done := newLabel("chosen")
	for n := 1; n <= most; n++ {
		next := newLabel("other")
		CMPQ(value, U8(n))
		JNE(LabelRef(next))
		body(n)
		JMP(LabelRef(done))
		Label(next)
	}
	Label(done)
}

// rowsOf addresses n rows that lie stride apart with few registers: each pointer serves three rows.
type rowsOf struct {
	pointers []integer
	stride   integer
}

func newRows(first, stride integer, n int) rowsOf {
	r := rowsOf{[]integer{duplicate(first)}, stride}
	for i := 3; i < n; i += 3 {
		p := GP64()
		LEAQ(r.at(i-1, 0), p)
		ADDQ(stride, p)
		r.pointers = append(r.pointers, p)
	}
	return r
}

func (r rowsOf) at(row, offset int) Mem {
	m := at(r.pointers[row/3], offset)
	if row%3 != 0 {
		m = m.Idx(r.stride, uint8(row%3))
	}
	return m
}

func (r rowsOf) advance(bytes int) {
	for _, p := range r.pointers {
		ADDQ(U32(bytes), p)
	}
}

// scratch returns a pointer to stack memory on a 32-byte boundary.
func scratch(bytes int) integer {
	p := GP64()
	LEAQ(AllocLocal(bytes+32).Offset(31), p)
	ANDQ(I8(-32), p)
	return p
}

// keep moves a value to the stack.
func keep(r integer) Mem {
	m := AllocLocal(8)
	MOVQ(r, m)
	return m
}

var constants = map[string]Mem{}

// table returns read-only data, stored once.
func table(words ...uint32) Mem {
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

func byteVector(at func(i int) int) Mem {
	return dwordVector(func(lane int) (word int) {
		for i := range 4 {
			word |= at(4*lane+i) & 255 << (8 * i)
		}
		return word
	})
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
	v := YMM()
	emit(i, append(operands, v)...)
	return v
}

func load(m Op) vector { return result(VMOVUPS, m) }

func zeros(n int) []vector {
	vs := make([]vector, n)
	for i := range vs {
		vs[i] = YMM()
	}
	zero(vs...)
	return vs
}

func zero(vs ...vector) {
	for _, v := range vs {
		VPXOR(v, v, v)
	}
}

// fold combines v's eight lanes into each of its low four.
func fold(v vector, combine instruction) Op {
	x, t := v.AsX(), XMM()
	VEXTRACTF128(U8(1), v, t)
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
