package vision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"arclight/engine/compute"
	"arclight/engine/loader"
	"arclight/engine/weights"
	"arclight/internal/detach"
	"arclight/internal/pages"
)

// Encoder turns pictures into rows on a device.
type Encoder struct {
	Layout
	device compute.Device
	arena  *compute.Arena
	tower  *tower
	levels levels
}

// OutputWidth is the width of the rows that a projector file says it makes, or 0 if it is no projector.
func OutputWidth(projector weights.Metadata) int {
	width, _ := projector.Int("clip.vision.projection_dim")
	return width
}

// LoadEncoder puts a projector on a device, for pictures of at most maxRows rows (0 for its default).
// The file and the device must outlive the encoder.
func LoadEncoder(ctx context.Context, file *weights.File, device compute.Device, maxRows int, progress func(fraction float64)) (*Encoder, error) {
	layout, err := NewLayout(file.Meta, maxRows)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", file.Path, err)
	}
	l := loader.New(file, "clip.vision.", device)
	e := &Encoder{Layout: layout, device: device, arena: l.Arena, levels: loadLevels(l)}
	_, qwen := layout.(gridLayout)
	e.tower = loadTower(ctx, l, qwen, progress)
	if err := l.Err(); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Needs is the memory, in bytes, that an encoder takes on its device.
type Needs struct {
	// Work is held only while the largest picture is encoded.
	Weights, Work int
}

// Measure works out an encoder's needs without allocating them. It finds the same faults in the file as LoadEncoder.
func Measure(ctx context.Context, file *weights.File, maxRows int) (Needs, error) {
	tally := &compute.Tally{}
	e, err := LoadEncoder(ctx, file, tally, maxRows, func(float64) {})
	if err != nil {
		return Needs{}, err
	}
	needs := Needs{Weights: tally.Take()}
	e.tower.layOut(compute.NewArena(tally), e.TilePixels()/(e.tower.patchSize*e.tower.patchSize), false)
	needs.Work = tally.Take()
	return needs, nil
}

// Close frees the tower.
func (e *Encoder) Close() { e.arena.Free() }

// pieces is what Cut returns.
type pieces struct {
	tiles          []*image.NRGBA
	columns, lines int
}

func (e *Encoder) cut(ctx context.Context, picture Picture) (pieces, error) {
	return detach.Run(ctx, func() (cut pieces, _ error) {
		pixels, err := picture.Pixels()
		if err == nil {
			cut.tiles, cut.columns, cut.lines = e.Cut(pixels)
		}
		return cut, err
	})
}

// Encode returns a picture's rows. It holds working memory on the device only while it runs.
// What depends on the size alone is prepared while the picture is decoded.
func (e *Encoder) Encode(ctx context.Context, picture Picture, progress func(fraction float64)) (Rows, error) {
	t := e.tower
	grid := e.TileSize(picture.Size).Div(t.patchSize)
	order := t.patchOrder(grid)
	in := spareInputs.Get().(*inputs)
	defer spareInputs.Put(in)
	var cut pieces
	var cutErr error
	var decoding, aside sync.WaitGroup
	decoding.Go(func() {
		if cut, cutErr = e.cut(ctx, picture); cutErr == nil {
			in.pixels = t.pixels(in.pixels, cut.tiles[0], order, &e.levels)
		}
	})
	aside.Go(func() { in.positions = t.positions.sample(in.positions, grid, order) })
	if t.rotary {
		aside.Go(func() { in.turns = t.turns(in.turns, grid, order) })
	}

	arena := compute.NewArena(e.device)
	defer arena.Free()
	_, onCard := e.device.(compute.Card)
	p := t.layOut(arena, len(order), onCard)
	err := p.recordThrough(0)
	if aside.Wait(); err == nil {
		err = p.residual.Write(in.positions)
	}
	if err == nil && t.rotary {
		err = p.turns.Write(in.turns)
	}
	if decoding.Wait(); cutErr != nil || err != nil {
		return Rows{}, cmp.Or(cutErr, err)
	}

	tiles, tileValues := cut.tiles, p.rows.Count*t.outputWidth
	rows := Rows{Columns: cut.columns, Lines: cut.lines, Width: t.outputWidth}
	for i, tile := range tiles {
		if i > 0 {
			in.pixels, err = t.pixels(in.pixels, tile, order, &e.levels), p.residual.Write(in.positions)
		}
		if err := cmp.Or(err, p.pixels.Write(in.pixels)); err != nil {
			return Rows{}, err
		}
		if i == 0 {
			aside.Go(func() { rows.Values = pages.Claim(make([]float32, len(tiles)*tileValues)) })
		}
		err := p.run(ctx, e.device, func(done float64) { progress((float64(i) + done) / float64(len(tiles))) })
		if aside.Wait(); err == nil {
			err = p.rows.Read(rows.Values[i*tileValues:][:tileValues])
		}
		if err != nil {
			return Rows{}, err
		}
	}
	var damaged atomic.Bool
	aside.Go(func() {
		inBands(len(rows.Values), func(first, end int) {
			if slices.ContainsFunc(rows.Values[first:end], func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }) {
				damaged.Store(true)
			}
		})
	})
	arena.Free()
	if aside.Wait(); damaged.Load() {
		return Rows{}, errors.New("the projector gave values that are not numbers, so its file is probably damaged; download it again")
	}
	return rows, nil
}
