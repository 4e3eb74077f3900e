// Package quant describes the weight types and converts them to and from float32 in plain Go.
// The devices' kernels are tested against these conversions.
package quant

import "fmt"

// Type is a weight type, numbered as in GGUF.
type Type uint32

// The supported weight types.
const (
	F32    Type = 0
	F16    Type = 1
	Q4_0   Type = 2
	Q5_0   Type = 6
	Q5_1   Type = 7
	Q8_0   Type = 8
	Q3K    Type = 11
	Q4K    Type = 12
	Q5K    Type = 13
	Q6K    Type = 14
	IQ2XXS Type = 16
	IQ2XS  Type = 17
	IQ3XXS Type = 18
	IQ4NL  Type = 20
	IQ3S   Type = 21
	IQ2S   Type = 22
	IQ4XS  Type = 23
	IQ1M   Type = 29
	BF16   Type = 30
	Q2_0   Type = 42
)

// Types lists the supported weight types. All can be decoded, but only those of Encodable encoded.
var Types = []Type{F32, F16, BF16, Q8_0, Q4K, Q5K, Q6K, Q2_0, Q4_0, Q5_0, Q5_1, IQ4NL, IQ4XS, Q3K, IQ2XXS, IQ2XS, IQ2S, IQ3XXS, IQ3S, IQ1M}

type format struct {
	name          string
	values, bytes int
	// decode converts one block, or any run of floats.
	decode func(dst []float32, src []byte)
}

var formats = [...]format{
	F32:    {"F32", 1, 4, decodeF32},
	F16:    {"F16", 1, 2, decodeF16},
	BF16:   {"BF16", 1, 2, decodeBF16},
	Q2_0:   {"Q2_0", 64, 18, decodeQ2},
	Q4_0:   {"Q4_0", 32, 18, decodeQ4},
	Q5_0:   {"Q5_0", 32, 22, decodeQ5},
	Q5_1:   {"Q5_1", 32, 24, decodeQ5WithOffset},
	Q8_0:   {"Q8_0", 32, 34, decodeQ8},
	Q3K:    {"Q3_K", 256, 110, decodeQ3K},
	Q4K:    {"Q4_K", 256, 144, decodeQ4K},
	Q5K:    {"Q5_K", 256, 176, decodeQ5K},
	Q6K:    {"Q6_K", 256, 210, decodeQ6K},
	IQ1M:   {"IQ1_M", 256, 56, decodeIQ1M},
	IQ2XXS: {"IQ2_XXS", 256, 66, decodeIQ2XXS},
	IQ2XS:  {"IQ2_XS", 256, 74, decodeIQ2XS},
	IQ2S:   {"IQ2_S", 256, 82, decodeIQ2S},
	IQ3XXS: {"IQ3_XXS", 256, 98, decodeIQ3XXS},
	IQ3S:   {"IQ3_S", 256, 110, decodeIQ3S},
	IQ4NL:  {"IQ4_NL", 32, 18, decodeIQ4NL},
	IQ4XS:  {"IQ4_XS", 256, 136, decodeIQ4XS},
}

// Supported reports whether t is one of Types. The other methods, String aside, require it.
func (t Type) Supported() bool { return int(t) < len(formats) && formats[t].values > 0 }

func (t Type) String() string {
	if !t.Supported() {
		return fmt.Sprintf("type %d", uint32(t))
	}
	return formats[t].name
}

// Quantised reports whether t stores blocks of integers rather than floats.
func (t Type) Quantised() bool { return formats[t].values > 1 }

// BlockValues is the number of weights in a block. A row holds whole blocks.
func (t Type) BlockValues() int { return formats[t].values }

// BlockBytes is the size of a block.
func (t Type) BlockBytes() int { return formats[t].bytes }

// Bytes is the size of n weights, a multiple of BlockValues.
func (t Type) Bytes(n int) int { return n / formats[t].values * formats[t].bytes }

// Decode fills dst, a whole number of blocks, from the start of src.
func (t Type) Decode(dst []float32, src []byte) {
	f := &formats[t]
	if !t.Quantised() {
		f.decode(dst, src)
		return
	}
	for ; len(dst) > 0; dst, src = dst[f.values:], src[f.bytes:] {
		f.decode(dst[:f.values], src[:f.bytes])
	}
}

// Matrix is Rows rows of Cols weights each, as a file stores them. Data is usually mapped and read-only.
type Matrix struct {
	Type       Type
	Rows, Cols int
	Data       []byte
}

// RowBytes is the size of one row.
func (m Matrix) RowBytes() int { return m.Type.Bytes(m.Cols) }

// Row returns the bytes of row i.
func (m Matrix) Row(i int) []byte { return m.Slice(i, i+1).Data }

// Slice returns rows [from, to), sharing m's data.
func (m Matrix) Slice(from, to int) Matrix {
	size := m.RowBytes()
	return Matrix{m.Type, to - from, m.Cols, m.Data[from*size : to*size]}
}
