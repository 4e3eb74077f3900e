package ui

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/driver/desktop"
	"fyne.io/fyne/v2/test"
	"fyne.io/fyne/v2/widget"

	"arclight/app"
)

func TestAReplyStreamsBesideALiveMeter(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes.gguf")
	h.see("Test device")
	h.drop("a.png", "b.png")
	sent := h.say("What is this?")
	if len(sent) != 1 || sent[0].Text != "What is this?" || len(sent[0].Pictures) != 2 || sent[0].Pictures[1].Name != "b.png" {
		t.Fatalf("sent %+v", sent)
	}
	model.steps <- app.Event{Stage: app.Looking, Fraction: 0.5}
	h.see("Looking at the picture")
	model.steps <- app.Event{Stage: app.Writing, Reasoning: "Let me see.", Tokens: 3, TokensPerSecond: 7}
	h.see("Let me see.")
	h.see("7.0 tok/s")
	h.absent("Looking")

	const awkward = "snake_case_name a[0] Vec<T> **x** ![a](b)"
	model.steps <- writes(awkward)
	h.see(awkward)
	h.see("12.3 tok/s")
	h.absent("Let me see.")
	h.tap("Thinking")
	h.see("Let me see.")

	model.steps <- app.Reply{Finish: app.FinishStop, Tokens: make([]int32, 9), Speed: app.Speed{DecodeRate: 20}}
	h.see("9 tokens · 20.0 tok/s")
	h.tap("Copy")
	if copied := fyne.CurrentApp().Clipboard().Content(); copied != awkward {
		t.Errorf("copied %q", copied)
	}
	if next := h.say("More"); len(next) != 3 || len(next[0].Pictures) != 2 || next[1].Text != awkward || next[1].Reasoning != "Let me see." {
		t.Errorf("the next turn sent %+v", next)
	}
}

func TestEnterSendsAndShiftEnterBreaksTheLine(t *testing.T) {
	h := newHarness(t)
	h.use("eyes.gguf")
	entry := h.chat.composer.entry
	h.press(fyne.KeyReturn)
	if h.chat.turn != nil || !h.button("Send").Disabled() {
		t.Fatal("an empty message can be sent")
	}
	test.Type(entry, "one")
	entry.KeyDown(&fyne.KeyEvent{Name: desktop.KeyShiftLeft})
	h.press(fyne.KeyReturn)
	entry.KeyUp(&fyne.KeyEvent{Name: desktop.KeyShiftLeft})
	if sent := h.say("two"); sent[0].Text != "one\ntwo" || entry.Text != "" {
		t.Errorf("sent %q and left %q", sent[0].Text, entry.Text)
	}
	test.Type(entry, "early")
	h.press(fyne.KeyReturn)
	if entry.Text != "early" {
		t.Errorf("Enter during a reply left %q", entry.Text)
	}
}

func TestStopKeepsWhatWasWritten(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes.gguf")
	h.say("Go")
	model.steps <- writes("Half")
	h.tap("Stop")
	h.see("stopped")
	if next := h.say("On"); len(next) != 3 || next[1].Text != "Half" {
		t.Errorf("sent %+v", next)
	}
}

func TestAMessageThatCameToNothingGoesBack(t *testing.T) {
	for _, failing := range []bool{true, false} {
		h := newHarness(t)
		model := h.use("eyes.gguf")
		h.drop("a.png")
		h.say("first")
		test.Type(h.chat.composer.entry, "second")
		if failing {
			model.steps <- errors.New("the context is full")
			h.see("The context is full.")
		} else {
			h.press(fyne.KeyEscape)
		}
		h.see("Ask about a picture")
		if sent := h.say("!"); len(sent) != 1 || sent[0].Text != "first\nsecond!" || len(sent[0].Pictures) != 1 {
			t.Errorf("sent %+v", sent)
		}
		h.absent("The context is full.")
	}
}

func TestAnErrorInMidReplyKeepsTheText(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes.gguf")
	h.say("Go")
	model.steps <- writes("Half")
	model.steps <- errors.New("the device was lost")
	h.see("The device was lost.")
	h.see("Half")
}

func TestPicturesAreCheckedAndRemovable(t *testing.T) {
	h := newHarness(t)
	h.use("eyes.gguf")
	h.drop("keep.png", "broken.png", "remove.png")
	test.Type(h.chat.composer.entry, "Look")
	h.press(fyne.KeyReturn)
	h.see("broken.png is ")
	h.until("the last picture", func() bool { return !h.chat.composer.attachments[1].loading })
	if h.chat.turn != nil {
		t.Fatal("the message went without one of its pictures")
	}
	for _, object := range visible(h.chat.composer.chips.Objects[1]) {
		if button, ok := object.(*widget.Button); ok {
			test.Tap(button)
		}
	}
	if sent := h.say(""); len(sent[0].Pictures) != 1 || sent[0].Pictures[0].Name != "keep.png" {
		t.Errorf("sent %+v", sent)
	}
}

