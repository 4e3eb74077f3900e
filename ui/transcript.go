package ui

import (
	"cmp"
	"strings"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/phrase"
)

const (
	pictureSide = 200
	// nearEnd is how close to the end still counts as being there.
	nearEnd    = 12
	copiedTime = 1500 * time.Millisecond
)

// transcript is the scrolling list of turns. It follows the newest text until the user scrolls away.
type transcript struct {
	view      *fyne.Container
	turns     *fyne.Container
	scroll    *container.Scroll
	following bool

	empty       *fyne.Container
	title, hint *widget.Label
}

func newTranscript() *transcript {
	t := &transcript{turns: rows(margin), following: true}
	t.scroll = container.NewVScroll(container.New(column{laidOut: t.follow}, padded(margin, 0, t.turns)))
	t.scroll.OnScrolled = func(offset fyne.Position) { t.following = offset.Y >= t.end()-nearEnd }
	t.title = &widget.Label{Alignment: fyne.TextAlignCenter, SizeName: theme.SizeNameHeadingText, TextStyle: fyne.TextStyle{Bold: true}}
	t.hint = &widget.Label{Alignment: fyne.TextAlignCenter, Importance: widget.LowImportance}
	t.empty = container.NewCenter(rows(tight()+gap, t.title, t.hint))
	// The outer layout catches the list getting shorter as the composer grows.
	t.view = container.New(watched{t.follow}, t.scroll, t.empty)
	return t
}

// watched stacks its objects, and then calls back.
type watched struct{ laidOut func() }

func (w watched) Layout(objects []fyne.CanvasObject, size fyne.Size) {
	layout.NewStackLayout().Layout(objects, size)
	w.laidOut()
}

func (watched) MinSize([]fyne.CanvasObject) fyne.Size { return fyne.NewSize(0, pictureSide/2) }

func (t *transcript) end() float32 {
	return max(t.scroll.Content.Size().Height-t.scroll.Size().Height, 0)
}

func (t *transcript) follow() {
	if t.following {
		t.scroll.ScrollToOffset(fyne.NewPos(0, t.end()))
	}
}

// hold keeps the view where it is until the user scrolls to the end or sends.
func (t *transcript) hold() { t.following = false }

// invite words the empty screen for what the model can do.
func (t *transcript) invite(seesPictures bool) {
	title, hint := "Ask anything", "This model reads text only. Change the model to ask about pictures."
	if seesPictures {
		title, hint = "Ask about a picture", "Drop one on this window, or just type a question."
	}
	t.title.SetText(title)
	t.hint.SetText(hint)
}

func (t *transcript) add(message, reply fyne.CanvasObject) {
	t.setTurns(append(t.turns.Objects, rows(gap, message, reply)))
}

func (t *transcript) removeLast() { t.setTurns(t.turns.Objects[:len(t.turns.Objects)-1]) }
func (t *transcript) clear()      { t.setTurns(nil) }

func (t *transcript) setTurns(turns []fyne.CanvasObject) {
	t.turns.Objects, t.following = turns, true
	// Refresh would wrap every earlier message again.
	t.turns.Layout.Layout(turns, t.turns.Size())
	t.scroll.Content.Resize(t.scroll.Content.MinSize().Max(t.scroll.Size()))
	setVisible(t.empty, len(turns) == 0)
	t.follow()
}

// newMessageView shows what the user sent, in a bubble on the right.
func newMessageView(d draft) fyne.CanvasObject {
	view, pictures := rows(gap), container.NewHBox()
	var width float32
	for _, a := range d.attachments {
		picture := a.chip()
		if a.preview != nil {
			picture = thumbnail(a.preview, pictureSide)
		}
		if width += picture.MinSize().Width + gap; len(pictures.Objects) == 0 || width > smallestSize.Width-2*margin {
			pictures, width = container.NewHBox(layout.NewSpacer()), picture.MinSize().Width
			view.Add(pictures)
		}
		pictures.Add(picture)
	}
	if message := shorten(d.typed(), longestMessage); message != "" {
		text := newGrowingText(widget.MediumImportance)
		text.set(message)
		view.Add(container.New(bubble{naturalWidth(message)}, newPanel(colorMessage, gap/2, text.view)))
	}
	return view
}

