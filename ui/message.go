package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/phrase"
	"arclight/app/remote"
	"arclight/app/store"
	"arclight/ui/kit"
	"arclight/ui/markdown"
)

const (
	// bubbleShare is the most of the column that the user's message takes.
	bubbleShare                = 0.85
	bubbleInset, bubbleLeading = 14, 10
)

// messageRow is one message: its files, its thinking, its text and the controls under it.
type messageRow struct {
	transcript *transcript
	index      int
	user       bool
	view       *fyne.Container

	files []*attachment
	// drawn is how the files stood when their tiles were made.
	drawn []string
	tiles *fyne.Container
	// back lies behind the user's text, or behind a reply's thinking.
	back           *kit.Panel
	text, thinking *markdown.View
	fold           *button
	progress       *kit.Progress
	remark         *widget.Label

	controls                            *fyne.Container
	copy                                *kit.Button
	earlier, later, edit, again, figure *button
	place, figures                      *widget.Label
}

func newMessageRow(t *transcript, index int) *messageRow {
	w, m := t.w, t.messages[index]
	r := &messageRow{transcript: t, index: index, user: m.Role == app.RoleUser, text: markdown.New(), tiles: container.NewWithoutLayout()}
	r.place = kit.Caption("")
	r.earlier = w.newButton("", backIcon, "Earlier branch (Alt+Left)", func() { w.chat.step(r.message(), -1) })
	r.later = w.newButton("", nextIcon, "Later branch (Alt+Right)", func() { w.chat.step(r.message(), 1) })
	r.copy = kit.CopyButton("", func() string { return cmp.Or(r.message().Text, r.message().Reasoning) })
	r.controls = container.New(layout.NewCustomPaddedHBoxLayout(0), r.earlier, container.NewCenter(r.place), r.later, r.copy)
	if r.user {
		r.text.SetPlain(true)
		r.back = kit.NewPanel(kit.ColorMessage, 0, kit.Space(0, 0))
		r.edit = w.newButton("", theme.DocumentCreateIcon(), "Edit (Ctrl+E)", func() { w.chat.edit(r.message()) })
		r.again = w.newButton("Answer", theme.ViewRefreshIcon(), "Ask for a reply (Ctrl+R)", func() { w.chat.regenerate(m.ID) })
		r.controls.Objects = append(r.controls.Objects, r.edit, r.again)
		for _, saved := range m.Attachments {
			r.files = append(r.files, t.attachment(saved))
		}
		r.view = container.New(placed{}, r.tiles, r.back, r.text, r.controls)
	} else {
		r.thinking, r.back = markdown.New(), kit.NewPanel(kit.ColorCard, 0, kit.Space(0, 0))
		r.thinking.SetQuiet(true)
		r.progress, r.remark, r.figures = kit.NewProgress(), paragraph(""), kit.Caption("")
		r.fold = w.newButton("", nextIcon, "", r.toggleThinking)
		r.again = w.newButton("", theme.ViewRefreshIcon(), "Regenerate (Ctrl+R)", func() { w.chat.regenerate(m.ID) })
		r.figure = w.newButton("", nil, "Speed and settings (Ctrl+I)", func() { w.showStats(r.message()) })
		r.controls.Objects = append(r.controls.Objects, r.again, container.NewStack(r.figure, container.NewCenter(r.figures)))
		r.view = container.New(placed{}, r.progress.View, r.back, r.fold, r.thinking, r.text, r.remark, r.controls)
	}
	r.update()
	return r
}

// placed is the layout of a container whose objects are placed by hand.
type placed struct{}

func (placed) Layout([]fyne.CanvasObject, fyne.Size) {}
func (placed) MinSize([]fyne.CanvasObject) fyne.Size { return fyne.Size{} }

// turn returns the turn that is writing this message, or nil.
func (r *messageRow) turn() *turn {
	if t := r.transcript.w.chat.turn; t != nil && t.reply == r.transcript.messages[r.index].ID {
		return t
	}
	return nil
}

func (r *messageRow) message() store.Message {
	m := r.transcript.messages[r.index]
	if t := r.turn(); t != nil {
		m.Text, m.Reasoning = t.sofar.Text, t.sofar.Reasoning
	}
	return m
}

