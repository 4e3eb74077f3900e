package models

import (
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/test"
	"fyne.io/fyne/v2/widget"
	"github.com/adrg/xdg"

	"arclight/app/config"
	"arclight/app/library"
	"arclight/app/library/hub/hubtest"
	"arclight/internal/testmodels"
	"arclight/ui/kit"
)

// harness is a headless page and its host. The test's goroutine stands for Fyne's, and runs what is posted while it waits.
type harness struct {
	*Page
	t        *testing.T
	server   *hubtest.Hub
	settings *config.Config
	posted   chan func()
	loaded   []library.Model
	activity string
	failures int
}

func (h *harness) Config() *config.Config { return h.settings }

func (h *harness) Load(name string, model library.Model) {
	h.loaded = append(h.loaded, model)
	h.SetCurrent(name)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newHarness has a hub whose every repository holds a tiny model, as safetensors and in two quantisations.
func newHarness(t *testing.T) *harness {
	files := map[string][]byte{
		"Tiny-Q4_K.gguf": testmodels.Data("qwen35-Q4_K.gguf"), "Tiny-Q6_K.gguf": testmodels.Data("qwen35-Q6_K.gguf"),
		"mmproj-F16.gguf": testmodels.Data(testmodels.Projector),
	}
	folder := testmodels.Tiny(t, "idefics3")
	entries, err := os.ReadDir(folder)
	must(t, err)
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(folder, entry.Name()))
		must(t, err)
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	xdg.Reload()
	test.NewTempApp(t).Settings().SetTheme(kit.Theme{Look: "light"})
	h := &harness{t: t, server: hubtest.New(t, files), posted: make(chan func(), 1000)}
	h.settings, err = config.Open(t.TempDir())
	must(t, err)
	h.launch()
	return h
}

// launch starts the program, or starts it again.
func (h *harness) launch() {
	if h.Page != nil {
		h.Close()
	}
	frame := test.NewTempWindow(h.t, nil)
	h.Page = NewPage(frame, h)
	h.Post = func(f func()) { h.posted <- f }
	h.OnActivity = func(text string, _ float64) { h.activity = text }
	h.OnError = func(error) { h.failures++ }
	h.measure = func() library.PC { return library.PC{RAM: 50e9, Disk: 70e9} }
	h.t.Cleanup(h.Close)
	frame.SetPadded(false)
	frame.SetContent(h.Object())
	// This is what a sidebar leaves of the smallest window.
	frame.Resize(fyne.NewSize(640, 600))
	h.Refresh()
	h.until("the scan", func() bool { return h.disk.scanned })
}

func (h *harness) until(what string, done func() bool) {
	h.t.Helper()
	for !done() {
		select {
		case f := <-h.posted:
			f()
		case <-time.After(time.Minute):
			h.t.Fatalf("gave up waiting for %s; the page shows %q", what, textOf(h.top()))
		}
	}
}

func (h *harness) top() fyne.CanvasObject {
	if dialog := h.window.Canvas().Overlays().Top(); dialog != nil {
		return dialog
	}
	return h.Object()
}

// visible returns the objects in view, each before its children.
func visible(object fyne.CanvasObject) (all []fyne.CanvasObject) {
	if !object.Visible() {
		return nil
	}
	var children []fyne.CanvasObject
	switch o := object.(type) {
	case *fyne.Container:
		children = o.Objects
	case *widget.Label, *widget.Button, *kit.Button, *kit.Entry:
	case fyne.Widget:
		children = test.WidgetRenderer(o).Objects()
	}
	// Fyne's dialogs have its own buttons.
	if button, is := object.(*kit.Button); is {
		object = &button.Button
	}
	all = append(all, object)
	for _, child := range children {
		all = append(all, visible(child)...)
	}
	return all
}

// textOf has the buttons in brackets.
func textOf(object fyne.CanvasObject) (text string) {
	for _, o := range visible(object) {
		switch o := o.(type) {
		case *widget.Label:
			text += o.Text + "\n"
		case *widget.Button:
			text += "[" + o.Text + "]\n"
		}
	}
	return text
}

func (h *harness) see(text string) {
	h.t.Helper()
	h.until(text, func() bool { return strings.Contains(textOf(h.top()), text) })
}

func (h *harness) gone(text string) {
	h.t.Helper()
	h.until("the end of "+text, func() bool { return !strings.Contains(textOf(h.top()), text) })
}

// row waits for the panel, or the dialog, that shows both the title and the text.
func (h *harness) row(title, text string) (found fyne.CanvasObject) {
	h.t.Helper()
	h.until(title+" with "+text, func() bool {
		for _, o := range visible(h.top()) {
			_, panel := o.(*kit.Panel)
			if (panel || o == h.window.Canvas().Overlays().Top()) && strings.Contains(textOf(o), title) && strings.Contains(textOf(o), text) {
				found = o
			}
		}
		return found != nil
	})
	return found
}

// tap presses a button of a row. The one without text removes.
func (h *harness) tap(title, text string) {
	h.t.Helper()
	for _, o := range visible(h.row(title, "["+text+"]")) {
		if button, is := o.(*widget.Button); is && button.Text == text {
			test.Tap(button)
			return
		}
	}
}

func (h *harness) lookUp(repo string) {
	test.Tap(h.tabs[2].button)
	h.hub.name.SetText("")
	test.Type(h.window.Canvas().Focused(), repo)
	h.hub.name.TypedKey(&fyne.KeyEvent{Name: fyne.KeyReturn})
}

// stall makes each large file stop after its first part, until the page hangs up.
func (h *harness) stall() {
	h.server.Intercept(func(w http.ResponseWriter, r hubtest.Request, content []byte) bool {
		if r.Storage {
			_, _ = w.Write(content[:100_000])
			w.(http.Flusher).Flush()
			<-h.t.Context().Done()
		}
		return r.Storage
	})
}

// look checks that the page fits the smallest window. With ARCLIGHT_CAPTURES set, it saves it in both themes there.
func (h *harness) look(name string) {
	h.t.Helper()
	if size := h.Object().(*fyne.Container).Objects[0].MinSize(); size.Width > 560-2*kit.Margin || size.Height > 400 {
		h.t.Errorf("%s needs %v", name, size)
	}
	dir := os.Getenv("ARCLIGHT_CAPTURES")
	if dir == "" {
		return
	}
	for _, look := range []string{"light", "dark", "light"} {
		if fyne.CurrentApp().Settings().Theme() != (kit.Theme{Look: look}) {
			fyne.CurrentApp().Settings().SetTheme(kit.Theme{Look: look})
		}
		file, err := os.OpenFile(filepath.Join(dir, name+"-"+look+".png"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666)
		if err == nil {
			must(h.t, png.Encode(file, h.window.Canvas().Capture()))
			must(h.t, file.Close())
		}
	}
}
