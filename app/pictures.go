package app

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/disintegration/imaging"

	"arclight/engine/weights"
	"arclight/vision"
)

// maxPictureBytes holds an uncompressed picture of the most pixels that vision accepts.
const maxPictureBytes = 1 << 30

// ReadPicture reads a picture or an SVE1 file.
func ReadPicture(path string) (Picture, error) {
	tooLarge := fmt.Errorf("%s is over %d MiB, too large for a picture; scale it down", path, maxPictureBytes>>20)
	if info, err := os.Stat(path); err == nil && info.Size() > maxPictureBytes {
		return Picture{}, tooLarge
	}
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close() //nolint:errcheck // it was only read
		data, err = io.ReadAll(io.LimitReader(file, maxPictureBytes+1))
	}
	if err != nil {
		return Picture{}, fmt.Errorf("cannot read the picture %s (%w); check the path and its permissions", path, errors.Unwrap(err))
	}
	if len(data) > maxPictureBytes {
		return Picture{}, tooLarge
	}
	return Picture{Name: filepath.Base(path), Data: data}, nil
}

// IsPicture reports whether a file's start is that of a picture or an SVE1 file.
func IsPicture(start []byte) bool { return vision.IsPicture(start) || vision.IsSVE1(start) }

// Preview returns an upright thumbnail within side x side pixels. An SVE1 file has no pixels, and gives nil.
func Preview(p Picture, side int) (image.Image, error) {
	if vision.IsSVE1(p.Data) {
		_, err := vision.ReadSVE1(p.Name, p.Data)
		return nil, err
	}
	picture, err := vision.Decode(p.Name, p.Data)
	if err != nil {
		return nil, err
	}
	return imaging.Fit(picture, side, side, imaging.Box), nil
}

// sight is an assistant's means of reading pictures.
type sight struct {
	vision.Layout
	load func(ctx context.Context, progress func(float64)) (*vision.Encoder, error)
	// tower is nil while its memory is lent.
	tower *vision.Encoder
	cache *vision.Cache
	// identity stands for the projector and the device, which rounds in its own way.
	identity string
	pad      int32
}

func (a *Assistant) loadSight(ctx context.Context, projector *weights.File, maxRows int, progress func(float64)) error {
	identity, err := fingerprint(projector.Path)
	if err != nil {
		return err
	}
	s := &sight{cache: vision.NewCache(filepath.Join(xdg.CacheHome, "arclight", "rows")), identity: identity + a.device.Kind()}
	s.load = func(ctx context.Context, progress func(float64)) (*vision.Encoder, error) {
		return vision.LoadEncoder(ctx, projector, a.device, maxRows, progress)
	}
	if s.Layout, err = vision.NewLayout(projector.Meta, maxRows); err == nil && !a.plan.LendsTower {
		s.tower, err = s.load(ctx, progress)
	}
	if err != nil {
		return err
	}
	s.pad, _ = a.engine.Tokenizer.ID(s.PadToken())
	a.sight, a.releases = s, append(a.releases, s.unload)
	return nil
}

func (s *sight) unload() {
	if s.tower != nil {
		s.tower.Close()
		s.tower = nil
	}
}

// restSight frees the tower if the plan wants its memory for experts.
func (a *Assistant) restSight() {
	if a.sight != nil && a.plan.LendsTower {
		a.sight.unload()
	}
}

// Encode returns a picture's rows.
func (a *Assistant) Encode(ctx context.Context, p Picture) (vision.Rows, error) {
	return withModel(a, func() (vision.Rows, error) {
		defer a.restSight()
		return a.rows(ctx, p, func(float64) {})
	})
}

func (a *Assistant) rows(ctx context.Context, p Picture, progress func(float64)) (vision.Rows, error) {
	if a.sight == nil {
		return vision.Rows{}, a.blindness
	}
	if !vision.IsSVE1(p.Data) {
		key := vision.NewKey(p.Data, a.sight.identity, a.sight.Key())
		return a.sight.cache.Rows(key, func() (vision.Rows, error) { return a.sight.look(ctx, p, progress) })
	}
	rows, err := vision.ReadSVE1(p.Name, p.Data)
	if width := a.engine.Model.Width; err == nil && rows.Width != width {
		err = fmt.Errorf("%s holds rows of width %d but %s reads %d; encode the picture again with this model", p.Name, rows.Width, a.name, width)
	}
	return rows, err
}

func (s *sight) look(ctx context.Context, p Picture, progress func(float64)) (vision.Rows, error) {
	progress(0)
	picture, err := vision.Open(p.Name, p.Data)
	if err == nil && s.tower == nil {
		s.tower, err = s.load(ctx, func(float64) {})
	}
	if err != nil {
		return vision.Rows{}, err
	}
	return s.tower.Encode(ctx, picture, progress)
}
