package tuning

import (
	"cmp"
	"context"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/test"
	"fyne.io/fyne/v2/widget"
	"github.com/adrg/xdg"

	"arclight/app"
	"arclight/internal/testmodels"
	"arclight/ui/kit"
)

var builtKernels = filepath.Join(xdg.CacheHome, "arclight", "kernels")

// harness is a headless window with a pane and a meter. The test's goroutine stands for Fyne's.
type harness struct {
	*Pane
	t         *testing.T
	meter     *Meter
	assistant *app.Assistant
	posted    chan func()
	queue     kit.Queue
	saved     []app.Settings
}

func newHarness(t *testing.T) *harness {
	// Each test starts with no ranking of experts, but need not build the card's kernels again.
	xdg.CacheHome = t.TempDir()
	own := filepath.Join(xdg.CacheHome, "arclight")
	if err := cmp.Or(os.MkdirAll(builtKernels, 0o700), os.Mkdir(own, 0o700), os.Symlink(builtKernels, filepath.Join(own, "kernels"))); err != nil {
		t.Fatal(err)
	}
	test.NewTempApp(t).Settings().SetTheme(kit.Theme{Look: "light"})
	h := &harness{t: t, meter: NewMeter(), posted: make(chan func(), 10000)}
	h.Pane = NewPane(test.NewTempWindow(t, nil), h)
	h.Post = func(f func()) { h.posted <- f }
	h.meter.Post = h.Post
	h.window.SetPadded(false)
	h.window.SetContent(container.NewBorder(nil, h.meter.Object(), nil, kit.NewBar(kit.ColorSide, h.Object())))
	h.window.Resize(fyne.NewSize(900, 600))
	h.SetVisible(true)
	return h
}

func (h *harness) Exclusive(work func(context.Context)) {
	h.queue.Add(func() { work(h.t.Context()) })
}

func (h *harness) Applied(a *app.Assistant, s app.Settings) {
	h.saved = append(h.saved, s)
	h.meter.SetAssistant(a)
}

func (h *harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) open(tiny string, s app.Settings) *harness {
	h.t.Helper()
	s.Device = cmp.Or(s.Device, "cpu")
	a, err := app.Load(h.t.Context(), testmodels.Tiny(h.t, tiny), s, nil)
	h.check(err)
	h.t.Cleanup(func() {
		h.SetAssistant(nil)
		h.queue.Wait()
		a.Close()
	})
	h.assistant = a
	h.SetAssistant(a)
	h.meter.SetAssistant(a)
	h.until(func() bool { return h.model.survey != nil })
	return h
}

// until runs what is posted until the condition holds.
func (h *harness) until(holds func() bool) {
	h.t.Helper()
	for deadline := time.After(2 * time.Minute); !holds(); {
		select {
		case f := <-h.posted:
			f()
		case <-deadline:
			h.t.Fatalf("it never happened; the window shows:\n%s", h.text())
		}
	}
}

// press presses a button, and waits for the work that it begins.
func (h *harness) press(button *kit.Button) {
	h.t.Helper()
	if button.Disabled() {
		h.t.Fatalf("%s is disabled", button.Text)
	}
	test.Tap(button)
	h.until(func() bool { return h.model.stopWork == nil })
}

func (h *harness) reply(tokens int) app.Reply {
	h.t.Helper()
	r := app.Request{Messages: []app.Message{{Role: app.RoleUser, Text: "Tell me a story."}}, MaxTokens: tokens, Sampling: app.Sampling{Temperature: new(0.0)}}
	reply, err := h.assistant.Reply(h.t.Context(), r, h.meter.Event)
	h.check(err)
	h.meter.Finish(reply)
	return reply
}

func (h *harness) key(control fyne.Focusable, name fyne.KeyName, times int) {
	h.window.Canvas().Focus(control)
	for range times {
		control.TypedKey(&fyne.KeyEvent{Name: name})
	}
}

func (h *harness) toggle(r *row) {
	h.window.Canvas().Focus(r.check)
	r.check.TypedRune(' ')
}

// text is all that the window shows, in view or not.
func (h *harness) text() string {
	var lines []string
	var walk func(fyne.CanvasObject)
	walk = func(o fyne.CanvasObject) {
		if !o.Visible() {
			return
		}
		var children []fyne.CanvasObject
		switch o := o.(type) {
		case *canvas.Text:
			lines = append(lines, o.Text)
		case *widget.Label:
			lines = append(lines, o.Text)
		case *fyne.Container:
			children = o.Objects
		case fyne.Widget:
			children = test.WidgetRenderer(o).Objects()
		}
		for _, child := range children {
			walk(child)
		}
	}
	walk(h.window.Content())
	return strings.Join(lines, "\n")
}

// shows also saves pictures in both themes, if ARCLIGHT_CAPTURES names a folder.
func (h *harness) shows(state string, texts ...string) {
	h.t.Helper()
	shown := h.text()
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			h.t.Errorf("%s: %q is not among:\n%s", state, text, shown)
		}
	}
	dir := os.Getenv("ARCLIGHT_CAPTURES")
	if dir == "" {
		return
	}
	for _, look := range []string{"dark", "light"} {
		fyne.CurrentApp().Settings().SetTheme(kit.Theme{Look: look})
		file, err := os.Create(filepath.Join(dir, "tuning-"+state+"-"+look+".png"))
		h.check(err)
		h.check(cmp.Or(png.Encode(file, h.window.Canvas().Capture()), file.Close()))
	}
}
