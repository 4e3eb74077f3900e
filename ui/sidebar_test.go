package ui

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/storage"
	"fyne.io/fyne/v2/test"
	"fyne.io/fyne/v2/widget"
)

// listed waits for the sidebar to have these titles.
func (h *harness) listed(want string) {
	h.t.Helper()
	h.until(want, func() bool {
		var titles []string
		for _, c := range h.sidebar.chats {
			titles = append(titles, c.Title)
		}
		return strings.Join(titles, "|") == want
	})
}

func TestChatsAreSearchedRenamedPinnedAndDeleted(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	h.say("Tea")
	h.answer("绿茶很好")
	h.command("Ctrl+R")
	h.asked()
	h.answer("Another")
	h.command("Ctrl+N")
	h.say("Coffee")
	h.answer("Beans")
	h.listed("Coffee|Tea")

	h.command("Ctrl+F")
	h.write("绿茶")
	h.listed("Tea")
	h.press(fyne.KeyReturn)
	h.see("1 of 2")
	h.command("Ctrl+F")
	h.press(fyne.KeyEscape)
	h.press(fyne.KeyF2)
	h.write("Green")
	h.press(fyne.KeyReturn)
	h.command("Ctrl+K")
	h.pick(2)
	h.listed("Green|Coffee")

	h.command("Ctrl+D")
	h.listed("Coffee")
	h.gone("绿茶")
	h.tap("Undo")
	h.listed("Green|Coffee")
	h.see("绿茶很好")
}

func TestAChatIsExportedUnderItsTitle(t *testing.T) {
	h := newHarness(t)
	t.Setenv("HOME", h.dir)
	h.use("eyes")
	h.say("What is a/b?")
	h.answer("A fraction")
	for place, name := range map[int]string{3: "What is a b.md", 4: "What is a b.json"} {
		h.command("Ctrl+K")
		h.pick(place)
		for _, object := range h.objects() {
			if b, ok := object.(*widget.Button); ok && b.Text == "Save" {
				test.Tap(b)
			}
		}
		h.see("Exported to " + storage.NewFileURI(filepath.Join(h.dir, name)).Path())
		if data, err := os.ReadFile(filepath.Join(h.dir, name)); !strings.Contains(string(data), "A fraction") {
			t.Errorf("%s holds %q (%v)", name, data, err)
		}
	}
}
