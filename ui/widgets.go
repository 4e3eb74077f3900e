package ui

import (
	"image"
	"image/color"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app/phrase"
)

const (
	columnWidth  = 780
	margin       = 16
	gap          = 8
	cornerRadius = 12
	barHeight    = 6
)

func space(size fyne.Size) fyne.CanvasObject {
	r := canvas.NewRectangle(color.Transparent)
	r.SetMinSize(size)
	return r
}

func padded(vertical, horizontal float32, content fyne.CanvasObject) *fyne.Container {
	return container.New(layout.NewCustomPaddedLayout(vertical, vertical, horizontal, horizontal), content)
}

// rows stacks objects with the given space between them.
func rows(between float32, objects ...fyne.CanvasObject) *fyne.Container {
	return container.New(layout.NewCustomPaddedVBoxLayout(between), objects...)
}

// tight is the space between labels that cancels their own padding.
func tight() float32 { return -2 * theme.InnerPadding() }

func setVisible(object fyne.CanvasObject, visible bool) {
	if visible {
		object.Show()
	} else {
		object.Hide()
	}
}

func setEnabled(control fyne.Disableable, enabled bool) {
	if enabled {
		control.Enable()
	} else {
		control.Disable()
	}
}

func caption(text string) *widget.Label {
	return &widget.Label{Text: text, Importance: widget.LowImportance, SizeName: theme.SizeNameCaptionText}
}

func quietButton(text string, icon fyne.Resource, tapped func()) *widget.Button {
	return &widget.Button{Text: text, Icon: icon, OnTapped: tapped, Importance: widget.LowImportance}
}

func logo(side float32) fyne.CanvasObject {
	picture := canvas.NewImageFromResource(icon)
	picture.FillMode = canvas.ImageFillContain
	picture.SetMinSize(fyne.NewSquareSize(side))
	return picture
}

// thumbnail shows a picture within a square of the given side.
func thumbnail(preview image.Image, side float32) fyne.CanvasObject {
	width, height := float32(preview.Bounds().Dx()), float32(preview.Bounds().Dy())
	scale := side / max(width, height)
	picture := canvas.NewImageFromImage(preview)
	picture.CornerRadius = cornerRadius / 2
	picture.SetMinSize(fyne.NewSize(max(width*scale, 1), max(height*scale, 1)))
	return container.NewCenter(picture)
}

// panel puts a rounded background behind its content.
type panel struct {
	widget.BaseWidget
	shade   fyne.ThemeColorName
	back    canvas.Rectangle
	content fyne.CanvasObject
}

func newPanel(shade fyne.ThemeColorName, padding float32, content fyne.CanvasObject) *panel {
	p := &panel{shade: shade, content: padded(padding, padding, content)}
	p.back.CornerRadius = cornerRadius
	p.ExtendBaseWidget(p)
	return p
}

func (p *panel) CreateRenderer() fyne.WidgetRenderer {
	p.back.FillColor = theme.Color(p.shade)
	return widget.NewSimpleRenderer(container.NewStack(&p.back, p.content))
}

func (p *panel) Refresh() {
	p.back.FillColor = theme.Color(p.shade)
	p.BaseWidget.Refresh()
}

// column keeps its content to a readable width, in the middle.
type column struct {
	// laidOut, if set, is called after each layout.
	laidOut func()
}

func (c column) Layout(objects []fyne.CanvasObject, size fyne.Size) {
	width := min(size.Width-2*margin, columnWidth)
	objects[0].Move(fyne.NewPos((size.Width-width)/2, 0))
	objects[0].Resize(fyne.NewSize(width, size.Height))
	if c.laidOut != nil {
		c.laidOut()
	}
}

func (column) MinSize(objects []fyne.CanvasObject) fyne.Size {
	return fyne.NewSize(0, objects[0].MinSize().Height)
}

// thin holds a progress bar to a line's height.
type thin struct{}

func (thin) Layout(objects []fyne.CanvasObject, size fyne.Size) { objects[0].Resize(size) }
func (thin) MinSize([]fyne.CanvasObject) fyne.Size              { return fyne.NewSize(0, barHeight) }

// progress is a line of text over a bar.
type progress struct {
	view  *fyne.Container
	label *widget.Label
	bar   *widget.ProgressBar
}

func newProgress() *progress {
	p := &progress{label: caption(""), bar: widget.NewProgressBar()}
	p.label.Truncation = fyne.TextTruncateEllipsis
	p.bar.TextFormatter = func() string { return "" }
	p.view = rows(0, p.label, container.New(layout.NewCustomPaddedLayout(0, gap, gap, gap), container.New(thin{}, p.bar)))
	return p
}

func (p *progress) show(text string, fraction float64) {
	p.label.SetText(text)
	p.bar.SetValue(fraction)
}

// notice is a message that stays until it is dismissed or out of date. It may offer one way out.
type notice struct {
	view   *panel
	label  *widget.Label
	action *widget.Button
}

func newNotice() *notice {
	n := &notice{
		label:  &widget.Label{Wrapping: fyne.TextWrapWord, Selectable: true},
		action: &widget.Button{Importance: widget.HighImportance},
	}
	buttons := container.NewCenter(container.NewHBox(n.action, quietButton("", theme.CancelIcon(), n.clear)))
	n.view = newPanel(colorTrouble, gap/2, container.NewBorder(nil, nil, nil, buttons, n.label))
	n.clear()
	return n
}

func (n *notice) show(shade fyne.ThemeColorName, text string) {
	n.view.shade = shade
	n.label.SetText(shorten(text, longestNotice))
	n.action.Hide()
	n.view.Show()
	n.view.Refresh()
}

func (n *notice) showError(err error) { n.show(colorTrouble, phrase.Sentence(err)) }
func (n *notice) inform(text string)  { n.show(colorMessage, text) }
func (n *notice) clear()              { n.view.Hide() }

func (n *notice) offer(text string, accepted func()) {
	n.action.OnTapped = accepted
	n.action.SetText(text)
	n.action.Show()
	n.view.Refresh()
}
