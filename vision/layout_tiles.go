package vision

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"github.com/disintegration/imaging"

	"arclight/engine/weights"
)

// tileLayout is idefics3's: square tiles, line after line, then the whole picture as one more, the overview.
//
// All their rows make one SVE1 record, which has no field for the tile grid. Its Columns tells it:
// with k columns of tiles, that is the k-th divisor of the row count, counting from a tile's side in rows.
type tileLayout struct {
	tile     int // a tile's side in pixels
	side     int // a tile's side in rows
	longest  int // the longest side in pixels that a picture is first resized to
	maxTiles int // the overview included
}

func newTileLayout(projector weights.Metadata, maxRows int) (Layout, error) {
	tile := sizeOr(projector, "clip.vision.image_size", 0)
	patch := sizeOr(projector, "clip.vision.patch_size", 16)
	scale := sizeOr(projector, "clip.vision.projector.scale_factor", 0)
	longest := sizeOr(projector, "clip.vision.preproc_image_size", 4*tile)
	if min(patch, scale, longest) < 1 || tile > maxTileSide || tile/patch/scale < 1 {
		return nil, fmt.Errorf("the projector has impossible sizes (tile %d, patch %d, scale factor %d, longest side %d); download it again",
			tile, patch, scale, longest)
	}
	l := tileLayout{tile: tile, side: tile / patch / scale, longest: min(longest, maxTileSide)}
	across := l.tilesIn(l.longest)
	l.maxTiles = min(across*across+1, cmp.Or(maxRows, math.MaxInt)/l.tileRows())
	if l.maxTiles == 0 {
		return nil, fmt.Errorf("this model needs at least %d vision tokens for a picture, not %d; raise --vision-tokens", l.tileRows(), maxRows)
	}
	if split, ok := projector.Bool("arclight.vision.split_images"); ok && !split {
		l.maxTiles = 1
	}
	return l, nil
}

func (l tileLayout) tileRows() int          { return l.side * l.side }
func (l tileLayout) tilesIn(pixels int) int { return (pixels + l.tile - 1) / l.tile }

// Cut resizes up to three times, as transformers does: each step rounds, and the model sees the difference.
func (l tileLayout) Cut(picture *image.NRGBA) ([]*image.NRGBA, int, int) {
	for longest := l.longest; longest > l.tile; longest = (l.tilesIn(longest) - 1) * l.tile {
		size := fitLongest(picture.Rect.Size(), longest)
		grid := l.tileGrid(size)
		count := grid.X*grid.Y + 1
		widths := l.gridWidths(count)
		if count > l.maxTiles || grid.X > len(widths) {
			continue
		}
		whole := lanczos.resize(lanczos.resize(picture, size), grid.Mul(l.tile))
		tiles := make([]*image.NRGBA, 0, count)
		for i := range count - 1 {
			corner := image.Pt(i%grid.X, i/grid.X).Mul(l.tile)
			tiles = append(tiles, imaging.Crop(whole, image.Rect(0, 0, l.tile, l.tile).Add(corner)))
		}
		columns := widths[grid.X-1]
		return append(tiles, l.overview(whole)), columns, count * l.tileRows() / columns
	}
	return []*image.NRGBA{l.overview(lanczos.resize(picture, fitLongest(picture.Rect.Size(), l.longest)))}, l.side, l.side
}

func (l tileLayout) overview(picture *image.NRGBA) *image.NRGBA {
	return lanczos.resize(picture, image.Pt(l.tile, l.tile))
}

// scaleLongest gives size a new longest side and keeps its shape, truncating as transformers does.
func scaleLongest(size image.Point, longest int) image.Point {
	aspect := float64(size.X) / float64(size.Y)
	if size.X >= size.Y {
		return image.Pt(longest, int(float64(longest)/aspect))
	}
	return image.Pt(int(float64(longest)*aspect), longest)
}

// fitLongest is scaleLongest with the other side rounded up to an even number.
func fitLongest(size image.Point, longest int) image.Point {
	fitted := scaleLongest(size, longest)
	if size.X >= size.Y {
		return image.Pt(longest, max(fitted.Y+fitted.Y%2, 1))
	}
	return image.Pt(max(fitted.X+fitted.X%2, 1), longest)
}

// tileGrid counts the columns and lines of tiles that a picture is stretched to.
func (l tileLayout) tileGrid(size image.Point) image.Point {
	size = scaleLongest(size, l.tilesIn(max(size.X, size.Y))*l.tile)
	return image.Pt(max(l.tilesIn(size.X), 1), max(l.tilesIn(size.Y), 1))
}

// gridWidths lists the values of Columns that stand for 1, 2, 3 and more columns of tiles.
func (l tileLayout) gridWidths(tiles int) []int {
	var widths []int
	for width, rows := l.side, tiles*l.tileRows(); width <= rows; width++ {
		if rows%width == 0 {
			widths = append(widths, width)
		}
	}
	return widths
}

func (l tileLayout) Markup(r Rows) (string, error) {
	const fence = "<fake_token_around_image>"
	tiles := r.Count()/l.tileRows() - 1 // without the overview
	across := slices.Index(l.gridWidths(tiles+1), r.Columns) + 1
	alone := tiles == 0 && across == 1
	tiled := tiles > 1 && across > 0 && tiles%across == 0 && max(across, tiles/across) <= l.tilesIn(l.longest)
	if r.Count()%l.tileRows() != 0 || !alone && !tiled {
		return "", fmt.Errorf("a %dx%d grid of rows does not come from this model, whose tiles have %dx%d; encode the picture again with this model",
			r.Columns, r.Lines, l.side, l.side)
	}
	pads := strings.Repeat(l.PadToken(), l.tileRows())
	var markup []byte
	for i := range tiles {
		markup = fmt.Appendf(markup, "%s<row_%d_col_%d>%s", fence, i/across+1, i%across+1, pads)
		if (i+1)%across == 0 {
			markup = append(markup, '\n')
		}
	}
	if tiled {
		markup = append(markup, '\n')
	}
	return string(markup) + fence + "<global-img>" + pads + fence, nil
}

func (tileLayout) PadToken() string { return "<image>" }

func (tileLayout) Positions(r Rows) ([][3]int32, int32) { return nil, int32(r.Count()) }

func (l tileLayout) TileSize(image.Point) image.Point { return image.Pt(l.tile, l.tile) }

func (l tileLayout) TilePixels() int { return l.tile * l.tile }

func (l tileLayout) Key() string { return fmt.Sprintf("tiles %+v", l) }
