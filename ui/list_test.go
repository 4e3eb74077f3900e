package ui

import (
	"math/rand/v2"
	"slices"
	"testing"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/test"

	"arclight/ui/kit"
)

type block struct {
	view   fyne.CanvasObject
	height *float32
}

func (b block) object() fyne.CanvasObject { return b.view }
func (b block) fit(float32) float32       { return *b.height }
func (block) reveal(_, _ float32)         {}

func newBlocks(heights []float32) *list {
	l := newList(kit.Margin, kit.ColumnIn, func(i int) row { return block{kit.Space(0, 0), &heights[i]} })
	l.following, l.followed = true, func(bool) {}
	l.view.Resize(fyne.NewSize(600, 400))
	l.replace(0, slices.Repeat([]float32{100}, len(heights)))
	return l
}

func TestRowsMoveExactlyAsScrolledAndFillTheView(t *testing.T) {
	test.NewTempApp(t)
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		heights := make([]float32, 2000)
		for i := range heights {
			heights[i] = float32(20 + random.IntN(1+int(seed)*40))
		}
		l := newBlocks(heights)
		l.scrollTo(l.end() / 2)
		onScreen := func() map[int]float32 {
			places := map[int]float32{}
			for i, r := range l.rows {
				places[i] = r.object().Position().Y - l.scroll.Offset.Y
			}
			return places
		}
		for range 100 {
			before, by := onScreen(), float32(random.IntN(500)-200)
			l.scroll.Scrolled(&fyne.ScrollEvent{Scrolled: fyne.NewDelta(0, by)})
			var covered float32
			for i, y := range onScreen() {
				if was, stayed := before[i]; stayed && y != was+by {
					t.Fatalf("seed %d: scrolling by %v moved row %d from %v to %v", seed, by, i, was, y)
				}
				covered += max(min(y+heights[i], 400)-max(y, 0), 0)
			}
			if covered != 400 || len(l.rows) > 22 {
				t.Fatalf("seed %d: %d rows cover %v", seed, len(l.rows), covered)
			}
		}
	}
}

func TestTheListFollowsItsEndUntilScrolledAway(t *testing.T) {
	test.NewTempApp(t)
	heights := []float32{300, 300}
	l := newBlocks(heights)
	for _, step := range []struct{ scroll, want float32 }{{0, 316}, {200, 116}, {0, 116}, {-1e6, 616}} {
		l.scroll.Scrolled(&fyne.ScrollEvent{Scrolled: fyne.NewDelta(0, step.scroll)})
		heights[1] += 100
		if l.arrange(); l.scroll.Offset.Y != step.want {
			t.Errorf("after scrolling by %v the offset is %v, not %v", step.scroll, l.scroll.Offset.Y, step.want)
		}
	}
}
