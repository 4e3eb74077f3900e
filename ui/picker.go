package ui

import (
	"errors"
	"path/filepath"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"
	"github.com/dustin/go-humanize"

	"arclight/app/library"
	"arclight/app/library/hub"
)

// picker is the screen that chooses a model.
type picker struct {
	w        *window
	view     *fyne.Container
	back     *widget.Button
	starters []starter
	// own opens a model from disk; opening takes its place while a model is on its way.
	own, opening *fyne.Container
	progress     *progress
	notice       *notice
}

// starter is a model's card.
type starter struct {
	entry  library.Entry
	facts  *widget.Label
	button *widget.Button
}

func newPicker(w *window) *picker {
	p := &picker{w: w, progress: newProgress(), notice: newNotice()}
	p.back = quietButton("Back to the chat", theme.NavigateBackIcon(), func() {
		w.stopOpening()
		w.showChat()
	})

	cards := container.NewGridWithRows(1)
	for _, entry := range library.Starters() {
		s := starter{entry, caption(""), &widget.Button{Importance: widget.HighImportance, OnTapped: func() { w.open(entry.Name) }}}
		p.starters = append(p.starters, s)
		name := &widget.Label{Text: entry.Title, SizeName: theme.SizeNameSubHeadingText, TextStyle: fyne.TextStyle{Bold: true}}
		text := rows(tight()+gap/2, name, s.facts)
		pitch := &widget.Label{Text: entry.Pitch, Wrapping: fyne.TextWrapWord}
		cards.Add(padded(0, gap/2, newPanel(colorCard, gap, container.NewBorder(text, padded(gap/2, gap, s.button), nil, nil, pitch))))
	}

	hint := caption("You can also drop a GGUF file or a model folder on this window.")
	hint.Alignment = fyne.TextAlignCenter
	p.own = rows(0, container.NewCenter(container.NewHBox(
		widget.NewButtonWithIcon("Open a GGUF file…", theme.FileIcon(), func() { w.chooseFile([]string{".gguf"}, w.open) }),
		widget.NewButtonWithIcon("Open a model folder…", theme.FolderOpenIcon(), func() { w.chooseFolder(w.open) }),
	)), hint)
	cancel := container.NewCenter(widget.NewButton("Cancel", w.stopOpening))
	p.opening = padded(0, gap/2, container.NewBorder(nil, nil, nil, cancel, p.progress.view))

	title := &widget.Label{Text: "Choose a model", Alignment: fyne.TextAlignCenter, SizeName: theme.SizeNameHeadingText, TextStyle: fyne.TextStyle{Bold: true}}
	promise := &widget.Label{Text: "Both read pictures. Your chats never leave this PC.", Alignment: fyne.TextAlignCenter, Importance: widget.LowImportance}
	page := rows(margin,
		layout.NewSpacer(),
		rows(0, logo(56), rows(tight()+gap/2, title, promise)),
		cards,
		// As tall as its taller occupant, so that the cards stay put under the pointer.
		container.NewStack(space(p.own.MinSize()), p.own, rows(0, p.opening)),
		layout.NewSpacer(),
	)
	p.view = container.NewStack(
		container.New(column{}, container.NewBorder(nil, padded(0, gap/2, rows(0, p.notice.view, space(fyne.NewSize(0, margin)))), nil, nil, page)),
		padded(gap, gap, rows(0, container.NewHBox(p.back))),
	)
	return p
}

// update shows what is on disk and whether a model is on its way.
func (p *picker) update() {
	busy := p.w.cancelOpening != nil
	setVisible(p.own, !busy)
	setVisible(p.opening, busy)
	setVisible(p.back, p.w.chat.assistant != nil)
	for _, s := range p.starters {
		size := humanize.Bytes(uint64(s.entry.Size()))
		s.button.Text, s.button.Icon = "Download", theme.DownloadIcon()
		if s.entry.Downloaded() {
			s.button.Text, s.button.Icon = "Start chatting", nil
			size += ", on this PC"
		}
		s.facts.SetText(size + " · " + s.entry.Licence + " licence")
		setEnabled(s.button, !busy)
		s.button.Refresh()
	}
	p.view.Refresh()
}

func (p *picker) failed(name string, err error) {
	p.notice.showError(err)
	if entry, listed := library.Lookup(name); listed && errors.As(err, new(*hub.RefusedError)) {
		other := entry.Alternative()
		p.notice.offer("Use "+other.Title, func() { p.w.open(other.Name) })
	}
}

func modelTitle(name string) string {
	if entry, listed := library.Lookup(name); listed {
		return entry.Title
	}
	return filepath.Base(name)
}
