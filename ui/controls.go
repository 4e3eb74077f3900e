package ui

import (
	"image"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/ui/kit"
)

const tipDelay, tipTime = 450 * time.Millisecond, 5 * time.Second

// The icons that Fyne lacks.
var (
	sidebarIcon = drawIcon("sidebar", "M3 4h18v2H3zM3 18h18v2H3zM3 6h2v12H3zM19 6h2v12h-2zM9 6h2v12H9z")
	pinIcon     = drawIcon("pin", "M7 2h10v2h-1.5v6l3 3.5V15H13v6l-1 1.5-1-1.5v-6H5.5v-1.5l3-3.5V4H7z")
	slidersIcon = drawIcon("sliders", "M3 5h10V3h3v6h-3V7H3zM18 5h3v2h-3zM3 11h3v2H3zM8 9h3v2h10v2H11v2H8zM3 17h12v-2h3v6h-3v-2H3zM20 17h1v2h-1z")
	boltIcon    = drawIcon("bolt", "M14 2 5 13.5h5.5L10 22l9-11.5h-5.5z")
	awayIcon    = drawIcon("away", "M3 5h8v2H5v12h12v-6h2v8H3zM14 3h7v7h-2V6.4l-7.3 7.3-1.4-1.4L17.6 5H14z")
	plugIcon    = drawIcon("plug", "M8 2h2v5h4V2h2v5h2v6l-3.5 4H13v5h-2v-5H9.5L6 13V7h2z")
	backIcon    = drawIcon("back", "M14 6l1.4 1.4L10.8 12l4.6 4.6L14 18l-6-6z")
	nextIcon    = drawIcon("next", "M10 6 8.6 7.4l4.6 4.6-4.6 4.6L10 18l6-6z")
	downIcon    = drawIcon("down", "M6 10l1.4-1.4 4.6 4.6 4.6-4.6L18 10l-6 6z")
)

func drawIcon(name, path string) fyne.Resource {
	return theme.NewThemedResource(fyne.NewStaticResource(name+".svg",
		[]byte(`<svg xmlns="http://www.w3.org/2000/svg" width="24" height="24" viewBox="0 0 24 24"><path d="`+path+`"/></svg>`)))
}

// button explains itself when pointed at or reached by Tab.
type button struct {
	kit.Button
	w   *window
	tip string
}

func (w *window) newButton(text string, icon fyne.Resource, tip string, tapped func()) *button {
	b := &button{w: w, tip: tip}
	b.Text, b.Icon, b.OnTapped, b.Importance = text, icon, tapped, widget.LowImportance
	b.ExtendBaseWidget(b)
	return b
}

func (b *button) MouseIn(event *desktop.MouseEvent) {
	b.Button.MouseIn(event)
	b.w.tips.offer(b)
}

func (b *button) MouseOut() {
	b.Button.MouseOut()
	b.w.tips.offer(nil)
}

func (b *button) FocusGained() {
	b.Button.FocusGained()
	b.w.tips.offer(b)
}

func (b *button) FocusLost() {
	b.Button.FocusLost()
	b.w.tips.offer(nil)
}

func (b *button) Tapped(event *fyne.PointEvent) {
	b.w.tips.offer(nil)
	b.Button.Tapped(event)
}

func (b *button) TypedKey(key *fyne.KeyEvent) {
	b.w.tips.offer(nil)
	b.Button.TypedKey(key)
}

// setOn shows that what the button opens is open.
func (b *button) setOn(on bool) {
	importance := widget.LowImportance
	if on {
		importance = widget.MediumImportance
	}
	if importance != b.Importance {
		b.Importance = importance
		b.Refresh()
	}
}

// tips is the layer over the window on which a button's explanation appears. An overlay would take the pointer.
type tips struct {
	view  *fyne.Container
	label *widget.Label
	card  *kit.Panel
	post  func(func())
	// offers counts them, so that the timers of an earlier one do nothing.
	offers int
}

func newTips(post func(func())) *tips {
	t := &tips{post: post, label: &widget.Label{SizeName: theme.SizeNameCaptionText}}
	t.card = kit.NewPanel(theme.ColorNameButton, 0, t.label)
	t.card.Hide()
	t.view = container.NewWithoutLayout(t.card)
	return t
}

// offer explains a button after a moment, or nothing if it is nil.
func (t *tips) offer(b *button) {
	t.offers++
	kit.SetVisible(t.card, false)
	if b != nil && b.tip != "" {
		t.after(tipDelay, func() { t.show(b) })
		t.after(tipTime, t.card.Hide)
	}
}

func (t *tips) after(delay time.Duration, act func()) {
	offer := t.offers
	time.AfterFunc(delay, func() {
		t.post(func() {
			if offer == t.offers {
				act()
			}
		})
	})
}

func (t *tips) show(b *button) {
	t.label.SetText(b.tip)
	size, room := t.card.MinSize(), t.view.Size()
	at := fyne.CurrentApp().Driver().AbsolutePositionForObject(b)
	x, y := at.X+(b.Size().Width-size.Width)/2, at.Y+b.Size().Height+kit.Gap/2
	if y > room.Height*0.75 {
		y = at.Y - size.Height - kit.Gap/2
	}
	t.card.Resize(size)
	t.card.Move(fyne.NewPos(min(max(x, kit.Gap), room.Width-size.Width-kit.Gap), y))
	t.card.Show()
}

// fitted shows a picture within a square of the given side.
func fitted(preview image.Image, side float32) *canvas.Image {
	width, height := float32(preview.Bounds().Dx()), float32(preview.Bounds().Dy())
	scale := side / max(width, height)
	picture := canvas.NewImageFromImage(preview)
	picture.CornerRadius = kit.CornerRadius / 2
	picture.SetMinSize(fyne.NewSize(max(width*scale, 1), max(height*scale, 1)))
	return picture
}

// middle centres objects vertically in a row.
func middle(objects ...fyne.CanvasObject) *fyne.Container {
	return container.NewCenter(container.NewHBox(objects...))
}

// oneLine is a caption that ends in an ellipsis where it does not fit.
func oneLine(text string) *widget.Label {
	label := kit.Caption(text)
	label.Truncation = fyne.TextTruncateEllipsis
	return label
}

// paragraph is a caption that wraps.
func paragraph(text string) *widget.Label {
	label := kit.Caption(text)
	label.Wrapping = fyne.TextWrapWord
	return label
}
