package ui

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/driver/desktop"

	"arclight/app"
	"arclight/app/library"
	"arclight/ui/kit"
)

func TestAReplyStreamsAndKeepsItsFigures(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes")
	h.drop("a.png", picture())
	h.see("64 tokens")
	h.see("64 / 4K")
	sent := h.say("What is this?")
	h.expect("the picture", sent[0].Pictures[0].Name, "a.png")
	model.steps <- app.Event{Stage: app.Looking, Fraction: 0.5}
	h.see("Looking at the picture")
	model.steps <- app.Event{Stage: app.Reading, Speed: app.Speed{PromptTokens: 2048}}
	h.see("Reading 2,048 tokens")
	model.steps <- app.Event{Stage: app.Writing, Reasoning: "Let me see."}
	h.see("Let me see.")
	model.steps <- writes("Shapes")
	h.see("Shapes")
	h.gone("Let me see.")
	h.tap("Thoughts")
	h.see("Let me see.")

	model.steps <- app.Reply{Finish: app.FinishStop, Tokens: make([]int32, 9), Dropped: 2, Speed: app.Speed{PromptTokens: 2048, DecodeRate: 20}}
	h.see("20.0 tok/s · 9 tokens")
	h.see("did not see its first 2 messages")
	h.see("2K / 4K")
	h.command("Ctrl+Shift+C")
	h.expect("copied", fyne.CurrentApp().Clipboard().Content(), "Shapes")
	h.command("Ctrl+I")
	h.see("Test device")
	h.escape()
	next := h.say("More")
	h.expect("the next turn", texts(next)+next[1].Reasoning, "What is this?|Shapes|MoreLet me see.")
}

func TestEnterSendsAndShiftEnterBreaksTheLine(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	entry := h.chat.composer.entry
	h.press(fyne.KeyReturn)
	h.expect("an empty message is sent", h.chat.turn != nil, false)
	h.write("one")
	entry.KeyDown(&fyne.KeyEvent{Name: desktop.KeyShiftLeft})
	h.press(fyne.KeyReturn)
	entry.KeyUp(&fyne.KeyEvent{Name: desktop.KeyShiftLeft})
	h.expect("sent", texts(h.say("two")), "one\ntwo")
	h.write("early")
	h.press(fyne.KeyReturn)
	h.expect("left by Enter during a reply", entry.Text, "early")
}

func TestStopRegenerateAndEditMakeBranches(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes")
	h.drop("a.png", picture())
	h.say("Go")
	model.steps <- writes("Half")
	h.press(fyne.KeyEscape)
	h.see("Stopped.")
	h.command("Ctrl+R")
	h.expect("regenerating", texts(h.asked().Messages), "Go")
	h.answer("Whole")
	h.see("2 of 2")
	h.command("Alt+Left")
	h.see("1 of 2")
	h.expect("after the first branch", texts(h.say("On")), "Go|Half|On")
	h.answer("Onward")

	h.write("unsent")
	h.tap("Later branch")
	h.gone("Onward")
	h.command("Ctrl+E")
	edited := h.say(" away")
	h.expect("edited", texts(edited), "Go away")
	h.expect("its pictures", len(edited[0].Pictures), 1)
	h.expect("the draft", h.chat.composer.entry.Text, "unsent")
	h.answer("Gone")
	h.tap("Earlier branch")
	h.see("Whole")
}

func TestAFailedReplyKeepsTheMessageAndAnyText(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes")
	h.say("Go")
	model.steps <- errors.New("the context is full")
	h.see("The context is full.")
	h.tap("Try again")
	h.expect("tried again", texts(h.asked().Messages), "Go")
	model.steps <- writes("Half")
	model.steps <- errors.New("the device was lost")
	h.see("The device was lost.")
	h.see("Half\nEnded by an error.")
	h.gone("1 of")
}

