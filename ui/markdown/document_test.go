package markdown

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

//go:embed testdata/sample.md
var sample string

// outline writes blocks a line each, with styled text in braces after a letter for each style.
func outline(blocks []*block) string {
	var lines []string
	for _, b := range blocks {
		var cells []string
		for _, c := range b.cells {
			text, start := "", 0
			for _, s := range c.spans {
				letters := ""
				for i, has := range []bool{s.style&bold != 0, s.style&italic != 0, s.style&struck != 0, s.style&code != 0, s.link != nil, s.maths != nil} {
					if has {
						letters += "BISCLM"[i : i+1]
					}
				}
				if part := c.text[start:s.end]; letters == "" {
					text += part
				} else {
					text += letters + "{" + part + "}"
				}
				start = s.end
			}
			cells = append(cells, text)
		}
		label := [...]string{heading: fmt.Sprintf("h%d: ", b.level), listing: "code " + b.language + ": ", rule: "rule", tableRow: "row: "}[b.kind]
		if b.nest != "" {
			label = fmt.Sprint(b.nest, b.markers, " ", label)
		}
		lines = append(lines, label+strings.Join(cells, "¦"))
	}
	return strings.Join(lines, "\n")
}

func read(text string, streaming bool) string {
	var d document
	d.update(text, streaming)
	return outline(d.blocks)
}

func TestWhatIsNotMarkupStaysAsTyped(t *testing.T) {
	for _, text := range []string{
		"snake_case_name and a[0]", "Vec<T> and Map<K, V>", "<div class=\"a\">\n<b>raw</b>\n</div>", "<!-- note -->",
		"one\ntwo", "$5 and $10", "from $5-$10, or 5$ and 6$", "$HOME/$USER and ${A}${B}", "2*3*4 and 2**3**4", "__init__",
		"*.go and **/*.md", "~5 to ~10", "calls[0](x)", "[1]: note", `C:\Users\me\` + "\nnext", "std <std::vector>",
		"[a](javascript:alert(1))", "![a](file:///tmp/a.png)", "![a](a.png)", "AT&T",
	} {
		if got := read(text, false); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestMarkup(t *testing.T) {
	for _, c := range [][2]string{
		{"## A *b*", "h2: A I{b}"},
		{"Title\n===\ntext", "h1: Title\ntext"},
		{"**a *b*** ~~c~~ `d_e` _f_", "B{a }BI{b} S{c} C{d_e} I{f}"},
		{"**注意：**这是", "B{注意：}这是"},
		{`\* &amp; \&amp; \[1\]`, "* & &amp; [1]"},
		{"[a](https://example.com) <http://example.com> http://localhost:8080/v1.", "L{a} L{http://example.com} L{http://localhost:8080/v1}."},
		{"![chart](https://example.com/a.png)", "chart (L{https://example.com/a.png})"},
		{"> a\n>\n> > b\n\n---", "q[] a\nqq[] b\nrule"},
		{"3. a\n   - [x] b\n   - [ ] c\n     ```go\n     d\n     ```\n7) e", "n[3.] a\nnb[[x]] b\nnb[[ ]] c\nnb[] code go: d\nn[7)] e"},
		{"a\r\nb\r\n\r\n```\r\nc\r\nd\r\n```\r\n", "a\nb\ncode : c\r\nd"},
		{"intro\n| a | b |\n|---|--:|\n| `x|y` | 1\\|2 | extra |", "intro\nrow: a¦b\nrow: C{x|y}¦1|2¦extra"},
		{`$x_1$ and \(y^*\)`, `M{$x_1$} and M{\(y^*\)}`},
		{"so $$x$$ then", "so \nM{$$x$$}\nthen"},
		{"\\[\n- x\n\\]", "M{\\[\n- x\n\\]}"},
	} {
		if got := read(c[0], false); got != c[1] {
			t.Errorf("%q reads\n%s\nnot\n%s", c[0], got, c[1])
		}
	}
}

func TestHalfWrittenMarksLookAsTheyWill(t *testing.T) {
	for _, c := range [][2]string{
		{"a **bo", "a B{bo}"}, {"a **bold*", "a B{bold}"}, {"a **", "a"}, {"a `co", "a C{co}"}, {"a `", "a"},
		{"see [docs](https://exa", "see docs"}, {"a\n\n##", "a"}, {"a\n-", "a"}, {"```go\nx\n``", "code go: x"},
		{"| a | b", "row: a¦b"}, {"| a | b |\n|--", "row: a¦b"}, {`so $x^2 \alp`, "so M{$x^2$}"},
		{"$$\n\\frac{1}{2", "M{$$\n\\frac{1}{2$$}"}, {"it costs $5 or", "it costs $5 or"},
	} {
		if got := read(c[0], true); got != c[1] {
			t.Errorf("%q reads %q, not %q", c[0], got, c[1])
		}
	}
}

