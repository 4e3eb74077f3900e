package quant

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// Encodable lists the types that Encode can write.
var Encodable = []Type{F32, F16, BF16, Q8_0, Q4K, Q5K, Q6K}

var blockEncoders = [...]func(block []byte, values []float32){
	F32: encodeF32, F16: encodeF16, BF16: encodeBF16, Q8_0: encodeQ8, Q4K: encodeQ4K, Q5K: encodeQ5K, Q6K: encodeQ6K,
}

// Encode stores src, a whole number of blocks, at the start of dst.
// t must be one of Encodable, and the quantised types need finite values.
func (t Type) Encode(dst []byte, src []float32) {
	encode, values, bytes := blockEncoders[t], t.BlockValues(), t.BlockBytes()
	for ; len(src) > 0; dst, src = dst[bytes:], src[values:] {
		encode(dst[:bytes], src[:values])
	}
}

// putHalf stores value as an f16 and returns what that rounds it to.
func putHalf(b []byte, value float32) float32 {
	rounded := float16.Fromfloat32(value)
	binary.LittleEndian.PutUint16(b, rounded.Bits())
	return rounded.Float32()
}

func encodeF32(b []byte, values []float32) {
	binary.LittleEndian.PutUint32(b, math.Float32bits(values[0]))
}

func encodeF16(b []byte, values []float32) {
	binary.LittleEndian.PutUint16(b, float16.Fromfloat32(values[0]).Bits())
}

// encodeBF16 rounds to the nearest value, and a tie to the even one.
func encodeBF16(b []byte, values []float32) {
	bits := math.Float32bits(values[0])
	if math.IsNaN(float64(values[0])) {
		bits |= 1 << 22 // a NaN marked only in the low half would become infinite
	} else {
		bits += 0x7fff + bits>>16&1
	}
	binary.LittleEndian.PutUint16(b, uint16(bits>>16))
}

func encodeQ8(b []byte, values []float32) {
	scale := abs(farthest(values)) / 127
	putHalf(b, scale)
	perUnit := inverse(scale)
	for i, value := range values {
		b[2+i] = byte(int32(math.Round(float64(value * perUnit))))
	}
}

// farthest returns the value of the largest magnitude, with its sign.
func farthest(values []float32) (far float32) {
	for _, value := range values {
		if abs(value) > abs(far) {
			far = value
		}
	}
	return far
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// inverse maps a step too small to invert to 0, so that every value gets level 0.
func inverse(step float32) float32 {
	if abs(step) < 0x1p-126 {
		return 0
	}
	return 1 / step
}
