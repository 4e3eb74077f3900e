package tuning

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"
	"github.com/dustin/go-humanize"
	"golang.org/x/image/vector"

	"arclight/app/phrase"
)

// drawing is a widget of a fixed height whose canvas objects are kept, and arranged by a function.
type drawing struct {
	widget.BaseWidget
	least   fyne.Size
	objects []fyne.CanvasObject
	// arrange gives the objects their places, texts and colours. It asks for a repaint only of what it changes.
	arrange func(fyne.Size)
}

func newDrawing(height float32, arrange func(fyne.Size)) *drawing {
	d := &drawing{least: fyne.NewSize(0, height), arrange: arrange}
	d.ExtendBaseWidget(d)
	return d
}

func (d *drawing) CreateRenderer() fyne.WidgetRenderer { return drawingRenderer{d} }

type drawingRenderer struct{ d *drawing }

func (r drawingRenderer) Layout(size fyne.Size)        { r.d.arrange(size) }
func (r drawingRenderer) MinSize() fyne.Size           { return r.d.least }
func (r drawingRenderer) Refresh()                     { r.d.arrange(r.d.Size()) }
func (r drawingRenderer) Objects() []fyne.CanvasObject { return r.d.objects }
func (drawingRenderer) Destroy()                       {}

func (d *drawing) text(size float32, bold bool) *canvas.Text {
	t := &canvas.Text{TextSize: size, TextStyle: fyne.TextStyle{Bold: bold}, Color: color.Transparent}
	d.objects = append(d.objects, t)
	return t
}

func (d *drawing) rectangle(radius float32) *canvas.Rectangle {
	r := &canvas.Rectangle{CornerRadius: radius}
	d.objects = append(d.objects, r)
	return r
}

func (d *drawing) raster(paint func(width, height int) image.Image) *canvas.Raster {
	r := canvas.NewRaster(paint)
	d.objects = append(d.objects, r)
	return r
}

const smallText = 12

// The shades of text.
const (
	strong = theme.ColorNameForeground
	quiet  = theme.ColorNameDisabled
)

func textWidth(t *canvas.Text, text string) float32 {
	return fyne.MeasureText(text, t.TextSize, t.TextStyle).Width
}

// write puts text at x, which is its right end if the text is aligned that way.
func write(t *canvas.Text, text string, shade fyne.ThemeColorName, x, y float32) {
	if ink := theme.Color(shade); t.Text != text || t.Color != ink {
		t.Text, t.Color = text, ink
		t.Refresh()
	}
	size := t.MinSize()
	if t.Alignment == fyne.TextAlignTrailing {
		x -= size.Width
	}
	// Text between two pixels is blurred.
	place(t, float32(math.Round(float64(x))), y, size.Width, size.Height)
}

// within cuts text short to a width.
func within(t *canvas.Text, text string, width float32) string {
	if textWidth(t, text) <= width {
		return text
	}
	for letters := []rune(text); len(letters) > 4; {
		if letters = letters[:len(letters)-1]; textWidth(t, string(letters)+"…") <= width {
			return string(letters) + "…"
		}
	}
	return ""
}

func place(o fyne.CanvasObject, x, y, width, height float32) {
	if at := fyne.NewPos(x, y); o.Position() != at {
		o.Move(at)
	}
	o.Resize(fyne.NewSize(width, height))
}

func fill(r *canvas.Rectangle, c color.Color, x, y, width, height float32) {
	if r.FillColor != c {
		r.FillColor = c
		r.Refresh()
	}
	place(r, x, y, width, height)
}

// point is a place in a chart, from (0, 0) at the bottom left to (1, 1).
type point struct{ x, y float32 }

// chart paints a line through points, with the area under it tinted. thickness is a share of the height.
func chart(width, height int, points []point, thickness float32) image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	if len(points) < 2 {
		return picture
	}
	w, h := float32(width), float32(height)
	half := thickness * h / 2
	at := func(p point) (x, y float32) { return p.x * w, h - half - p.y*(h-2*half) }
	ink := shade(theme.ColorNamePrimary)

	r := vector.NewRasterizer(width, height)
	r.MoveTo(points[0].x*w, h)
	for _, p := range points {
		r.LineTo(at(p))
	}
	r.LineTo(points[len(points)-1].x*w, h)
	r.ClosePath()
	r.Draw(picture, picture.Rect, image.NewUniform(color.NRGBA{R: ink.R, G: ink.G, B: ink.B, A: 0x2c}), image.Point{})

	r.Reset(width, height)
	for i, p := range points[1:] {
		x0, y0 := at(points[i])
		x1, y1 := at(p)
		scale := half / max(float32(math.Hypot(float64(x1-x0), float64(y1-y0))), 1e-3)
		dx, dy := (y0-y1)*scale, (x1-x0)*scale
		r.MoveTo(x0+dx, y0+dy)
		r.LineTo(x1+dx, y1+dy)
		r.LineTo(x1-dx, y1-dy)
		r.LineTo(x0-dx, y0-dy)
		r.ClosePath()
	}
	r.Draw(picture, picture.Rect, image.NewUniform(ink), image.Point{})
	return picture
}

func shade(name fyne.ThemeColorName) color.NRGBA {
	return color.NRGBAModel.Convert(theme.Color(name)).(color.NRGBA)
}

// unknown stands for a figure that there is not.
const unknown = "–"

// size keeps tenths of a GiB, which decide whether something fits.
func size(bytes int) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return humanize.IBytes(uint64(max(0, bytes)))
}

func count(n int) string { return humanize.Comma(int64(n)) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprint(d.Milliseconds(), " ms")
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// tokenRate drops the fraction from a high speed.
func tokenRate(rate float64) string {
	if rate < 1000 {
		return phrase.Rate(rate)
	}
	return count(int(math.Round(rate))) + " tok/s"
}

func acceptance(accepted, drafted int) string {
	if drafted == 0 {
		return unknown
	}
	return percent(float64(accepted) / float64(drafted))
}
