package models

import (
	"slices"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app/config"
	"arclight/app/library"
	"arclight/app/library/local"
	"arclight/app/phrase"
	"arclight/ui/kit"
)

// pageLength is how many rows are built at a time. A cache can hold hundreds of models.
const pageLength = 30

// localPane shows what is on this PC, and offers a newcomer the starters.
type localPane struct {
	*list
	p *Page

	welcome *fyne.Container
	cards   map[string]*row
	looking *widget.Label
	// limit is how many models are shown, and unusable how many of those that cannot be opened.
	limit, unusable         int
	more, showUnusable      *kit.Button
	others, folders, faults fyne.CanvasObject
	faultsAbout             *widget.Label
}

func newLocalPane(p *Page) *localPane {
	l := &localPane{list: newList(), p: p, cards: map[string]*row{}, limit: pageLength, looking: kit.Caption("Looking for models on this PC…")}
	cards := container.NewGridWithRows(1)
	for _, e := range library.Starters() {
		l.cards[e.Name] = newCard(e.Pitch)
		cards.Add(kit.Padded(0, kit.Gap/2, l.cards[e.Name].view))
	}
	l.welcome = kit.Rows(kit.Gap/2, section("Choose a model", paragraph("Both read pictures, and your chats never leave this PC. The catalogue has larger ones.")), kit.Padded(0, -kit.Gap/2, cards))
	l.others = section("Already on this PC", paragraph("These are used where they lie."))
	l.more = kit.QuietButton("Show more", theme.MoveDownIcon(), func() {
		l.limit += pageLength
		l.draw()
	})
	l.showUnusable = kit.QuietButton("Show more", theme.MoveDownIcon(), func() {
		l.unusable += pageLength
		l.draw()
	})
	l.faultsAbout = paragraph("")
	l.faults = section("Cannot be used", l.faultsAbout)
	l.folders = kit.Rows(kit.Gap,
		section("Your own models", paragraph("The Hugging Face cache and LM Studio are searched already. You can drop a model here too.")),
		container.New(layout.NewCustomPaddedHBoxLayout(kit.Gap),
			kit.NewButton("Add a folder…", theme.FolderNewIcon(), func() { kit.ChooseFolder(p.window, p.addFolder, p.ShowError) }),
			kit.NewButton("Open a file…", theme.FileIcon(), func() { kit.ChooseFile(p.window, []string{".gguf", ".safetensors"}, p.Open, p.ShowError) }),
		))
	return l
}

func (l *localPane) draw() {
	defer l.finish()
	p, settings := l.p, l.p.host.Config().Get()
	var ready, unfinished, broken []local.Model
	newcomer := settings.LastModel == "" && p.current == "" || p.disk.scanned && !slices.ContainsFunc(p.disk.models, local.Model.Ready)
	onCard := func(name string) bool { return newcomer && l.cards[name] != nil }
	for _, m := range p.disk.models {
		switch {
		case onCard(m.Name):
		case m.Unfinished:
			unfinished = append(unfinished, m)
		case m.Problem != nil:
			broken = append(broken, m)
		case m.Name == p.current:
			ready = slices.Insert(ready, 0, m)
		default:
			ready = append(ready, m)
		}
	}

	for _, d := range p.downloads {
		if m, _ := p.disk.find(d.name); d.shown() && !onCard(d.name) && (d.state < removing || m.Unfinished) {
			l.addRow(d.name, p.progress(d))
		}
	}
	l.addModels(unfinished)
	if newcomer {
		l.drawStarters()
		if len(ready) > 0 {
			l.add(l.others)
		}
	}
	if !p.disk.scanned {
		l.add(l.looking)
	}
	if l.addModels(ready[:min(len(ready), l.limit)]); len(ready) > l.limit {
		l.add(l.more)
	}
	l.drawUnusable(broken)
	l.add(l.folders)
	for _, folder := range settings.ModelFolders {
		c := content{look: look{title: shortened(folder), side: button{text: "Stop searching", importance: widget.LowImportance}}}
		c.onSide = func() { p.editFolders(folder, false) }
		l.addRow("folder "+folder, c)
	}
}

// shortened keeps the end of a long path, which is what tells it from others.
func shortened(path string) string {
	const longest = 44
	if letters := []rune(path); len(letters) > longest {
		return "…" + string(letters[len(letters)-longest:])
	}
	return path
}

func (l *localPane) addModels(models []local.Model) {
	for _, m := range models {
		l.addRow(m.Name, l.p.model(m))
	}
}

func (l *localPane) drawStarters() {
	l.add(l.welcome)
	for _, e := range library.Starters() {
		c := l.p.offer(e)
		c.facts = joined(phrase.Size(e.Size()), licence(e))
		switch m, here := l.p.disk.find(e.Name); {
		case c.busy:
		case m.Ready() && here:
			c.main.text, c.facts, c.status, c.side = "Start chatting", joined(phrase.Size(e.Size())+", on this PC", licence(e)), "", button{}
		case c.tone != widget.WarningImportance && !here:
			c.main.importance, c.status = widget.HighImportance, ""
		}
		l.update(l.cards[e.Name], c)
	}
}

// drawUnusable folds a long list away, as a cache may be full of models for other jobs.
func (l *localPane) drawUnusable(broken []local.Model) {
	const few = 3
	if len(broken) == 0 {
		return
	}
	shown := min(len(broken), max(l.unusable, few))
	kit.SetText(l.faultsAbout, "Arclight found "+phrase.Count(len(broken), "item")+" that it cannot open.")
	l.add(l.faults)
	if l.addModels(broken[:shown]); shown < len(broken) {
		l.add(l.showUnusable)
	}
}

func (p *Page) addFolder(folder string) { p.editFolders(folder, true) }

func (p *Page) editFolders(folder string, searched bool) {
	settings := p.host.Config()
	p.work.Go(func() {
		err := settings.Update(func(v *config.Values) {
			if v.ModelFolders = slices.DeleteFunc(v.ModelFolders, func(other string) bool { return other == folder }); searched {
				v.ModelFolders = append(v.ModelFolders, folder)
			}
		})
		p.post(p.ctx, func() {
			if p.Refresh(); err != nil {
				p.ShowError(err)
			}
		})
	})
}
