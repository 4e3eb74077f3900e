package quant

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

func half(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }

func decodeF32(dst []float32, b []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(b[4*i:]))
	}
}

func decodeF16(dst []float32, b []byte) {
	for i := range dst {
		dst[i] = half(b[2*i:])
	}
}

func decodeBF16(dst []float32, b []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(b[2*i:])) << 16)
	}
}

func decodeQ8(dst []float32, b []byte) {
	scale := half(b)
	for i, q := range b[2:] {
		dst[i] = scale * float32(int8(q))
	}
}

// scaleAndMin unpacks group g's two 6-bit factors from the 12 bytes that Q4_K and Q5_K share.
func scaleAndMin(s []byte, g int) (scale, minimum byte) {
	if g < 4 {
		return s[g] & 63, s[g+4] & 63
	}
	return s[g+4]&15 | s[g-4]>>6<<4, s[g+4]>>4 | s[g]>>6<<4
}

func decodeQ4K(dst []float32, b []byte) { decodeWithMinimum(dst, b, nil, b[16:]) }

func decodeQ5K(dst []float32, b []byte) { decodeWithMinimum(dst, b, b[16:48], b[48:]) }

func decodeWithMinimum(dst []float32, header, fifthBits, nibbles []byte) {
	for g := range 8 {
		s, m := scaleAndMin(header[4:16], g)
		scale, minimum := half(header)*float32(s), half(header[2:])*float32(m)
		for r := range 32 {
			q := nibbles[32*(g/2)+r] >> (4 * (g % 2)) & 15
			if fifthBits != nil {
				q |= fifthBits[r] >> g & 1 << 4
			}
			dst[32*g+r] = float32(scale*float32(q)) - minimum
		}
	}
}

func decodeQ6K(dst []float32, b []byte) {
	nibbles, highBits, scales, scale := b[:128], b[128:192], b[192:208], half(b[208:])
	for i := range dst {
		g := i / 32
		q := nibbles[64*(g/4)+i%64]>>(4*(g%4/2))&15 | highBits[32*(g/4)+i%32]>>(2*(g%4))&3<<4
		dst[i] = scale * float32(int8(scales[i/16])) * float32(int(q)-32)
	}
}
