package vision_test

import (
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"arclight/vision"
)

// twoRows is the record of a 2x1 grid of width 1, holding 1 and -2.5.
const twoRows = "SVE1\x02\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00" + "\x00\x00\x80\x3f\x00\x00\x20\xc0"

func record(r vision.Rows) []byte {
	var file bytes.Buffer
	written := must(r.WriteTo(&file))
	return file.Bytes()[:written]
}

func TestSVE1ByteForByte(t *testing.T) {
	want := vision.Rows{Columns: 2, Lines: 1, Width: 1, Values: []float32{1, -2.5}}
	if got := string(record(want)); got != twoRows {
		t.Errorf("wrote %q", got)
	}
	if got := must(vision.ReadSVE1("a", []byte(twoRows))); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v", got)
	}
}

func TestWhateverSVE1IsAcceptedIsWrittenBackUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		side := rapid.IntRange(1, 4)
		r := vision.Rows{Columns: side.Draw(t, "columns"), Lines: side.Draw(t, "lines"), Width: side.Draw(t, "width")}
		r.Values = rapid.SliceOfN(rapid.Float32Range(-3e38, 3e38), r.Count()*r.Width, r.Count()*r.Width).Draw(t, "values")
		data := record(r)
		if got := must(vision.ReadSVE1("a", data)); !reflect.DeepEqual(got, r) {
			t.Fatalf("read %+v", got)
		}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "place")] = rapid.Byte().Draw(t, "byte")
		if got, err := vision.ReadSVE1("a", data); err == nil && !slices.Equal(record(got), data) {
			t.Fatalf("%x was read as %+v", data, got)
		}
	})
}

func TestBadSVE1IsRefused(t *testing.T) {
	const huge = "\xff\xff\xff\x7f"
	for want, data := range map[string]string{
		"not an SVE1 file":       "SVE2" + twoRows[4:],
		"within its SVE1 header": twoRows[:19],
		"has 27 bytes":           twoRows[:27],
		"2147483647 rows":        "SVE1" + huge + huge + "\x01\x00\x00\x00" + huge,
		"3 rows of width 1":      "SVE1\x03" + twoRows[5:],
		"-2x-1 grid":             twoRows[:8] + "\xfe\xff\xff\xff\xff\xff\xff\xff" + twoRows[16:],
		"several SVE1 records":   twoRows + twoRows,
		"1 stray bytes":          twoRows + "\n",
		"NaN in row 1":           twoRows[:24] + "\x00\x00\xc0\x7f",
		"-Inf in row 1":          twoRows[:24] + "\x00\x00\x80\xff",
	} {
		_, err := vision.ReadSVE1("rows.sve1", []byte(data))
		wantError(t, err, "rows.sve1", want)
	}
	_, err := vision.Rows{Columns: 2, Lines: 2, Width: 2, Values: make([]float32, 7)}.WriteTo(io.Discard)
	wantError(t, err, "7 values")
}
