package vision_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"

	"arclight/internal/testmodels"
	"arclight/vision"
)

// Property tests repeat from run to run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// recorded reads a file that tools/oracles/text_pictures.py wrote.
func recorded[T any](name string) (value T) {
	err := json.Unmarshal(must(os.ReadFile(filepath.Join("testdata", name+".json"))), &value)
	return must(value, err)
}

func pictureFile(name string) []byte {
	return must(os.ReadFile(filepath.Join("testdata", "files", name)))
}

// levels lists the red, green and blue of each pixel, all of which must be opaque.
func levels(t *testing.T, pictures ...*image.NRGBA) (rgb []byte) {
	t.Helper()
	for _, picture := range pictures {
		for pixel := range slices.Chunk(picture.Pix, 4) {
			if pixel[3] != 255 {
				t.Fatalf("a pixel has alpha %d", pixel[3])
			}
			rgb = append(rgb, pixel[:3]...)
		}
	}
	return rgb
}

func difference(t *testing.T, got, want []byte) (worst int, mean float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d levels, want %d", len(got), len(want))
	}
	for i := range got {
		gap := int(max(got[i], want[i]) - min(got[i], want[i]))
		worst, mean = max(worst, gap), mean+float64(gap)/float64(len(got))
	}
	return worst, mean
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q in it", err, part)
		}
	}
}

func TestPicturesDecodeAsInPillow(t *testing.T) {
	for name, want := range recorded[map[string]struct {
		Size [2]int
		RGB  []byte
	}]("decoded") {
		t.Run(name, func(t *testing.T) {
			picture := must(vision.Decode("misnamed.png", pictureFile(name)))
			if size := must(vision.Open(name, pictureFile(name))).Size; size != picture.Rect.Size() {
				t.Errorf("the header promises %v, and the pixels are %v", size, picture.Rect.Size())
			}
			if picture.Rect != image.Rect(0, 0, want.Size[0], want.Size[1]) {
				t.Fatalf("got %v, want the size %v", picture.Rect, want.Size)
			}
			allowed := map[string]int{".webp": 1}[filepath.Ext(name)]
			worst, mean := difference(t, levels(t, picture), want.RGB)
			t.Logf("at most %d levels from Pillow, %.3f on average", worst, mean)
			if worst > allowed || mean > 0.1 {
				t.Fail()
			}
		})
	}
}

func TestDamagedFilesNeverPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, entry := range must(os.ReadDir("testdata/files")) {
		data := pictureFile(entry.Name())
		whole := must(vision.Decode("whole", data))
		for range 40 {
			// What follows the first frame, or the pixels, may be missed without harm to them.
			picture, err := vision.Decode("cut.png", data[:random.IntN(len(data)-4)])
			if err != nil {
				wantError(t, err, "cut.png")
			} else if len(picture.Pix) != len(whole.Pix) {
				t.Errorf("%s, cut short, decodes to %v", entry.Name(), picture.Rect)
			}
			flipped := slices.Clone(data)
			flipped[random.IntN(min(len(data), 1<<random.IntN(12)))] ^= 1 << random.IntN(8)
			if picture, err = vision.Decode("flipped.png", flipped); err != nil {
				wantError(t, err, "flipped.png")
			} else if !picture.Opaque() {
				t.Errorf("%s, with a flipped bit, is not opaque", entry.Name())
			}
		}
	}
}

func TestTruncatedFilesAreRefused(t *testing.T) {
	for _, name := range []string{"420.jpg", "progressive.jpg", "restarts.jpg", "alpha.png", "lossy.webp", "lossless.webp", "clear.gif", "colour.bmp"} {
		data := pictureFile(name)
		for length := 20; length < len(data)-4; length++ {
			if _, err := vision.Decode(name, data[:length]); err == nil || !strings.Contains(err.Error(), name) {
				t.Fatalf("%s cut at %d of %d bytes: got %v", name, length, len(data), err)
			}
		}
	}
}

func TestAJPEGMayLackItsEndMarker(t *testing.T) {
	data := pictureFile("420.jpg")
	if !bytes.Equal(must(vision.Decode("a", data[:len(data)-2])).Pix, must(vision.Decode("b", data)).Pix) {
		t.Error("the pixels differ")
	}
}

func pngClaiming(width, height uint32) []byte {
	data := pictureFile("alpha.png")
	binary.BigEndian.PutUint32(data[16:], width)
	binary.BigEndian.PutUint32(data[20:], height)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}

func TestRefusalsNameTheCause(t *testing.T) {
	for want, data := range map[string][]byte{
		"is empty":                             nil,
		"is not a PNG, JPEG, WebP, GIF or BMP": []byte("BMW makes cars, and this is a text"),
		"TIFF format":                          []byte("II*\x00\x08\x00\x00\x00"),
		"HEIC format":                          []byte("\x00\x00\x00\x18ftypheic"),
		"AVIF format":                          []byte("\x00\x00\x00\x1cftypavif"),
		"SVG format":                           []byte("<?xml version=\"1.0\"?>\n<svg>"),
		"damaged or incomplete PNG":            pictureFile("alpha.png")[:200],
		"20000x12501, over the limit of 250":   pngClaiming(20000, 12501),
		"65535 pixels a side":                  pngClaiming(200_000_000, 1),
		"kind of JPEG":                         bytes.Replace(pictureFile("420.jpg"), []byte{0xff, 0xc0}, []byte{0xff, 0xc9}, 1),
		"part of its pixels is missing":        bytes.Replace(pictureFile("restarts.jpg"), []byte{0xff, 0xd1}, []byte{0xff, 0xd2}, 1),
		"no pixels":                            []byte("GIF89a\x00\x00\x00\x00\x00\x00\x00;"),
	} {
		_, err := vision.Decode("my file", data)
		wantError(t, err, "my file", want)
	}
}

func TestAnIndexPastThePaletteDoesNotCrash(t *testing.T) {
	data := pictureFile("palette.bmp")
	data[len(data)-10] = 200
	if picture, err := vision.Decode("a.bmp", data); err != nil {
		wantError(t, err, "a.bmp")
	} else if !picture.Opaque() {
		t.Error("the picture is not opaque")
	}
}

func TestAGIFFrameKeepsItsPlaceOnTheCanvas(t *testing.T) {
	var file bytes.Buffer
	frame := image.NewPaletted(image.Rect(1, 1, 2, 2), color.Palette{color.Black})
	if err := gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{frame}, Delay: []int{0}, Config: image.Config{Width: 3, Height: 2}}); err != nil {
		t.Fatal(err)
	}
	want := slices.Concat(bytes.Repeat([]byte{255}, 12), []byte{0, 0, 0, 255, 255, 255})
	if got := levels(t, must(vision.Decode("a.gif", file.Bytes()))); !bytes.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// twelveMegapixels is as large as a phone's photo.
func twelveMegapixels(b *testing.B) *image.NRGBA {
	return imaging.Resize(must(vision.Decode("photo", testmodels.Picture(b, "photo"))), 4000, 3000, imaging.Linear)
}

func BenchmarkDecodePhoto(b *testing.B) {
	var file bytes.Buffer
	if err := jpeg.Encode(&file, twelveMegapixels(b), &jpeg.Options{Quality: 92}); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		must(vision.Decode("photo", file.Bytes()))
	}
}
