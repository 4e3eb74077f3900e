package vision

import (
	"image"
	"image/color"
	"image/draw"
	"runtime"
	"sync"

	"github.com/disintegration/imaging"
)

// flatten lays a frame over a white canvas. It may reuse the frame's pixels.
func flatten(frame image.Image, canvas image.Rectangle) *image.NRGBA {
	picture := toNRGBA(frame)
	inBands(picture.Rect.Dy(), func(top, bottom int) {
		for y := top; y < bottom; y++ {
			overWhite(picture.Pix[y*picture.Stride:][:4*picture.Rect.Dx()])
		}
	})
	if frame.Bounds() == canvas {
		return picture
	}
	return imaging.Paste(imaging.New(canvas.Dx(), canvas.Dy(), color.White), picture, frame.Bounds().Min)
}

func toNRGBA(frame image.Image) *image.NRGBA {
	switch frame := frame.(type) {
	case *image.NRGBA:
		return frame
	case *image.CMYK: // draw has a fast path for it, and imaging has none
		opaque := image.NewRGBA(frame.Rect)
		draw.Draw(opaque, frame.Rect, frame, frame.Rect.Min, draw.Src)
		return (*image.NRGBA)(opaque)
	case *image.Paletted: // an index past the palette would panic in a goroutine of imaging's, beyond recovery
		for len(frame.Palette) < 256 {
			frame.Palette = append(frame.Palette, color.Black)
		}
	}
	return imaging.Clone(frame)
}

func overWhite(line []uint8) {
	for ; len(line) >= 4; line = line[4:] {
		if alpha := uint32(line[3]); alpha != 255 {
			for c, level := range line[:3] {
				line[c] = uint8((uint32(level)*alpha + 255*(255-alpha) + 127) / 255)
			}
			line[3] = 255
		}
	}
}

// colourRule is how a format turns BT.601 luma and chroma into red, green and blue.
type colourRule struct {
	// black is the lowest luma; the factors are in 16-bit fixed point.
	black, luma, redCr, greenCb, greenCr, blueCb int32
	// oddRound is the sixteenths added to round the chroma of odd columns; even ones take 8.
	oddRound int32
}

var (
	jpegColours = colourRule{0, 65536, 91881, 22554, 46802, 116130, 7}
	webpColours = colourRule{16, 76309, 104597, 25675, 53279, 132201, 8}
)

// fromYCbCr converts as libjpeg and libwebp do, and so as the models' training pictures were.
// Go's own conversion repeats chroma samples where those interpolate, and knows only JPEG's range.
func fromYCbCr(planes *image.YCbCr, m colourRule) *image.NRGBA {
	picture := image.NewNRGBA(planes.Rect)
	width := planes.Rect.Dx()
	inBands(planes.Rect.Dy(), func(top, bottom int) {
		blues, reds := make([]int32, width+1), make([]int32, width+1)
		for y := top; y < bottom; y++ {
			m.chromaLine(blues, planes, planes.Cb, y)
			m.chromaLine(reds, planes, planes.Cr, y)
			line := picture.Pix[y*picture.Stride:]
			for x, level := range planes.Y[y*planes.YStride:][:width] {
				luma, cb, cr := (int32(level)-m.black)*m.luma+1<<15, blues[x]-128, reds[x]-128
				pixel := line[4*x : 4*x+4 : 4*x+4]
				pixel[0] = toLevel(luma + m.redCr*cr)
				pixel[1] = toLevel(luma - m.greenCb*cb - m.greenCr*cr)
				pixel[2] = toLevel(luma + m.blueCb*cb)
				pixel[3] = 255
			}
		}
	})
	return picture
}

func toLevel(fixed int32) uint8 { return uint8(min(max(fixed>>16, 0), 255)) }

// chromaLine gives one chroma value for each pixel of line y; out has a spare entry for odd widths.
// Along a halved axis a pixel takes 3/4 of its own sample and 1/4 of the next nearest.
func (m colourRule) chromaLine(out []int32, planes *image.YCbCr, chroma []uint8, y int) {
	width, height := planes.Rect.Dx(), planes.Rect.Dy()
	near := chroma[planes.COffset(0, y):]
	far := chroma[planes.COffset(0, min(max(y-1+2*(y&1), 0), height-1)):]
	evenRound, oddRound := int32(8), m.oddRound
	switch planes.SubsampleRatio {
	case image.YCbCrSubsampleRatio422:
		far, evenRound, oddRound = near, 4, 8
		fallthrough
	case image.YCbCrSubsampleRatio420:
		last := (width - 1) / 2
		own := 3*int32(near[0]) + int32(far[0])
		left := own
		for i := range last + 1 {
			next := min(i+1, last)
			right := 3*int32(near[next]) + int32(far[next])
			out[2*i], out[2*i+1] = (3*own+left+evenRound)>>4, (3*own+right+oddRound)>>4
			left, own = own, right
		}
	case image.YCbCrSubsampleRatio440:
		for x := range width {
			out[x] = (3*int32(near[x]) + int32(far[x]) + 1 + int32(y&1)) >> 2
		}
	case image.YCbCrSubsampleRatio444:
		for x := range width {
			out[x] = int32(near[x])
		}
	default: // a quarter of the width, which libjpeg does not interpolate either
		for x := range width {
			out[x] = int32(near[x/4])
		}
	}
}

// inBands shares a picture's lines among the cores.
func inBands(height int, work func(top, bottom int)) {
	var bands sync.WaitGroup
	count := runtime.GOMAXPROCS(0)
	for i := range count {
		bands.Go(func() { work(i*height/count, (i+1)*height/count) })
	}
	bands.Wait()
}
