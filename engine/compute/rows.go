package compute

import "unsafe"

// Rows is Count rows of Width float32 values, end to end from value Offset of a buffer.
// A row is a token or a patch.
type Rows struct {
	Buffer       Buffer
	Offset       int
	Count, Width int
}

// Slice returns rows [from, to).
func (r Rows) Slice(from, to int) Rows {
	return Rows{r.Buffer, r.Offset + from*r.Width, to - from, r.Width}
}

// Join views each n consecutive rows as one.
func (r Rows) Join(n int) Rows { return Rows{r.Buffer, r.Offset, r.Count / n, r.Width * n} }

// Split views each row as n.
func (r Rows) Split(n int) Rows { return Rows{r.Buffer, r.Offset, r.Count * n, r.Width / n} }

// Divide returns a function that deals out r's memory, count rows of the width asked for at a time.
func (r Rows) Divide(count int) func(width int) Rows {
	offset := r.Offset
	return func(width int) Rows {
		part := Rows{r.Buffer, offset, count, width}
		offset += count * width
		return part
	}
}

// Write sets the first len(values) values.
func (r Rows) Write(values []float32) error { return r.Buffer.Write(4*r.Offset, Bytes(values)) }

// Read fetches the first len(values) values.
func (r Rows) Read(values []float32) error { return r.Buffer.Read(4*r.Offset, Bytes(values)) }

// Bytes views numbers as their bytes, without copying.
func Bytes[T float32 | int32 | uint16 | uint64](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}