func (r *messageRow) object() fyne.CanvasObject { return r.view }

func (r *messageRow) update() {
	m, busy := r.message(), r.transcript.w.chat.turn != nil
	if r.user {
		r.updateTiles()
		kit.SetVisible(r.back, m.Text != "")
		kit.SetVisible(r.copy, m.Text != "")
		kit.SetVisible(r.again, !busy && r.index == len(r.transcript.messages)-1)
		kit.SetEnabled(r.edit, !busy)
	} else {
		r.updateReply(m)
		kit.SetEnabled(r.again, !busy)
	}
	setMarkdown(r.text, m.Text, m.Text != "")

	at := slices.Index(m.Siblings, m.ID)
	for _, part := range r.controls.Objects[:3] {
		kit.SetVisible(part, len(m.Siblings) > 1)
	}
	kit.SetText(r.place, fmt.Sprint(at+1, " of ", len(m.Siblings)))
	kit.SetEnabled(r.earlier, !busy && at > 0)
	kit.SetEnabled(r.later, !busy && at < len(m.Siblings)-1)
}

func setMarkdown(view *markdown.View, text string, visible bool) {
	if kit.SetVisible(view, visible); visible && view.Text() != text {
		view.SetText(text)
	}
}

func (r *messageRow) updateTiles() {
	var now []string
	for _, a := range r.files {
		now = append(now, a.cost())
	}
	if !slices.Equal(now, r.drawn) {
		r.drawn, r.tiles.Objects = now, nil
		for _, a := range r.files {
			r.tiles.Add(r.transcript.w.tile(a))
		}
	}
}

func (r *messageRow) updateReply(m store.Message) {
	t := r.turn()
	waiting := t != nil && m.Text == "" && m.Reasoning == ""
	if kit.SetVisible(r.progress.View, waiting); waiting {
		r.progress.Show(stageText(t), t.sofar.Fraction)
	}
	r.text.SetStreaming(t != nil)
	r.thinking.SetStreaming(t != nil && m.Text == "")
	kit.SetVisible(r.controls, t == nil)

	var stats store.Stats
	remark := ""
	if t == nil {
		stats, _ = m.Stats()
		remark = remarkOn(m, stats)
		kit.SetText(r.figures, summary(stats))
	}
	kit.SetText(r.remark, remark)
	kit.SetVisible(r.remark, remark != "")

	open, chosen := r.transcript.unfolded[m.ID]
	if !chosen {
		open = m.Text == "" && t != nil
	}
	title, icon := "Thoughts", nextIcon
	if t != nil && m.Text == "" {
		title = "Thinking…"
	} else if stats.Thinking >= time.Second {
		title = "Thought for " + stats.Thinking.Round(time.Second).String()
	}
	if open {
		icon = downIcon
	}
	if r.fold.Text != title || r.fold.Icon != icon {
		r.fold.Icon = icon
		r.fold.SetText(title)
	}
	kit.SetVisible(r.fold, m.Reasoning != "")
	kit.SetVisible(r.back, m.Reasoning != "")
	setMarkdown(r.thinking, m.Reasoning, open && m.Reasoning != "")
}

func stageText(t *turn) string {
	switch e := t.sofar; {
	case !t.started:
		return "Waiting for the model"
	case e.Stage == app.Reading && e.PromptTokens > 0:
		return phrase.Stage(e.Stage) + " " + tokenCount(e.PromptTokens)
	default:
		return phrase.Stage(e.Stage)
	}
}

// remarkOn says what the reader should know about a reply.
func remarkOn(m store.Message, stats store.Stats) string {
	remark := map[app.Finish]string{
		"":                      "Another window is writing this reply.",
		app.FinishCancelled:     "Stopped.",
		app.FinishLength:        "Cut short, as the context is full.",
		store.FinishFailed:      "Ended by an error.",
		store.FinishInterrupted: "Interrupted when Arclight closed.",
	}[m.Finish]
	if m.Finish == app.FinishLength && stats.Speed.Device == remote.Kind {
		remark = "Cut short by the server's limit."
	}
	if remark == "" && m.Text == "" {
		remark = "The model gave no answer."
	}
	if stats.Dropped > 0 {
		remark = strings.TrimSpace(remark + " " + phrase.Dropped(stats.Dropped))
	}
	return remark
}

