package computetest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/x448/float16"

	"arclight/engine/quant"
)

// blockScales says where each quantised type keeps its float16 factors, and the typical size of a
// weight when they are 1. Every other bit of a block is valid whatever its value.
var blockScales = map[quant.Type]struct {
	offsets []int
	typical float64
}{
	quant.Q2_0:   {[]int{0}, 1.2},
	quant.Q4_0:   {[]int{0}, 4.6},
	quant.Q5_0:   {[]int{0}, 9.2},
	quant.Q5_1:   {[]int{0, 2}, 18},
	quant.Q3K:    {[]int{108}, 43},
	quant.IQ1M:   {[]int{0}, 7.4},
	quant.IQ2XXS: {[]int{0}, 48},
	quant.IQ2XS:  {[]int{0}, 52},
	quant.IQ2S:   {[]int{0}, 54},
	quant.IQ3XXS: {[]int{0}, 140},
	quant.IQ3S:   {[]int{0}, 135},
	quant.IQ4NL:  {[]int{0}, 68},
	quant.IQ4XS:  {[]int{0}, 1260},
	quant.Q8_0:   {[]int{0}, 74},
	quant.Q4K:    {[]int{0, 2}, 300},
	quant.Q5K:    {[]int{0, 2}, 630},
	quant.Q6K:    {[]int{208}, 1370},
}

// RandomMatrix returns random, valid weights of about 1/sqrt(cols) in size, so that a product is about
// as large as its input.
func RandomMatrix(rng *rand.Rand, t quant.Type, rows, cols int) quant.Matrix {
	m := quant.Matrix{Type: t, Rows: rows, Cols: cols, Data: make([]byte, rows*t.Bytes(cols))}
	size := 1 / math.Sqrt(float64(cols))
	for block := range slices.Chunk(m.Data, t.BlockBytes()) {
		if t.Quantised() {
			randomBlock(rng, t, block, size)
			continue
		}
		switch weight := float32(size * rng.NormFloat64()); t {
		case quant.F16:
			putHalf(block, weight)
		case quant.BF16:
			binary.LittleEndian.PutUint16(block, uint16(math.Float32bits(weight)>>16))
		default:
			binary.LittleEndian.PutUint32(block, math.Float32bits(weight))
		}
	}
	return m
}

func randomBlock(rng *rand.Rand, t quant.Type, block []byte, size float64) {
	for pair := range slices.Chunk(block, 2) {
		binary.LittleEndian.PutUint16(pair, uint16(rng.Uint32()))
	}
	scales := blockScales[t]
	for _, offset := range scales.offsets {
		sign := float64(1 - 2*rng.IntN(2))
		factor := float32(sign * (0.5 + rng.Float64()) * size / scales.typical)
		if t != quant.IQ1M {
			putHalf(block[offset:], factor)
			continue
		}
		// This type deals its factor out to the top nibbles of its last four words.
		for j := range 4 {
			top := &block[49+2*j]
			*top = *top&15 | byte(float16.Fromfloat32(factor).Bits()>>(4*j))<<4
		}
	}
}

func putHalf(dst []byte, v float32) {
	binary.LittleEndian.PutUint16(dst, float16.Fromfloat32(v).Bits())
}
