package tuning

import (
	"fmt"
	"math"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/phrase"
	"arclight/ui/kit"
)

// report shows what Measure or Tune for me has found.
type report struct {
	view, table   *fyne.Container
	verdict, note *widget.Label
	back          *kit.Button
}

func newReport() *report {
	r := &report{verdict: kit.Heading(""), note: paragraph(""), table: kit.Rows(-12), back: kit.QuietButton("Go back", theme.ContentUndoIcon(), nil)}
	r.verdict.Truncation = fyne.TextTruncateEllipsis
	head := container.NewBorder(nil, nil, nil, r.back, r.verdict)
	r.view = kit.Padded(4, kit.Gap, kit.NewPanel(kit.ColorCard, 4, kit.Rows(-kit.Gap, head, r.note, r.table)))
	r.clear()
	return r
}

func (r *report) clear() { r.view.Hide() }

// show takes a table whose first column has the names. back, if not nil, restores the earlier settings.
func (r *report) show(verdict, note string, back func(), lines [][]string) {
	r.verdict.SetText(verdict)
	r.note.SetText(note)
	r.back.OnTapped = back
	kit.SetVisible(r.back, back != nil)
	r.table.RemoveAll()
	for _, line := range lines {
		name, cells := kit.Caption(line[0]), container.NewHBox()
		name.Truncation = fyne.TextTruncateEllipsis
		for _, text := range line[1:] {
			cells.Add(kit.Sized(92, 0, &widget.Label{Text: text, Alignment: fyne.TextAlignTrailing, SizeName: theme.SizeNameCaptionText}))
		}
		r.table.Add(container.NewBorder(nil, nil, nil, cells, name))
	}
	r.view.Show()
	r.view.Refresh()
}

// speedTable has a column for each measurement, and only the lines that one of them has a figure for.
func speedTable(all ...app.Measurement) (lines [][]string) {
	add := func(name string, figure func(app.Measurement) string) {
		line, known := []string{name}, false
		for _, m := range all {
			line, known = append(line, figure(m)), known || figure(m) != unknown
		}
		if known {
			lines = append(lines, line)
		}
	}
	add("Speed", func(m app.Measurement) string { return tokenRate(m.DecodeRate) })
	add("First token", func(m app.Measurement) string { return seconds(m.FirstToken) })
	add("Cache hits", func(m app.Measurement) string {
		if m.ExpertHitRate == 0 {
			return unknown
		}
		return percent(m.ExpertHitRate)
	})
	add("Drafts kept", func(m app.Measurement) string { return acceptance(m.Accepted, m.Drafted) })
	return lines
}

func (r *report) showSpeed(m app.Measurement) {
	r.show(tokenRate(m.DecodeRate), "Change a setting and measure again to compare.", nil, speedTable(m)[1:])
}

func change(gain float64) string {
	if gain < 0 {
		return percent(math.Abs(gain)) + " slower"
	}
	return percent(gain) + " faster"
}

func (r *report) showComparison(before, after app.Measurement, back func()) {
	verdict, note := "No clear difference", "The gap is within the spread between rounds."
	if gain, clear := after.Against(before); clear {
		verdict, note = change(gain), "Eight short replies each, after a warm-up."
	}
	r.show(verdict, note, back, append([][]string{{"", "Before", "After"}}, speedTable(before, after)...))
}

func (r *report) showTuning(t app.Tuning, remark string, back func()) {
	var lines [][]string
	for _, trial := range t.Trials {
		line := []string{trial.Name, when(trial.Kept, "kept"), tokenRate(trial.DecodeRate)}
		if trial.Err != nil {
			line[2] = "did not run"
		}
		lines = append(lines, line)
	}
	tried := fmt.Sprintf("Tried %s.", phrase.Count(len(t.Trials)-1, "change"))
	if !t.Best.Kept {
		r.show("Your settings stay", tried+" None was clearly faster.", nil, lines)
		return
	}
	r.show(change(t.Best.DecodeRate/t.Trials[0].DecodeRate-1), tried+" Gains within noise were ignored."+remark, back, lines)
}
