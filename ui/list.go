package ui

import (
	"math"
	"slices"
	"sort"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"

	"arclight/ui/kit"
)

// nearEnd is how close to the end still counts as being there.
const nearEnd = 12

// row is an item of a list while it is in view.
type row interface {
	object() fyne.CanvasObject
	// fit lays the row out, and returns its height.
	fit(width float32) float32
	// reveal names the band of the row that can be seen.
	reveal(top, bottom float32)
}

// list scrolls through rows of any height, and builds only those in view. The others' heights are guesses until they
// have been seen, and a row that is in view stays put as guesses are corrected.
type list struct {
	view    *fyne.Container
	scroll  *container.Scroll
	content *fyne.Container
	build   func(index int) row
	// span says where the rows lie within the list's width.
	span func(available float32) (left, width float32)
	// followed, if set, makes the list keep to its end until the user scrolls away, and is told when that changes.
	followed func(following bool)

	heights []float32
	// tops has one more entry than heights: the end.
	tops      []float32
	rows      map[int]row
	following bool
	arranging bool
}

// newList leaves a margin above the first row.
func newList(margin float32, span func(float32) (left, width float32), build func(index int) row) *list {
	l := &list{build: build, span: span, rows: map[int]row{}, tops: []float32{margin}}
	l.content = container.New(extent{l})
	l.scroll = container.NewVScroll(l.content)
	l.scroll.OnScrolled = func(offset fyne.Position) {
		if !l.arranging {
			l.follow(offset.Y >= l.end()-nearEnd)
		}
	}
	l.view = container.New(viewport{l}, l.scroll)
	return l
}

// extent makes the content as tall as all the rows, which the list places itself.
type extent struct{ *list }

func (extent) Layout([]fyne.CanvasObject, fyne.Size) {}
func (e extent) MinSize([]fyne.CanvasObject) fyne.Size {
	return fyne.NewSize(0, e.tops[len(e.heights)])
}

// viewport arranges the rows whenever the list changes size.
type viewport struct{ *list }

func (viewport) MinSize([]fyne.CanvasObject) fyne.Size { return fyne.NewSize(0, 80) }
func (v viewport) Layout(_ []fyne.CanvasObject, size fyne.Size) {
	v.arranging = true
	v.scroll.Resize(size)
	v.arranging = false
	v.arrange()
}

// replace keeps the first rows as they are, and puts rows of about the given heights after them.
func (l *list) replace(kept int, guesses []float32) {
	l.heights = append(l.heights[:kept], guesses...)
	for i := range l.rows {
		if i >= kept {
			delete(l.rows, i)
		}
	}
	l.sum()
	l.arrange()
}

func (l *list) sum() {
	l.tops = l.tops[:1]
	for i, height := range l.heights {
		l.tops = append(l.tops, l.tops[i]+height)
	}
}

func (l *list) end() float32 { return max(l.tops[len(l.heights)]-l.scroll.Size().Height, 0) }

// follow says whether the list keeps to its end.
func (l *list) follow(following bool) {
	if l.followed != nil && following != l.following {
		l.following = following
		l.followed(following)
	}
	l.arrange()
}

func (l *list) scrollTo(y float32) {
	l.scroll.Offset.Y = min(max(y, 0), l.end())
	l.settle()
}

// show brings a row to the top, unless all of it is in view.
func (l *list) show(index int) {
	if top := l.scroll.Offset.Y; l.tops[index] < top || l.tops[index+1] > top+l.scroll.Size().Height {
		clear(l.rows)
		l.scroll.Offset.Y = l.tops[index]
		l.follow(false)
	}
	l.settle()
}

// settle follows the end again if the view has come to rest there.
func (l *list) settle() { l.follow(l.scroll.Offset.Y >= l.end()) }

// page scrolls by nearly the list's height.
func (l *list) page(pages float32) { l.scrollTo(l.scroll.Offset.Y + pages*l.scroll.Size().Height*0.85) }

// anchor chooses the row to keep still: the first in view whose height is no guess.
func (l *list) anchor() int {
	top, last := l.scroll.Offset.Y, len(l.heights)-1
	if l.following {
		return last
	}
	first := sort.Search(last, func(i int) bool { return l.tops[i+1] > top })
	for i := first; i <= last && l.tops[i] < top+l.scroll.Size().Height; i++ {
		if l.rows[i] != nil {
			return i
		}
	}
	return first
}

// arrange builds, measures and places the rows in view. It is called after any of them has changed.
func (l *list) arrange() {
	size := l.scroll.Size()
	if l.arranging || size.Width <= 2*kit.Margin {
		return
	}
	l.arranging = true
	defer func() { l.arranging = false }()

	var shown []int
	offset := float32(0)
	if len(l.heights) > 0 {
		shown, offset = l.measure(size)
	}
	left, _ := l.span(size.Width)
	rows, objects := make(map[int]row, len(shown)), make([]fyne.CanvasObject, len(shown))
	for n, i := range shown {
		rows[i], objects[n] = l.rows[i], l.rows[i].object()
		objects[n].Move(fyne.NewPos(left, l.tops[i]))
		rows[i].reveal(offset-l.tops[i], offset-l.tops[i]+size.Height)
	}
	l.rows, l.content.Objects = rows, objects
	l.content.Resize(size.Max(l.content.MinSize()))
	l.scroll.Offset.Y = offset
	// The scroll's own Refresh would draw every row anew.
	l.scroll.Base.Refresh()
}

// measure works outwards from the anchor, and returns the rows in view with the offset that shows them.
func (l *list) measure(size fyne.Size) (shown []int, offset float32) {
	_, width := l.span(size.Width)
	height := func(i int) float32 {
		if l.rows[i] == nil {
			l.rows[i] = l.build(i)
		}
		// Whole numbers add up exactly, however long the list.
		l.heights[i] = float32(math.Ceil(float64(l.rows[i].fit(width))))
		shown = append(shown, i)
		return l.heights[i]
	}
	anchor := l.anchor()
	// above and below are where the measured rows begin and end, from the top of the view.
	above := l.tops[anchor] - l.scroll.Offset.Y
	below := above + height(anchor)
	if l.following {
		above, below = above+size.Height-below, size.Height
	}
	first, last := anchor, anchor
	for ; below < size.Height && last < len(l.heights)-1; last++ {
		below += height(last + 1)
	}
	above += max(size.Height-below, 0)
	for ; above > 0 && first > 0; first-- {
		above -= height(first - 1)
	}
	for below -= max(above-l.tops[0], 0); below < size.Height && last < len(l.heights)-1; last++ {
		below += height(last + 1)
	}
	l.sum()
	slices.Sort(shown)
	return shown, min(max(l.tops[first]-above, 0), l.end())
}
