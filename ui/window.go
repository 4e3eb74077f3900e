// Package ui is the window. Widgets are touched only on Fyne's goroutine; slow work goes through a queue and
// posts its results back.
package ui

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/dialog"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/storage"
	"github.com/dustin/go-humanize"

	"arclight/app"
	"arclight/app/library/quantised"
	"arclight/app/phrase"
)

var (
	startSize    = fyne.NewSize(980, 700)
	smallestSize = fyne.NewSize(760, 560)
)

// assistant is what the window needs of an app.Assistant.
type assistant interface {
	Name() string
	DeviceName() string
	SeesPictures() bool
	Reply(ctx context.Context, r app.Request, notify func(app.Event)) (app.Reply, error)
	Close()
}

type loader func(ctx context.Context, path string, settings app.Settings, notify func(app.Event)) (assistant, error)

// window joins the two screens and owns the model.
type window struct {
	// ctx ends when the window closes.
	ctx      context.Context
	frame    fyne.Window
	settings app.Settings
	load     loader
	// post runs a function on Fyne's goroutine, unless the window has closed.
	post func(func())

	// engine runs all that touches the model, so a model is never closed under a reply.
	// loaded belongs to that queue's jobs.
	engine queue
	loaded assistant
	// files runs downloads, which must not hold up a reply.
	files queue

	picker *picker
	chat   *chat
	// cancelOpening is nil unless a model is being fetched or loaded.
	cancelOpening context.CancelFunc
}

func newWindow(ctx context.Context, frame fyne.Window, settings app.Settings, load loader, do func(func())) *window {
	w := &window{ctx: ctx, frame: frame, settings: settings, load: load}
	w.post = func(f func()) {
		if ctx.Err() == nil {
			do(f)
		}
	}
	w.picker = newPicker(w)
	w.chat = newChat(w)
	frame.SetContent(container.NewStack(space(smallestSize), w.picker.view, w.chat.view))
	frame.SetPadded(false)
	frame.Resize(startSize)
	frame.SetOnDropped(func(_ fyne.Position, items []fyne.URI) { w.dropped(items) })
	frame.Canvas().SetOnTypedKey(func(key *fyne.KeyEvent) {
		if key.Name == fyne.KeyEscape {
			w.chat.stop()
		}
	})
	// A click on a button takes the focus away; typing brings it back.
	frame.Canvas().SetOnTypedRune(func(r rune) {
		if w.chatting() {
			w.chat.composer.focus()
			w.chat.composer.entry.TypedRune(r)
		}
	})
	for _, key := range []fyne.KeyName{fyne.KeyN, fyne.KeyO} {
		frame.Canvas().AddShortcut(&desktop.CustomShortcut{KeyName: key, Modifier: fyne.KeyModifierShortcutDefault}, w.shortcut)
	}
	w.showPicker()
	return w
}

// close waits for the work to stop, which it does once ctx has ended, and releases the model.
func (w *window) close() {
	w.files.wait()
	w.engine.add(w.unload)
	w.engine.wait()
}

func (w *window) unload() {
	if w.loaded != nil {
		w.loaded.Close()
		w.loaded = nil
	}
}

func (w *window) showPicker() {
	w.chat.view.Hide()
	w.frame.Canvas().Unfocus()
	w.picker.update()
	w.picker.view.Show()
}

func (w *window) showChat() {
	w.picker.view.Hide()
	w.picker.notice.clear()
	w.chat.view.Show()
	w.chat.composer.focus()
}

// chatting reports whether the chat is in view, with no dialog over it.
func (w *window) chatting() bool {
	return w.chat.view.Visible() && w.frame.Canvas().Overlays().Top() == nil
}

func (w *window) shortcut(s fyne.Shortcut) {
	keys, custom := s.(*desktop.CustomShortcut)
	if !custom || keys.Modifier != fyne.KeyModifierShortcutDefault || !w.chatting() {
		return
	}
	switch keys.KeyName {
	case fyne.KeyN:
		w.chat.clear()
	case fyne.KeyO:
		w.chat.composer.browse()
	}
}