func TestSettingsBelongToTheirChat(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	h.tap("Thinking: high")
	h.pick(2)
	h.command("Ctrl+,")
	h.write("Be kind")
	h.options.fields[0].SetText("0,5")
	h.options.fields[2].SetText("7")
	h.see("Give a number from 0 to 1.")
	h.tap("Save as")
	h.write("Mine")
	h.press(fyne.KeyReturn)
	h.see("Mine")
	h.write("Hi")
	h.press(fyne.KeyReturn)
	r := h.asked()
	if texts(r.Messages) != "Be kind|Hi" || *r.Sampling.Temperature != 0.5 || r.Sampling.TopP != nil || r.Effort != "low" || !*r.Think {
		t.Errorf("asked %+v", r)
	}
	h.answer("Hello")

	h.command("Ctrl+N")
	h.tap("Model's defaults")
	h.pick(len(builtInPresets) + 1)
	h.expect("the preset's prompt", h.options.system.Text, "Be kind")
	h.command("Ctrl+N")
	h.expect("a new chat", texts(h.say("Two")), "Two")
	h.answer("Yes")
	h.command("Alt+Down")
	h.see("Hello")
	h.expect("the first chat", texts(h.say("Three")), "Be kind|Hi|Hello|Three")
}

func TestAReplyGoesOnInItsOwnChat(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes")
	h.say("One")
	model.steps <- writes("First ")
	h.command("Ctrl+N")
	h.see("Replying…")
	h.write("Two")
	h.press(fyne.KeyReturn)
	h.see("Waiting for the model")
	h.press(fyne.KeyEscape)
	h.see("Answer")
	model.steps <- writes("and second")
	h.gone("First")
	h.command("Alt+Down")
	h.see("First and second")
	h.answer(" and third")
	h.see("First and second and third")
}

func TestChangingTheModelOrItsSettingsStopsTheReplyFirst(t *testing.T) {
	h := newHarness(t)
	first := h.use("first")
	h.say("One")
	first.steps <- writes("Kept")
	alone := make(chan bool)
	h.Exclusive(func(context.Context) { alone <- !first.replying.Load() })
	h.expect("the work runs alone", <-alone, true)
	h.idle()
	h.say("Two")
	first.steps <- writes("Also")
	second := h.use("second")
	h.idle()
	h.expect("sent", texts(h.say("Three")), "One|Kept|Two|Also|Three")
	h.quit()
	if !first.closed.Load() || !second.closed.Load() || first.settings.Projector != "given" || second.settings.Projector != "" {
		t.Errorf("the models ended as %+v and %+v", first, second)
	}
}

func TestAMessageWaitsForTheModelToLoad(t *testing.T) {
	h := newHarness(t)
	h.Load("slow", library.Model{Path: "slow"})
	h.focus()
	h.write("Early")
	h.press(fyne.KeyReturn)
	h.see("Sends when the model is ready")
	h.press(fyne.KeyEscape)
	h.see("No model is open")
	h.Load("slow", library.Model{Path: "slow"})
	h.press(fyne.KeyReturn)
	close(h.gate)
	h.expect("sent", texts(h.asked().Messages), "Early")
}

func TestSettingsThatNoLongerLoadCanBeReset(t *testing.T) {
	h := newHarness(t)
	h.must(h.config.SetEngine("eyes", "Test device", app.Settings{MaxContext: 1 << 20}))
	h.Load("eyes", library.Model{Path: "eyes"})
	h.see("The model does not fit.")
	h.tap("Reset its settings")
	h.see("Drop or paste a picture")
}

func TestSettingsFollowTheCard(t *testing.T) {
	h := newHarness(t)
	h.must(h.config.SetEngine("eyes", "Test device", app.Settings{MaxContext: 1024}))
	h.must(h.config.SetEngine("eyes", "Another card", app.Settings{MaxContext: 2048}))
	if got := h.use("eyes").settings.MaxContext; got != 1024 {
		t.Errorf("opened with a context of %d", got)
	}
}

func TestARestartBringsBackTheChatAndTheLook(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes")
	h.setLook("light")
	h.drop("a.png", picture())
	h.say("One")
	model.steps <- writes("Unfinished")
	h.frame.Resize(fyne.NewSize(1000, 640))
	h.quit()

	h = openHarness(t, h.dir)
	saved := h.config.Get()
	if saved.Theme != "light" || saved.LastModel != "eyes" || saved.Width != 1000 || kit.Dark() {
		t.Errorf("kept %+v", saved)
	}
	h.use("eyes")
	chat, err := h.store.Chat(saved.LastChat)
	h.must(err)
	h.chat.open(chat, 0)
	h.see("Unfinished")
	h.expect("pictures", len(h.say("Two")[0].Pictures), 1)
}

