// Package models is the page that finds, downloads and chooses models.
package models

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/widget"

	"arclight/app/config"
	"arclight/app/library"
	"arclight/app/library/local"
	"arclight/app/library/quantised"
	"arclight/ui/kit"
)

// Host is the window around the page. It is called on Fyne's goroutine.
type Host interface {
	Config() *config.Config
	// Load opens a model whose files are all on disk. name is what the config knows it by, and what Open takes.
	// local.Settings puts the model's projector and MTP file into the engine's settings.
	Load(name string, model library.Model)
}

// Page lists the models on this PC and those that can be downloaded. Its methods belong on Fyne's goroutine.
type Page struct {
	// Post runs a function on Fyne's goroutine. It is fyne.Do unless a test replaces it.
	Post func(func())
	// OnActivity, if set, is told of downloads for showing elsewhere in the window. The text is empty when none runs.
	OnActivity func(text string, fraction float64)
	// OnError, if set, is told when a model cannot be had or downloaded, in case the page is out of view.
	OnError func(error)
	// OnSetup is called by the button that leads to set-up.
	OnSetup func()

	window fyne.Window
	host   Host
	// ctx ends when the page closes, and with it all the work.
	ctx     context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup
	scanner local.Scanner
	measure func() library.PC

	// disk is what the latest scan found. stopScan ends a scan that a newer one replaces.
	disk     disk
	stopScan context.CancelFunc

	downloads []*download
	// turn is held by the download that runs. One at a time makes the check for space true.
	turn chan struct{}
	// current is the model that is open, and wanted the one to open when it is ready.
	current, wanted string

	view   *fyne.Container
	notice *kit.Notice
	// tab is the one of the tabs that is in view.
	tabs []*tab
	tab  *tab
	hub  *hubPane
}

type tab struct {
	button *kit.Button
	view   fyne.CanvasObject
	draw   func()
}

// disk is the state of the PC at one moment.
type disk struct {
	scanned bool
	models  []local.Model
	pc      library.PC
	// held has the bytes that are on disk already of each model on offer.
	held map[string]int64
}

func (d disk) find(name string) (local.Model, bool) {
	for _, m := range d.models {
		if m.Name == name {
			return m, true
		}
	}
	return local.Model{}, false
}

// NewPage does no work until Refresh or Open.
func NewPage(w fyne.Window, host Host) *Page {
	p := &Page{Post: fyne.Do, window: w, host: host, measure: library.ThisPC, stopScan: func() {}, turn: make(chan struct{}, 1), notice: kit.NewNotice()}
	p.ctx, p.stop = context.WithCancel(context.Background())
	here, catalogue := newLocalPane(p), newCataloguePane(p)
	p.hub = newHubPane(p)
	p.tabs = []*tab{
		{kit.NewButton("On this PC", nil, nil), here.view, here.draw},
		{kit.NewButton("Catalogue", nil, nil), catalogue.view, catalogue.draw},
		{kit.NewButton("Hugging Face", nil, nil), p.hub.view, p.hub.draw},
	}
	// Fyne's own tabs cannot be reached by keyboard.
	buttons, panes := container.NewHBox(), container.NewStack()
	for _, t := range p.tabs {
		t.button.OnTapped = func() {
			p.choose(t)
			if p.draw(); t.view == p.hub.view {
				w.Canvas().Focus(p.hub.name)
			}
		}
		buttons.Add(t.button)
		panes.Add(t.view)
	}
	p.choose(p.tabs[0])
	buttons.Add(kit.QuietButton("Set-up", nil, func() { p.OnSetup() }))
	header := container.NewBorder(nil, nil, kit.Padded(0, kit.Gap/2, kit.Title("Models")), container.NewCenter(buttons))
	p.view = kit.Column(container.NewBorder(kit.Padded(kit.Gap/2, kit.Gap, kit.Rows(kit.Gap/2, header, p.notice.View)), nil, nil, nil, panes))
	return p
}

func (p *Page) choose(chosen *tab) {
	p.tab = chosen
	for _, t := range p.tabs {
		if t.button.Importance = widget.LowImportance; t == chosen {
			t.button.Importance = widget.MediumImportance
		}
		t.button.Refresh()
		kit.SetVisible(t.view, t == chosen)
	}
}

// Object is the page, with its own title. It needs a width of 560.
func (p *Page) Object() fyne.CanvasObject { return p.view }

// draw brings the tab in view up to date. The others cost nothing until they are chosen.
func (p *Page) draw() {
	p.tab.draw()
	p.report()
}

