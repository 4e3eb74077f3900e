package markdown

import (
	"math"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"fyne.io/fyne/v2"
)

const (
	tabSpaces = "    "
	// codePad is the space between inline code and the edge of its background.
	codePad = 4
	// mathsScale makes the letters of formulas look as large as those of text.
	mathsScale = 1.16
)

// font is how a cell's text is set, before its spans add to the style. Sizes are whole, as Fyne's shaper rounds them up.
type font struct {
	size  float32
	style style
}

func (f font) with(s style) font {
	if s&code != 0 && f.style&code == 0 {
		f.size = round(f.size * 0.88)
	}
	return font{f.size, f.style | s}
}

func (f font) textStyle() fyne.TextStyle {
	if f.style&code != 0 {
		return fyne.TextStyle{Monospace: true}
	}
	return fyne.TextStyle{Bold: f.style&bold != 0, Italic: f.style&italic != 0}
}

// measure asks Fyne, which is exact but slow: it is for what is on the screen.
func (f font) measure(text string) (size fyne.Size, baseline float32) {
	return fyne.CurrentApp().Driver().RenderedTextSize(drawable(text), f.size, f.textStyle(), nil)
}

func (f font) width(text string) float32 {
	size, _ := f.measure(text)
	return size.Width
}

func drawable(text string) string { return strings.ReplaceAll(text, "\t", tabSpaces) }

// advances has the widths of characters in ems. Lines are broken by their sums, which leave out kerning.
type advances struct {
	style style
	ascii [utf8.RuneSelf]float32
	other sync.Map
}

var advancesByStyle [code + 1]struct {
	once sync.Once
	advances
}

func (f font) advances() *advances {
	s := min(f.style&(bold|italic|code), code)
	entry := &advancesByStyle[s]
	entry.once.Do(func() {
		entry.style = s
		for r := range entry.ascii {
			entry.ascii[r] = entry.measure(rune(r))
		}
	})
	return &entry.advances
}

func (a *advances) measure(r rune) float32 {
	const size = 64
	if r < ' ' && r != '\t' || r == unicode.MaxASCII {
		// Fyne would search the system's fonts for these.
		return 1
	}
	return font{size, a.style}.width(string(r)) / size
}

func (a *advances) of(r rune) float32 {
	switch {
	case r < utf8.RuneSelf:
		return a.ascii[r]
	case isWide(r):
		return 1
	}
	width, known := a.other.Load(r)
	if !known {
		width = a.measure(r)
		a.other.Store(r, width)
	}
	return width.(float32)
}

// isWide is true of Chinese, Japanese and Korean characters.
func isWide(r rune) bool {
	return 0x2e80 <= r && r <= 0x9fff || 0xac00 <= r && r <= 0xd7af || 0xf900 <= r && r <= 0xfaff ||
		0xff01 <= r && r <= 0xff60 || 0x20000 <= r && r <= 0x3ffff
}

// clings is true if two characters are drawn as one.
func clings(before, r rune) bool {
	const joiner = '\u200d'
	return r >= 0x300 && (r == joiner || unicode.IsMark(r) || 0x1f3fb <= r && r <= 0x1f3ff) || before == joiner
}

func round(v float32) float32 { return float32(math.Round(float64(v))) }
