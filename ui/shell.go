package ui

import (
	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/ui/kit"
)

const (
	sidebarWidth = 248
	paneWidth    = 381
	// narrowestChat is the width below which the sidebar makes way for a pane.
	narrowestChat = 500
)

// shell lays out the sidebar, the header, the page, the pane and the meter.
type shell struct{ w *window }

func (shell) MinSize([]fyne.CanvasObject) fyne.Size { return smallestSize }

func (s shell) Layout(objects []fyne.CanvasObject, size fyne.Size) {
	sidebar, header, page, pane, meter := objects[0], objects[1], objects[2], objects[3], objects[4]
	var left, right float32
	if kit.SetVisible(sidebar, !s.w.tucked && !s.w.crowded()); sidebar.Visible() {
		left = sidebarWidth
	}
	if pane.Visible() {
		right = paneWidth
	}
	floor := size.Height - meter.MinSize().Height
	put(meter, 0, floor, size.Width, size.Height-floor)
	put(sidebar, 0, 0, left, floor)
	top := put(header, left, 0, size.Width-left, header.MinSize().Height)
	put(page, left, top, size.Width-left-right, floor-top)
	put(pane, size.Width-right, top, right, floor-top)
}

// crowded reports whether an open pane leaves no room for the sidebar.
func (w *window) crowded() bool {
	return w.right.Visible() && w.body.Size().Width < sidebarWidth+narrowestChat+paneWidth
}

// edges puts a line, its first object, down one side of its second.
type edges struct{ left bool }

func (edges) MinSize([]fyne.CanvasObject) fyne.Size { return fyne.Size{} }

func (e edges) Layout(objects []fyne.CanvasObject, size fyne.Size) {
	line, content := size.Width-1, float32(0)
	if e.left {
		line, content = 0, 1
	}
	put(objects[0], line, 0, 1, size.Height)
	put(objects[1], content, 0, size.Width-1, size.Height)
}

// header names the model and the chat, opens the panes, and shows a model's loading.
type header struct {
	w                            *window
	view                         *fyne.Container
	model, back, options, tuning *button
	title                        *widget.Label
	loading                      *fyne.Container
	progress                     *kit.Progress
}

func newHeader(w *window) *header {
	h := &header{w: w, progress: kit.NewProgress()}
	h.title = &widget.Label{Importance: widget.LowImportance, Truncation: fyne.TextTruncateEllipsis}
	h.model = w.newButton("", downIcon, "Change the model (Ctrl+M)", w.toggleModels)
	h.model.IconPlacement = widget.ButtonIconTrailingText
	h.back = w.newButton("Back to the chat", backIcon, "Esc", w.showChat)
	h.options = w.newButton("Chat settings", theme.SettingsIcon(), "System prompt and sampling (Ctrl+,)", func() { w.showPane(optionsPane) })
	h.tuning = w.newButton("Tuning", slidersIcon, "Speed and memory (Ctrl+T)", func() { w.showPane(tuningPane) })
	toggle := w.newButton("", sidebarIcon, "Show or hide the chats (Ctrl+B)", func() { w.showSidebar(!w.left.Visible()) })
	bar := container.NewBorder(nil, nil, container.NewHBox(toggle, h.back, h.model), container.NewHBox(h.options, h.tuning), h.title)
	h.loading = kit.Column(container.NewBorder(nil, nil, nil, middle(w.newButton("Cancel", nil, "Esc", w.cancelLoading)), h.progress.View))
	h.view = kit.Rows(0, kit.Padded(6, kit.Gap, bar), widget.NewSeparator(), h.loading)
	return h
}

func (h *header) update() {
	w, name := h.w, "No model"
	if w.assistant != nil {
		name = w.assistant.Name()
	} else if w.opening() {
		name = "Loading…"
	}
	if name = kit.Shorten(name, 30); name != h.model.Text {
		h.model.SetText(name)
	}
	kit.SetText(h.title, w.chat.Title)
	kit.SetVisible(h.title, w.page == chatPage)
	kit.SetVisible(h.model, w.page == chatPage)
	kit.SetVisible(h.back, w.page != chatPage)
	if loading := w.stopLoading != nil; loading != h.loading.Visible() {
		kit.SetVisible(h.loading, loading)
		// Fyne misses a change of height that is undone before its next frame.
		w.layOut()
	}
	h.options.setOn(w.options.view.Visible())
	h.tuning.setOn(w.tuning.Object().Visible())
}