func summary(stats store.Stats) string {
	if stats.Speed.DecodeRate == 0 {
		return "Details"
	}
	return phrase.Rate(stats.Speed.DecodeRate) + " · " + tokenCount(stats.Tokens)
}

func (r *messageRow) toggleThinking() {
	t := r.transcript
	t.unfolded[r.message().ID] = !r.thinking.Visible()
	t.list.follow(false)
	r.update()
	t.list.arrange()
	t.list.settle()
}

// put places an object unless it is hidden, and returns where it ends.
func put(object fyne.CanvasObject, x, y, width, height float32) (bottom float32) {
	if !object.Visible() {
		return y
	}
	if at := fyne.NewPos(x, y); at != object.Position() {
		object.Move(at)
	}
	object.Resize(fyne.NewSize(width, height))
	return y + height
}

func putText(text *markdown.View, x, y, width float32) (bottom float32) {
	if !text.Visible() {
		return y
	}
	return put(text, x, y, width, text.Height(width))
}

func (r *messageRow) fit(width float32) (height float32) {
	if r.user {
		height = r.fitMessage(width)
	} else {
		height = r.fitReply(width)
	}
	r.view.Resize(fyne.NewSize(width, height))
	return height
}

// fitMessage keeps everything to the right.
func (r *messageRow) fitMessage(width float32) float32 {
	y := flow(r.tiles.Objects, width)
	if r.text.Visible() {
		inner := r.text.Width(width*bubbleShare - 2*bubbleInset)
		bottom := putText(r.text, width-inner-bubbleInset, y+bubbleLeading, inner) + bubbleLeading
		y = put(r.back, width-inner-2*bubbleInset, y, inner+2*bubbleInset, bottom-y)
	}
	size := r.controls.MinSize()
	return put(r.controls, width-size.Width, y, size.Width, size.Height)
}

// flow places objects in lines that end on the right, and returns their height.
func flow(objects []fyne.CanvasObject, width float32) (y float32) {
	for len(objects) > 0 {
		var count int
		var used, height float32
		for ; count < len(objects) && (count == 0 || used+objects[count].MinSize().Width <= width); count++ {
			size := objects[count].MinSize()
			used, height = used+size.Width+kit.Gap/2, max(height, size.Height)
		}
		x := width - used + kit.Gap/2
		for _, object := range objects[:count] {
			size := object.MinSize()
			put(object, x, y+height-size.Height, size.Width, size.Height)
			x += size.Width + kit.Gap/2
		}
		objects, y = objects[count:], y+height+kit.Gap/2
	}
	return y
}

func (r *messageRow) fitReply(width float32) float32 {
	// Labels and buttons bring this margin of their own, which the text is given to line up with them.
	inset := theme.InnerPadding()
	y := put(r.progress.View, 0, 0, width, r.progress.View.MinSize().Height)
	if r.fold.Visible() {
		size := r.fold.MinSize()
		y = put(r.fold, 0, 0, size.Width, size.Height)
		if r.thinking.Visible() {
			y, size.Width = putText(r.thinking, bubbleInset, y, width-2*bubbleInset)+bubbleLeading, width
		}
		y = put(r.back, 0, 0, size.Width, y) + kit.Gap
	}
	y = putText(r.text, inset, y, width-2*inset)
	if r.remark.Visible() {
		// A label knows its height once it has its width.
		r.remark.Resize(fyne.NewSize(width, r.remark.Size().Height))
		y = put(r.remark, 0, y, width, r.remark.MinSize().Height) - inset
	}
	size := r.controls.MinSize()
	// The controls' room is kept while the reply is written, so that nothing jumps at its end.
	put(r.controls, 0, y+2, size.Width, size.Height)
	return y + size.Height + kit.Margin
}

func (r *messageRow) reveal(top, bottom float32) {
	for _, text := range []*markdown.View{r.text, r.thinking} {
		if text != nil && text.Visible() {
			text.SetViewport(top-text.Position().Y, bottom-text.Position().Y)
		}
	}
}
