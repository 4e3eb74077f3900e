// Package vision turns pictures into the rows that a model reads in place of
// token embeddings: decoding, resizing, the tower, the SVE1 format, positions
// and a cache.
package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"io"
	"regexp"
	"sync"

	"golang.org/x/image/bmp"
	"golang.org/x/image/webp"

	"arclight/vision/jpeg"
)

const (
	maxPixels = 250_000_000
	// maxSide is the limit of JPEG and GIF too. Resizing takes memory in proportion to a side.
	maxSide = 65_535
	// signatureLength is how much of a file's start tells its format.
	signatureLength = 256
	readable        = "PNG, JPEG, WebP, GIF or BMP"
)

// format is a kind of picture file. Those without a decoder are known only to be refused by name.
type format struct {
	name      string
	signature string // a pattern for the file's start, with each byte read as one character
	config    func(io.Reader) (image.Config, error)
	decode    func(data []byte) (image.Image, error)
	exif      func(data []byte) []byte
}

var formats = []format{
	{"PNG", `\x89PNG`, png.DecodeConfig, fromReader(png.Decode), pngExif},
	{"JPEG", `\xff\xd8\xff`, jpeg.DecodeConfig, decodeJPEG, jpeg.Exif},
	{"WebP", `RIFF....WEBP`, webp.DecodeConfig, decodeWebP, webpExif},
	{"GIF", `GIF8[79]a`, gif.DecodeConfig, fromReader(gif.Decode), nil},
	{"BMP", `BM.{13}\x00\x00\x00`, bmp.DecodeConfig, fromReader(bmp.Decode), nil},
	{name: "AVIF", signature: `....ftypavi[fs]`},
	{name: "HEIC", signature: `....ftyp(he[iv].|mif1|msf1)`},
	{name: "video", signature: `....ftyp|\x1a\x45\xdf\xa3`},
	{name: "TIFF", signature: `II\*\x00|MM\x00\*`},
	{name: "JPEG XL", signature: `\xff\x0a|....JXL `},
	{name: "JPEG 2000", signature: `....jP  `},
	{name: "Photoshop", signature: `8BPS`},
	{name: "ICO", signature: `\x00\x00\x01\x00`},
	{name: "PDF", signature: `%PDF`},
	{name: "SVG", signature: `.*<svg`},
}

// Picture is known by its size before its pixels are.
type Picture struct {
	Size image.Point
	// Pixels may take long, and be left to finish unheeded.
	Pixels func() (*image.NRGBA, error)
}

// Decoded is a picture whose pixels are at hand.
func Decoded(pixels *image.NRGBA) Picture {
	return Picture{pixels.Rect.Size(), func() (*image.NRGBA, error) { return pixels, nil }}
}

// Decode returns the pixels of a file that Open reads.
func Decode(name string, data []byte) (*image.NRGBA, error) {
	picture, err := Open(name, data)
	if err != nil {
		return nil, err
	}
	return picture.Pixels()
}

// Open reads the header of a PNG, JPEG, WebP, GIF or BMP picture, known by its content. The picture is
// upright and over white. Of an animation it is the first frame. The name appears in errors.
func Open(name string, data []byte) (none Picture, _ error) {
	f, known := formatOf(data)
	switch {
	case len(data) == 0:
		return none, fmt.Errorf("%s is empty; choose a %s picture", name, readable)
	case !known:
		return none, fmt.Errorf("%s is not a %s picture; convert it to one of those", name, readable)
	case f.decode == nil:
		return none, fmt.Errorf("%s is in %s format, which Arclight does not read; convert it to %s", name, f.name, readable)
	}
	config, err := f.config(bytes.NewReader(data))
	if err != nil {
		return none, f.explain(name, err)
	}
	switch w, h := config.Width, config.Height; {
	case w < 1 || h < 1:
		return none, fmt.Errorf("%s has no pixels (it is %dx%d); choose another picture", name, w, h)
	case w > maxPixels/h:
		return none, fmt.Errorf("%s is %dx%d, over the limit of %d megapixels; scale it down first", name, w, h, maxPixels/1_000_000)
	case max(w, h) > maxSide:
		return none, fmt.Errorf("%s is %dx%d, over the limit of %d pixels a side; crop it or scale it down first", name, w, h, maxSide)
	}
	var orientedAs uint16
	if f.exif != nil {
		orientedAs = orientation(f.exif(data))
	}
	size := image.Pt(config.Width, config.Height)
	if turns[orientedAs].swapped {
		size.X, size.Y = size.Y, size.X
	}
	return Picture{size, func() (*image.NRGBA, error) {
		frame, err := f.decode(data)
		if err != nil {
			return nil, f.explain(name, err)
		}
		return upright(flatten(frame, image.Rect(0, 0, config.Width, config.Height)), orientedAs), nil
	}}, nil
}

// IsPicture reports whether a file starts as a picture that Decode reads.
func IsPicture(data []byte) bool {
	f, _ := formatOf(data)
	return f.decode != nil
}

var signatures = sync.OnceValue(func() (all []*regexp.Regexp) {
	for _, f := range formats {
		all = append(all, regexp.MustCompile(`(?s)^(`+f.signature+`)`))
	}
	return all
})

func formatOf(data []byte) (format, bool) {
	start := make([]rune, min(len(data), signatureLength))
	for i := range start {
		start[i] = rune(data[i])
	}
	for i, signature := range signatures() {
		if signature.MatchString(string(start)) {
			return formats[i], true
		}
	}
	return format{}, false
}

// explain turns a decoder's error into a sentence for the user.
func (f format) explain(name string, err error) error {
	var rareJPEG jpeg.UnsupportedError
	if errors.Is(err, bmp.ErrUnsupported) || errors.As(err, &rareJPEG) {
		return fmt.Errorf("%s is a kind of %s that Arclight does not read (%w); save it again as a PNG", name, f.name, err)
	}
	return fmt.Errorf("%s is a damaged or incomplete %s picture (%w); save or download it again", name, f.name, err)
}

func fromReader(decode func(io.Reader) (image.Image, error)) func([]byte) (image.Image, error) {
	return func(data []byte) (image.Image, error) { return decode(bytes.NewReader(data)) }
}
