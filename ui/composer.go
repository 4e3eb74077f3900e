package ui

import (
	"errors"
	"image"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"
	"github.com/dustin/go-humanize"

	"arclight/app"
)

const (
	chipSide = 48
	// previewPixels is enough for a picture in the transcript on a dense screen.
	previewPixels = 2 * pictureSide
)

var pictureExtensions = []string{".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".sve1"}

// attachment is a picture, or a pasted text too long for the entry.
type attachment struct {
	name    string
	picture app.Picture
	preview image.Image
	pasted  string
	// loading is set while the file is being read.
	loading bool
}

// chip shows the attachment small, with its name and then the controls.
func (a *attachment) chip(controls ...fyne.CanvasObject) fyne.CanvasObject {
	face := padded(gap, gap, widget.NewIcon(theme.FileImageIcon()))
	if a.pasted != "" {
		face = padded(gap, gap, widget.NewIcon(theme.FileTextIcon()))
	} else if a.preview != nil {
		face = container.NewStack(thumbnail(a.preview, chipSide))
	}
	return container.NewCenter(newPanel(colorCard, gap/2, container.NewHBox(
		container.NewGridWrap(fyne.NewSquareSize(chipSide), face),
		container.NewCenter(caption(shorten(a.name, 24))),
		container.NewCenter(controls...),
	)))
}

// draft is a message as the user put it together.
type draft struct {
	text        string
	attachments []*attachment
}

func (d draft) typed() string { return strings.TrimRightFunc(d.text, unicode.IsSpace) }

func (d draft) message() app.Message {
	m := app.Message{Role: app.RoleUser}
	var parts []string
	for _, a := range d.attachments {
		if a.pasted != "" {
			parts = append(parts, a.pasted)
		} else {
			m.Pictures = append(m.Pictures, a.picture)
		}
	}
	if d.typed() != "" {
		parts = append(parts, d.typed())
	}
	m.Text = strings.Join(parts, "\n\n")
	return m
}

// composer is where a message is written.
type composer struct {
	chat *chat
	view *fyne.Container

	attachments []*attachment
	reader      queue
	// waiting is set when the user has sent a message whose pictures are still being read.
	waiting bool

	entry                        *messageEntry
	chips                        *fyne.Container
	strip                        *container.Scroll
	attachButton, send, stopping *widget.Button
	hint                         *widget.Label
}

func newComposer(chat *chat) *composer {
	c := &composer{chat: chat, chips: container.NewHBox(), hint: caption("")}
	c.entry = newMessageEntry(c)
	c.strip = container.NewHScroll(c.chips)
	c.strip.Hide()
	c.attachButton = widget.NewButtonWithIcon("Attach", theme.MediaPhotoIcon(), c.browse)
	c.send = &widget.Button{Text: "Send", Icon: theme.MailSendIcon(), Importance: widget.HighImportance, OnTapped: c.submit}
	c.stopping = widget.NewButtonWithIcon("Stop", theme.MediaStopIcon(), func() {
		chat.stop()
		c.focus()
	})
	c.hint.Truncation = fyne.TextTruncateEllipsis
	c.view = rows(gap, c.strip, c.entry, container.NewBorder(nil, nil, c.attachButton, container.NewStack(c.send, c.stopping), c.hint))
	return c
}

func (c *composer) focus() {
	if c.chat.view.Visible() {
		c.chat.w.frame.Canvas().Focus(c.entry)
	}
}

func (c *composer) draft() draft { return draft{c.entry.Text, c.attachments} }

func (c *composer) empty() bool {
	return len(c.attachments) == 0 && strings.TrimSpace(c.entry.Text) == ""
}

func (c *composer) takesPictures() bool {
	return c.chat.assistant == nil || c.chat.assistant.SeesPictures()
}

// update makes the controls fit the state of the chat.
func (c *composer) update() {
	replying := c.chat.turn != nil
	setVisible(c.send, !replying)
	setVisible(c.stopping, replying)
	setEnabled(c.send, !c.empty())
	setEnabled(c.attachButton, c.takesPictures())
	switch {
	case !c.takesPictures():
		c.hint.SetText("This model reads text only, so pictures cannot be attached.")
	case replying:
		c.hint.SetText("Esc stops the reply.")
	default:
		c.hint.SetText("Enter sends. Shift+Enter starts a new line.")
	}
}

// submit sends the message, as soon as its pictures have been read.
func (c *composer) submit() {
	c.focus()
	c.waiting = slices.ContainsFunc(c.attachments, func(a *attachment) bool { return a.loading })
	if !c.waiting && !c.empty() {
		c.chat.send()
	}
}

// take empties the composer.
func (c *composer) take() draft {
	d := c.draft()
	c.entry.SetText("")
	c.setAttachments(nil)
	return d
}

// restore puts a draft back, ahead of anything written since.
func (c *composer) restore(d draft) {
	if d.text != "" && c.entry.Text != "" {
		d.text += "\n"
	}
	c.entry.SetText(d.text + c.entry.Text)
	c.entry.moveToEnd()
	c.setAttachments(slices.Concat(d.attachments, c.attachments))
}

func (c *composer) browse() {
	if c.takesPictures() {
		c.chat.w.chooseFile(pictureExtensions, func(path string) { c.attach(path) })
	}
}

// attach adds pictures in order. Each shows at once, and is read and checked in the background.
func (c *composer) attach(paths ...string) {
	w := c.chat.w
	if len(paths) == 0 {
		return
	}
	if !c.takesPictures() && c.chat.view.Visible() {
		w.complain(errors.New("this model reads text only; change the model to ask about pictures"))
		return
	}
	c.chat.notice.clear()
	if !c.chat.view.Visible() {
		w.picker.notice.inform("Choose a model, and what you dropped will be waiting in the chat.")
	}
	for _, path := range paths {
		a := &attachment{name: filepath.Base(path), loading: true}
		c.attachments = append(c.attachments, a)
		c.reader.add(func() {
			var preview image.Image
			picture, err := app.ReadPicture(path)
			if err == nil {
				preview, err = app.Preview(picture, previewPixels)
			}
			w.post(func() {
				a.picture, a.preview, a.loading = picture, preview, false
				c.attached(a, err)
			})
		})
	}
	c.setAttachments(c.attachments)
	c.focus()
}

func (c *composer) attached(a *attachment, err error) {
	switch {
	case !slices.Contains(c.attachments, a):
	case err != nil:
		c.remove(a)
		c.chat.w.complain(err)
	default:
		c.setAttachments(c.attachments)
		if c.waiting {
			c.submit()
		}
	}
}

func (c *composer) attachText(text string) {
	c.setAttachments(append(c.attachments, &attachment{name: "Pasted text, " + humanize.Bytes(uint64(len(text))), pasted: text}))
}

func (c *composer) remove(a *attachment) {
	// The message is no longer the one that the user meant to send.
	c.waiting = false
	c.setAttachments(slices.DeleteFunc(c.attachments, func(other *attachment) bool { return other == a }))
	c.focus()
}

func (c *composer) setAttachments(attachments []*attachment) {
	c.attachments = attachments
	c.chips.RemoveAll()
	for _, a := range attachments {
		c.chips.Add(a.chip(quietButton("", theme.CancelIcon(), func() { c.remove(a) })))
	}
	setVisible(c.strip, len(attachments) > 0)
	c.strip.Refresh()
	c.update()
}
