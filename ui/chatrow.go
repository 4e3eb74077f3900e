package ui

import (
	"cmp"
	"slices"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/ui/kit"
)

const chatRowHeight = 50

// chatRow is a chat in the sidebar. Tab passes it by, as there may be thousands; the arrows reach it from the search.
type chatRow struct {
	widget.BaseWidget
	sidebar *sidebar
	index   int
	hovered bool

	back         *kit.Panel
	title, about *widget.Label
	pin, more    *widget.Icon
}

func newChatRow(s *sidebar, index int) *chatRow {
	r := &chatRow{sidebar: s, index: index, about: oneLine(""), back: kit.NewPanel(kit.ColorMessage, 0, kit.Space(0, 0))}
	r.title = &widget.Label{Text: s.chats[index].Title, Truncation: fyne.TextTruncateEllipsis}
	r.pin, r.more = widget.NewIcon(theme.NewDisabledResource(pinIcon)), widget.NewIcon(theme.MoreHorizontalIcon())
	r.ExtendBaseWidget(r)
	r.update()
	return r
}

func (r *chatRow) CreateRenderer() fyne.WidgetRenderer {
	return widget.NewSimpleRenderer(container.New(placed{}, r.back, r.title, r.about, r.pin, r.more))
}

func (r *chatRow) object() fyne.CanvasObject { return r }
func (r *chatRow) reveal(_, _ float32)       {}

func (r *chatRow) fit(width float32) float32 {
	r.Resize(fyne.NewSize(width, chatRowHeight))
	r.back.Resize(fyne.NewSize(width, chatRowHeight-2))
	put(r.title, 2, -2, width-26, r.title.MinSize().Height)
	put(r.about, 2, 18, width-26, r.about.MinSize().Height)
	for _, icon := range []*widget.Icon{r.pin, r.more} {
		icon.Move(fyne.NewPos(width-26, 16))
		icon.Resize(fyne.NewSquareSize(16))
	}
	return chatRowHeight
}

func (r *chatRow) update() {
	w, c := r.sidebar.w, r.sidebar.chats[r.index]
	open, shade := c.ID == w.chat.ID && w.page == chatPage, theme.ColorNameHover
	if open {
		shade = kit.ColorMessage
	}
	if kit.SetVisible(r.back, open || r.hovered); shade != r.back.Shade {
		r.back.Shade = shade
		r.back.Refresh()
	}
	about := cmp.Or(c.Snippet, when(c.Updated, time.Now()))
	if slices.ContainsFunc(w.chat.turns, func(t *turn) bool { return t.chat == c.ID }) {
		about = "Replying…"
	}
	kit.SetText(r.about, about)
	kit.SetVisible(r.pin, c.Pinned && !r.hovered)
	kit.SetVisible(r.more, r.hovered || open && !c.Pinned)
}

// when gives a time as exactly as its age calls for.
func when(t, now time.Time) string {
	switch {
	case t.Format(time.DateOnly) == now.Format(time.DateOnly):
		return t.Format("Today, 15:04")
	case now.Sub(t) < 6*24*time.Hour:
		return t.Format("Monday, 15:04")
	}
	return t.Format("2 January 2006")
}

func (r *chatRow) Tapped(event *fyne.PointEvent) {
	if event.Position.X > r.more.Position().X-kit.Gap {
		r.TappedSecondary(event)
		return
	}
	r.sidebar.open(r.index)
	r.sidebar.w.focus()
}

func (r *chatRow) TappedSecondary(*fyne.PointEvent) {
	r.sidebar.showMenu(r.more, r.sidebar.chats[r.index].Chat)
}

func (r *chatRow) MouseIn(*desktop.MouseEvent)    { r.hover(true) }
func (r *chatRow) MouseMoved(*desktop.MouseEvent) {}
func (r *chatRow) MouseOut()                      { r.hover(false) }

func (r *chatRow) hover(hovered bool) {
	// The pointer may leave a row that the list has already replaced.
	if r.hovered = hovered; r.sidebar.list.rows[r.index] == row(r) {
		r.update()
	}
}
