package ui

import (
	"fmt"
	"image"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/theme"
	"fyne.io/fyne/v2/widget"
	"github.com/dustin/go-humanize"

	"arclight/app"
	"arclight/app/phrase"
	"arclight/app/store"
	"arclight/ui/kit"
	"arclight/ui/markdown"
)

const (
	chipSide    = 44
	pictureSide = 160
	// previewPixels and fullPixels are enough for a dense screen.
	previewPixels = 2 * pictureSide
	fullPixels    = 2400
	// longestShown is how many characters of a text file its full view shows.
	longestShown = 20_000
)

// attachment is a file, with what has been worked out about it in the background.
type attachment struct {
	store.Attachment
	preview image.Image
	// tokens is its cost with the present model, or 0 if that is unknown.
	tokens  int
	loading bool
}

// data may wait for the disk.
func (w *window) data(a store.Attachment) ([]byte, error) {
	if a.Data != nil {
		return a.Data, nil
	}
	return w.store.File(a.Hash)
}

// examine gets an attachment, makes its thumbnail and counts its tokens, all off Fyne's goroutine.
func (w *window) examine(a *attachment, get func() (store.Attachment, error), done func(error)) {
	a.loading = true
	model := w.assistant
	w.files.Add(func() {
		if w.ctx.Err() != nil {
			return
		}
		var found attachment
		var err error
		if found.Attachment, err = get(); err == nil {
			err = w.measure(&found, model)
		}
		w.post(func() {
			*a = found
			done(err)
		})
	})
}

func (w *window) measure(a *attachment, model assistant) error {
	data, err := w.data(a.Attachment)
	if a.Size = len(data); err != nil {
		return err
	}
	if a.Kind == store.TextFile {
		if model != nil {
			a.tokens = model.CountTokens(quote(a.Name, data))
		}
		return nil
	}
	picture := app.Picture{Name: a.Name, Data: data}
	if a.preview, err = app.Preview(picture, previewPixels); err == nil && model != nil && model.SeesPictures() {
		a.tokens, err = model.PictureTokens(picture)
	}
	return err
}

// reexamine is for an attachment that has been read already.
func (w *window) reexamine(a *attachment, done func(error)) {
	known := a.Attachment
	w.examine(a, func() (store.Attachment, error) { return known, nil }, done)
}

func (a *attachment) cost() string {
	switch {
	case a.loading:
		return "Reading…"
	case a.tokens == 0:
		return humanize.Bytes(uint64(a.Size))
	}
	return tokenCount(a.tokens)
}

func tokenCount(n int) string {
	return strings.Replace(phrase.Count(n, "token"), fmt.Sprint(n), humanize.Comma(int64(n)), 1)
}

func (a *attachment) face(side float32) fyne.CanvasObject {
	if a.preview != nil {
		return container.NewCenter(fitted(a.preview, side))
	}
	icon := theme.FileImageIcon()
	if a.Kind == store.TextFile {
		icon = theme.FileTextIcon()
	}
	return container.NewCenter(kit.Sized(28, 28, widget.NewIcon(theme.NewDisabledResource(icon))))
}

// opens puts a button under content, which shows the attachment in full.
func (w *window) opens(a *attachment, tip string, content fyne.CanvasObject) fyne.CanvasObject {
	return container.NewStack(w.newButton("", nil, tip, func() {
		if !a.loading {
			w.viewAttachment(*a)
		}
	}), content)
}

// chip shows an attachment small, with its name and cost and then the controls.
func (w *window) chip(a *attachment, controls ...fyne.CanvasObject) fyne.CanvasObject {
	name := &widget.Label{Text: kit.Shorten(a.Name, 22), SizeName: theme.SizeNameCaptionText}
	about := container.NewHBox(kit.Sized(chipSide, chipSide, a.face(chipSide)), container.NewCenter(kit.Rows(kit.Tight(), name, kit.Caption(a.cost()))))
	row := container.NewHBox(w.opens(a, "", kit.Padded(0, kit.Gap/2, about)), container.NewCenter(controls...))
	return kit.NewPanel(kit.ColorCard, 2, row)
}

// tile shows an attachment in a message.
func (w *window) tile(a *attachment) fyne.CanvasObject {
	if a.Kind == store.TextFile || a.preview == nil && !a.loading {
		return w.chip(a)
	}
	if a.preview == nil {
		return kit.NewPanel(kit.ColorCard, 0, kit.Sized(pictureSide, pictureSide*0.75, a.face(pictureSide)))
	}
	return w.opens(a, kit.Shorten(a.Name, 40)+" · "+a.cost(), kit.Padded(3, 3, a.face(pictureSide)))
}

// viewAttachment shows a picture as large as the window allows, or the start of a text.
func (w *window) viewAttachment(a attachment) {
	about, body := oneLine(a.cost()), container.NewStack()
	room := w.frame.Canvas().Size().SubtractWidthHeight(120, 180)
	w.showSheet(a.Name, room.Width, kit.Rows(0, about, kit.Sized(0, room.Height, body)))
	w.files.Add(func() {
		var full image.Image
		data, err := w.data(a.Attachment)
		if err == nil && a.Kind == store.Picture {
			full, err = app.Preview(app.Picture{Name: a.Name, Data: data}, fullPixels)
		}
		w.post(func() {
			switch {
			case err != nil:
				body.Add(paragraph(phrase.Sentence(err)))
			case a.Kind == store.TextFile:
				text, shown := markdown.New(), kit.Shorten(string(data), longestShown)
				text.SetPlain(true)
				text.SetText(shown)
				body.Add(container.NewVScroll(kit.Padded(0, kit.Gap, text)))
				if shown != string(data) {
					about.SetText(a.cost() + " · only the start is shown here, and the model gets all of it")
				}
			case full == nil:
				body.Add(paragraph("This file holds an encoded picture, which has no pixels to show."))
			default:
				picture := canvas.NewImageFromImage(full)
				picture.FillMode = canvas.ImageFillContain
				body.Add(picture)
			}
			body.Refresh()
		})
	})
}
