package markdown

import (
	"cmp"
	"net/url"
	"sort"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/widget"

	"arclight/ui/kit"
)

// position is a place in the text of a view.
type position struct{ block, cell, offset int }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.block, q.block), cmp.Compare(p.cell, q.cell), cmp.Compare(p.offset, q.offset))
}

// pointer is the state of the mouse and the selection.
type pointer struct {
	// The selection runs from anchor to head, in either direction.
	anchor, head position
	// clicks counts presses in quick succession, the last of which was at pressed.
	clicks    int
	pressed   fyne.Position
	pressedAt time.Time
	hovered   *url.URL
	hoveredAt fyne.Position
}

// selectedIn gives the selected offsets of a cell, and whether the selection reaches it.
func (p *pointer) selectedIn(block, index int, text string) (from, to int, reached bool) {
	first, last := p.anchor, p.head
	if first.compare(last) > 0 {
		first, last = last, first
	}
	start, end := position{block, index, 0}, position{block, index, len(text)}
	if first == last || first.compare(end) > 0 || last.compare(start) < 0 {
		return 0, 0, false
	}
	if first.compare(start) > 0 {
		start = first
	}
	if last.compare(end) < 0 {
		end = last
	}
	return start.offset, end.offset, true
}

// SelectedText gives the selection as it reads: with the markers of lists, tabs between cells, and maths as its source.
func (v *View) SelectedText() string {
	var text strings.Builder
	blocks, begun := v.blocks(), false
	for i := min(v.anchor.block, v.head.block); i <= max(v.anchor.block, v.head.block) && i < len(blocks); i++ {
		b := blocks[i]
		for j, c := range b.cells {
			from, to, reached := v.selectedIn(i, j, c.text)
			if !reached {
				continue
			}
			switch {
			case !begun:
			case j > 0:
				text.WriteByte('\t')
			case b.table != nil && b.table == blocks[i-1].table, b.inList() && blocks[i-1].inList():
				text.WriteByte('\n')
			default:
				text.WriteString("\n\n")
			}
			if j == 0 && from == 0 && v.anchor.block != v.head.block && to > 0 {
				text.WriteString(b.markerText())
			}
			text.WriteString(c.text[from:to])
			begun = true
		}
	}
	return text.String()
}

func (b *block) markerText() (text string) {
	for _, marker := range b.markers {
		if marker == ticked || marker == unticked {
			text += bullet + " "
		}
		if marker != "" {
			text += marker + " "
		}
	}
	if text == "" {
		return ""
	}
	return strings.Repeat("  ", len(b.sharedNest())-strings.Count(b.sharedNest(), string(inQuote))) + text
}

// SelectAll selects the whole text.
func (v *View) SelectAll() { v.selectRange(position{}, position{block: len(v.blocks())}) }

func (v *View) selectRange(anchor, head position) {
	if anchor != v.anchor || head != v.head {
		v.anchor, v.head = anchor, head
		v.redraw()
	}
}

// locate finds the position nearest to a point, and the link under it, if any.
func (v *View) locate(point fyne.Position) (position, *url.URL) {
	blocks := v.layOut(v.Size().Width)
	at := position{block: blockAt(blocks, point.Y)}
	if point.Y < 0 || at.block == len(blocks) {
		return at, nil
	}
	b := blocks[at.block]
	y := point.Y - b.top
	for i, c := range b.cells {
		if y >= c.y-cellPadY && (point.X >= c.x-cellPadX || c.x == b.cells[0].x) {
			at.cell = i
		}
	}
	c := &b.cells[at.cell]
	index := c.lineAt(y)
	if y < 0 {
		return at, nil
	} else if index == len(c.lines) {
		at.offset = len(c.text)
		return at, nil
	}
	at.offset = int(c.lines[index].to)
	for _, f := range c.fragments(c.lines[index], b.font(v.size)) {
		if point.X < f.x+f.width {
			if at.offset = f.offsetAt(c.text, point.X); point.X < f.x {
				break
			}
			return at, f.link
		}
	}
	return at, nil
}

// offsetAt finds the edge between characters that is nearest to x.
func (f *fragment) offsetAt(text string, x float32) int {
	edges := []int{f.from}
	if f.maths == nil {
		var before rune
		for i, r := range text[f.from:f.to] {
			if i > 0 && !clings(before, r) {
				edges = append(edges, f.from+i)
			}
			before = r
		}
	}
	edges = append(edges, f.to)
	return edges[sort.Search(len(edges)-1, func(i int) bool { return x < (f.xOf(text, edges[i])+f.xOf(text, edges[i+1]))/2 })]
}

// selectAround selects the characters on both sides of a position that belong, or failing that the next one.
func (v *View) selectAround(at position, belongs func(rune) bool) {
	blocks := v.blocks()
	if at.block >= len(blocks) {
		return
	}
	text, first, last := blocks[at.block].cells[at.cell].text, at, at
	first.offset = len(strings.TrimRightFunc(text[:at.offset], belongs))
	last.offset = len(text) - len(strings.TrimLeftFunc(text[at.offset:], belongs))
	if first == last {
		_, size := utf8.DecodeRuneInString(text[at.offset:])
		last.offset += size
	}
	v.selectRange(first, last)
}

