package tuning

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/phrase"
	"arclight/ui/kit"
)

// footer has the buttons, or the progress of what one of them began, under a line on how things stand.
type footer struct {
	view, buttons, working            *fyne.Container
	status                            *widget.Label
	apply, reset, measure, tune, stop *kit.Button
	progress                          *kit.Progress
	// outcome is how the latest work ended. It stays until something is changed.
	outcome string
	failed  bool
}

func newFooter(p *Pane) *footer {
	f := &footer{status: paragraph(""), progress: kit.NewProgress()}
	f.apply = kit.MainButton("Apply", func() { p.apply(p.model.chosen) })
	f.reset = kit.QuietButton("Reset", nil, func() {
		p.edit(func(s *app.Settings) { *s = p.model.survey.Current() })
		p.window.Canvas().Focus(f.measure)
	})
	f.measure, f.tune = kit.NewButton("Measure", nil, p.measure), kit.NewButton("Tune for me", nil, p.tune)
	f.stop = kit.NewButton("Cancel", nil, func() {
		p.model.stopWork()
		f.stop.Disable()
		f.progress.Show("Going back to the old settings…", 0)
	})
	f.buttons = container.NewHBox(f.apply, f.reset, layout.NewSpacer(), f.measure, f.tune)
	f.working = container.NewBorder(nil, nil, nil, container.NewCenter(f.stop), f.progress.View)
	f.view = kit.Padded(0, kit.Gap, kit.Rows(-kit.Gap, f.status, kit.Padded(kit.Gap, kit.Gap, container.NewStack(f.buttons, f.working))))
	return f
}

func (f *footer) say(outcome string, failed bool) { f.outcome, f.failed = outcome, failed }

func (f *footer) show(m *model) {
	busy, changed := m.stopWork != nil, m.changed()
	kit.SetVisible(f.buttons, !busy)
	kit.SetVisible(f.working, busy)
	kit.SetEnabled(f.apply, changed && m.unfit == nil)
	kit.SetEnabled(f.reset, changed)
	kit.SetEnabled(f.measure, !changed || m.unfit == nil)
	kit.SetEnabled(f.tune, !changed || m.unfit == nil)

	text, importance := "The bars show a full context. Apply keeps the chat.", widget.LowImportance
	switch {
	case busy:
		text = ""
	case m.unfit != nil:
		text, importance = explain(m.unfit), widget.DangerImportance
	case f.failed:
		text, importance = f.outcome, widget.DangerImportance
	case f.outcome != "":
		text = f.outcome
	case changed:
		text = "Not applied yet. Measure applies it and compares the speed."
	}
	if f.status.Text != text || f.status.Importance != importance {
		f.status.Text, f.status.Importance = text, importance
		f.status.Refresh()
	}
	kit.SetVisible(f.status, !busy)
}

// explain words a lack of memory by the pane's controls, where the error itself names flags.
func explain(err error) string {
	shortage, ok := errors.AsType[*app.Shortage](err)
	if !ok {
		return kit.Shorten(phrase.Sentence(err), 300)
	}
	text := "This needs " + size(shortage.Bytes) + " more memory than there is. "
	if len(shortage.Remedies) == 0 {
		return text + "Choose a smaller model."
	}
	return text + "It would fit with " + strings.Join(shortage.Remedies, " or ") + "."
}

// job works on the model off Fyne's goroutine. What it returns is run on that goroutine, unless it fails.
type job func(ctx context.Context, progress func(text string, fraction float64)) (done func(), err error)

// run does a job with the model to itself. A job that fails must leave the old settings in force.
func (p *Pane) run(title string, work job) {
	m, f, canvas := p.model, p.footer, p.window.Canvas()
	ctx, stop := context.WithCancel(m.ctx)
	m.stopWork = stop
	byKeyboard := canvas.Focused() != nil
	p.report.clear()
	f.progress.Show(title, 0)
	f.stop.Enable()
	if p.refresh(); byKeyboard {
		canvas.Focus(f.stop)
	}

	pacer := kit.NewPacer(func(draw func()) { p.later(m, draw) })
	p.host.Exclusive(func(hostCtx context.Context) {
		defer context.AfterFunc(hostCtx, stop)()
		before := m.assistant.Settings()
		done, err := work(ctx, func(text string, fraction float64) {
			pacer.Update(func() {
				if ctx.Err() == nil {
					f.progress.Show(text, fraction)
				}
			})
		})
		stop()
		p.later(m, func() {
			m.stopWork = nil
			switch {
			case err == nil:
				m.chosen = m.survey.Current()
				if now := m.assistant.Settings(); !reflect.DeepEqual(now, before) {
					p.host.Applied(m.assistant, now)
				}
				done()
			case errors.Is(err, context.Canceled):
				f.say("Cancelled. The old settings are in force.", false)
			default:
				f.say(explain(err), true)
			}
			byKeyboard := canvas.Focused() == f.stop
			if p.refresh(); byKeyboard {
				canvas.Focus(f.measure)
			}
			if p.report.view.Visible() {
				p.scroll.ScrollToTop()
			}
		})
	})
}

func (p *Pane) apply(s app.Settings) {
	a := p.model.assistant
	p.run("Applying…", func(ctx context.Context, progress func(string, float64)) (func(), error) {
		return func() { p.footer.say("Applied, and saved for this model.", false) },
			a.Apply(ctx, s, func(e app.Event) { progress("Applying…", e.Fraction) })
	})
}

// measured is a speed and the settings that gave it.
type measured struct {
	app.Measurement
	settings app.Settings
}

// measure compares the chosen settings with those in force, or else with the last others that were measured.
func (p *Pane) measure() {
	m := p.model
	a, before, after, changed := m.assistant, m.measured, &measured{settings: m.chosen}, m.changed()
	if changed {
		before = &measured{settings: m.survey.Current()}
	}
	const title = "Measuring on real text…"
	p.run(title, func(ctx context.Context, progress func(string, float64)) (done func(), err error) {
		report := func(fraction float64) { progress(title, fraction) }
		if changed {
			before.Measurement, after.Measurement, err = a.Compare(ctx, after.settings, report)
		} else {
			after.Measurement, err = a.Measure(ctx, report)
		}
		return func() {
			m.measured = after
			p.footer.say(when(changed, "Applied, and saved for this model."), false)
			if before == nil || reflect.DeepEqual(before.settings, after.settings) {
				p.report.showSpeed(after.Measurement)
			} else {
				p.report.showComparison(before.Measurement, after.Measurement, func() { p.apply(before.settings) })
			}
		}, err
	})
}

func (p *Pane) tune() {
	m := p.model
	from, held := m.chosen, m.forecast.Plan.Context
	p.run("Tuning…", func(ctx context.Context, progress func(string, float64)) (func(), error) {
		tuning, err := m.survey.Tune(ctx, from, func(trying string, fraction float64) { progress("Measuring: "+trying, fraction) })
		return func() {
			m.measured = &measured{tuning.Best.Measurement, m.chosen}
			p.footer.say(when(tuning.Best.Kept, "The fastest settings are applied, and saved for this model."), false)
			now := m.assistant.Context()
			p.report.showTuning(tuning, when(now != held, " The context now holds "+count(now)+" tokens."), func() { p.apply(from) })
		}, err
	})
}
