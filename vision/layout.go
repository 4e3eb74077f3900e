package vision

import (
	"fmt"
	"image"

	"arclight/engine/weights"
)

// maxTileSide is far above any real tower's, and keeps a damaged projector from asking for all memory.
const maxTileSide = 4096

// Layout is a model's way of preparing a picture and of placing its rows in a prompt.
type Layout interface {
	// Cut resizes a picture into the pieces that the tower encodes, each on its own, in prompt order.
	// All their rows together form an SVE1 grid of columns by lines.
	Cut(picture *image.NRGBA) (tiles []*image.NRGBA, columns, lines int)
	// Markup is the prompt text for one picture, with one PadToken for each row.
	// It fails if the grid cannot come from this model.
	Markup(r Rows) (string, error)
	// PadToken is the token whose embedding a row replaces.
	PadToken() string
	// Positions gives each row's (t, h, w) position relative to the picture's start, and how far the
	// position counter moves past the picture. The offsets are nil where rows count as text does.
	Positions(r Rows) (offsets [][3]int32, advance int32)
	// TileSize is the size of each of the pieces of a picture of some size.
	TileSize(picture image.Point) image.Point
	// TilePixels is the most pixels in one of Cut's pieces.
	TilePixels() int
	// Key names the settings that change the rows.
	Key() string
}

// NewLayout reads the layout from a projector's metadata. No picture gets more than maxRows rows;
// 0 means 1,024 for Qwen's towers, and what the projector asks for with idefics3.
func NewLayout(projector weights.Metadata, maxRows int) (Layout, error) {
	if maxRows < 0 {
		return nil, fmt.Errorf("a picture cannot have %d vision tokens; give a positive number, or 0 for the default", maxRows)
	}
	kind, ok := projector.String("clip.projector_type")
	if !ok { // a projector that also hears sound
		kind, _ = projector.String("clip.vision.projector_type")
	}
	switch kind {
	case "qwen3vl_merger":
		return newGridLayout(projector, maxRows)
	case "idefics3":
		return newTileLayout(projector, maxRows)
	}
	return nil, fmt.Errorf("the projector is of type %q, which Arclight does not run; use a qwen3vl_merger or idefics3 projector", kind)
}

// SetRowLimits replaces the limits in a projector's metadata with least to most rows, or says why it cannot keep them.
func SetRowLimits(projector weights.Metadata, least, most int) error {
	if least > most {
		return fmt.Errorf("a picture cannot have at least %d rows and at most %d; lower the first limit or raise the second", least, most)
	}
	layout, err := NewLayout(projector, most)
	switch l := layout.(type) {
	case gridLayout:
		if most > usualMaxRows {
			return fmt.Errorf("a picture cannot have %d rows; allow at most %d", most, usualMaxRows)
		}
		projector[minPixelsKey], projector[maxPixelsKey] = least*l.cell*l.cell, most*l.cell*l.cell
	case tileLayout:
		if least > l.tileRows() {
			return fmt.Errorf("its tiles go by a picture's shape, so it cannot promise %d rows; make the lower limit %d or less", least, l.tileRows())
		}
	}
	return err
}

// sizeOr reads a setting that has a usual value.
func sizeOr(projector weights.Metadata, key string, usual int) int {
	if size, ok := projector.Int(key); ok {
		return size
	}
	return usual
}