func TestFilesAttachAsWhatTheyAre(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	for name, complaint := range map[string]string{"broken.png": "broken.png is ", "program": "neither a picture nor plain text"} {
		h.drop(name, []byte("\x7fELF\x00\x00"))
		h.see(complaint)
	}
	h.drop("picture.dat", picture())
	h.drop("notes.md", []byte("\xff\xfeh\x00\xe9\x00`\x00`\x00`\x00"))
	h.drop("old.txt", []byte("caf\xe9\rau\r\nlait\r\n"))
	h.copied.Picture = picture()
	h.paste("")
	h.see("Pasted picture")
	h.drop("remove.png", picture())
	h.tap("Remove")
	sent := h.say("Look")[0]
	h.expect("pictures", len(sent.Pictures), 2)
	h.expect("text", sent.Text, "notes.md:\n````\nhé```\n````\n\nold.txt:\n```\ncafé\nau\nlait\n```\n\nLook")
}

func TestAPasteHasPlainLines(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	h.paste("one\r\ntwo\rthree")
	h.expect("text", h.say("")[0].Text, "one\ntwo\nthree")
}

func TestALongPasteIsSentWhole(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	long := strings.Repeat("word ", 240_000)
	h.paste(long)
	h.see("240,000 tokens")
	h.expect("sent", texts(h.say("Sum up")), long+"\n\nSum up")
	h.command("Ctrl+F")
	h.paste(long)
	h.expect("the search is short", len(h.sidebar.search.Text) < 2*longestLine, true)
}

func TestATextOnlyModelSaysSo(t *testing.T) {
	h := newHarness(t)
	h.use("eyes")
	h.drop("a.png", picture())
	h.say("Look")
	h.answer("Shapes")
	h.use("text")
	h.see("will not see the pictures")
	h.drop("b.png", picture())
	h.see("change the model to ask about pictures")
	sent := h.say("And?")
	h.expect("pictures", len(sent[0].Pictures)+len(sent[2].Pictures), 0)
}

func TestEscapeStopsLoadingAndKeepsTheMessage(t *testing.T) {
	h := newHarness(t)
	h.Load("slow", library.Model{Path: "slow"})
	h.focus()
	h.write("Hello")
	h.press(fyne.KeyReturn)
	h.see("Sends when the model is ready")
	h.press(fyne.KeyEscape)
	h.see("No model is open")
	// The gate stays shut, so the next model opens only if that loading was told to stop.
	h.use("eyes")
	h.expect("sent", texts(h.say("!")), "Hello!")
}

func TestEscapeGetsPastEveryKindOfControl(t *testing.T) {
	h := newHarness(t)
	h.showPage(modelsPage)
	h.tap("Hugging Face")
	kinds := map[reflect.Type]fyne.Focusable{}
	for _, object := range h.objects() {
		if control, is := object.(fyne.Focusable); is && object != h.sidebar.search {
			kinds[reflect.TypeOf(control)] = control
		}
	}
	for _, control := range append(slices.Collect(maps.Values(kinds)), kit.NewCheck("", false, nil), kit.NewSelect(""), &kit.Slider{}) {
		h.showPage(modelsPage)
		if control.TypedKey(&fyne.KeyEvent{Name: fyne.KeyEscape}); h.page != chatPage {
			t.Errorf("a %T keeps Esc to itself", control)
		}
	}
}

func TestTypingOnAControlGoesToTheMessage(t *testing.T) {
	h := newHarness(t)
	for _, control := range []fyne.Focusable{kit.NewButton("", nil, nil), kit.NewCheck("", false, nil), kit.NewSelect("")} {
		control.TypedRune(' ')
		control.TypedRune('a')
	}
	h.expect("the message", h.chat.composer.entry.Text, "aaa")
}
