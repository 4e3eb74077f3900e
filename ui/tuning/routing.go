package tuning

import (
	"image"
	"image/color"
	"math"
	"slices"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/theme"

	"arclight/app"
	"arclight/ui/kit"
)

const (
	captionHeight = 22
	curveHeight   = 72
	mapHeight     = 100
)

// curve is the hit rate against the cache's size, with the chosen size marked.
type curve struct {
	*drawing
	// sizes rise from 0, and rates has an entry for each.
	sizes             []int
	rates             []float64
	chosen, slotBytes int

	title, figure, from, to *canvas.Text
	back, stem, dot         *canvas.Rectangle
	line                    *canvas.Raster
}

func newCurve() *curve {
	c := &curve{}
	c.drawing = newDrawing(curveHeight+2*captionHeight, c.arrange)
	c.back = c.rectangle(0)
	c.line = c.raster(func(width, height int) image.Image {
		points := make([]point, len(c.rates))
		for i, rate := range c.rates {
			points[i] = point{float32(c.sizes[i]) / float32(slices.Max(c.sizes)), float32(rate)}
		}
		return chart(width, height, points, 2.0/curveHeight)
	})
	c.stem, c.dot = c.rectangle(0), c.rectangle(5)
	c.title, c.figure, c.from, c.to = c.text(smallText, false), c.text(smallText, true), c.text(11, false), c.text(11, false)
	c.figure.Alignment, c.to.Alignment = fyne.TextAlignTrailing, fyne.TextAlignTrailing
	return c
}

// curveSizes are closest where the curve is steepest.
func curveSizes(most int) []int {
	const steps = 12
	sizes := make([]int, steps+1)
	for i := range sizes {
		sizes[i] = int(math.Round(float64(most) * math.Pow(float64(i)/steps, 1.7)))
	}
	return slices.Compact(sizes)
}

func (c *curve) rateAt(slots int) float64 {
	i, exact := slices.BinarySearch(c.sizes, slots)
	if exact || i == len(c.sizes) {
		return c.rates[min(i, len(c.sizes)-1)]
	}
	return c.rates[i-1] + (c.rates[i]-c.rates[i-1])*float64(slots-c.sizes[i-1])/float64(c.sizes[i]-c.sizes[i-1])
}

func (c *curve) arrange(area fyne.Size) {
	if c.rates == nil {
		return
	}
	most, rate := slices.Max(c.sizes), c.rateAt(c.chosen)
	write(c.title, "Hit rate on your latest replies", quiet, 0, 0)
	write(c.figure, percent(rate)+" at this size", strong, area.Width, 0)
	fill(c.back, theme.Color(kit.ColorCard), 0, captionHeight, area.Width, curveHeight)
	place(c.line, 0, captionHeight, area.Width, curveHeight)
	c.line.Refresh()
	x, y := area.Width*min(1, float32(c.chosen)/float32(most)), captionHeight+1+(curveHeight-2)*float32(1-rate)
	accent := theme.Color(theme.ColorNamePrimary)
	fill(c.stem, accent, x-0.5, y, 1, captionHeight+curveHeight-y)
	fill(c.dot, accent, x-5, y-5, 10, 10)
	write(c.from, "No cache", quiet, 0, captionHeight+curveHeight+2)
	write(c.to, size(most*c.slotBytes), quiet, area.Width, captionHeight+curveHeight+2)
}

// expertMap has a line for each layer, with its cached experts and then the others, each the hottest first.
// In the order of their numbers, which mean nothing, hundreds of experts look like noise.
type expertMap struct {
	*drawing
	experts *app.ExpertMap

	title, figure, scale *canvas.Text
	cells                *canvas.Raster
	legend               [2]struct {
		swatch *canvas.Rectangle
		name   *canvas.Text
	}
}

func newExpertMap() *expertMap {
	m := &expertMap{}
	m.drawing = newDrawing(mapHeight+2*captionHeight, m.arrange)
	m.cells = m.raster(func(width, height int) image.Image { return paintExperts(width, height, m.experts) })
	m.title, m.figure, m.scale = m.text(smallText, false), m.text(smallText, true), m.text(11, false)
	m.figure.Alignment, m.scale.Alignment = fyne.TextAlignTrailing, fyne.TextAlignTrailing
	for i := range m.legend {
		m.legend[i].swatch, m.legend[i].name = m.rectangle(2), m.text(11, false)
	}
	return m
}

const (
	cachedShade  = theme.ColorNamePrimary
	missingShade = theme.ColorNameWarning
)

func (m *expertMap) arrange(area fyne.Size) {
	if m.experts == nil {
		return
	}
	write(m.title, count(len(m.experts.Layers))+" layers by "+count(len(m.experts.Layers[0]))+" experts", quiet, 0, 0)
	write(m.figure, count(m.experts.Slots)+" cached now", strong, area.Width, 0)
	place(m.cells, 0, captionHeight, area.Width, mapHeight)
	m.cells.Refresh()
	const y = captionHeight + mapHeight + 3
	for i, l := range m.legend {
		x := float32(i * 68)
		fill(l.swatch, theme.Color([...]fyne.ThemeColorName{cachedShade, missingShade}[i]), x, y+4, 8, 8)
		write(l.name, [...]string{"Cached", "Not cached"}[i], quiet, x+13, y)
	}
	write(m.scale, "Hotter is stronger, and further left", quiet, area.Width, y)
}

// heatLevels are told apart by colour. The highest is four times an even share.
const heatLevels = 16

func paintExperts(width, height int, m *app.ExpertMap) image.Image {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	if m == nil {
		return picture
	}
	// Experts are counted by rank, the hottest cached ones first, which spares sorting them.
	var inks [2 * heatLevels]color.RGBA
	back := shade(kit.ColorCard)
	for rank := range inks {
		ink, strength := shade(missingShade), 1-float32(rank%heatLevels)/(heatLevels-1)
		if rank < heatLevels {
			ink, strength = shade(cachedShade), 0.35+0.65*strength
		}
		mix := func(from, to uint8) uint8 { return uint8(float32(from) + (float32(to)-float32(from))*strength) }
		inks[rank] = color.RGBA{R: mix(back.R, ink.R), G: mix(back.G, ink.G), B: mix(back.B, ink.B), A: 0xff}
	}
	for layer, cells := range m.Layers {
		var counts [len(inks)]int
		for _, cell := range cells {
			rank := heatLevels - 1 - int(min(1, cell.Heat/4)*(heatLevels-1)+0.5)
			if !cell.Cached {
				rank += heatLevels
			}
			counts[rank]++
		}
		top, bottom, gap := layer*height/len(m.Layers), (layer+1)*height/len(m.Layers), 0
		// Cells that are large enough stand apart.
		if width >= 6*len(cells) && height >= 6*len(m.Layers) {
			gap = 1
		}
		e := 0
		for rank, n := range counts {
			for range n {
				for x := e * width / len(cells); x < (e+1)*width/len(cells)-gap; x++ {
					for y := top; y < bottom-gap; y++ {
						picture.SetRGBA(x, y, inks[rank])
					}
				}
				e++
			}
		}
	}
	return picture
}
