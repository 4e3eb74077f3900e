package tex

import (
	"image/color"
	"math/rand/v2"
	"strings"
	"testing"
)

func marksOf(source string) (marks []mark) {
	for _, piece := range Typeset(source, true) {
		marks = append(marks, piece.marks...)
	}
	return marks
}

func TestCharacters(t *testing.T) {
	for source, want := range map[string]string{
		`\alpha \le \mathbb{R}`:                        "𝛼≤ℝ",
		`\sin h - \frac{1}{2}`:                         "sinℎ−12",
		`\text{if } \{x\}`:                             "if {𝑥}",
		`\unknown{a b}`:                                `\unknown{a b} `,
		`\begin{bmatrix} 1 & 2 \\ 3 & 4 \end{bmatrix}`: "[1234]",
	} {
		var got []rune
		for _, m := range marksOf(source) {
			if m.char != 0 {
				got = append(got, m.char)
			}
		}
		if string(got) != want {
			t.Errorf("%s shows %q, not %q", source, string(got), want)
		}
	}
}

func TestPlaces(t *testing.T) {
	if m := marksOf(`\frac{1}{2}`); m[0].y >= m[2].y || m[1].y <= m[2].y || m[0].x != m[1].x {
		t.Errorf("a fraction is %v", m)
	}
	if m := marksOf(`x^1_2`); m[1].y >= 0 || m[2].y <= 0 || m[1].u >= m[0].u {
		t.Errorf("scripts are %v", m)
	}
	if m := marksOf(`\begin{matrix} 1 & 2 \\ 3 & 4 \end{matrix}`); m[0].y != m[1].y || m[0].x != m[2].x || m[3].x <= m[2].x || m[3].y <= m[1].y {
		t.Errorf("a matrix is %v", m)
	}
}

func TestTheTypefaceHasEverySymbol(t *testing.T) {
	for name, s := range symbols() {
		if glyphOf(italic.letter(s.char)) == nil {
			t.Errorf("%s is missing", name)
		}
	}
	for name, a := range alphabets {
		for r := 'A'; r <= 'z'; r++ {
			if glyphOf(a.letter(r)) == nil {
				t.Errorf("%s{%c} is missing", name, r)
			}
		}
	}
}

func TestAnySourceIsSetInOrderAndDrawn(t *testing.T) {
	scraps := strings.Fields(`{ } ^ _ & \\ [ ] ( x 中 = + \ \! \frac \sqrt \left \right \begin{array} \begin{cases} \end \text \hat \not \big \underbrace \sum`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		source, end := "", 0
		for range random.IntN(12) {
			source += scraps[random.IntN(len(scraps))] + " "
		}
		for _, p := range Typeset(source, true) {
			if p.End <= end || p.End > len(source) {
				t.Fatalf("in %q a piece ends at %d, after one at %d", source, p.End, end)
			}
			end = p.End
			p.Draw(40, 40, 4, 25, 16, color.Black)
		}
	}
	if pieces := Typeset(strings.Repeat(`\sqrt{`, 10000), false); pieces != nil {
		t.Error("endless nesting was set")
	}
}
