// Package jpeg decodes baseline and progressive JPEG files (ITU-T T.81) to the very samples that libjpeg gives.
// Go's own decoder rounds its transform differently, which is enough to move a model's answer.
package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"slices"
)

const (
	markerBaseline    = 0xc0
	markerExtended    = 0xc1
	markerProgressive = 0xc2
	markerHuffman     = 0xc4
	markerRestart     = 0xd0 // the first of eight
	markerStart       = 0xd8
	markerEnd         = 0xd9
	markerScan        = 0xda
	markerSteps       = 0xdb
	markerInterval    = 0xdd
	markerJFIF        = 0xe0
	markerExif        = 0xe1
	markerAdobe       = 0xee

	// maxScans is far past any encoder's, and keeps a small file from asking for endless passes over a large picture.
	maxScans = 256
)

// UnsupportedError names a part of the standard that is not decoded.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

var errHeader = errors.New("its header makes no sense")

// Picture is a decoded file, with its channels as they were stored.
type Picture struct {
	Width, Height int
	// Planes are grey; red, green and blue; or cyan, magenta, yellow and black, inverted.
	Planes []Plane
	// YCbCr says that the first three planes hold luma and chroma instead.
	YCbCr bool
}

// Plane is one channel, of which a sample covers Across by Down pixels.
type Plane struct {
	Samples              []uint8
	Stride, Across, Down int
}

// channel is a plane while it is decoded.
type channel struct {
	*Plane
	id, stepsTable byte
	// blocks is how many a unit of an interleaved scan holds.
	blocks image.Point
	// steps are those in force at the channel's first scan, and nil before it.
	steps *[64]int32
	// coefficients gather over the scans of a progressive file.
	coefficients [][64]int16
	// present has for each block a bit for each coefficient after the first that is not zero, in the file's order.
	present []uint64

	dc, ac *huffman
	lastDC int16
}

type decoder struct {
	Picture
	rest        []byte
	progressive bool
	channels    []*channel
	units       image.Point
	steps       [4]*[64]int32
	tables      [2][4]*huffman // for DC, then AC
	interval    int
	scans       int
	jfif        bool
	adobe       []byte
	exif        []byte
	bits        bits
}

// DecodeConfig returns a picture's size.
func DecodeConfig(file io.Reader) (image.Config, error) {
	data, err := io.ReadAll(file)
	if err != nil {
		return image.Config{}, err
	}
	d := &decoder{rest: data}
	err = d.readUntil(markerScan)
	return image.Config{Width: d.Width, Height: d.Height}, err
}

// Exif returns a file's EXIF block, or nil.
func Exif(data []byte) []byte {
	d := &decoder{rest: data}
	_ = d.readUntil(markerScan) // Decode reports it
	return d.exif
}

// Decode takes memory for as many pixels as DecodeConfig gives.
func Decode(data []byte) (Picture, error) {
	d := &decoder{rest: data}
	err := d.readUntil(markerEnd)
	// Some cameras leave out the end marker. In a progressive file, only that marker shows that no pass is missing.
	if err != nil && (d.progressive || !errors.Is(err, io.EOF)) {
		return Picture{}, err
	}
	if d.scans == 0 || slices.ContainsFunc(d.channels, func(c *channel) bool { return c.steps == nil }) {
		return Picture{}, io.ErrUnexpectedEOF
	}
	for _, c := range d.channels {
		for i := range c.coefficients {
			c.draw(image.Pt(i%(c.Stride/8), i/(c.Stride/8)), &c.coefficients[i])
		}
	}
	d.YCbCr = d.holdsYCbCr()
	return d.Picture, nil
}

// holdsYCbCr follows custom, as the standard says nothing of colours.
func (d *decoder) holdsYCbCr() bool {
	const transformAt = 11
	switch c := d.channels; {
	case len(c) == 3 && d.jfif:
		return true
	case len(c) > 1 && len(d.adobe) > transformAt:
		return d.adobe[transformAt] != 0
	default:
		return len(c) == 3 && string([]byte{c[0].id, c[1].id, c[2].id}) != "RGB"
	}
}

// readUntil takes segments up to a marker. It returns io.EOF if the file ends between two of them.
func (d *decoder) readUntil(last byte) error {
	for {
		marker, found := d.nextMarker()
		switch {
		case !found:
			return io.EOF
		case marker == last && d.channels != nil:
			return nil
		case marker == last || marker == markerEnd:
			return errHeader
		case marker <= markerStart && marker >= markerRestart || marker == 1: // these have no content
			continue
		case len(d.rest) < 2:
			return io.ErrUnexpectedEOF
		}
		size := max(2, int(binary.BigEndian.Uint16(d.rest)))
		if size > len(d.rest) {
			return io.ErrUnexpectedEOF
		}
		content := d.rest[2:size]
		d.rest = d.rest[size:]
		if err := d.readSegment(marker, content); err != nil {
			return err
		}
	}
}

