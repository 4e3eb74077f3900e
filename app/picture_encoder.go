package app

import (
	"cmp"
	"context"
	"fmt"
	"image/color"

	"github.com/disintegration/imaging"

	"arclight/engine"
	"arclight/engine/compute"
	"arclight/engine/weights"
	"arclight/vision"
)

const (
	warmUpSide = 2048
	// holdChunk is a size that every card grants in one piece.
	holdChunk = 256 << 20
)

// PictureEncoder is a projector without its text model, which another program runs.
type PictureEncoder struct {
	// Width is the number of values in a row.
	Width int
	// Device is where it runs.
	Device Device

	projector *weights.File
	device    compute.Device
	encoder   *vision.Encoder
	// held keeps workBytes of a card between pictures, as the other program takes all that it finds free.
	held      *compute.Arena
	workBytes int
}

// LoadPictureEncoder loads s.Projector for pictures of minRows to s.VisionTokens rows. Of the GGUF file at modelPath
// it reads only what shows that the two belong together. On a card it has encoded a large picture before it returns.
func LoadPictureEncoder(ctx context.Context, modelPath string, s Settings, minRows int) (*PictureEncoder, error) {
	text, err := weights.OpenGGUF(modelPath)
	if err != nil {
		return nil, err
	}
	defer text.Close() //nolint:errcheck // it was only read
	e := &PictureEncoder{}
	if e.projector, err = weights.OpenGGUF(s.Projector); err != nil {
		return nil, err
	}
	if err = checkProjector(e.projector, text); err == nil {
		err = e.load(ctx, s, minRows)
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *PictureEncoder) load(ctx context.Context, s Settings, minRows int) error {
	if err := vision.SetRowLimits(e.projector.Meta, minRows, s.VisionTokens); err != nil {
		return fmt.Errorf("cannot use %s: %w", e.projector.Path, err)
	}
	tower, err := vision.Measure(ctx, e.projector, s.VisionTokens)
	if err != nil {
		return err
	}
	if e.device, _, err = openDevice(ctx, s, needs{Needs: engine.Needs{Context: 1}, vision: tower}, nil); err != nil {
		return err
	}
	e.Width, e.Device, e.held = vision.OutputWidth(e.projector.Meta), describe(e.device), compute.NewArena(e.device)
	if e.encoder, err = vision.LoadEncoder(ctx, e.projector, e.device, s.VisionTokens, func(float64) {}); err != nil {
		return err
	}
	if _, onCard := e.device.(compute.Card); !onCard {
		return nil
	}
	e.workBytes = tower.Work
	_, err = e.encode(ctx, vision.Decoded(imaging.New(warmUpSide, warmUpSide, color.Gray{Y: 128})))
	return cmp.Or(err, e.held.Err())
}

// Encode returns a picture's rows.
func (e *PictureEncoder) Encode(ctx context.Context, p Picture) (vision.Rows, error) {
	picture, err := vision.Open(p.Name, p.Data)
	if err != nil {
		return vision.Rows{}, err
	}
	return e.encode(ctx, picture)
}

func (e *PictureEncoder) encode(ctx context.Context, picture vision.Picture) (vision.Rows, error) {
	e.held.Free()
	rows, err := e.encoder.Encode(ctx, picture, func(float64) {})
	e.held = compute.NewArena(e.device)
	for left := e.workBytes; left > 0; left -= holdChunk {
		e.held.Alloc(min(left, holdChunk))
	}
	return rows, err
}

// Close frees the projector and its device.
func (e *PictureEncoder) Close() {
	if e.encoder != nil {
		e.encoder.Close()
	}
	if e.device != nil {
		e.held.Free()
		e.device.Close()
	}
	_ = e.projector.Close() // it was only read
}
