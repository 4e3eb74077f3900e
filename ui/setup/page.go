// Package setup is the page that takes a PC from nothing to a chat with one button.
package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/config"
	"arclight/app/library"
	"arclight/app/library/hub"
	"arclight/app/phrase"
	"arclight/app/setup"
	"arclight/ui/kit"
)

// Host is the window around the page. It is called on Fyne's goroutine.
type Host interface {
	// Fetch is the models page's.
	Fetch(name string, progress func(text string, fraction float64), done func(library.Model, error)) (pause func())
	// Open downloads a model and opens it.
	Open(name string)
	// Load opens a model that is on disk, and tells ModelChanged what becomes of it.
	Load(name string, files library.Model)
	// Exclusive runs work in the background with the open model to itself, until that is to be closed.
	Exclusive(work func(context.Context))
	// Tuned is told that the open model's settings have changed.
	Tuned()
	// Call tells someone who is on another page that set-up needs them.
	Call(text string)
	// Chat shows the chat, with a notice unless that is empty.
	Chat(notice string)
	ChooseModel()
}

// Page shows the five steps. Its methods belong on Fyne's goroutine.
type Page struct {
	// Post runs a function on Fyne's goroutine.
	Post func(func())
	// Setup is that of this PC, unless a test replaces it.
	Setup setup.Setup

	host Host
	// ctx ends when the page closes.
	ctx   context.Context
	close context.CancelFunc
	work  sync.WaitGroup

	// plan is what the button agrees to. plans counts them, so that a late one is dropped.
	plan  setup.Plan
	plans int
	// stop is nil unless set-up is running.
	stop context.CancelFunc
	// current is the name of the model that is open or loading, and awaited the one that set-up is loading.
	current string
	awaited *awaited

	view                   *fyne.Container
	list                   *container.Scroll
	steps                  [setup.Steps]*step
	choice                 *kit.Select
	main, meanwhile, other *kit.Button
	report                 *kit.Button
	consent                *widget.Label
	notice                 *kit.Notice
}

// NewPage does no work until Refresh.
func NewPage(host Host, settings *config.Config, flags config.Flags) *Page {
	p := &Page{Post: fyne.Do, Setup: setup.New(settings, flags), host: host, notice: kit.NewNotice(), consent: kit.Caption("")}
	p.ctx, p.close = context.WithCancel(context.Background())
	p.consent.Wrapping = fyne.TextWrapWord
	p.choice = kit.NewSelect("Choose a model")
	p.main = kit.MainButton("", nil)
	p.meanwhile = kit.NewButton("", nil, nil)
	p.other = kit.QuietButton("", nil, nil)
	p.report = kit.QuietButton("Copy a report", theme.ContentCopyIcon(), p.copyReport)
	rows := kit.Rows(0)
	for i := range p.steps {
		p.steps[i] = newStep(setup.Step(i))
		rows.Add(p.steps[i].view)
	}
	p.steps[setup.Model].extras.Objects = []fyne.CanvasObject{kit.Sized(330, 0, kit.NewPanel(theme.ColorNameButton, 3, p.choice)), p.meanwhile}
	p.steps[setup.Driver].extras.Add(p.report)
	p.list = container.NewVScroll(kit.Padded(0, kit.Gap, kit.NewPanel(kit.ColorCard, kit.Gap, rows)))
	header := kit.Padded(kit.Gap/2, kit.Gap, kit.Rows(kit.Gap/2, kit.Padded(0, kit.Gap/2, kit.Title("Set up Arclight")), p.notice.View))
	buttons := container.NewCenter(container.NewHBox(p.other, kit.Sized(170, 40, p.main)))
	footer := kit.Padded(kit.Gap, kit.Gap, container.NewBorder(nil, nil, nil, buttons, p.consent))
	p.view = kit.Column(container.NewBorder(header, footer, nil, nil, p.list))
	for _, hidden := range []fyne.CanvasObject{p.meanwhile, p.report, p.steps[setup.Model].extras.Objects[0]} {
		hidden.Hide()
	}
	p.offer("Set up", "Looking at this PC…", nil)
	return p
}

