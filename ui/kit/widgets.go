package kit

import (
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app/phrase"
	"arclight/assets"
)

const (
	barHeight     = 6
	longestNotice = 700
	copiedTime    = 1500 * time.Millisecond
)

// Icon is the program's icon.
var Icon = fyne.NewStaticResource("icon.svg", assets.Icon)

// Logo shows the program's icon.
func Logo(side float32) fyne.CanvasObject {
	picture := canvas.NewImageFromResource(Icon)
	picture.FillMode = canvas.ImageFillContain
	picture.SetMinSize(fyne.NewSquareSize(side))
	return picture
}

// SetVisible shows or hides an object, and draws nothing again if that is no change.
func SetVisible(object fyne.CanvasObject, visible bool) {
	switch {
	case visible == object.Visible():
	case visible:
		object.Show()
		// A container does not ask to be painted when it is shown.
		canvas.Refresh(object)
	default:
		object.Hide()
	}
}

// SetEnabled enables or disables a control.
func SetEnabled(control fyne.Disableable, enabled bool) {
	if enabled {
		control.Enable()
	} else {
		control.Disable()
	}
}

// SetText changes a label, and draws nothing again if that is no change.
func SetText(label *widget.Label, text string) {
	if label.Text != text {
		label.SetText(text)
	}
}

// Shorten keeps at most limit characters, and marks the cut.
func Shorten(text string, limit int) string {
	for i := range text {
		if limit--; limit < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

// Caption is a small, quiet label.
func Caption(text string) *widget.Label {
	return &widget.Label{Text: text, Importance: widget.LowImportance, SizeName: theme.SizeNameCaptionText}
}

// Heading is the bold title of a section.
func Heading(text string) *widget.Label {
	return &widget.Label{Text: text, TextStyle: fyne.TextStyle{Bold: true}}
}

// Title is the title of a page.
func Title(text string) *widget.Label {
	return &widget.Label{Text: text, TextStyle: fyne.TextStyle{Bold: true}, SizeName: theme.SizeNameHeadingText}
}

// CopyButton copies what content returns, and shows a tick for a moment.
func CopyButton(text string, content func() string) *Button {
	button := QuietButton(text, theme.ContentCopyIcon(), nil)
	button.OnTapped = func() {
		fyne.CurrentApp().Clipboard().SetContent(content())
		button.SetIcon(theme.ConfirmIcon())
		fyne.NewAnimation(copiedTime, func(done float32) {
			if done == 1 {
				button.SetIcon(theme.ContentCopyIcon())
			}
		}).Start()
	}
	return button
}

// Panel puts a background behind its content, in a colour of the theme.
type Panel struct {
	widget.BaseWidget
	Shade   fyne.ThemeColorName
	back    canvas.Rectangle
	content fyne.CanvasObject
}

// NewPanel has round corners.
func NewPanel(shade fyne.ThemeColorName, padding float32, content fyne.CanvasObject) *Panel {
	p := NewBar(shade, Padded(padding, padding, content))
	p.back.CornerRadius = CornerRadius
	return p
}

// NewBar is a panel with square corners and no padding.
func NewBar(shade fyne.ThemeColorName, content fyne.CanvasObject) *Panel {
	p := &Panel{Shade: shade, content: content}
	p.ExtendBaseWidget(p)
	return p
}

// CreateRenderer implements fyne.Widget.
func (p *Panel) CreateRenderer() fyne.WidgetRenderer {
	p.back.FillColor = theme.Color(p.Shade)
	return widget.NewSimpleRenderer(container.NewStack(&p.back, p.content))
}

// Refresh implements fyne.Widget.
func (p *Panel) Refresh() {
	p.back.FillColor = theme.Color(p.Shade)
	p.BaseWidget.Refresh()
}

// NewLine is a progress bar as thin as a line, with no figure on it.
func NewLine() (bar *widget.ProgressBar, view fyne.CanvasObject) {
	bar = widget.NewProgressBar()
	bar.TextFormatter = func() string { return "" }
	return bar, Sized(1, barHeight, bar)
}

// Progress is a line of text over a bar.
type Progress struct {
	View  *fyne.Container
	label *widget.Label
	bar   *widget.ProgressBar
}

// NewProgress starts empty.
func NewProgress() *Progress {
	bar, line := NewLine()
	p := &Progress{label: Caption(""), bar: bar}
	p.label.Truncation = fyne.TextTruncateEllipsis
	p.View = Rows(0, p.label, container.New(layout.NewCustomPaddedLayout(0, Gap, Gap, Gap), line))
	return p
}

// Show takes a fraction from 0 to 1.
func (p *Progress) Show(text string, fraction float64) {
	SetText(p.label, text)
	p.bar.SetValue(fraction)
}

// Notice is a message that stays until it is dismissed or out of date. It may offer one way out.
type Notice struct {
	View   *Panel
	label  *widget.Label
	action *Button
}

// NewNotice starts hidden.
func NewNotice() *Notice {
	n := &Notice{
		label:  &widget.Label{Wrapping: fyne.TextWrapWord, Selectable: true},
		action: MainButton("", nil),
	}
	buttons := container.NewCenter(container.NewHBox(n.action, QuietButton("", theme.CancelIcon(), n.Clear)))
	n.View = NewPanel(ColorTrouble, Gap/2, container.NewBorder(nil, nil, nil, buttons, n.label))
	n.Clear()
	return n
}

func (n *Notice) show(shade fyne.ThemeColorName, text string) {
	n.View.Shade = shade
	n.label.SetText(Shorten(text, longestNotice))
	n.action.Hide()
	n.View.Show()
	n.View.Refresh()
}

// ShowError shows an error as a sentence.
func (n *Notice) ShowError(err error) { n.show(ColorTrouble, phrase.Sentence(err)) }

// Inform shows something that is no fault.
func (n *Notice) Inform(text string) { n.show(ColorMessage, text) }

// Clear hides the notice.
func (n *Notice) Clear() { n.View.Hide() }

// Offer adds a button to what is shown.
func (n *Notice) Offer(text string, accepted func()) {
	n.action.OnTapped = accepted
	n.action.SetText(text)
	n.action.Show()
	n.View.Refresh()
}
