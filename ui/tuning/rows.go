package tuning

import (
	"cmp"
	"image/color"
	"slices"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/ui/kit"
)

// row is one setting: its name, its controls, and a line that explains it or says why it does not apply.
type row struct {
	view               *fyne.Container
	title, value, note *widget.Label
	explanation        string
	controls           []fyne.Disableable
	// focused is called when a control gets the focus, as Fyne does not scroll to it.
	focused func()

	// A row has some of these.
	check  *check
	slider *slider
	menu   *menu
}

func newRow(title, explanation string) *row {
	r := &row{title: kit.Heading(title), value: &widget.Label{Alignment: fyne.TextAlignTrailing}, note: paragraph(""), explanation: explanation}
	r.view = kit.Rows(-12, container.NewBorder(nil, nil, r.title, r.value), r.note)
	return r
}

func paragraph(text string) *widget.Label {
	label := kit.Caption(text)
	label.Wrapping = fyne.TextWrapWord
	return label
}

// beside puts a control where the value would be.
func (r *row) beside(control fyne.CanvasObject) *row {
	r.view.Objects[0] = container.NewBorder(nil, nil, r.title, control)
	return r
}

func (r *row) newCheck(text string, changed func(bool)) fyne.CanvasObject {
	r.check = &check{row: r}
	r.check.Text, r.check.OnChanged = text, changed
	r.check.ExtendBaseWidget(r.check)
	r.controls = append(r.controls, r.check)
	return container.NewThemeOverride(r.check, checkLook)
}

func (r *row) withCheck(changed func(bool)) *row { return r.beside(r.newCheck("", changed)) }

func (r *row) withMenu(width float32, changed func(index int)) *row {
	r.menu = &menu{row: r}
	r.menu.OnChanged = func(string) { changed(r.menu.SelectedIndex()) }
	r.menu.ExtendBaseWidget(r.menu)
	r.controls = append(r.controls, r.menu)
	r.view.Layout = layout.NewCustomPaddedVBoxLayout(-6)
	return r.beside(kit.Padded(0, kit.Gap, kit.Sized(width, 0, r.menu)))
}

// withSlider adds a slider. Unless automatic is nil, a check beside it calls that to choose the default.
func (r *row) withSlider(changed func(value int), automatic func()) *row {
	r.slider = &slider{row: r}
	r.slider.Max, r.slider.Step = 1, 1
	r.slider.OnChanged = func(notch float64) { changed(r.slider.values[int(notch)]) }
	r.slider.ExtendBaseWidget(r.slider)
	r.controls = append(r.controls, r.slider)
	line := fyne.CanvasObject(container.NewThemeOverride(r.slider, sliderLook))
	if automatic != nil {
		line = container.NewBorder(nil, nil, nil, r.newCheck("Auto", func(on bool) {
			if on {
				automatic()
			} else {
				r.slider.OnChanged(r.slider.Value)
			}
		}), line)
	}
	r.view.Add(line)
	return r
}

// show disables the row if there is a reason that it does not apply, or while the pane is busy.
func (r *row) show(value, whyNot string, busy bool) {
	importance := widget.MediumImportance
	if whyNot != "" {
		value, importance = "", widget.LowImportance
	}
	if r.title.Importance != importance {
		r.title.Importance = importance
		r.title.Refresh()
	}
	kit.SetText(r.value, value)
	kit.SetText(r.note, cmp.Or(whyNot, r.explanation))
	for _, control := range r.controls {
		kit.SetEnabled(control, whyNot == "" && !busy)
	}
}

// look is the window's theme with some colours standing in for others. Fyne draws a slider's track and an empty
// check as it does a text field, which makes them vanish on a light page, and disabled ones bolder than those.
type look struct {
	kit.Theme
	instead map[fyne.ThemeColorName]fyne.ThemeColorName
}

var (
	sliderLook = look{instead: map[fyne.ThemeColorName]fyne.ThemeColorName{
		theme.ColorNameInputBackground: theme.ColorNameInputBorder, strong: theme.ColorNamePrimary, quiet: theme.ColorNameInputBorder,
	}}
	checkLook = look{instead: map[fyne.ThemeColorName]fyne.ThemeColorName{theme.ColorNameInputBorder: quiet, quiet: theme.ColorNameInputBorder}}
)

func (l look) Color(name fyne.ThemeColorName, variant fyne.ThemeVariant) color.Color {
	return fyne.CurrentApp().Settings().Theme().Color(cmp.Or(l.instead[name], name), variant)
}

type check struct {
	kit.Check
	row *row
}

func (c *check) FocusGained() {
	c.Check.FocusGained()
	c.row.focused()
}

// set does not count as the user's change.
func (c *check) set(checked bool) {
	if c.Checked != checked {
		c.Checked = checked
		c.Refresh()
	}
}

// slider has a notch for each of its values.
type slider struct {
	kit.Slider
	row    *row
	values []int
}

func (s *slider) FocusGained() {
	s.Slider.FocusGained()
	s.row.focused()
}

// set moves to the highest notch that is not above value.
func (s *slider) set(values []int, value int) {
	// Fyne's slider needs two notches.
	for len(values) < 2 {
		values = append(values, value)
	}
	notch, exact := slices.BinarySearch(values, value)
	if !exact {
		notch = max(0, notch-1)
	}
	if !slices.Equal(s.values, values) || s.Value != float64(notch) {
		s.values, s.Max, s.Value = values, float64(len(values)-1), float64(notch)
		s.Refresh()
	}
}

type menu struct {
	kit.Select
	row *row
}

func (m *menu) FocusGained() {
	m.Select.FocusGained()
	m.row.focused()
}

func (m *menu) set(options []string, index int) {
	if !slices.Equal(m.Options, options) || m.Selected != options[index] {
		m.Options, m.Selected = options, options[index]
		m.Refresh()
	}
}
