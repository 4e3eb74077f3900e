package vision

import (
	"bytes"
	"encoding/binary"
	"image"

	"github.com/disintegration/imaging"
)

// exifPrefix comes before the EXIF block in a JPEG, and some programs write it in other files too.
var exifPrefix = []byte("Exif\x00\x00")

// turns holds what makes a picture upright, by EXIF orientation. imaging rotates anticlockwise.
var turns = map[uint16]func(image.Image) *image.NRGBA{
	2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV, 5: imaging.Transpose,
	6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
}

func upright(picture *image.NRGBA, orientation uint16) *image.NRGBA {
	if turn, ok := turns[orientation]; ok {
		return turn(picture)
	}
	return picture
}

// orientation reads that tag from an EXIF block. A missing or damaged block gives 0.
func orientation(exif []byte) uint16 {
	const orientationTag, entrySize = 0x0112, 12
	exif = bytes.TrimPrefix(exif, exifPrefix)
	if len(exif) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.LittleEndian
	if exif[0] == 'M' {
		order = binary.BigEndian
	}
	directory := int(order.Uint32(exif[4:]))
	if directory > len(exif)-2 {
		return 0
	}
	entries := exif[directory+2:]
	for range min(int(order.Uint16(exif[directory:])), len(entries)/entrySize) {
		if order.Uint16(entries) == orientationTag {
			return order.Uint16(entries[8:])
		}
		entries = entries[entrySize:]
	}
	return 0
}

func jpegExif(data []byte) []byte { return jpegSegment(data, markerApp1, exifPrefix) }

func pngExif(data []byte) []byte {
	const signatureSize, framing = 8, 12 // a chunk has a size and a kind before it, and a checksum after
	for data = data[signatureSize:]; len(data) >= framing; {
		size := int(binary.BigEndian.Uint32(data))
		if size > len(data)-framing {
			break
		}
		if string(data[4:8]) == "eXIf" {
			return data[8:][:size]
		}
		data = data[framing+size:]
	}
	return nil
}

func webpExif(data []byte) []byte { return riffChunk(data[riffHeaderSize:], "EXIF") }
