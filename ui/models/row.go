package models

import (
	"slices"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/ui/kit"
)

// look is all that a row shows.
type look struct {
	title, facts string
	// status is a verdict, a download's progress or a problem.
	status string
	tone   widget.Importance
	// A busy row has a bar, filled to fraction.
	busy     bool
	fraction float64
	current  bool
	main     button
	side     button
}

// button is hidden when it has neither text nor icon.
type button struct {
	text       string
	icon       fyne.ThemeIconName
	importance widget.Importance
	disabled   bool
}

// content is a look and what its buttons do.
type content struct {
	look
	onMain, onSide func()
}

// row shows one model. It is kept between drawings, so that its buttons keep the keyboard's focus.
type row struct {
	view                 *kit.Panel
	shown                look
	title, facts, status *widget.Label
	bar                  *widget.ProgressBar
	line                 fyne.CanvasObject
	main, side           *kit.Button
}

const buttonWidth = 112

func newRow() *row {
	r := newParts()
	r.title.Truncation, r.facts.Truncation = fyne.TextTruncateEllipsis, fyne.TextTruncateEllipsis
	text := kit.Rows(kit.Tight()+2, r.title, r.facts, r.status)
	buttons := kit.Padded(0, kit.Gap, container.NewCenter(container.NewHBox(r.side, container.New(wide{}, r.main))))
	r.view = kit.NewPanel(kit.ColorCard, kit.Gap/2, kit.Rows(0, container.NewBorder(nil, nil, nil, buttons, text), r.line))
	return r
}

// newCard is a row laid out for a newcomer, with the reason to choose the model.
func newCard(pitch string) *row {
	r := newParts()
	r.title.SizeName, r.facts.Truncation = theme.SizeNameSubHeadingText, fyne.TextTruncateEllipsis
	top := kit.Rows(kit.Tight()+kit.Gap/2, r.title, r.facts)
	buttons := kit.Padded(kit.Gap/2, kit.Gap, container.NewBorder(nil, nil, nil, r.side, r.main))
	r.view = kit.NewPanel(kit.ColorCard, kit.Gap,
		container.NewBorder(top, kit.Rows(0, r.status, r.line, buttons), nil, nil, &widget.Label{Text: pitch, Wrapping: fyne.TextWrapWord}))
	return r
}

func newParts() *row {
	r := &row{title: kit.Heading(""), facts: kit.Caption(""), status: paragraph(""), main: kit.NewButton("", nil, nil), side: kit.NewButton("", nil, nil)}
	bar, line := kit.NewLine()
	r.bar, r.line = bar, container.New(layout.NewCustomPaddedLayout(0, kit.Gap, kit.Gap, kit.Gap), line)
	return r
}

// set reports whether the row's height may have changed.
func (r *row) set(c content) (moved bool) {
	r.main.OnTapped, r.side.OnTapped = c.onMain, c.onSide
	before := r.shown
	if r.shown = c.look; before == c.look {
		return false
	}
	r.bar.SetValue(c.fraction)
	if before.fraction = c.fraction; c.busy {
		kit.SetText(r.status, c.status)
		before.status = c.status
	}
	if before == c.look {
		return false
	}
	r.title.Text, r.facts.Text, r.status.Text, r.status.Importance = c.title, c.facts, c.status, c.tone
	// Progress stays on one line, so that the buttons do not move under the pointer.
	r.status.Wrapping, r.status.Truncation = fyne.TextWrapWord, fyne.TextTruncateOff
	if c.busy {
		r.status.Wrapping, r.status.Truncation = fyne.TextWrapOff, fyne.TextTruncateEllipsis
	}
	kit.SetVisible(r.facts, c.facts != "")
	kit.SetVisible(r.status, c.status != "")
	kit.SetVisible(r.line, c.busy)
	c.main.applyTo(r.main)
	c.side.applyTo(r.side)
	if r.view.Shade = kit.ColorCard; c.current {
		r.view.Shade = kit.ColorMessage
	}
	r.view.Refresh()
	return true
}

func (b button) applyTo(w *kit.Button) {
	w.Text, w.Icon, w.Importance = b.text, nil, b.importance
	if b.icon != "" {
		w.Icon = theme.Icon(b.icon)
	}
	kit.SetEnabled(w, !b.disabled)
	kit.SetVisible(w, b.text != "" || b.icon != "")
}

// wide gives the rows' main buttons one width, and a hidden one none.
type wide struct{}

func (wide) Layout(objects []fyne.CanvasObject, size fyne.Size) { objects[0].Resize(size) }

func (wide) MinSize(objects []fyne.CanvasObject) fyne.Size {
	if !objects[0].Visible() {
		return fyne.Size{}
	}
	return objects[0].MinSize().Max(fyne.NewSize(buttonWidth, 0))
}

// list is a scrolling column that is described afresh at each drawing, and changes only where that differs.
type list struct {
	view   *container.Scroll
	column *fyne.Container
	// rows has the last drawing's rows by key, and next the present one's.
	rows, next map[string]*row
	objects    []fyne.CanvasObject
	moved      bool
}

func newList() *list {
	column := kit.Rows(kit.Gap)
	return &list{view: scrolling(column), column: column, next: map[string]*row{}}
}

func (l *list) add(objects ...fyne.CanvasObject) { l.objects = append(l.objects, objects...) }

// addRow passes over a key that the drawing has already.
func (l *list) addRow(key string, c content) {
	if l.next[key] != nil {
		return
	}
	r := l.rows[key]
	if r == nil {
		r = newRow()
	}
	l.next[key] = r
	l.update(r, c)
	l.add(r.view)
}

func (l *list) update(r *row, c content) { l.moved = r.set(c) || l.moved }

func (l *list) finish() {
	if l.moved || !slices.Equal(l.objects, l.column.Objects) {
		l.column.Objects = l.objects
		// Wrapped text knows its height only after it has been given its width.
		l.column.Layout.Layout(l.objects, l.column.Size())
		l.view.Refresh()
		l.column.Layout.Layout(l.objects, l.column.Size())
	}
	l.rows, l.next, l.objects, l.moved = l.next, map[string]*row{}, nil, false
}

// section is a heading with a line about what follows.
func section(title string, about *widget.Label) *fyne.Container {
	return container.New(layout.NewCustomPaddedLayout(0, -kit.Gap/2, kit.Gap/2, 0), kit.Rows(kit.Tight()+2, kit.Heading(title), about))
}
