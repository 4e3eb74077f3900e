package ui

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/store"
	"arclight/ui/clipboard"
	"arclight/ui/kit"
)

const (
	fewestLines, mostLines = 2, 7
	// longestPaste is the most bytes that go into the field. More become an attachment.
	longestPaste = 4000
)

var errBlind = errors.New("this model reads text only; remove the pictures or change the model")

// draft is a message as the user has put it together.
type draft struct {
	text        string
	attachments []*attachment
}

func (d draft) empty() bool { return len(d.attachments) == 0 && strings.TrimSpace(d.text) == "" }

func (d draft) message() store.Message {
	m := store.Message{Role: app.RoleUser, Text: strings.TrimRightFunc(d.text, unicode.IsSpace)}
	for _, a := range d.attachments {
		m.Attachments = append(m.Attachments, a.Attachment)
	}
	return m
}

// composer is where a message is written.
type composer struct {
	w    *window
	view *fyne.Container

	attachments []*attachment
	// waiting is set when the user has sent a message that waits for its files or for the model.
	waiting bool
	// edited is the ID of the message that this one is to stand beside, or 0, and shelved what was being written before.
	edited  int64
	shelved draft

	entry                    *field
	rows                     int
	chips                    *fyne.Container
	strip                    *container.Scroll
	editing                  fyne.CanvasObject
	thinking, send, stopping *button
	gauge                    *gauge
	hint                     *widget.Label
}

func newComposer(w *window, chat *chat) *composer {
	c := &composer{w: w, chips: container.NewHBox(), hint: oneLine(""), gauge: newGauge(w)}
	keys := w.plainKeys()
	keys[fyne.KeyReturn] = c.submit
	c.entry = newTextArea("Write a message", keys, c.pasting)
	c.entry.OnChanged = func(string) {
		c.waiting = false
		c.update()
		chat.keepDraftsSoon()
	}
	c.strip = container.NewHScroll(c.chips)
	c.editing = kit.NewPanel(kit.ColorMessage, 0, container.NewBorder(nil, nil, nil,
		w.newButton("Cancel", nil, "Esc", c.stopEditing), oneLine("Editing a message. Sending it starts a new branch.")))
	c.thinking = w.newButton("", boltIcon, "How much the model thinks before it answers", chat.chooseThinking)
	c.send = w.newButton("Send", theme.MoveUpIcon(), "Enter sends, and Shift+Enter starts a new line", c.submit)
	c.send.Importance = widget.HighImportance
	c.stopping = w.newButton("Stop", theme.MediaStopIcon(), "Esc", func() {
		chat.stop()
		w.focus()
	})
	c.stopping.Importance = widget.MediumImportance
	attach := w.newButton("Attach", theme.ContentAddIcon(), "Attach a picture or a text file (Ctrl+O)", c.browse)
	tools := container.NewBorder(nil, nil, container.NewHBox(attach, c.thinking),
		container.NewHBox(c.gauge.view, kit.Sized(84, 0, container.NewStack(c.send, c.stopping))), kit.Rows(0, kit.Space(0, 1), c.hint))
	c.view = kit.Rows(kit.Gap*0.75, c.editing, c.strip, c.entry, tools)
	c.strip.Hide()
	return c
}

func (c *composer) draft() draft { return draft{c.entry.Text, c.attachments} }

// update makes the controls fit the state of the chat.
func (c *composer) update() {
	chat := c.w.chat
	if rows := min(max(lines(c.entry.Text), fewestLines), mostLines); rows != c.rows {
		c.rows = rows
		c.entry.SetMinRowsVisible(rows)
	}
	kit.SetVisible(c.editing, c.edited != 0)
	kit.SetVisible(c.send, chat.turn == nil)
	kit.SetVisible(c.stopping, chat.turn != nil)
	kit.SetEnabled(c.send, !c.draft().empty())
	text := chat.thinkingText()
	if kit.SetVisible(c.thinking, text != ""); text != c.thinking.Text {
		c.thinking.SetText(text)
	}
	hint := ""
	if c.waiting && c.w.assistant == nil {
		hint = "Sends when the model is ready"
	}
	kit.SetText(c.hint, hint)
	c.updateGauge()
}

func (c *composer) updateGauge() {
	model := c.w.assistant
	// A server may not tell the size of its context.
	if kit.SetVisible(c.gauge.view, model != nil && model.Context() > 0); !c.gauge.view.Visible() {
		return
	}
	used := c.w.chat.tokens(c.edited) + model.CountTokens(c.entry.Text)
	for _, a := range c.attachments {
		used += a.tokens
	}
	c.gauge.show(used, model.Context())
}

// submit sends the message, as soon as its files have been read and the model has loaded.
func (c *composer) submit() {
	w, d := c.w, c.draft()
	w.focus()
	reading := slices.ContainsFunc(d.attachments, func(a *attachment) bool { return a.loading })
	c.waiting = false
	switch {
	case d.empty() || w.chat.turn != nil:
	case reading || w.assistant == nil && w.opening() || w.chat.loading:
		c.waiting = true
	case !w.chat.hasModel():
	case !w.assistant.SeesPictures() && hasPictures(d.message()):
		w.complain(errBlind)
	default:
		edited := c.edited
		c.edited = 0
		c.set(c.shelved)
		c.shelved = draft{}
		w.chat.send(d, edited)
	}
	c.update()
}