func TestALongPasteIsSentWhole(t *testing.T) {
	h := newHarness(t)
	h.use("eyes.gguf")
	long := strings.Repeat("word ", 240_000)
	fyne.CurrentApp().Clipboard().SetContent(long)
	h.chat.composer.entry.TypedShortcut(&fyne.ShortcutPaste{Clipboard: fyne.CurrentApp().Clipboard()})
	if sent := h.say("Sum up"); sent[0].Text != long+"\n\nSum up" {
		t.Errorf("sent %d bytes", len(sent[0].Text))
	}
	h.see("Pasted text, 1.2 MB")
	h.see("Sum up")
}

func TestATextOnlyModelSaysSo(t *testing.T) {
	h := newHarness(t)
	eyes := h.use("eyes.gguf")
	h.drop("a.png")
	h.say("Look")
	h.answer(eyes, "Shapes")
	h.use("text.gguf")
	h.see("will not see the pictures earlier")
	h.see("pictures cannot be attached")
	h.drop("b.png")
	h.see("change the model to ask about pictures")
	if sent := h.say("And?"); !h.button("Attach").Disabled() || len(sent) != 3 || len(sent[0].Pictures)+len(sent[2].Pictures) > 0 {
		t.Errorf("sent %+v", sent)
	}
}

func TestLeavingInMidReplyIsSafe(t *testing.T) {
	h := newHarness(t)
	first := h.use("first.gguf")
	h.say("One")
	first.steps <- writes("Stale")
	h.tap("New chat")
	if sent := h.say("Two"); len(sent) != 1 {
		t.Errorf("a new chat sent %+v", sent)
	}
	first.steps <- writes("Kept")
	second := h.use("second.gguf")
	h.see("Kept")
	h.absent("Stale")
	h.say("Three")
	h.quit()
	if !first.closed.Load() || !second.closed.Load() || first.projector != "given" || second.projector != "" {
		t.Errorf("the models ended as %+v and %+v", first, second)
	}
}

func TestTheViewFollowsTheReplyUntilScrolledAway(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes.gguf")
	scroll := h.chat.transcript.scroll
	write := func(last string) {
		model.steps <- writes(strings.Repeat("line\n", 60) + last)
		h.see(last)
		// The real driver lays the window out again when a size changes.
		h.frame.Content().Refresh()
	}
	h.say("Go")
	write("first")
	if end := h.chat.transcript.end(); end < 600 || scroll.Offset.Y != end {
		t.Fatalf("at %v of %v", scroll.Offset.Y, end)
	}
	scroll.Scrolled(&fyne.ScrollEvent{Scrolled: fyne.NewDelta(0, 200)})
	held := scroll.Offset
	if write("second"); scroll.Offset != held {
		t.Errorf("moved from %v to %v", held, scroll.Offset)
	}
	scroll.Scrolled(&fyne.ScrollEvent{Scrolled: fyne.NewDelta(0, -1e6)})
	if write("third"); scroll.Offset.Y != h.chat.transcript.end() {
		t.Errorf("at %v of %v", scroll.Offset.Y, h.chat.transcript.end())
	}
}

func TestGrowingTextLosesNothing(t *testing.T) {
	test.NewTempApp(t)
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		alphabet := []string{"é", "模", "😀", "abc", " ", "\n"}[:2+seed%5]
		g, text := newGrowingText(widget.MediumImportance), ""
		for len(text) < 3*blockBytes {
			for range random.IntN(900) {
				text += alphabet[random.IntN(len(alphabet))]
			}
			g.set(text)
		}
		for _, object := range g.view.Objects {
			block := object.(*widget.Label).Text
			if !strings.HasPrefix(text, block) || !utf8.ValidString(block) || len(block) > blockBytes {
				t.Fatalf("seed %d: the block %q does not continue the text", seed, block)
			}
			text = strings.TrimPrefix(text[len(block):], "\n")
		}
		if text != "" {
			t.Errorf("seed %d: %q is not shown", seed, text)
		}
	}
}

func TestUpdatesAreBatched(t *testing.T) {
	posted := make(chan func(), 1000)
	frames, drawn := newPacer(func(f func()) { posted <- f }), []int(nil)
	for i := range 1000 {
		frames.update(func() { drawn = append(drawn, i) })
	}
	(<-posted)()
	if len(drawn) != 1 || drawn[0] != 999 || len(posted) > 0 {
		t.Errorf("drew %v, with %d more posted", drawn, len(posted))
	}
}
