package models

import (
	"context"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/widget"

	"arclight/app/library"
	"arclight/app/phrase"
	"arclight/ui/kit"
)

// meaning says what the verdicts rest on.
func meaning(pc library.PC) string {
	has := joined(when(pc.RAM > 0, phrase.Size(pc.RAM)+" of RAM"), when(pc.Disk > 0, phrase.Size(pc.Disk)+" of free disk"))
	return when(has != "", "This PC has "+strings.Replace(has, " · ", " and ", 1)+". ") +
		"A model fits if its estimate is within both. That counts no graphics card, and says nothing of speed."
}

// cataloguePane shows the catalogue by family.
type cataloguePane struct {
	*list
	p        *Page
	meaning  *widget.Label
	note     fyne.CanvasObject
	headings map[string]fyne.CanvasObject
}

func newCataloguePane(p *Page) *cataloguePane {
	c := &cataloguePane{list: newList(), p: p, meaning: paragraph(""), headings: map[string]fyne.CanvasObject{}}
	c.note = kit.Padded(0, kit.Gap/2, c.meaning)
	for _, family := range library.Families() {
		c.headings[family.Name] = section(family.Name, paragraph(strings.TrimSpace(family.About+" "+family.Caveat)))
	}
	return c
}

func (c *cataloguePane) draw() {
	kit.SetText(c.meaning, meaning(c.p.disk.pc))
	c.add(c.note)
	family := ""
	for _, e := range library.Catalogue() {
		if e.Family != family {
			family = e.Family
			c.add(c.headings[family])
		}
		c.addRow(e.Name, c.p.offer(e))
	}
	c.finish()
}

// hubPane shows what any repository offers.
type hubPane struct {
	p              *Page
	view           *fyne.Container
	name           *kit.Entry
	about, meaning *widget.Label
	list           *list
	entries        []library.Entry
	// asking is the repository whose answer is awaited. stop gives that up.
	asking string
	stop   context.CancelFunc
}

func newHubPane(p *Page) *hubPane {
	h := &hubPane{p: p, name: kit.NewEntry(), about: paragraph(""), meaning: paragraph(""), list: newList(), stop: func() {}}
	h.name.PlaceHolder, h.name.OnSubmitted = "owner/repository, or the address of its page", h.lookUp
	ask := kit.MainButton("Look up", func() { h.lookUp(h.name.Text) })
	bar := container.NewBorder(nil, nil, nil, container.New(wide{}, ask), h.name)
	h.view = container.NewBorder(kit.Rows(0, kit.Space(0, kit.Gap), kit.Padded(0, kit.Gap, bar)), nil, nil, nil, h.list.view)
	return h
}

func (h *hubPane) lookUp(repo string) {
	h.stop()
	h.p.clearNotice()
	h.entries, h.asking = nil, strings.TrimSpace(repo)
	if h.draw(); h.asking == "" {
		return
	}
	ctx, stop := context.WithCancel(h.p.ctx)
	h.stop = stop
	h.p.work.Go(func() {
		entries, err := library.Browse(ctx, repo)
		h.p.post(ctx, func() {
			h.entries, h.asking = entries, ""
			if h.p.Refresh(); err != nil {
				h.p.ShowError(err)
			}
		})
	})
}

func (h *hubPane) draw() {
	about := "Name a repository of GGUF files or safetensors, such as unsloth/Qwen3.5-4B-GGUF. Nothing is downloaded until you choose from it."
	if h.asking != "" {
		about = "Looking up " + kit.Shorten(h.asking, 100) + "…"
	} else if len(h.entries) > 0 {
		about = "Arclight runs Qwen3, 3.5, 3.6, Flash-Next, Llama and SmolVLM. Other kinds will not open."
	}
	h.list.moved = h.about.Text != about
	kit.SetText(h.about, about)
	h.list.add(h.about)
	for _, e := range h.entries {
		c := h.p.offer(e)
		c.facts = joined(c.facts, when(e.Repo != "", "safetensors"))
		h.list.addRow(e.Name, c)
	}
	if len(h.entries) > 0 {
		kit.SetText(h.meaning, meaning(h.p.disk.pc))
		h.list.add(h.meaning)
	}
	h.list.finish()
}
