package tuning

import (
	"image"
	"image/color"
	"image/draw"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/theme"

	"arclight/app"
	"arclight/ui/kit"
)

// parts are a budget's, from the left, each with its colour for light and dark.
var parts = [...]struct {
	name   string
	bytes  func(app.Budget) int
	shades [2]uint32
}{
	{"Weights", func(b app.Budget) int { return b.Weights }, [2]uint32{0x46507a, 0xc3c9e2}},
	{"KV", func(b app.Budget) int { return b.KV }, [2]uint32{0x14a38b, 0x3fcdb2}},
	{"Vision", func(b app.Budget) int { return b.Vision }, [2]uint32{0xe09a1e, 0xf0b45a}},
	{"Draft", func(b app.Budget) int { return b.Draft }, [2]uint32{0xc957b0, 0xe287cf}},
	{"Cache", func(b app.Budget) int { return b.Cache }, [2]uint32{0x5870f5, 0x7488fa}},
	{"Reserve", func(b app.Budget) int { return b.Reserve }, [2]uint32{0xaeb3c4, 0x5d6378}},
}

func partColour(part int) color.Color {
	rgb := parts[part].shades[0]
	if kit.Dark() {
		rgb = parts[part].shades[1]
	}
	return color.NRGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff}
}

const (
	barPitch    = 38
	barHeight   = 12
	legendPitch = 18
)

// memoryView shows a forecast as two stacked bars. The legend gives the sizes on the model's device.
type memoryView struct {
	*drawing
	forecast app.Forecast
	bars     [2]struct {
		title, sum *canvas.Text
		stack      *canvas.Raster
	}
	legend [len(parts)]struct {
		swatch      *canvas.Rectangle
		name, bytes *canvas.Text
	}
}

func newMemoryView() *memoryView {
	v := &memoryView{}
	v.drawing = newDrawing(2*barPitch+2*legendPitch, v.arrange)
	for i := range v.bars {
		b := &v.bars[i]
		b.title, b.sum = v.text(smallText, true), v.text(smallText, false)
		b.sum.Alignment = fyne.TextAlignTrailing
		b.stack = v.raster(func(width, height int) image.Image { return paintBudget(width, height, v.budget(i)) })
	}
	for i := range v.legend {
		l := &v.legend[i]
		l.swatch, l.name, l.bytes = v.rectangle(2), v.text(11, false), v.text(11, false)
	}
	return v
}

func (v *memoryView) budget(bar int) app.Budget {
	return [...]app.Budget{v.forecast.VRAM, v.forecast.RAM}[bar]
}

func (v *memoryView) show(f app.Forecast) {
	v.forecast = f
	v.Refresh()
}

func (v *memoryView) arrange(area fyne.Size) {
	own := v.forecast.VRAM
	if own.Total == 0 {
		own = v.forecast.RAM
	}
	for i, bar := range v.bars {
		b, y, ink := v.budget(i), float32(i*barPitch), quiet
		sum := size(b.Used()) + " of " + size(b.Total)
		switch {
		case b.Total == 0:
			sum = "not used on the CPU"
		case b.Used() == 0:
			sum = "not needed, as the card holds the model"
		case b.Used() > b.Total:
			ink = theme.ColorNameError
		case b.OnDisk > 0:
			sum, ink = "full, and "+size(b.OnDisk)+" of weights are read from disk", theme.ColorNameWarning
		case b != own:
			sum = size(b.Weights) + " of experts and a reserve, in " + size(b.Total)
		}
		write(bar.title, [...]string{"VRAM", "RAM"}[i], strong, 0, y)
		write(bar.sum, sum, ink, area.Width, y)
		place(bar.stack, 0, y+19, area.Width, barHeight)
		bar.stack.Refresh()
	}
	for i, l := range v.legend {
		x, y, bytes := float32(i%3)*(area.Width/3+2), float32(2*barPitch+i/3*legendPitch), unknown
		if n := parts[i].bytes(own); n > 0 {
			bytes = size(n)
		}
		fill(l.swatch, partColour(i), x, y+4, 8, 8)
		write(l.name, parts[i].name, quiet, x+13, y)
		write(l.bytes, bytes, strong, x+17+l.name.Size().Width, y)
	}
}

// paintBudget scales to the parts if they are more than there is, and marks the excess.
func paintBudget(width, height int, b app.Budget) image.Image {
	picture := image.NewNRGBA(image.Rect(0, 0, width, height))
	paint := func(from, to int, c color.Color) {
		draw.Draw(picture, image.Rect(from, 0, to, height), image.NewUniform(c), image.Point{}, draw.Src)
	}
	paint(0, width, theme.Color(theme.ColorNameSeparator))
	scale := float64(width) / float64(max(b.Total, b.Used(), 1))
	x, sum := 0, 0
	for i, part := range parts {
		if bytes := part.bytes(b); bytes > 0 {
			sum += bytes
			// The smallest part can still be seen.
			end := max(x+height/6, int(float64(sum)*scale+0.5))
			paint(x, end, partColour(i))
			x = end
		}
	}
	if b.Used() > b.Total {
		paint(min(width-height/3, int(float64(b.Total)*scale)), width, theme.Color(theme.ColorNameError))
	}
	return picture
}
