package vision

import (
	"image"
	"math"

	"arclight/engine/loader"
)

// patchOrder lists the column and line of each patch of a tile, group after group.
func (t *tower) patchOrder(grid image.Point) []image.Point {
	order := make([]image.Point, 0, grid.X*grid.Y)
	for y := 0; y < grid.Y; y += t.merge {
		for x := 0; x < grid.X; x += t.merge {
			for i := range t.merge * t.merge {
				order = append(order, image.Pt(x+i%t.merge, y+i/t.merge))
			}
		}
	}
	return order
}

// levels holds the normalised value of each byte in each channel.
type levels [3][256]float32

func loadLevels(l *loader.Loader) (table levels) {
	mean, _ := l.File.Meta.Floats(l.Prefix + "image_mean")
	deviation, _ := l.File.Meta.Floats(l.Prefix + "image_std")
	l.Require(len(mean) == 3 && len(deviation) == 3, "it lacks the mean and deviation of its three colours")
	for c := 0; c < 3 && l.Err() == nil; c++ {
		for b := range table[c] {
			table[c][b] = float32((float64(b)/255 - mean[c]) / deviation[c])
		}
	}
	return table
}

// pixels returns each patch's values by channel, line and column.
func (t *tower) pixels(tile *image.NRGBA, order []image.Point, levels *levels) []float32 {
	values := make([]float32, 0, len(order)*t.patchWidth())
	for _, patch := range order {
		corner := tile.Rect.Min.Add(patch.Mul(t.patchSize))
		for c := range levels {
			for y := range t.patchSize {
				line := tile.Pix[tile.PixOffset(corner.X, corner.Y+y):]
				for x := range t.patchSize {
					values = append(values, levels[c][line[4*x+c]])
				}
			}
		}
	}
	return values
}

// turns returns each patch's cosines and sines: half of a head's pairs turn by its line, half by its column.
func (t *tower) turns(order []image.Point) []float32 {
	const base = 10000
	size, quarter := t.headSize(), t.headSize()/4
	values := make([]float32, len(order)*size)
	for j := range 2 * quarter {
		frequency := math.Pow(base, -float64(j%quarter)/float64(quarter))
		for i, patch := range order {
			sin, cos := math.Sincos(frequency * float64([2]int{patch.Y, patch.X}[j/quarter]))
			values[i*size+j], values[i*size+size/2+j] = float32(cos), float32(sin)
		}
	}
	return values
}

// positionTable is a square of learnt embeddings, which is stretched over a tile.
type positionTable struct {
	side, width int
	values      []float32
}

func loadPositions(l *loader.Loader, width int) positionTable {
	const name = "v.position_embd.weight"
	side := 1
	if shape := l.File.Shape(name); len(shape) == 2 {
		side = max(1, int(math.Sqrt(float64(shape[1]))))
	}
	return positionTable{side, width, l.Values(name, side*side*width)}
}

// sample interpolates the table for each patch, with the corners of the two grids aligned.
func (p positionTable) sample(grid image.Point, order []image.Point) []float32 {
	between := func(i, n int) (low, high int, weight float32) {
		at := float64(i*(p.side-1)) / float64(max(1, n-1))
		return int(at), min(int(at)+1, p.side-1), float32(at - math.Floor(at))
	}
	entry := func(x, y int) []float32 { return p.values[(y*p.side+x)*p.width:][:p.width] }
	values := make([]float32, len(order)*p.width)
	for i, patch := range order {
		left, right, across := between(patch.X, grid.X)
		top, bottom, down := between(patch.Y, grid.Y)
		a, b, c, d := entry(left, top), entry(right, top), entry(left, bottom), entry(right, bottom)
		row := values[i*p.width:][:p.width]
		for j := range row {
			upper, lower := a[j]+across*(b[j]-a[j]), c[j]+across*(d[j]-c[j])
			row[j] = upper + down*(lower-upper)
		}
	}
	return values
}
