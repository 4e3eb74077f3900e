package quant

import (
	"embed"
	"encoding/binary"
	"math/bits"
)

// tools/oracles/codebooks.py writes these, a signed byte per value. They are ggml's: see codebooks/NOTICE.
//
//go:embed codebooks/*.i8
var codebookFiles embed.FS

var codebooks = [Q2_0 + 1][]int8{
	IQ4NL: fourBitLevels, IQ4XS: fourBitLevels, IQ1M: readCodebook("IQ1_M"),
	IQ2XXS: readCodebook("IQ2_XXS"), IQ2XS: readCodebook("IQ2_XS"), IQ2S: readCodebook("IQ2_S"),
	IQ3XXS: readCodebook("IQ3_XXS"), IQ3S: readCodebook("IQ3_S"),
}

var fourBitLevels = readCodebook("IQ4_NL")

func readCodebook(name string) []int8 {
	data, err := codebookFiles.ReadFile("codebooks/" + name + ".i8")
	if err != nil {
		panic(err)
	}
	values := make([]int8, len(data))
	for i, b := range data {
		values[i] = int8(b)
	}
	return values
}

// Codebook returns the entries that t's codes stand for, end to end, or nil if it has none. An entry is one value
// for IQ4NL and IQ4XS, 4 for IQ3XXS and IQ3S, and 8 for the others. The caller must not change them.
func (t Type) Codebook() []int8 { return codebooks[t] }

func decodeIQ4NL(dst []float32, b []byte) { decodeLevels(dst, half(b), b[2:]) }

func decodeIQ4XS(dst []float32, b []byte) {
	for g := range 8 {
		step := half(b) * float32(field(b[4:], 4, g)+16*field(b[2:], 2, g)-32)
		decodeLevels(dst[32*g:][:32], step, b[8+16*g:])
	}
}

func decodeLevels(dst []float32, step float32, nibbles []byte) {
	for i := range dst {
		dst[i] = step * float32(fourBitLevels[nibble(nibbles, i)])
	}
}

// decodeEntry fills dst with one of t's entries, negating the values whose bit is set in signs.
func decodeEntry(dst []float32, t Type, code int, step float32, signs int) {
	for k, value := range codebooks[t][code*len(dst):][:len(dst)] {
		dst[k] = step * float32(int(value)*(1-2*(signs>>k&1)))
	}
}

// evenSigns completes the low 7 bits of v with an eighth that makes the count of ones even.
func evenSigns(v int) int { return v&127 | bits.OnesCount(uint(v&127))&1<<7 }

// oddFactor is what a group's small scale stands for.
func oddFactor(scale int) float32 { return float32(2*scale + 1) }

func decodeIQ2XXS(dst []float32, b []byte) {
	scale := half(b) / 8
	for e := range 32 {
		group := b[2+8*(e/4):]
		word := int(binary.LittleEndian.Uint32(group[4:]))
		decodeEntry(dst[8*e:][:8], IQ2XXS, int(group[e%4]), scale*oddFactor(word>>28), evenSigns(word>>(7*(e%4))))
	}
}

func decodeIQ2XS(dst []float32, b []byte) {
	scale := half(b) / 8
	for e := range 32 {
		word := int(binary.LittleEndian.Uint16(b[2+2*e:]))
		decodeEntry(dst[8*e:][:8], IQ2XS, word&511, scale*oddFactor(field(b[66:], 4, e/2)), evenSigns(word>>9))
	}
}

func decodeIQ2S(dst []float32, b []byte) {
	scale, codes, signs, highBits, scales := half(b)/8, b[2:], b[34:], b[66:], b[74:]
	for e := range 32 {
		decodeEntry(dst[8*e:][:8], IQ2S, int(codes[e])+256*field(highBits, 2, e), scale*oddFactor(field(scales, 4, e/2)), int(signs[e]))
	}
}

func decodeIQ3XXS(dst []float32, b []byte) {
	scale := half(b) / 4
	for e := range 64 {
		word := int(binary.LittleEndian.Uint32(b[66+4*(e/8):]))
		signs := evenSigns(word>>(7*(e%8/2))) >> (4 * (e % 2))
		decodeEntry(dst[4*e:][:4], IQ3XXS, int(b[2+e]), scale*oddFactor(word>>28), signs)
	}
}

func decodeIQ3S(dst []float32, b []byte) {
	scale, codes, highBits, signs, scales := half(b), b[2:], b[66:], b[74:], b[106:]
	for e := range 64 {
		decodeEntry(dst[4*e:][:4], IQ3S, int(codes[e])+256*field(highBits, 1, e), scale*oddFactor(field(scales, 4, e/8)), field(signs, 4, e))
	}
}

func decodeIQ1M(dst []float32, b []byte) {
	codes, extras, scales := b[:32], b[32:48], b[48:]
	// The block's scale is spread over the top nibbles of four words.
	scale := half([]byte{scales[1]>>4 | scales[3]&0xf0, scales[5]>>4 | scales[7]&0xf0})
	for e := range 32 {
		t, extra := e/2, field(extras, 4, e)
		step := scale * oddFactor(int(binary.LittleEndian.Uint16(scales[2*(t/4):]))>>(3*(t%4))&7)
		shift := 0.125 - 0.25*float32(extra>>3)
		for k, value := range codebooks[IQ1M][8*(int(codes[e])+256*(extra&7)):][:8] {
			dst[8*e+k] = step * (float32(value) + shift)
		}
	}
}
