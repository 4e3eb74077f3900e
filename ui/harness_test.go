package ui

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/storage"
	"fyne.io/fyne/v2/test"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/config"
	"arclight/app/library"
	"arclight/app/store"
	"arclight/internal/testmodels"
	"arclight/ui/clipboard"
	"arclight/ui/kit"
	"arclight/ui/markdown"
)

// puppet is a model whose replies the test writes, step by step.
type puppet struct {
	name     string
	settings app.Settings
	requests chan app.Request
	// steps carries an app.Event to send, or the error or app.Reply to end with.
	steps            chan any
	replying, closed atomic.Bool
	misused          func(...any)
}

func (p *puppet) Name() string                           { return p.name }
func (p *puppet) Device() app.Device                     { return app.Device{Name: "Test device", GPU: true} }
func (p *puppet) SeesPictures() bool                     { return !strings.Contains(p.name, "text") }
func (p *puppet) Context() int                           { return 4096 }
func (p *puppet) Settings() app.Settings                 { return p.settings }
func (p *puppet) CountTokens(text string) int            { return len(strings.Fields(text)) }
func (p *puppet) PictureTokens(app.Picture) (int, error) { return 64, nil }

func (p *puppet) CountPrompt(app.Request) (int, error) { return 0, nil }

func (p *puppet) Thinking() app.Thinking {
	return app.Thinking{Switchable: true, Default: true, Efforts: []string{"low", "high"}, DefaultEffort: "high"}
}

func (p *puppet) Close() {
	if p.closed.Swap(true) || p.replying.Load() {
		p.misused("closed twice, or under a reply")
	}
}

func (p *puppet) Reply(ctx context.Context, r app.Request, notify func(app.Event)) (app.Reply, error) {
	if p.replying.Swap(true) || p.closed.Load() {
		p.misused("asked during another reply, or after closing")
	}
	defer p.replying.Store(false)
	p.requests <- r
	for {
		select {
		case <-ctx.Done():
			return app.Reply{Finish: app.FinishCancelled}, nil
		case step := <-p.steps:
			switch step := step.(type) {
			case app.Event:
				notify(step)
			case app.Reply:
				return step, nil
			case error:
				return app.Reply{}, step
			}
		}
	}
}

// harness is a headless window. The test's goroutine stands for Fyne's, and runs what is posted while it waits.
type harness struct {
	*window
	t      testing.TB
	dir    string
	posted chan func()
	// gate holds up the loading of a model whose name says that it is slow.
	gate   chan struct{}
	copied clipboard.Content
	quit   func()
}

func newHarness(t testing.TB) *harness {
	test.NewTempApp(t).Settings().SetTheme(kit.Theme{})
	return openHarness(t, t.TempDir())
}

// openHarness starts a window on the chats and settings in dir.
func openHarness(t testing.TB, dir string) *harness {
	h := &harness{t: t, dir: dir, posted: make(chan func(), 1000), gate: make(chan struct{})}
	chats, err := store.Open(dir)
	h.must(err)
	settings, err := config.Open(dir)
	h.must(err)
	flags := func(s app.Settings) app.Settings {
		s.Projector = "given"
		return s
	}
	ctx, cancel := context.WithCancel(context.Background())
	h.window = newWindow(ctx, test.NewTempWindow(t, nil), surroundings{
		chats, settings, flags, h.loadPuppet, func() (clipboard.Content, error) { return h.copied, nil }, func(f func()) { h.posted <- f },
	})
	h.frame.Resize(smallestSize)
	h.sidebar.reload()
	h.quit = func() {
		if ctx.Err() == nil {
			cancel()
			h.close()
			h.must(chats.Close())
		}
	}
	t.Cleanup(h.quit)
	return h
}