// Object is the page, with its own title.
func (p *Page) Object() fyne.CanvasObject { return p.view }

// post drops f once the page has closed.
func (p *Page) post(f func()) {
	if p.ctx.Err() == nil {
		p.Post(f)
	}
}

// offer gives the button its job, and says beside it what pressing it means. Without a job it is disabled.
func (p *Page) offer(text, meaning string, job func()) {
	p.main.OnTapped, p.main.Importance = job, widget.HighImportance
	p.main.SetText(text)
	p.other.OnTapped = p.host.ChooseModel
	p.other.SetText("Skip set-up")
	kit.SetEnabled(p.main, job != nil)
	kit.SetText(p.consent, meaning)
	p.layOut()
}

// layOut goes twice, as the height of wrapped text is known only once it has its width.
func (p *Page) layOut() {
	for range 2 {
		p.view.Refresh()
	}
}

// Refresh looks at the PC again, unless set-up is running. Call it whenever the page comes into view.
func (p *Page) Refresh() {
	if p.stop != nil {
		return
	}
	p.plans++
	s, number := p.Setup, p.plans
	p.offer("Set up", "Looking at this PC…", nil)
	p.work.Go(func() {
		plan, err := s.Plan(p.ctx)
		p.post(func() {
			if number == p.plans && p.stop == nil {
				p.planned(plan, err)
			}
		})
	})
}

func (p *Page) planned(plan setup.Plan, err error) {
	p.plan = plan
	for _, status := range plan.Steps {
		p.show(status)
	}
	p.showChoices()
	if err != nil {
		p.notice.ShowError(err)
		p.offer("Look again", "", p.again)
		return
	}
	p.offer("Set up", meaning(plan), p.start)
}

func (p *Page) again() {
	p.notice.Clear()
	p.Refresh()
}

// meaning says what pressing the button agrees to.
func meaning(plan setup.Plan) string {
	download := "downloads " + plan.Offer.Title
	if plan.Offer.Missing > 0 {
		download = "downloads " + phrase.Size(plan.Offer.Missing)
	}
	// The step that names the licence may be scrolled out of view.
	if licence := plan.Offer.Entry.Licence; licence != "" {
		download += " (" + licence + ")"
	}
	const root = "This runs the commands above as root"
	switch {
	case len(plan.Commands) > 0 && plan.Offer.Present:
		return root + "."
	case len(plan.Commands) > 0:
		return root + ", and " + download + "."
	case plan.Offer.Present:
		return "This downloads nothing, and needs no password."
	}
	return "This " + download + ". You can stop at any time."
}

// showChoices lists the models that suit the PC, and the one that is open.
func (p *Page) showChoices() {
	var names, labels []string
	for _, e := range p.plan.Choices {
		names, labels = append(names, e.Name), append(labels, e.Title+", "+phrase.Size(e.Size()))
	}
	for _, name := range []string{p.plan.Offer.Name, p.Setup.Config.Get().LastModel} {
		if name != "" && !slices.Contains(names, name) {
			names, labels = append(names, name), append(labels, name)
		}
	}
	p.choice.OnChanged, p.choice.Options = nil, labels
	p.choice.SetSelectedIndex(slices.Index(names, p.plan.Offer.Name))
	p.choice.OnChanged = func(string) {
		// The recommendation is left free to follow the trial.
		if p.Setup.Model = names[p.choice.SelectedIndex()]; len(p.plan.Choices) > 0 && p.choice.SelectedIndex() == 0 {
			p.Setup.Model = ""
		}
		p.again()
	}
	kit.SetVisible(p.steps[setup.Model].extras.Objects[0], len(names) > 0)
}

func (p *Page) troubled() bool {
	return slices.ContainsFunc(p.steps[:], func(s *step) bool { return s.status.State >= setup.Troubled })
}

