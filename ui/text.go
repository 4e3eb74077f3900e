package ui

import (
	"strings"
	"unicode/utf8"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/widget"
)

const (
	// blockBytes bounds the text that is wrapped again at each update.
	blockBytes = 2000
	// longestMessage is how many characters of the user's own message are shown; the model gets all of it.
	longestMessage = 6000
	longestNotice  = 700
)

// growingText shows selectable text, exactly as written, that only ever gets longer.
// It is a stack of labels of which just the last changes.
type growingText struct {
	view       *fyne.Container
	importance widget.Importance
	last       *widget.Label
	// frozen counts the bytes before the last label.
	frozen int
}

func newGrowingText(importance widget.Importance) *growingText {
	g := &growingText{view: rows(tight()), importance: importance}
	g.view.Hide()
	return g
}

// set shows text, which begins with all that was shown before.
func (g *growingText) set(text string) {
	for rest := text[min(g.frozen, len(text)):]; rest != ""; rest = text[g.frozen:] {
		if g.last == nil {
			g.last = &widget.Label{Wrapping: fyne.TextWrapWord, Selectable: true, Importance: g.importance}
			g.view.Add(g.last)
			g.view.Show()
		}
		block, used := firstBlock(rest)
		if block != g.last.Text {
			g.last.SetText(block)
		}
		if used == 0 {
			return
		}
		g.frozen, g.last = g.frozen+used, nil
	}
}

// firstBlock cuts a long text at a line's end, or failing that after a word or a character.
// used counts the bytes that the block stands for, and is 0 while the text is short enough to stay whole.
func firstBlock(text string) (block string, used int) {
	if len(text) <= blockBytes {
		return text, 0
	}
	if end := strings.LastIndexByte(text[:blockBytes], '\n'); end >= 0 {
		return text[:end], end + 1
	}
	end := strings.LastIndexByte(text[:blockBytes], ' ') + 1
	if end == 0 {
		for end = blockBytes; end > blockBytes-utf8.UTFMax && !utf8.RuneStart(text[end]); end-- {
		}
	}
	return text[:end], end
}

// shorten keeps at most limit characters, and marks the cut.
func shorten(text string, limit int) string {
	for i := range text {
		if limit--; limit < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
