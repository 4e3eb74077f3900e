package markdown

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/canvas"
	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/test"

	"arclight/ui/kit"
)

// browsing is an app that notes the links that it is asked to open.
type browsing struct {
	fyne.App
	opened []string
}

func (b *browsing) OpenURL(link *url.URL) error {
	b.opened = append(b.opened, link.String())
	return nil
}

func start(t testing.TB) *browsing {
	a := &browsing{App: test.NewTempApp(t)}
	a.Settings().SetTheme(kit.Theme{Look: "light"})
	fyne.SetCurrentApp(a)
	return a
}

func show(text string, width float32) *View {
	v := New()
	v.SetText(text)
	v.Resize(fyne.NewSize(width, v.Height(width)))
	return v
}

func showInWindow(t *testing.T, text string) *View {
	v := show(text, 500)
	test.NewTempWindow(t, container.NewWithoutLayout(v)).SetPadded(false)
	v.Move(fyne.Position{})
	return v
}

func drawn[T any](v *View) (found []T) {
	for _, object := range test.WidgetRenderer(v).Objects() {
		if o, is := object.(T); is {
			found = append(found, o)
		}
	}
	return found
}

// pointAt is just inside the left edge of a word on the screen.
func pointAt(t *testing.T, v *View, word string) fyne.PointEvent {
	for _, text := range drawn[*canvas.Text](v) {
		if before, _, found := strings.Cut(text.Text, word); found {
			at := text.Position().AddXY(fyne.MeasureText(before, text.TextSize, text.TextStyle).Width+1, 10)
			return fyne.PointEvent{Position: at, AbsolutePosition: at.Add(fyne.CurrentApp().Driver().AbsolutePositionForObject(v))}
		}
	}
	t.Fatalf("%q is not drawn", word)
	return fyne.PointEvent{}
}

func press(v *View, at fyne.PointEvent) {
	v.MouseDown(&desktop.MouseEvent{PointEvent: at, Button: desktop.MouseButtonPrimary})
}

func TestSelectingAndCopying(t *testing.T) {
	a := start(t)
	v := showInWindow(t, "One two_three **four**\n\n- five $x^2$\n- six\n\n| a | b |\n|-|-|\n| seven | eight nine |\n\n```go\nten := 1\n```")
	copied := func(want string) {
		t.Helper()
		if v.TypedShortcut(&fyne.ShortcutCopy{}); a.Clipboard().Content() != want {
			t.Errorf("copied %q, not %q", a.Clipboard().Content(), want)
		}
	}
	press(v, pointAt(t, v, "nine"))
	v.Dragged(&fyne.DragEvent{PointEvent: pointAt(t, v, "three")})
	copied("three four\n\n- five $x^2$\n- six\n\na\tb\nseven\teight ")

	word := pointAt(t, v, "three")
	press(v, word)
	press(v, word)
	copied("two_three")
	press(v, word)
	copied("One two_three four")

	v.SetText(v.Text() + "\n\nmore")
	if v.menu(word.Position).Items[0].Action(); a.Clipboard().Content() != "One two_three four" {
		t.Errorf("after more text came, the menu copied %q", a.Clipboard().Content())
	}
	v.TypedShortcut(&fyne.ShortcutSelectAll{})
	copied("One two_three four\n\n- five $x^2$\n- six\n\na\tb\nseven\teight nine\n\nten := 1\n\nmore")

	if test.Tap(drawn[*kit.Button](v)[0]); a.Clipboard().Content() != "ten := 1" {
		t.Errorf("the button copied %q", a.Clipboard().Content())
	}
}

func TestOnlyAClickOpensALink(t *testing.T) {
	a := start(t)
	v := showInWindow(t, "plain [web](https://example.com/a) [disk](file:///tmp/a) ![pic](https://example.com/b.png) <me@example.com>")
	v.MouseMoved(&desktop.MouseEvent{PointEvent: pointAt(t, v, "web")})
	pointAt(t, v, "https://example.com/a")
	for _, word := range []string{"plain", "web", "disk", "pic", "me@"} {
		at := pointAt(t, v, word)
		v.Tapped(&at)
	}
	if got := strings.Join(a.opened, " "); got != "https://example.com/a mailto:me@example.com" {
		t.Errorf("opened %q", got)
	}
}

func TestPlainTextIsAsTyped(t *testing.T) {
	start(t)
	const text = "# not **marked**\n\n\t$x$ "
	v := show(text, 300)
	v.SetPlain(true)
	if v.SelectAll(); v.SelectedText() != text {
		t.Errorf("it reads %q", v.SelectedText())
	}
	if width := v.Width(300); width >= 300 || v.Height(width) != v.Height(300) {
		t.Errorf("it wants a width of %v", width)
	}
}

func TestEverythingIsDrawnWithinTheView(t *testing.T) {
	start(t)
	wide := "\n\n" + strings.Repeat("| heading ", 12) + "\n|-|\n" + strings.Repeat("| 123456789 ", 12)
	for _, width := range []float32{240, 420, 760} {
		v := show(sample+wide, width)
		for _, text := range drawn[*canvas.Text](v) {
			size := fyne.MeasureText(strings.TrimRight(text.Text, " "), text.TextSize, text.TextStyle)
			if end := text.Position().Add(size); text.Position().X < 0 || end.X > width+1 || end.Y > v.Size().Height+1 {
				t.Errorf("at width %v, %q ends at %v", width, text.Text, end)
			}
		}
	}
}