var scraps = []string{
	"\n", "\n", "\n", "\n\n", "\r\n", " ", " ", "  ", "    ", "\t", "- ", "* ", "1. ", "12) ", "> ", "# ", "```", "```\n", "~~~", "---", "===",
	"*", "**", "_", "~~", "`", "|", "|-|-|\n", "$", "$$", `\(`, `\)`, `\[`, `\]`, `\`, "[", "]", "](", ")", "![", "<", ">", "[ ] ",
	"{", "}", "^", "&", "中文", "é", "w", "w", "w", "w", "w", "w",
}

// jumble is marks at random, around words that each occur once.
func jumble(random *rand.Rand) string {
	var text strings.Builder
	for i := range random.IntN(50) {
		if scrap := scraps[random.IntN(len(scraps))]; scrap == "w" {
			fmt.Fprintf(&text, "w%dw", i)
		} else {
			text.WriteString(scrap)
		}
	}
	return text.String()
}

func TestStreamedEqualsReadAtOnce(t *testing.T) {
	start(t)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		text := sample
		if i > 0 {
			text = jumble(random)
		}
		streamed, whole := New(), New()
		streamed.SetStreaming(true)
		for end := 0; end < len(text); {
			end = min(end+1+random.IntN(4), len(text))
			streamed.SetText(text[:end])
			streamed.Height(300)
		}
		streamed.SetStreaming(false)
		whole.SetText(text)
		if got, want := outline(streamed.blocks()), outline(whole.blocks()); got != want || streamed.Height(300) != whole.Height(300) {
			t.Fatalf("%q streamed is\n%s\nnot\n%s", text, got, want)
		}
	}
}

func TestNoWordIsLostOrMoved(t *testing.T) {
	start(t)
	words := regexp.MustCompile(`w\d+w|中|文|é`)
	random := rand.New(rand.NewPCG(3, 4))
	for range 20000 {
		v := New()
		v.SetText(jumble(random))
		var shown strings.Builder
		for _, b := range v.layOut(400) {
			shown.WriteString(b.language)
			for _, c := range b.cells {
				for _, l := range c.lines {
					shown.WriteString(c.text[l.from:l.to])
				}
			}
		}
		if !slices.Equal(words.FindAllString(shown.String(), -1), words.FindAllString(v.Text(), -1)) {
			t.Fatalf("%q shows as %q", v.Text(), &shown)
		}
	}
}

func TestLongTextsAreReadInParts(t *testing.T) {
	if got, want := read(strings.Repeat(sample+"\n", 50), false), strings.Repeat("\n"+read(sample, false), 50)[1:]; got != want {
		t.Error("a text of several windows differs from its parts")
	}
	if got, want := read(strings.Repeat("Some **bold** words. ", 2000)+"End", false), strings.Repeat("Some B{bold} words. ", 2000)+"End"; got != want {
		t.Error("a long paragraph was altered")
	}
	var d document
	if d.update(strings.Repeat("> - ", 5000)+"x", false); len(d.blocks[0].nest) > deepest || !strings.HasSuffix(d.blocks[0].cells[0].text, "> - x") {
		t.Errorf("marks nest %d deep", len(d.blocks[0].nest))
	}
}