// post drops f if ctx ends first.
func (p *Page) post(ctx context.Context, f func()) {
	if ctx.Err() == nil {
		p.Post(func() {
			if ctx.Err() == nil {
				f()
			}
		})
	}
}

// Refresh looks at the disk again, in the background. Call it whenever the page comes into view.
func (p *Page) Refresh() {
	p.stopScan()
	ctx, stop := context.WithCancel(p.ctx)
	p.stopScan = stop
	offers, folders := append(library.Catalogue(), p.hub.entries...), p.host.Config().Get().ModelFolders
	p.draw()
	p.work.Go(func() {
		d := disk{scanned: true, pc: p.measure(), held: map[string]int64{}}
		// A scan fails only by being cancelled.
		d.models, _ = p.scanner.Scan(ctx, folders)
		for _, e := range offers {
			d.held[e.Name] = e.Held()
		}
		p.post(ctx, func() {
			p.disk = d
			p.settleDownloads()
			p.draw()
		})
	})
}

// Open gives the named model to the host, after downloading or converting whatever is missing.
// The name is anything that --model takes. Progress and errors show on the page.
func (p *Page) Open(name string) { p.open(name, true) }

// Reopen is Open for the model of the last run: it downloads nothing.
func (p *Page) Reopen(name string) { p.open(name, false) }

func (p *Page) open(name string, mayDownload bool) {
	p.clearNotice()
	p.wanted = name
	p.work.Go(func() {
		d, err := identify(name)
		if d.present = quantised.Present(name); !d.present && !mayDownload {
			err = fmt.Errorf("%s, the model that was open last, is no longer on this PC; choose a model", filepath.Base(name))
		}
		p.post(p.ctx, func() {
			switch {
			case p.wanted != name:
			case err != nil:
				p.fail(err)
			default:
				p.wanted = d.name
				p.start(d)
			}
		})
	})
}

// Fetch downloads a model for set-up, without opening it. done is called once, on any goroutine, also after a pause.
func (p *Page) Fetch(name string, progress func(text string, fraction float64), done func(library.Model, error)) (pause func()) {
	d, err := identify(name)
	if err != nil {
		done(library.Model{}, err)
		return func() {}
	}
	if earlier := p.download(d.name); earlier != nil && earlier.active() {
		p.pause(earlier)
	}
	d.present, d.watch, d.deliver = quantised.Present(name), progress, done
	p.start(d)
	return func() {
		if d.active() && p.download(d.name) == d {
			p.pause(d)
		}
	}
}

// identify gives a model the name that the lists have for it, which also holds in another working folder.
func identify(name string) (*download, error) {
	plain, _, converted := quantised.SplitName(name)
	source, err := library.Find(plain)
	if err != nil && !quantised.Present(name) {
		return &download{}, err
	}
	d := &download{name: source.Name, title: source.Title, entry: source.Entry}
	if source.Name == "" {
		d.title = filepath.Base(plain)
		d.name, err = filepath.Abs(plain)
	} else if source.Repo != "" && !converted {
		d.entry = library.ForRepo(source.Repo)
		d.name, d.title = d.entry.Name, d.entry.Title
	}
	if converted {
		d.name, d.title, d.entry = d.name+name[len(plain):], d.title+name[len(plain):], library.Entry{}
	}
	return d, err
}

// SetCurrent names the model that is open or loading, or none. That one is marked, and cannot be removed.
func (p *Page) SetCurrent(name string) {
	p.current = name
	p.draw()
}

// ShowError shows an error, such as why a model did not load, at the top of the page.
func (p *Page) ShowError(err error) {
	p.notice.ShowError(err)
	// The height of wrapped text is known only once it has its width.
	p.layOut()
	p.layOut()
}

// fail shows an error of work that goes on while the person may be elsewhere.
func (p *Page) fail(err error) {
	if p.ShowError(err); p.OnError != nil {
		p.OnError(err)
	}
}

func (p *Page) clearNotice() {
	if p.notice.View.Visible() {
		p.notice.Clear()
		p.layOut()
	}
}

func (p *Page) layOut() {
	frame := p.view.Objects[0].(*fyne.Container)
	frame.Layout.Layout(frame.Objects, frame.Size())
}

// Close pauses the downloads and waits for the page's work to end.
func (p *Page) Close() {
	p.stop()
	p.work.Wait()
}

func paragraph(text string) *widget.Label {
	label := kit.Caption(text)
	label.Wrapping = fyne.TextWrapWord
	return label
}

// scrolling leaves the scroll bar a lane of its own.
func scrolling(content fyne.CanvasObject) *container.Scroll {
	return container.NewVScroll(kit.Padded(kit.Gap, kit.Gap, content))
}
