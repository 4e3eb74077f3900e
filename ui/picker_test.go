package ui

import (
	"net/http"
	"testing"

	"fyne.io/fyne/v2/test"

	"arclight/app/library/hub/hubtest"
)

func TestTheFirstScreenOffersTwoModelsAndFetchesNothing(t *testing.T) {
	h := newHarness(t)
	for _, text := range []string{"Qwen3.5-2B", "2.0 GB · Apache-2.0", "SmolVLM-256M", "513 MB · Apache-2.0"} {
		h.see(text)
	}
	if size := h.frame.Content().MinSize(); size.Width > 900 || size.Height > 600 || len(h.hub.Requests()) > 0 {
		t.Errorf("the window needs %v, or went online", size)
	}
}

func TestARefusalSaysWhyAndOffersTheOtherModel(t *testing.T) {
	h := newHarness(t)
	h.hub.Refuse(http.StatusForbidden)
	h.tap("Download")
	h.see("403 Forbidden")
	h.tap("Use Qwen3.5-2B")
	offer := h.button("Use SmolVLM-256M")
	h.hub.Intercept(nil)
	test.Tap(offer)
	h.see("Ask about a picture")

	h.tap("Change model")
	h.see("513 MB, on this PC")
	h.hub.Requests()
	h.tap("Start chatting")
	h.see("Ask about a picture")
	if requests := h.hub.Requests(); len(requests) > 0 {
		t.Errorf("a downloaded model asked for %v", requests)
	}
}

func TestADownloadShowsProgressAndCanBeCancelled(t *testing.T) {
	h := newHarness(t)
	model := h.use("eyes.gguf")
	h.hub.Intercept(func(w http.ResponseWriter, r hubtest.Request, content []byte) bool {
		if r.Storage {
			_, _ = w.Write(content[:500])
			w.(http.Flusher).Flush()
			<-t.Context().Done()
		}
		return r.Storage
	})
	h.tap("Change model")
	h.tap("Download")
	h.see("Downloading SmolVLM-256M: 500 B of 2.0 kB")
	if h.picker.progress.bar.Value != 0.25 || !h.button("Download").Disabled() {
		t.Errorf("the bar is at %v", h.picker.progress.bar.Value)
	}
	h.tap("Cancel")
	h.files.wait()
	h.absent("Downloading")
	h.absent("on this PC")
	h.tap("Back to the chat")
	if h.say("Still there?"); model.closed.Load() {
		t.Error("a cancelled download closed the model")
	}
}

func TestABrokenModelLosesNoDroppedPicture(t *testing.T) {
	h := newHarness(t)
	h.drop("early.png")
	h.see("Choose a model, and what you dropped")
	h.drop("mmproj.gguf", "broken.gguf")
	h.see("The model is cut short.")
	h.use("eyes.gguf")
	if sent := h.say("Look"); len(sent[0].Pictures) != 1 {
		t.Errorf("sent %+v", sent)
	}
}
