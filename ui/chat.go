package ui

import (
	"context"
	"errors"
	"slices"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/layout"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/phrase"
)

const noRate = "– tok/s"

// chat is the screen with the conversation.
type chat struct {
	w    *window
	view *fyne.Container
	// assistant is nil while no model is loaded.
	assistant assistant
	history   []app.Message
	// turn is the reply under way, or nil.
	turn *turn

	model, device, meter *widget.Label
	transcript           *transcript
	notice               *notice
	composer             *composer
}

// turn is one message and the reply to it.
type turn struct {
	draft  draft
	reply  *replyView
	cancel context.CancelFunc
}

func newChat(w *window) *chat {
	c := &chat{w: w, transcript: newTranscript(), notice: newNotice(), device: caption("")}
	c.composer = newComposer(c)
	c.model = &widget.Label{TextStyle: fyne.TextStyle{Bold: true}, Truncation: fyne.TextTruncateEllipsis}
	c.device.Truncation = fyne.TextTruncateEllipsis
	c.meter = &widget.Label{
		Text: noRate, Alignment: fyne.TextAlignTrailing, Importance: widget.HighImportance,
		SizeName: theme.SizeNameSubHeadingText, TextStyle: fyne.TextStyle{Bold: true},
	}
	// Room for the widest figure, so that the header is not laid out again as it changes.
	meter := container.NewStack(space(fyne.NewSize(140, 0)), c.meter)
	tools := container.NewCenter(container.NewHBox(meter,
		quietButton("Change model", theme.StorageIcon(), w.showPicker),
		quietButton("New chat", theme.ContentAddIcon(), c.clear),
	))
	header := container.NewBorder(nil, nil, container.NewCenter(logo(32)), tools, rows(tight(), c.model, c.device))
	footer := container.New(column{}, container.New(layout.NewCustomPaddedLayout(gap, margin, 0, 0), rows(gap, c.notice.view, c.composer.view)))
	c.view = container.NewBorder(rows(0, padded(0, margin, header), widget.NewSeparator()), footer, nil, nil, c.transcript.view)
	return c
}

// setAssistant changes the model and keeps the conversation.
func (c *chat) setAssistant(a assistant) {
	c.stop()
	c.assistant = a
	if a == nil {
		return
	}
	c.model.SetText(a.Name())
	c.device.SetText(a.DeviceName())
	c.meter.SetText(noRate)
	c.transcript.invite(a.SeesPictures())
	c.composer.update()
	c.notice.clear()
	if !a.SeesPictures() && slices.ContainsFunc(c.history, func(m app.Message) bool { return len(m.Pictures) > 0 }) {
		c.notice.inform("This model reads text only, so it will not see the pictures earlier in this chat.")
	}
}

// clear starts a new conversation. What is being typed stays.
func (c *chat) clear() {
	c.stop()
	c.history, c.turn = nil, nil
	c.transcript.clear()
	c.notice.clear()
	c.meter.SetText(noRate)
	c.composer.update()
	c.composer.focus()
}

func (c *chat) stop() {
	if c.turn != nil {
		c.turn.cancel()
	}
}

func (c *chat) request(d draft) app.Request {
	messages := append(slices.Clone(c.history), d.message())
	if !c.assistant.SeesPictures() {
		for i := range messages {
			messages[i].Pictures = nil
		}
	}
	return app.Request{Messages: messages}
}

// send asks for a reply to what the composer holds.
func (c *chat) send() {
	if c.turn != nil || c.assistant == nil {
		return
	}
	if !c.assistant.SeesPictures() && len(c.composer.draft().message().Pictures) > 0 {
		c.notice.showError(errors.New("this model reads text only; remove the pictures or change the model"))
		return
	}
	ctx, cancel := context.WithCancel(c.w.ctx)
	t := &turn{draft: c.composer.take(), reply: newReplyView(c.transcript.hold), cancel: cancel}
	c.turn = t
	c.notice.clear()
	c.meter.SetText(noRate)
	c.transcript.add(newMessageView(t.draft), t.reply.view)
	c.composer.update()

	model, request, frames := c.assistant, c.request(t.draft), newPacer(c.w.post)
	c.w.engine.add(func() {
		defer cancel()
		// sofar is an event whose pieces are all that has been written.
		var sofar app.Event
		var text, reasoning strings.Builder
		reply, err := model.Reply(ctx, request, func(e app.Event) {
			text.WriteString(e.Text)
			reasoning.WriteString(e.Reasoning)
			e.Text, e.Reasoning = text.String(), reasoning.String()
			sofar = e
			frames.update(func() { c.advance(t, e) })
		})
		c.w.post(func() {
			c.advance(t, sofar)
			c.finish(t, sofar, reply, err)
		})
	})
}

func (c *chat) advance(t *turn, sofar app.Event) {
	if c.turn != t {
		return
	}
	t.reply.show(sofar)
	c.showRate(sofar.TokensPerSecond)
}

func (c *chat) showRate(tokensPerSecond float64) {
	if tokensPerSecond > 0 {
		c.meter.SetText(phrase.Rate(tokensPerSecond))
	}
}

func (c *chat) finish(t *turn, written app.Event, reply app.Reply, err error) {
	if c.turn != t {
		return
	}
	c.turn = nil
	if written.Text == "" && written.Reasoning == "" && (err != nil || reply.Finish == app.FinishCancelled) {
		// Nothing came of the message, so it goes back to be changed or sent again.
		c.transcript.removeLast()
		c.composer.restore(t.draft)
	} else {
		c.history = append(c.history, t.draft.message(), app.Message{Role: app.RoleAssistant, Text: written.Text, Reasoning: written.Reasoning})
		t.reply.finish(written, reply, err != nil)
		c.showRate(reply.DecodeRate)
	}
	if err != nil {
		c.notice.showError(err)
	}
	c.composer.update()
}