// nextMarker passes over padding and stray bytes, which some programs leave between segments.
func (d *decoder) nextMarker() (marker byte, found bool) {
	for marker == 0 || marker == 0xff {
		if _, d.rest, _ = bytes.Cut(d.rest, []byte{0xff}); len(d.rest) == 0 {
			return 0, false
		}
		marker = d.rest[0]
	}
	d.rest = d.rest[1:]
	return marker, true
}

func (d *decoder) readSegment(marker byte, content []byte) error {
	starts := func(prefix string) bool { return bytes.HasPrefix(content, []byte(prefix)) }
	switch {
	case marker == markerBaseline || marker == markerExtended || marker == markerProgressive:
		d.progressive = marker == markerProgressive
		return d.readFrame(content)
	case marker == markerHuffman:
		return readHuffmanTables(&d.tables, content)
	case marker&0xf0 == markerBaseline:
		return UnsupportedError("lossless, hierarchical or arithmetic coding")
	case marker == markerSteps:
		return d.readSteps(content)
	case marker == markerScan:
		return d.readScan(content)
	case marker == markerInterval && len(content) == 2:
		d.interval = int(binary.BigEndian.Uint16(content))
	case marker == markerJFIF && starts("JFIF\x00"):
		d.jfif = true
	case marker == markerAdobe && starts("Adobe"):
		d.adobe = content
	case marker == markerExif && starts("Exif\x00\x00") && d.exif == nil:
		d.exif = content
	}
	return nil
}

func (d *decoder) readFrame(content []byte) error {
	switch {
	case d.channels != nil || len(content) < 6 || len(content) != 6+3*int(content[5]):
		return errHeader
	case content[0] != 8:
		return UnsupportedError("more than 8 bits a channel")
	case !slices.Contains([]byte{1, 3, 4}, content[5]):
		return UnsupportedError("neither grey, colour nor CMYK")
	}
	d.Height, d.Width = int(binary.BigEndian.Uint16(content[1:])), int(binary.BigEndian.Uint16(content[3:]))
	d.Planes = make([]Plane, content[5])
	var unit image.Point
	for i := range d.Planes {
		entry := content[6+3*i:]
		c := &channel{Plane: &d.Planes[i], id: entry[0], blocks: image.Pt(int(entry[1]>>4), int(entry[1]&15)), stepsTable: entry[2]}
		if !c.blocks.In(image.Rect(1, 1, 5, 5)) || c.stepsTable > 3 {
			return errHeader
		}
		d.channels, unit = append(d.channels, c), image.Pt(max(unit.X, c.blocks.X), max(unit.Y, c.blocks.Y))
	}
	d.units = d.cover(unit)
	for _, c := range d.channels {
		if unit.X%c.blocks.X != 0 || unit.Y%c.blocks.Y != 0 {
			return UnsupportedError("fractional subsampling")
		}
		c.Across, c.Down, c.Stride = unit.X/c.blocks.X, unit.Y/c.blocks.Y, 8*d.units.X*c.blocks.X
	}
	return nil
}

// cover counts the columns and lines of the picture, in pieces of 8 times size.
func (d *decoder) cover(size image.Point) image.Point {
	return image.Pt((d.Width+8*size.X-1)/(8*size.X), (d.Height+8*size.Y-1)/(8*size.Y))
}

func (d *decoder) readSteps(content []byte) error {
	for len(content) > 0 {
		width, table := 1+int(content[0]>>4), content[0]&15
		if width > 2 || table > 3 || len(content) <= 64*width {
			return errHeader
		}
		steps := new([64]int32)
		for i, b := range content[1:][:64*width] {
			step := &steps[zigzag[i/width]]
			*step = *step<<8 | int32(b)
		}
		d.steps[table], content = steps, content[1+64*width:]
	}
	return nil
}

// zigzag gives the place in a block of each coefficient, in the order that a file lists them.
var zigzag = func() (places [64]uint8) {
	order := places[:0]
	for diagonal := range 15 {
		for i := max(0, diagonal-7); i <= min(diagonal, 7); i++ {
			x, y := i, diagonal-i
			if diagonal%2 == 1 {
				x, y = y, x
			}
			order = append(order, uint8(8*y+x))
		}
	}
	return places
}()
