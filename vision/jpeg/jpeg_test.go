package jpeg

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func segment(marker byte, content ...byte) []byte {
	return append([]byte{0xff, marker, byte((len(content) + 2) >> 8), byte(len(content) + 2)}, content...)
}

// idlePasses is a grey square of 4,096 pixels a side. Each of its passes refines every block in 30 bytes, by
// saying that nothing changes in the next 16,384.
func idlePasses(count int) []byte {
	oneCode := slices.Concat([]byte{0x10, 1}, make([]byte, 15), []byte{0xe0})
	pass := append(segment(markerScan, 1, 1, 0, 1, 63, 0x10), make([]byte, 30)...)
	return slices.Concat([]byte{0xff, markerStart}, segment(markerSteps, append([]byte{0}, bytes.Repeat([]byte{1}, 64)...)...),
		segment(markerProgressive, 8, 16, 0, 16, 0, 1, 1, 0x11, 0), segment(markerHuffman, oneCode...), bytes.Repeat(pass, count), []byte{0xff, markerEnd})
}

func TestIdlePassesChangeNothingAndAreLimited(t *testing.T) {
	picture, err := Decode(idlePasses(maxScans))
	if err != nil || bytes.Count(picture.Planes[0].Samples, []byte{128}) != 4096*4096 {
		t.Errorf("the square is not grey, or %v", err)
	}
	if _, err = Decode(idlePasses(maxScans + 1)); err == nil || !strings.Contains(err.Error(), "more than 256 passes") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkIdlePasses(b *testing.B) {
	for file := idlePasses(maxScans); b.Loop(); {
		if _, err := Decode(file); err != nil {
			b.Fatal(err)
		}
	}
}
