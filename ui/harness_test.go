package ui

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/storage"
	"fyne.io/fyne/v2/test"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
	"arclight/app/library/hub/hubtest"
	"arclight/internal/testmodels"
)

// puppet is a model whose replies the test writes, step by step.
type puppet struct {
	name, projector string
	requests        chan app.Request
	// steps carries an app.Event to send, or the error or app.Reply to end with.
	steps            chan any
	replying, closed atomic.Bool
	misused          func(...any)
}

func (p *puppet) Name() string       { return p.name }
func (p *puppet) DeviceName() string { return "Test device" }
func (p *puppet) SeesPictures() bool { return !strings.Contains(p.name, "text") }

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
	t      *testing.T
	dir    string
	hub    *hubtest.Hub
	posted chan func()
	quit   func()
}

func newHarness(t *testing.T) *harness {
	test.NewTempApp(t).Settings().SetTheme(palette{})
	h := &harness{t: t, dir: t.TempDir(), posted: make(chan func(), 1000), hub: hubtest.New(t, map[string][]byte{
		"config.json": []byte("{}"), "tokenizer.json": []byte("{ }"), "tokenizer_config.json": []byte("{  }"),
		"model.safetensors": make([]byte, 2000),
	})}
	load := func(_ context.Context, path string, s app.Settings, _ func(app.Event)) (assistant, error) {
		if strings.Contains(path, "broken") {
			return nil, errors.New("the model is cut short")
		}
		return &puppet{name: filepath.Base(path), projector: s.Projector, requests: make(chan app.Request, 10), steps: make(chan any), misused: t.Error}, nil
	}
	ctx, cancel := context.WithCancel(t.Context())
	h.window = newWindow(ctx, test.NewTempWindow(t, nil), app.Settings{Projector: "given"}, load, func(f func()) { h.posted <- f })
	h.frame.Resize(fyne.NewSize(900, 600))
	h.quit = func() {
		cancel()
		h.close()
	}
	t.Cleanup(h.quit)
	return h
}

func (h *harness) until(what string, done func() bool) {
	h.t.Helper()
	for !done() {
		select {
		case f := <-h.posted:
			f()
		case <-time.After(time.Minute):
			h.t.Fatalf("gave up waiting for %s; the window shows %q", what, h.text())
		}
	}
}

// visible returns the objects in view, top to bottom.
func visible(object fyne.CanvasObject) (all []fyne.CanvasObject) {
	if !object.Visible() {
		return nil
	}
	var children []fyne.CanvasObject
	switch o := object.(type) {
	case *fyne.Container:
		children = o.Objects
	case *widget.Label, *widget.Button, *messageEntry:
	case fyne.Widget:
		children = test.WidgetRenderer(o).Objects()
	}
	all = append(all, object)
	for _, child := range children {
		all = append(all, visible(child)...)
	}
	return all
}

func (h *harness) text() string {
	var lines []string
	for _, object := range visible(h.frame.Content()) {
		if label, ok := object.(*widget.Label); ok {
			lines = append(lines, label.Text)
		}
	}
	return strings.Join(lines, "\n")
}

func (h *harness) see(text string) {
	h.t.Helper()
	h.until(text, func() bool { return strings.Contains(h.text(), text) })
}

func (h *harness) absent(text string) {
	h.t.Helper()
	if strings.Contains(h.text(), text) {
		h.t.Errorf("the window shows %q in %q", text, h.text())
	}
}

// button returns the last one in view with the text.
func (h *harness) button(text string) (found *widget.Button) {
	h.t.Helper()
	h.until("the button "+text, func() bool {
		for _, object := range visible(h.frame.Content()) {
			if button, ok := object.(*widget.Button); ok && button.Text == text {
				found = button
			}
		}
		return found != nil
	})
	return found
}

func (h *harness) tap(text string) {
	h.t.Helper()
	test.Tap(h.button(text))
}

// drop drops new files. A .png holds a picture unless its name says otherwise.
func (h *harness) drop(names ...string) {
	var items []fyne.URI
	for _, name := range names {
		var content []byte
		if filepath.Ext(name) == ".png" && !strings.Contains(name, "broken") {
			content = testmodels.Data("shapes-wide.png")
		}
		if err := os.WriteFile(filepath.Join(h.dir, name), content, 0o666); err != nil {
			h.t.Fatal(err)
		}
		items = append(items, storage.NewFileURI(filepath.Join(h.dir, name)))
	}
	h.dropped(items)
}

func (h *harness) use(name string) *puppet {
	h.t.Helper()
	h.drop(name)
	h.until(name, func() bool { return h.chat.assistant != nil && h.chat.assistant.Name() == name })
	return h.chat.assistant.(*puppet)
}

func (h *harness) press(key fyne.KeyName) {
	h.frame.Canvas().Focused().TypedKey(&fyne.KeyEvent{Name: key})
}

// say types a message, sends it, and returns what the model is asked.
func (h *harness) say(text string) []app.Message {
	h.t.Helper()
	h.chat.composer.focus()
	test.Type(h.frame.Canvas().Focused(), text)
	h.press(fyne.KeyReturn)
	h.until("the message to go", func() bool { return h.chat.turn != nil })
	return (<-h.chat.assistant.(*puppet).requests).Messages
}

func writes(text string) app.Event {
	return app.Event{Stage: app.Writing, Text: text, Tokens: 1, TokensPerSecond: 12.34}
}

// answer has the model give a whole reply.
func (h *harness) answer(p *puppet, text string) {
	h.t.Helper()
	p.steps <- writes(text)
	p.steps <- app.Reply{Finish: app.FinishStop}
	h.button("Send")
}