func (h *harness) loadPuppet(ctx context.Context, path string, s app.Settings, _ func(app.Event)) (assistant, error) {
	if path == "slow" {
		select {
		case <-h.gate:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if path == "broken" || s.MaxContext > 4096 {
		return nil, errors.New("the model does not fit")
	}
	return &puppet{name: path, settings: s, requests: make(chan app.Request, 10), steps: make(chan any), misused: h.t.Error}, nil
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) until(what string, done func() bool) {
	h.t.Helper()
	for deadline := time.After(20 * time.Second); !done(); {
		select {
		case f := <-h.posted:
			f()
		case <-time.After(5 * time.Millisecond):
		case <-deadline:
			h.t.Fatalf("gave up waiting for %s; the window shows %q", what, h.text())
		}
	}
}

// everything returns the objects in view, and if deep also the parts of labels, buttons and texts.
func everything(object fyne.CanvasObject, deep bool) (all []fyne.CanvasObject) {
	if object == nil || !object.Visible() {
		return nil
	}
	var children []fyne.CanvasObject
	switch o := object.(type) {
	case *fyne.Container:
		children = o.Objects
	case *widget.Label, *widget.Button, *kit.Button, *button, *field, *markdown.View:
		if deep {
			children = test.WidgetRenderer(o.(fyne.Widget)).Objects()
		}
	case fyne.Widget:
		children = test.WidgetRenderer(o).Objects()
	}
	all = append(all, object)
	for _, child := range children {
		all = append(all, everything(child, deep)...)
	}
	return all
}

func (h *harness) objects() []fyne.CanvasObject {
	return slices.Concat(everything(h.frame.Content(), false), everything(h.frame.Canvas().Overlays().Top(), false))
}

func (h *harness) text() string {
	var lines []string
	for _, object := range h.objects() {
		switch o := object.(type) {
		case *widget.Label:
			lines = append(lines, o.Text)
		case *button:
			lines = append(lines, o.Text)
		case *markdown.View:
			lines = append(lines, kit.Shorten(o.Text(), 1000))
		}
	}
	return strings.Join(lines, "\n")
}

func (h *harness) see(text string) {
	h.t.Helper()
	h.until(text, func() bool { return strings.Contains(h.text(), text) })
}

func (h *harness) gone(text string) {
	h.t.Helper()
	h.until("the end of "+text, func() bool { return !strings.Contains(h.text(), text) })
}

// tap presses the last button in view whose text or explanation begins so.
func (h *harness) tap(text string) {
	h.t.Helper()
	var found fyne.Tappable
	h.until("the button "+text, func() bool {
		for _, object := range h.objects() {
			if b, ok := object.(*button); ok && (strings.HasPrefix(b.Text, text) || strings.HasPrefix(b.tip, text)) {
				found = b
			} else if b, ok := object.(*kit.Button); ok && b.Text == text {
				found = b
			}
		}
		return found != nil
	})
	test.Tap(found)
}

// pick chooses from the open menu by the keyboard.
func (h *harness) pick(place int) {
	for range place {
		h.press(fyne.KeyDown)
	}
	h.press(fyne.KeyReturn)
}

func (h *harness) press(key fyne.KeyName) {
	h.frame.Canvas().Focused().TypedKey(&fyne.KeyEvent{Name: key})
}

func (h *harness) write(text string) { test.Type(h.frame.Canvas().Focused(), text) }

func (h *harness) command(keys string) {
	all := h.commands()
	h.menu().Items[slices.IndexFunc(all, func(c command) bool { return c.keys == keys })].Action()
}

func (h *harness) paste(text string) {
	fyne.CurrentApp().Clipboard().SetContent(text)
	h.frame.Canvas().Focused().(fyne.Shortcutable).TypedShortcut(&fyne.ShortcutPaste{Clipboard: fyne.CurrentApp().Clipboard()})
}

func (h *harness) file(name string, content []byte) string {
	path := filepath.Join(h.dir, name)
	h.must(os.WriteFile(path, content, 0o666))
	return path
}

func (h *harness) drop(name string, content []byte) {
	h.dropped([]fyne.URI{storage.NewFileURI(h.file(name, content))})
}

func picture() []byte { return testmodels.Data("shapes-wide.png") }

func (h *harness) use(name string) *puppet {
	h.t.Helper()
	h.Load(name, library.Model{Path: name})
	h.until(name, func() bool { return h.assistant != nil })
	h.focus()
	return h.assistant.(*puppet)
}

// asked returns the model's next request.
func (h *harness) asked() app.Request {
	h.t.Helper()
	h.until("a request", func() bool {
		return h.assistant != nil && len(h.assistant.(*puppet).requests) > 0 && h.chat.turn != nil && h.chat.turn.reply != 0
	})
	return <-h.assistant.(*puppet).requests
}

// say types a message, sends it, and returns what the model is asked.
func (h *harness) say(text string) []app.Message {
	h.t.Helper()
	h.focus()
	h.write(text)
	h.press(fyne.KeyReturn)
	return h.asked().Messages
}

func writes(text string) app.Event { return app.Event{Stage: app.Writing, Text: text, Tokens: 1} }

// answer has the model give a whole reply.
func (h *harness) answer(text string) {
	h.t.Helper()
	model := h.assistant.(*puppet)
	model.steps <- writes(text)
	model.steps <- app.Reply{Finish: app.FinishStop}
	h.idle()
}

func (h *harness) idle() {
	h.t.Helper()
	h.until("the reply's end", func() bool { return h.chat.turn == nil })
}

func texts(messages []app.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, m.Text)
	}
	return strings.Join(all, "|")
}

func (h *harness) expect(what string, got, want any) {
	h.t.Helper()
	if got != want {
		h.t.Errorf("%s: got %.200v, want %.200v", what, got, want)
	}
}
