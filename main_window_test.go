//go:build linux

package main

import (
	"os"
	"strings"
	"testing"

	"arclight/internal/desktoptest"
	"arclight/internal/testmodels"
)

func TestAChatAboutPicturesInTheRealWindow(t *testing.T) {
	testmodels.SmolVLM(t)
	photo, err := os.ReadFile(testmodels.Photo(t))
	must(t, err)

	desktop, u := desktoptest.Start(t), newUser(t)
	u.save("holiday.png", photo)
	u.env = append(u.env, "DISPLAY="+desktop.Display, "FYNE_THEME=light", "FYNE_SCALE=1", "LIBGL_ALWAYS_SOFTWARE=1")
	var messages strings.Builder
	program := u.command("--vision-tokens", "64")
	program.Stderr = &messages
	must(t, program.Start())
	desktop.Use("Arclight")

	// A card's button is under its text.
	_, card := desktop.See(`in English`)
	card.Y += 45
	desktop.ClickAt(card)
	desktop.See(`Ask about a picture`)

	// ask returns the answer, as its Copy button gives it.
	var copied string
	ask := func(question string) string {
		desktop.Type(question)
		desktop.Press("Return")
		desktop.Click(`Copy`)
		copied = desktop.Clipboard(copied)
		_, header := desktop.See(`Change model`)
		if rate, at := desktop.See(`\S*[1-9]\S* ?tok.s`); at.Y > header.Y+20 {
			t.Errorf("the header has no meter; the first figure is %q at %v", rate, at)
		}
		return copied
	}

	desktop.Drop(u.save("a sign.png", testmodels.Data("sign.png")))
	if answer := ask("What does the text say?"); !mentions(answer, "open daily") {
		t.Errorf("the sign reads %q", answer)
	}

	desktop.Click(`New chat`)
	desktop.Click(`Attach`)
	desktop.Click(`holiday`)
	_, cancel := desktop.See(`Cancel`)
	// Open is to the right of Cancel.
	cancel.X += 70
	desktop.ClickAt(cancel)
	if answer := ask("Give a short description of this photo."); !mentions(answer, "rose", "flower") {
		t.Errorf("the photo is described as %q", answer)
	}

	// Closing in the middle of a reply is safe.
	desktop.Type("Now write a long story about it.")
	desktop.Press("Return")
	desktop.Press("alt+F4")
	if err := program.Wait(); err != nil {
		t.Errorf("%v: %s", err, &messages)
	}
}
