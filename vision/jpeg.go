package vision

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"io"
)

const (
	markerProgressive = 0xc2
	markerEnd         = 0xd9
	markerScan        = 0xda
	markerApp1        = 0xe1
)

func decodeJPEG(data []byte) (image.Image, error) {
	// Some cameras leave out the end marker. A file cut any earlier still lacks pixels and fails,
	// unless it is progressive, where only that marker shows that no pass is missing.
	var end []byte
	if jpegSegment(data, markerProgressive, nil) == nil {
		end = []byte{0xff, markerEnd}
	}
	frame, err := jpeg.Decode(io.MultiReader(bytes.NewReader(data), bytes.NewReader(end)))
	if planes, ok := frame.(*image.YCbCr); ok {
		return fromYCbCr(planes, jpegColours), err
	}
	return frame, err
}

// jpegSegment returns the first segment before the pixels that has a marker and starts with prefix, or nil.
func jpegSegment(data []byte, marker byte, prefix []byte) []byte {
	for data = data[2:]; len(data) >= 4 && data[1] != markerScan; {
		if data[0] != 0xff || data[1] == 0xff { // padding between segments
			data = data[1:]
			continue
		}
		end := 2 + int(binary.BigEndian.Uint16(data[2:]))
		if end < 4 || end > len(data) {
			break
		}
		if data[1] == marker && bytes.HasPrefix(data[4:end], prefix) {
			return data[4:end]
		}
		data = data[end:]
	}
	return nil
}