// naturalWidth is the width of a bubble that wraps nothing, or at least the column's.
func naturalWidth(text string) (width float32) {
	for line := range strings.SplitSeq(text, "\n") {
		width = max(width, fyne.MeasureText(shorten(line, 300), theme.TextSize(), fyne.TextStyle{}).Width)
	}
	return width + 2*theme.InnerPadding() + gap + 2
}

// bubble puts its content on the right, no wider than it needs or than most of the column.
type bubble struct{ width float32 }

func (b bubble) Layout(objects []fyne.CanvasObject, size fyne.Size) {
	width := min(b.width, size.Width*0.85)
	objects[0].Move(fyne.NewPos(size.Width-width, 0))
	objects[0].Resize(fyne.NewSize(width, size.Height))
}

func (bubble) MinSize(objects []fyne.CanvasObject) fyne.Size { return column{}.MinSize(objects) }

// replyView shows a reply from its first progress to its last figures.
type replyView struct {
	view     *fyne.Container
	progress *progress
	// thoughts holds the reasoning, which fold shows and hides.
	thoughts          *panel
	fold              *widget.Button
	foldable          *fyne.Container
	reasoning, answer *growingText
	answering         bool
}

// newReplyView calls reading when the user opens the reasoning.
func newReplyView(reading func()) *replyView {
	r := &replyView{progress: newProgress(), reasoning: newGrowingText(widget.LowImportance), answer: newGrowingText(widget.MediumImportance)}
	r.foldable = container.NewStack(r.reasoning.view)
	r.fold = quietButton("Thinking", theme.MenuDropDownIcon(), func() {
		if r.unfold(!r.foldable.Visible()); r.foldable.Visible() {
			reading()
		}
	})
	r.thoughts = newPanel(colorCard, gap/2, rows(0, container.NewHBox(r.fold), r.foldable))
	r.thoughts.Hide()
	r.view = rows(gap/2, r.progress.view, r.thoughts, r.answer.view)
	r.progress.show(phrase.Stage(app.Reading), 0)
	return r
}

func (r *replyView) unfold(open bool) {
	setVisible(r.foldable, open)
	if open {
		r.fold.SetIcon(theme.MenuDropDownIcon())
	} else {
		r.fold.SetIcon(theme.MenuExpandIcon())
	}
}

// show takes an event whose pieces are all that has been written.
func (r *replyView) show(sofar app.Event) {
	if sofar.Stage != app.Writing {
		r.progress.show(phrase.Stage(sofar.Stage), sofar.Fraction)
		return
	}
	if sofar.Reasoning != "" || sofar.Text != "" {
		r.progress.view.Hide()
	}
	r.reasoning.set(sofar.Reasoning)
	setVisible(r.thoughts, sofar.Reasoning != "")
	if sofar.Text != "" && !r.answering {
		r.answering = true
		r.unfold(false)
	}
	r.answer.set(sofar.Text)
}

// finish adds the copy button and the figures.
func (r *replyView) finish(written app.Event, reply app.Reply, failed bool) {
	r.progress.view.Hide()
	facts := []string{phrase.Count(max(len(reply.Tokens), written.Tokens), "token")}
	if reply.DecodeRate > 0 {
		facts = append(facts, phrase.Rate(reply.DecodeRate))
	}
	switch {
	case failed:
		facts = append(facts, "ended by an error")
	case reply.Finish == app.FinishCancelled:
		facts = append(facts, "stopped")
	case reply.Finish == app.FinishLength:
		facts = append(facts, "cut short: the context is full")
	case written.Text == "":
		facts = append(facts, "the model gave no answer")
	}
	if reply.Dropped > 0 {
		facts = append(facts, "context full: "+phrase.Count(reply.Dropped, "old message")+" left out")
	}
	copyButton := quietButton("Copy", theme.ContentCopyIcon(), nil)
	copyButton.OnTapped = func() {
		fyne.CurrentApp().Clipboard().SetContent(cmp.Or(written.Text, written.Reasoning))
		copyButton.SetIcon(theme.ConfirmIcon())
		fyne.NewAnimation(copiedTime, func(done float32) {
			if done == 1 {
				copyButton.SetIcon(theme.ContentCopyIcon())
			}
		}).Start()
	}
	r.view.Add(container.NewHBox(copyButton, container.NewCenter(caption(strings.Join(facts, " · ")))))
}