func (v *View) canvas() fyne.Canvas { return fyne.CurrentApp().Driver().CanvasForObject(v) }

// MouseDown starts a selection, or with Shift extends it. A second click takes a word, and a third a line.
// Clicks are counted here because Fyne would delay every click on a link to see whether another follows.
func (v *View) MouseDown(event *desktop.MouseEvent) {
	if c := v.canvas(); c != nil {
		c.Focus(v)
	}
	if event.Button != desktop.MouseButtonPrimary {
		return
	}
	moved := event.Position.Subtract(v.pressed)
	if time.Since(v.pressedAt) > fyne.CurrentApp().Driver().DoubleTapDelay() || max(moved.X, -moved.X, moved.Y, -moved.Y) > 4 {
		v.clicks = 0
	}
	v.clicks, v.pressed, v.pressedAt = v.clicks+1, event.Position, time.Now()
	switch at, _ := v.locate(event.Position); {
	case event.Modifier&fyne.KeyModifierShift != 0:
		v.selectRange(v.anchor, at)
	case v.clicks == 1:
		v.selectRange(at, at)
	case v.clicks == 2:
		v.selectAround(at, func(r rune) bool { return r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) })
	default:
		v.selectAround(at, func(r rune) bool { return r != '\n' })
	}
}

// MouseUp implements desktop.Mouseable.
func (v *View) MouseUp(*desktop.MouseEvent) {}

// Dragged extends the selection.
func (v *View) Dragged(event *fyne.DragEvent) {
	// The event's own position is wrong once the page has scrolled under the drag.
	at, _ := v.locate(event.AbsolutePosition.Subtract(fyne.CurrentApp().Driver().AbsolutePositionForObject(v)))
	v.selectRange(v.anchor, at)
}

// DragEnd implements fyne.Draggable.
func (v *View) DragEnd() {}

// Tapped opens the link under the pointer.
func (v *View) Tapped(event *fyne.PointEvent) {
	if _, link := v.locate(event.Position); link != nil && v.anchor == v.head {
		if err := fyne.CurrentApp().OpenURL(link); err != nil {
			fyne.LogError("cannot open "+link.String(), err)
		}
	}
}

func copyText(text string) { fyne.CurrentApp().Clipboard().SetContent(text) }

// TappedSecondary shows the context menu.
func (v *View) TappedSecondary(event *fyne.PointEvent) {
	widget.ShowPopUpMenuAtPosition(v.menu(event.Position), v.canvas(), event.AbsolutePosition)
}

func (v *View) menu(point fyne.Position) *fyne.Menu {
	selected := v.SelectedText()
	items := []*fyne.MenuItem{{Label: "Copy", Disabled: selected == "", Action: func() { copyText(selected) }}}
	if _, link := v.locate(point); link != nil {
		items = append(items, fyne.NewMenuItem("Copy link address", func() { copyText(link.String()) }))
	}
	return fyne.NewMenu("", append(items,
		fyne.NewMenuItem("Copy whole message", func() { copyText(v.text) }),
		fyne.NewMenuItem("Select all", v.SelectAll))...)
}

// MouseIn implements desktop.Hoverable.
func (v *View) MouseIn(event *desktop.MouseEvent) { v.MouseMoved(event) }

// MouseMoved shows where the link under the pointer leads.
func (v *View) MouseMoved(event *desktop.MouseEvent) {
	if _, link := v.locate(event.Position); link != v.hovered {
		v.hovered, v.hoveredAt = link, event.Position
		v.redraw()
	}
}

// MouseOut implements desktop.Hoverable.
func (v *View) MouseOut() {
	v.MouseMoved(&desktop.MouseEvent{PointEvent: fyne.PointEvent{Position: fyne.NewPos(0, -1)}})
}

// Cursor implements desktop.Cursorable.
func (v *View) Cursor() desktop.Cursor {
	if v.hovered != nil {
		return desktop.PointerCursor
	}
	return desktop.TextCursor
}

// FocusGained implements fyne.Focusable.
func (v *View) FocusGained() {}

// FocusLost drops the selection, so that only one message has any.
func (v *View) FocusLost() { v.selectRange(position{}, position{}) }

// TypedRune hands typing to the window, as if nothing had the focus.
func (*View) TypedRune(r rune) { kit.PassRune(r) }

// TypedKey hands keys to the window, as if nothing had the focus.
func (*View) TypedKey(event *fyne.KeyEvent) { kit.PassKey(event) }

// TypedShortcut copies and selects all. Other shortcuts go to the window.
func (v *View) TypedShortcut(shortcut fyne.Shortcut) {
	switch shortcut.(type) {
	case *fyne.ShortcutCopy:
		if selected := v.SelectedText(); selected != "" {
			copyText(selected)
		}
	case *fyne.ShortcutSelectAll:
		v.SelectAll()
	default:
		if window, takes := v.canvas().(fyne.Shortcutable); takes {
			window.TypedShortcut(shortcut)
		}
	}
}
