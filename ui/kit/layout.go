package kit

import (
	"image/color"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
)

// The measures that everything is spaced by.
const (
	ColumnWidth  = 780
	Margin       = 16
	Gap          = 8
	CornerRadius = 12
)

// Space takes room and shows nothing.
func Space(width, height float32) fyne.CanvasObject {
	r := canvas.NewRectangle(color.Transparent)
	r.SetMinSize(fyne.NewSize(width, height))
	return r
}

// Padded puts space around content.
func Padded(vertical, horizontal float32, content fyne.CanvasObject) *fyne.Container {
	return container.New(layout.NewCustomPaddedLayout(vertical, vertical, horizontal, horizontal), content)
}

// Rows stacks objects with the given space between them.
func Rows(between float32, objects ...fyne.CanvasObject) *fyne.Container {
	return container.New(layout.NewCustomPaddedVBoxLayout(between), objects...)
}

// Tight is the space between labels that cancels their own padding.
func Tight() float32 { return -2 * theme.InnerPadding() }

// Column keeps its content to a readable width, in the middle.
func Column(content fyne.CanvasObject) *fyne.Container { return container.New(column{}, content) }

// ColumnIn returns where Column puts its content within a width.
func ColumnIn(available float32) (left, width float32) {
	width = max(min(available-2*Margin, ColumnWidth), 0)
	return (available - width) / 2, width
}

type column struct{}

func (column) Layout(objects []fyne.CanvasObject, size fyne.Size) {
	left, width := ColumnIn(size.Width)
	objects[0].Move(fyne.NewPos(left, 0))
	objects[0].Resize(fyne.NewSize(width, size.Height))
}

func (column) MinSize(objects []fyne.CanvasObject) fyne.Size {
	return fyne.NewSize(0, objects[0].MinSize().Height)
}

// Sized asks for the given size whatever its content wants. A side of 0 is left to the content.
func Sized(width, height float32, content fyne.CanvasObject) *fyne.Container {
	return container.New(sized{width, height}, content)
}

type sized fyne.Size

func (sized) Layout(objects []fyne.CanvasObject, size fyne.Size) { objects[0].Resize(size) }

func (s sized) MinSize(objects []fyne.CanvasObject) fyne.Size {
	if s.Width == 0 {
		s.Width = objects[0].MinSize().Width
	}
	if s.Height == 0 {
		s.Height = objects[0].MinSize().Height
	}
	return fyne.Size(s)
}