func TestAnyTextCanBeDrawnAndSelected(t *testing.T) {
	start(t)
	random := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		v := show(jumble(random), 40+random.Float32()*300)
		point := func() fyne.Position {
			return fyne.NewPos(random.Float32()*v.Size().Width, random.Float32()*(v.Size().Height+20)-10)
		}
		anchor, _ := v.locate(point())
		head, _ := v.locate(point())
		v.selectRange(anchor, head)
		forwards := v.SelectedText()
		for _, formula := range drawn[*canvas.Raster](v) {
			formula.Generator(int(formula.Size().Width), int(formula.Size().Height))
		}
		if v.selectRange(head, anchor); v.SelectedText() != forwards {
			t.Fatalf("in %q the direction of a drag matters", v.Text())
		}
	}
}

func TestCodeIsColoured(t *testing.T) {
	start(t)
	for _, text := range drawn[*canvas.Text](show("```go\nreturn \"中\" // c\n```", 400)) {
		if want, known := map[string]tone{"return ": keywordTone, "中": stringTone, "// c": commentTone}[text.Text]; known && text.Color != want.color(false) {
			t.Errorf("%q is %v", text.Text, text.Color)
		} else if strings.Contains(text.Text, `return "`) {
			t.Error("the line has one colour")
		}
	}
}

type shape struct{ name, opening, unit string }

// text repeats the unit, numbered so that no two are alike.
func (s shape) text(size int) string {
	var text strings.Builder
	text.WriteString(s.opening)
	for i := 0; text.Len() < size; i++ {
		text.WriteString(strings.ReplaceAll(s.unit, "@", fmt.Sprint(i)))
	}
	return text.String()
}

var replies = []shape{
	{"blocks", "", strings.ReplaceAll(sample, "@", "") + "@\n\n"},
	{"code", "```go\n", "func f@(a int) string {\n\treturn fmt.Sprint(\"value\", a+@) // why\n}\n\n"},
	{"list", "", "- Item @ has **bold** words and `code` in it\n"},
	{"paragraph", "", "Sentence @ has **bold** words and `code` in it. "},
	{"table", "| a | b | c |\n|-|-|-|\n", "| row @ | **bold** words | `code` @ |\n"},
}

func TestOnlyTheViewportHasObjects(t *testing.T) {
	start(t)
	for _, s := range replies {
		v := show(s.text(200<<10), 760)
		top := v.Size().Height / 2
		v.SetViewport(top, top+600)
		texts := drawn[*canvas.Text](v)
		if len(texts) < 10 || len(drawn[fyne.CanvasObject](v)) > 600 {
			t.Errorf("%s: %d texts among %d objects", s.name, len(texts), len(drawn[fyne.CanvasObject](v)))
		}
		for _, text := range texts {
			if y := text.Position().Y; y < top-100 || y > top+700 {
				t.Errorf("%s: %q is drawn at %v, far from %v", s.name, text.Text, y, top)
			}
		}
	}
}

func drawEnd(v *View) {
	height := v.Height(760)
	v.Resize(fyne.NewSize(760, height))
	v.SetViewport(height-800, height)
	test.WidgetRenderer(v).Objects()
}

// BenchmarkFrame adds a few characters to a reply of 64 KB, lays it out and makes the objects of its last screen.
func BenchmarkFrame(b *testing.B) {
	start(b)
	for _, s := range replies {
		b.Run(s.name, func(b *testing.B) {
			text, v, added := s.text(72<<10), New(), 0
			v.SetStreaming(true)
			v.SetText(text[:64<<10])
			for drawEnd(v); b.Loop(); drawEnd(v) {
				added = (added + 8) % (8 << 10)
				v.SetText(text[:64<<10+added])
			}
		})
	}
}

func BenchmarkHeight(b *testing.B) {
	start(b)
	for b.Loop() {
		show(sample, 760)
	}
}

// BenchmarkHuge opens a message of 1.2 MB.
func BenchmarkHuge(b *testing.B) {
	start(b)
	for _, s := range append([]shape{
		{"plain", "", "Some words, number @. "}, {"quotes", "", ">"}, {"lists", "", "- + "}, {"brackets", "", "[a]("},
		{"emphasis", "", "*a@ _b "}, {"ticks", "", "a@ `` ` \\( "}, {"braces", "$$", "{"}, {"items", "", "- @\n"},
	}, replies...) {
		b.Run(s.name, func(b *testing.B) {
			text := s.text(1200 << 10)
			var v *View
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			for b.Loop() {
				v = New()
				v.SetPlain(s.name == "plain")
				v.SetText(text)
				drawEnd(v)
			}
			runtime.GC()
			runtime.ReadMemStats(&after)
			b.ReportMetric((float64(after.HeapAlloc)-float64(before.HeapAlloc))/1e6/float64(b.N), "MB-held")
			runtime.KeepAlive(v)
		})
	}
}
