package vision

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"strings"

	"arclight/engine/weights"
)

const (
	defaultGridRows = 1024
	// The limits of Qwen's own preprocessor, for projectors that record none.
	usualMinRows, usualMaxRows = 64, 16384
	minPixelsKey, maxPixelsKey = "arclight.vision.min_pixels", "arclight.vision.max_pixels"
)

// gridLayout is Qwen's: the whole picture is stretched to a grid of square cells, one row each.
type gridLayout struct {
	cell                 int // a cell's side in pixels
	minPixels, maxPixels int
}

func newGridLayout(projector weights.Metadata, maxRows int) (Layout, error) {
	patch := sizeOr(projector, "clip.vision.patch_size", 16)
	merge := sizeOr(projector, "clip.vision.spatial_merge_size", 2)
	if patch < 1 || merge < 1 || patch > maxTileSide/merge {
		return nil, fmt.Errorf("the projector has an impossible patch size (%d, merged %d to a side); download it again", patch, merge)
	}
	l := gridLayout{cell: patch * merge}
	area := l.cell * l.cell
	maxRows = min(cmp.Or(maxRows, defaultGridRows), usualMaxRows)
	l.maxPixels = max(area, min(maxRows*area, sizeOr(projector, maxPixelsKey, math.MaxInt)))
	l.minPixels = min(l.maxPixels, max(1, sizeOr(projector, minPixelsKey, usualMinRows*area)))
	return l, nil
}

func (l gridLayout) Cut(picture *image.NRGBA) ([]*image.NRGBA, int, int) {
	columns, lines := l.grid(picture.Rect.Dx(), picture.Rect.Dy())
	return []*image.NRGBA{bicubic.resize(picture, l.TileSize(picture.Rect.Size()))}, columns, lines
}

// grid is transformers' smart_resize in cells, except that nothing takes it past the upper limit.
func (l gridLayout) grid(width, height int) (columns, lines int) {
	w, h, cell := float64(width), float64(height), float64(l.cell)
	area := l.cell * l.cell
	columns, lines = int(math.RoundToEven(w/cell)), int(math.RoundToEven(h/cell))
	if columns*lines*area < l.minPixels {
		grow := math.Sqrt(float64(l.minPixels) / (w * h))
		columns, lines = int(math.Ceil(w*grow/cell)), int(math.Ceil(h*grow/cell))
	}
	if columns*lines*area > l.maxPixels {
		shrink := math.Sqrt(w * h / float64(l.maxPixels))
		// A thin picture keeps one cell across, and its length pays for that.
		cells := func(side float64) int { return min(max(int(side/shrink/cell), 1), l.maxPixels/area) }
		columns, lines = cells(w), cells(h)
	}
	return columns, lines
}

func (l gridLayout) Markup(r Rows) (string, error) {
	if r.Columns < 1 || r.Lines < 1 {
		return "", fmt.Errorf("a %dx%d grid holds no rows; encode the picture again", r.Columns, r.Lines)
	}
	return "<|vision_start|>" + strings.Repeat(l.PadToken(), r.Count()) + "<|vision_end|>", nil
}

func (gridLayout) PadToken() string { return "<|image_pad|>" }

func (gridLayout) Positions(r Rows) ([][3]int32, int32) {
	offsets := make([][3]int32, r.Count())
	for i := range offsets {
		offsets[i] = [3]int32{0, int32(i / r.Columns), int32(i % r.Columns)}
	}
	return offsets, int32(max(r.Columns, r.Lines))
}

func (l gridLayout) TileSize(picture image.Point) image.Point {
	return image.Pt(l.grid(picture.X, picture.Y)).Mul(l.cell)
}

func (l gridLayout) TilePixels() int { return l.maxPixels }

func (l gridLayout) Key() string { return fmt.Sprintf("grid %+v", l) }
