package ui

import (
	"fmt"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"
	"github.com/dustin/go-humanize"

	"arclight/ui/kit"
)

const (
	gaugeWidth, gaugeHeight = 80, 3
	// nearlyFull is the share of the context from which the gauge warns.
	nearlyFull = 0.85
)

// gauge shows how much of the context a chat takes. Pressing it opens the tuning pane, where that size is set.
type gauge struct {
	view   *fyne.Container
	button *button
	label  *widget.Label
	fill   *kit.Panel
}

func newGauge(w *window) *gauge {
	g := &gauge{label: kit.Caption(""), button: w.newButton("", nil, "", func() { w.showPane(tuningPane) })}
	g.label.Alignment = fyne.TextAlignCenter
	track := kit.NewBar(theme.ColorNameInputBorder, kit.Space(0, 0))
	track.Resize(fyne.NewSize(gaugeWidth, gaugeHeight))
	g.fill = kit.NewBar(theme.ColorNamePrimary, kit.Space(0, 0))
	stacked := kit.Rows(-kit.Gap*0.75, g.label, kit.Padded(0, kit.Gap, kit.Sized(gaugeWidth, gaugeHeight, container.New(placed{}, track, g.fill))))
	g.view = kit.Sized(gaugeWidth+2*kit.Gap, 1, container.NewStack(g.button, container.New(layout.NewCustomPaddedLayout(-2, 0, 0, 0), stacked)))
	return g
}

func (g *gauge) show(used, size int) {
	share := float64(used) / float64(max(size, 1))
	g.button.tip = fmt.Sprintf("Context: about %s of %s used", humanize.Comma(int64(used)), tokenCount(size))
	text, importance, shade := roughly(used)+" / "+roughly(size), widget.LowImportance, theme.ColorNamePrimary
	if share > 1 {
		importance, shade = widget.DangerImportance, theme.ColorNameError
	} else if share > nearlyFull {
		importance, shade = widget.WarningImportance, theme.ColorNameWarning
	}
	if text != g.label.Text || importance != g.label.Importance {
		g.label.Importance = importance
		g.label.SetText(text)
		g.fill.Shade = shade
		g.fill.Resize(fyne.NewSize(gaugeWidth*float32(min(share, 1)), gaugeHeight))
		g.fill.Refresh()
	}
}

// roughly counts in the thousands of 1,024 that contexts are named by.
func roughly(tokens int) string {
	switch k := float64(tokens) / 1024; {
	case tokens < 1000:
		return fmt.Sprint(tokens)
	case k < 10:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", k), ".0") + "K"
	default:
		return fmt.Sprintf("%.0fK", k)
	}
}
