package vision

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

const (
	sve1Magic      = "SVE1"
	sve1HeaderSize = 20
)

// Rows is an encoded picture, and one SVE1 record: a grid of rows, line after line, each of Width values.
type Rows struct {
	Columns, Lines, Width int
	Values                []float32
}

// Count is the number of rows, and so of the tokens that stand for them.
func (r Rows) Count() int { return r.Columns * r.Lines }

// IsSVE1 reports whether data starts as an SVE1 record does.
func IsSVE1(data []byte) bool { return bytes.HasPrefix(data, []byte(sve1Magic)) }

// ReadSVE1 reads a file of exactly one record. The name appears in errors.
func ReadSVE1(name string, data []byte) (Rows, error) {
	refuse := func(fault string, details ...any) (Rows, error) {
		return Rows{}, fmt.Errorf("%s %s; write it again with arclight encode", name, fmt.Sprintf(fault, details...))
	}
	if !IsSVE1(data) {
		return refuse("is not an SVE1 file")
	}
	if len(data) < sve1HeaderSize {
		return refuse("is cut short at %d bytes, within its SVE1 header", len(data))
	}
	field := func(i int) int { return int(int32(binary.LittleEndian.Uint32(data[4*i:]))) }
	count, r := field(1), Rows{Columns: field(2), Lines: field(3), Width: field(4)}
	if min(r.Columns, r.Lines, r.Width) < 1 || count != r.Count() {
		return refuse("has an impossible SVE1 header (%d rows of width %d in a %dx%d grid)", count, r.Width, r.Columns, r.Lines)
	}
	body, values := data[sve1HeaderSize:], count*r.Width
	switch {
	case values > len(body)/4:
		return refuse("is cut short: it has %d bytes, and %d rows of width %d take %d", len(data), count, r.Width, sve1HeaderSize+4*uint64(values))
	case IsSVE1(body[4*values:]):
		return Rows{}, fmt.Errorf("%s holds several SVE1 records; give each picture a file of its own", name)
	case len(body) > 4*values:
		return refuse("has %d stray bytes after its last row", len(body)-4*values)
	}
	r.Values = make([]float32, values)
	for i := range r.Values {
		value := math.Float32frombits(binary.LittleEndian.Uint32(body[4*i:]))
		if !(math.Abs(float64(value)) <= math.MaxFloat32) {
			return refuse("holds %v in row %d", value, i/r.Width)
		}
		r.Values[i] = value
	}
	return r, nil
}

// WriteTo writes the rows as one SVE1 record.
func (r Rows) WriteTo(w io.Writer) (int64, error) {
	if min(r.Columns, r.Lines, r.Width) < 1 || len(r.Values) != r.Count()*r.Width {
		return 0, fmt.Errorf("%d values do not make a %dx%d grid of rows of width %d", len(r.Values), r.Columns, r.Lines, r.Width)
	}
	record := append(make([]byte, 0, sve1HeaderSize+4*len(r.Values)), sve1Magic...)
	for _, field := range []int{r.Count(), r.Columns, r.Lines, r.Width} {
		record = binary.LittleEndian.AppendUint32(record, uint32(field))
	}
	for _, value := range r.Values {
		record = binary.LittleEndian.AppendUint32(record, math.Float32bits(value))
	}
	n, err := w.Write(record)
	return int64(n), err
}