// resume sends a message that was waiting.
func (c *composer) resume() {
	if c.waiting {
		c.submit()
	}
}

func hasPictures(m store.Message) bool {
	return slices.ContainsFunc(m.Attachments, func(a store.Attachment) bool { return a.Kind == store.Picture })
}

func (c *composer) set(d draft) {
	c.waiting = false
	c.entry.replace(d.text)
	c.setAttachments(d.attachments)
}

// restore puts a draft back, ahead of anything written since.
func (c *composer) restore(d draft) {
	if d.text != "" && c.entry.Text != "" {
		d.text += "\n"
	}
	c.set(draft{d.text + c.entry.Text, slices.Concat(d.attachments, c.attachments)})
}

// edit takes a copy of a message, to be changed and sent as a new branch.
func (c *composer) edit(m store.Message) {
	c.stopEditing()
	c.edited, c.shelved = m.ID, c.draft()
	d := draft{text: m.Text}
	for _, saved := range m.Attachments {
		d.attachments = append(d.attachments, &attachment{Attachment: saved})
	}
	c.set(d)
	c.recount()
	c.w.focus()
}

func (c *composer) stopEditing() {
	if c.edited != 0 {
		c.edited = 0
		c.set(c.shelved)
		c.shelved = draft{}
		c.w.focus()
	}
}

// recount works out the attachments' costs again, for another model or other settings.
func (c *composer) recount() {
	for _, a := range c.attachments {
		if !a.loading {
			c.w.reexamine(a, func(err error) { c.examined(a, err) })
		}
	}
	c.setAttachments(c.attachments)
}

func (c *composer) browse() {
	kit.ChooseFile(c.w.frame, nil, func(path string) { c.attachFiles(path) }, c.w.complain)
}

func (c *composer) attachFiles(paths ...string) {
	for _, path := range paths {
		c.attach(filepath.Base(path), func() (store.Attachment, error) { return readAttachment(path) })
	}
}

func (c *composer) attachData(kind store.Kind, name string, data []byte) {
	c.attach(name, func() (store.Attachment, error) { return store.Attachment{Kind: kind, Name: name, Data: data}, nil })
}

// attach shows an attachment at once, and reads and checks it in the background.
func (c *composer) attach(name string, read func() (store.Attachment, error)) {
	a, model := &attachment{Attachment: store.Attachment{Kind: store.TextFile, Name: name}}, c.w.assistant
	c.w.chat.notice.Clear()
	c.w.examine(a, read, func(err error) {
		switch now := c.w.assistant; {
		case err == nil && a.Kind == store.Picture && now != nil && !now.SeesPictures():
			c.examined(a, fmt.Errorf("%s reads text only; change the model to ask about pictures", now.Name()))
		case err == nil && now != model:
			c.w.reexamine(a, func(err error) { c.examined(a, err) })
		default:
			c.examined(a, err)
		}
	})
	c.setAttachments(append(c.attachments, a))
	c.w.focus()
}

func (c *composer) examined(a *attachment, err error) {
	if err != nil {
		c.w.chat.forget(a)
		c.remove(a)
		c.w.complain(err)
		return
	}
	c.setAttachments(c.attachments)
	c.resume()
}

// pasting turns pictures, files and long texts into attachments.
func (c *composer) pasting(text string) bool {
	switch {
	case len(text) > longestText:
		c.w.complain(textTooLong("the pasted text"))
	case len(text) > longestPaste:
		c.attachData(store.TextFile, pastedName, []byte(strings.ToValidUTF8(text, "\uFFFD")))
	case text == "" || looksLikePath(firstLine(text)):
		c.w.files.Add(func() {
			content, err := c.w.readClipboard()
			c.w.post(func() { c.pasted(text, content, err) })
		})
	default:
		return false
	}
	return true
}

// looksLikePath tells the text that file managers copy beside the files themselves.
func looksLikePath(line string) bool {
	return filepath.IsAbs(line) || strings.HasPrefix(line, "file://")
}

func (c *composer) pasted(text string, content clipboard.Content, err error) {
	switch {
	case len(content.Paths) > 0:
		c.attachFiles(content.Paths...)
	case len(content.Picture) > 0:
		c.attachData(store.Picture, "Pasted picture", content.Picture)
	case text != "":
		c.entry.insert(text)
	case err != nil:
		c.w.complain(fmt.Errorf("cannot paste: %w", err))
	}
}

func (c *composer) remove(a *attachment) {
	// The message is no longer the one that the user meant to send.
	c.waiting = false
	c.shelved.attachments = without(c.shelved.attachments, a)
	c.setAttachments(without(c.attachments, a))
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == one })
}

func (c *composer) setAttachments(attachments []*attachment) {
	c.attachments = attachments
	c.chips.RemoveAll()
	for _, a := range attachments {
		c.chips.Add(c.w.chip(a, c.w.newButton("", theme.CancelIcon(), "Remove", func() {
			c.remove(a)
			c.w.focus()
		})))
	}
	kit.SetVisible(c.strip, len(attachments) > 0)
	c.strip.Refresh()
	c.update()
	c.w.chat.keepDraftsSoon()
}