// dropped opens a model and attaches anything else, on either screen.
func (w *window) dropped(items []fyne.URI) {
	var models, others []string
	for _, item := range items {
		if path := filepath.FromSlash(item.Path()); isModel(path) {
			models = append(models, path)
		} else {
			others = append(others, path)
		}
	}
	w.chat.composer.attach(others...)
	if len(models) > 0 {
		// A projector that came along is found beside its model.
		isText := func(path string) bool { return !strings.Contains(strings.ToLower(filepath.Base(path)), "mmproj") }
		w.open(models[max(slices.IndexFunc(models, isText), 0)])
	}
}

func isModel(path string) bool {
	_, err := os.Stat(filepath.Join(path, "config.json"))
	return err == nil || slices.Contains([]string{".gguf", ".safetensors"}, strings.ToLower(filepath.Ext(path)))
}

// complain shows an error on the screen that is in view.
func (w *window) complain(err error) {
	if w.chat.view.Visible() {
		w.chat.notice.showError(err)
	} else {
		w.picker.notice.showError(err)
	}
}

// open fetches and loads the named model, in place of any that is still on its way.
// The present model stays usable until the new one's files are there.
func (w *window) open(name string) {
	w.stopOpening()
	ctx, cancel := context.WithCancel(w.ctx)
	w.cancelOpening = cancel
	w.picker.notice.clear()
	w.showPicker()
	title := modelTitle(name)
	w.picker.progress.show("Opening "+title, 0)

	// post drops what comes from an attempt that was cancelled.
	post := func(f func()) {
		w.post(func() {
			if ctx.Err() == nil {
				f()
			}
		})
	}
	frames := newPacer(post)
	report := func(text string, fraction float64) {
		frames.update(func() { w.picker.progress.show(text, fraction) })
	}
	fail := func(err error) {
		post(func() {
			w.stopOpening()
			w.picker.failed(name, err)
		})
	}
	w.files.add(func() {
		model, err := quantised.Resolve(ctx, name, func(done, total int64) {
			report("Downloading "+title+": "+humanize.Bytes(uint64(done))+" of "+humanize.Bytes(uint64(total)), float64(done)/float64(max(total, 1)))
		}, func(fraction float64) { report("Quantising "+title, fraction) })
		if err != nil {
			fail(err)
			return
		}
		post(func() {
			settings := w.settings
			settings.Projector = cmp.Or(settings.Projector, model.Projector)
			// Two models may not fit in memory together.
			w.chat.setAssistant(nil)
			w.picker.update()
			w.engine.add(func() {
				w.unload()
				loaded, err := w.load(ctx, model.Path, settings, func(e app.Event) { report(phrase.Stage(e.Stage), e.Fraction) })
				if err != nil {
					fail(err)
					return
				}
				w.loaded = loaded
				post(func() { w.opened(loaded) })
			})
		})
	})
}

func (w *window) opened(a assistant) {
	w.stopOpening()
	// --mmproj is for the first model; it would not fit the next.
	w.settings.Projector = ""
	w.chat.setAssistant(a)
	w.showChat()
}

func (w *window) stopOpening() {
	if w.cancelOpening != nil {
		w.cancelOpening()
		w.cancelOpening = nil
	}
	w.picker.update()
}

// chooseFile asks for a file with one of the extensions.
func (w *window) chooseFile(extensions []string, chosen func(path string)) {
	d := dialog.NewFileOpen(func(file fyne.URIReadCloser, err error) {
		if err != nil {
			w.complain(errors.Join(err, errors.New("choose a file that you may read")))
		} else if file != nil {
			_ = file.Close()
			chosen(filepath.FromSlash(file.URI().Path()))
		}
	}, w.frame)
	d.SetFilter(storage.NewExtensionFileFilter(extensions))
	w.showDialog(d)
}

func (w *window) chooseFolder(chosen func(path string)) {
	w.showDialog(dialog.NewFolderOpen(func(folder fyne.ListableURI, err error) {
		if err != nil {
			w.complain(errors.Join(err, errors.New("choose a folder that you may read")))
		} else if folder != nil {
			chosen(filepath.FromSlash(folder.Path()))
		}
	}, w.frame))
}

func (w *window) showDialog(d *dialog.FileDialog) {
	// The grid cuts long names short, and model names differ at their ends.
	d.SetView(dialog.ListView)
	d.Show()
	d.Resize(w.frame.Canvas().Size().SubtractWidthHeight(120, 100))
}