func (p *Page) show(status setup.Status) {
	p.steps[status.Step].show(status)
	kit.SetVisible(p.report, p.stop == nil && p.steps[setup.Driver].status.State == setup.Troubled)
	p.layOut()
}

// begin starts work that the button stops. ended is called unless the page has closed.
func (p *Page) begin(work func(*front) error, ended func(error)) {
	ctx, stop := context.WithCancel(p.ctx)
	p.stop = stop
	p.notice.Clear()
	p.steps[setup.Model].extras.Objects[0].Hide()
	p.other.Hide()
	p.report.Hide()
	p.running()
	f := newFront(ctx, p)
	p.work.Go(func() {
		err := work(f)
		stop()
		p.post(func() {
			p.stop, p.awaited = nil, nil
			p.meanwhile.Hide()
			p.other.Show()
			for _, s := range p.steps {
				p.show(s.status)
			}
			ended(err)
		})
	})
}

func (p *Page) running() {
	p.offer("Stop", "Stopping keeps what has been done.", p.stop)
	p.main.Importance = widget.MediumImportance
	p.main.Refresh()
}

func (p *Page) start() {
	s := p.Setup
	p.begin(func(f *front) error { return s.Run(f.ctx, f) }, p.ended)
}

func (p *Page) ended(err error) {
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, setup.ErrDeclined):
		p.Refresh()
	case err != nil:
		p.notice.ShowError(err)
		if errors.As(err, new(*hub.RefusedError)) {
			other := p.plan.Offer.Entry.Alternative()
			p.notice.Offer("Use "+other.Title, func() {
				p.Setup.Model, p.plan.Offer.Name = other.Name, other.Name
				p.start()
			})
		}
		p.showChoices()
		p.offer("Try again", "", p.start)
		p.host.Call("Set-up has stopped.")
	case p.troubled():
		p.offer("Start chatting", "The model is ready, but see the notes above.", func() { p.host.Chat("") })
		p.other.OnTapped = p.again
		p.other.SetText("Look again")
		p.host.Call("Set-up is done, but not all is well.")
	default:
		p.Refresh()
		notes := p.steps[setup.Tuning].status.Notes
		p.host.Chat(fmt.Sprintf("Set-up is done. %s %s", notes[0].Text, notes[len(notes)-1].Text))
	}
}

func (p *Page) copyReport() {
	s, version := p.Setup, fyne.CurrentApp().Metadata().Version
	var report setup.Report
	p.begin(func(f *front) (err error) {
		report, err = s.Examine(f.ctx, version, func(doing string, fraction float64) { f.Progress(setup.Driver, doing, fraction) })
		return err
	}, func(err error) {
		if err == nil {
			fyne.CurrentApp().Clipboard().SetContent(report.Text())
			p.notice.Inform("The report is on the clipboard. It holds nothing personal.")
		} else if !errors.Is(err, context.Canceled) {
			p.notice.ShowError(err)
		}
		p.Refresh()
	})
}

// awaited is a model that set-up has asked the host to load.
type awaited struct {
	name string
	// loaded is given nil if the model does not open.
	loaded func(*app.Assistant)
}

// Loading reports whether set-up is waiting for a model, during which its page should stay in view.
func (p *Page) Loading() bool { return p.awaited != nil }

// ModelChanged is told the model that is open, or with no assistant the one that is loading, or none.
func (p *Page) ModelChanged(name string, a *app.Assistant) {
	p.current = name
	if w := p.awaited; w != nil && (name != w.name || a != nil) {
		if p.awaited = nil; name != w.name {
			a = nil
		}
		w.loaded(a)
	}
}

// ShowError shows an error at the top of the page.
func (p *Page) ShowError(err error) {
	p.notice.ShowError(err)
	p.layOut()
}

// Close stops set-up and waits for it.
func (p *Page) Close() {
	p.close()
	p.work.Wait()
}
