package ui

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/test"

	"arclight/app"
	"arclight/app/api"
	"arclight/app/remote"
	"arclight/ui/kit"
)

// controls returns those of a kind in the open sheet.
func controls[T fyne.CanvasObject](h *harness) (found []T) {
	for _, object := range everything(h.frame.Canvas().Overlays().Top(), false) {
		if control, is := object.(T); is {
			found = append(found, control)
		}
	}
	return found
}

// share turns the API on, at a port that was free a moment ago.
func (h *harness) share(key string) (address string) {
	probe, err := api.Listen(api.Options{})
	h.must(err)
	probe.Close()
	h.command("Ctrl+P")
	fields := controls[*field](h)
	fields[0].SetText(probe.URL()[strings.LastIndex(probe.URL(), ":")+1:])
	fields[1].SetText(key)
	test.Tap(controls[*kit.Check](h)[0])
	h.see(probe.URL() + "/v1")
	h.press(fyne.KeyEscape)
	h.gone(probe.URL())
	return probe.URL()
}

// post asks the API in the background. The answer is the status and the body.
func post(address, text string) <-chan string {
	answer := make(chan string, 1)
	go func() {
		response, err := http.Post(address+"/v1/chat/completions", "", strings.NewReader(`{"messages": [{"role": "user", "content": "`+text+`"}]}`))
		if err != nil {
			answer <- err.Error()
			return
		}
		defer response.Body.Close() //nolint:errcheck // it was only read
		body, _ := io.ReadAll(response.Body)
		answer <- response.Status + string(body)
	}()
	return answer
}

func (h *harness) expectAnswer(answer <-chan string, words string) {
	h.t.Helper()
	h.until("the API's answer", func() bool { return len(answer) > 0 })
	if got := <-answer; !strings.Contains(got, words) {
		h.t.Errorf("got %s, want %q", got, words)
	}
}

func TestTheAPITakesTurnsWithChatsTuningAndModelChanges(t *testing.T) {
	h := newHarness(t)
	h.expect("on at first", h.sharing.server != nil, false)
	address := h.share("")
	h.expectAnswer(post(address, "Early"), "No model is ready")

	first := h.use("first")
	h.say("From the window")
	answer := post(address, "From a program")
	h.until("the request's place", func() bool { return h.sharing.current.Load() != nil })
	h.answer("Done")
	h.expect("the next request", texts((<-first.requests).Messages), "From a program")
	first.steps <- app.Reply{Text: "Hello", Finish: app.FinishStop}
	h.expectAnswer(answer, `"content":"Hello"`)

	answer = post(address, "Before tuning")
	<-first.requests
	tuned := make(chan bool, 1)
	h.Exclusive(func(context.Context) { tuned <- !first.replying.Load() })
	h.expectAnswer(answer, "was stopped")
	h.expect("tuned alone", <-tuned, true)

	answer = post(address, "Before the change")
	<-first.requests
	second := h.use("second")
	h.expectAnswer(answer, "was stopped")
	answer = post(address, "After it")
	second.steps <- app.Reply{Finish: app.FinishStop}
	h.expectAnswer(answer, `"model":"second"`)

	h.quit()
	h.until("the port's release", func() bool { return !strings.Contains(<-post(address, "Late"), "503") })
	h = openHarness(t, h.dir)
	h.must(h.resumeSharing(h.config.Get()))
	h.see("API is on")
	h.command("Ctrl+P")
	test.Tap(controls[*kit.Check](h)[0])
	h.gone("API is on")
	taken, err := net.Listen("tcp", strings.TrimPrefix(address, "http://"))
	h.must(err)
	test.Tap(controls[*kit.Check](h)[0])
	h.see("choose another port")
	h.must(taken.Close())
	h.disk.Wait()
	h.expect("saved as on", h.config.Get().Share, false)
	h.expect("the saved port", strings.HasSuffix(address, ":"+strconv.Itoa(h.config.Get().SharePort)), true)
}

func TestAChatGoesThroughAnotherWindowsAPI(t *testing.T) {
	const key = "open sesame"
	other := newHarness(t)
	far, address := other.use("far"), other.share(key)
	host := strings.TrimPrefix(address, "http://")
	h := openHarness(t, t.TempDir())
	near := h.use("near")

	h.command("Ctrl+U")
	h.write(host)
	h.tap("Connect")
	h.see("needs a key")
	controls[*field](h)[1].SetText(key)
	h.tap("Connect")
	h.until("the models", func() bool { return len(controls[*kit.Select](h)) > 0 })
	h.press(fyne.KeyReturn)
	h.see("it is sent to the server at " + host)
	h.see("Thinking: high")
	h.expect("the model on this PC is closed", near.closed.Load(), true)

	h.drop("shapes.png", picture())
	h.write("What is this?")
	h.press(fyne.KeyReturn)
	h.until("the request", func() bool { return len(far.requests) > 0 })
	r := <-far.requests
	h.expect("what was asked", texts(r.Messages)+r.Effort, "What is this?high")
	h.expect("its pictures", len(r.Messages[0].Pictures), 1)
	far.steps <- app.Event{Stage: app.Writing, Reasoning: "Let me look"}
	h.see("Let me look")
	far.steps <- writes("Some shapes")
	h.see("Some shapes")
	h.tap("Stop")
	h.see("Stopped.")
	h.until("the other's reply to end", func() bool { return !far.replying.Load() })

	h.quit()
	settings, err := os.ReadFile(filepath.Join(h.dir, "config.toml"))
	h.must(err)
	h.expect("the key is in the settings", strings.Contains(string(settings), key), false)
	h = openHarness(t, h.dir)
	h.start("", nil)
	h.until("the server's model", func() bool { return h.assistant != nil })
	h.see(host)

	h.command("Ctrl+U")
	fields := controls[*field](h)
	h.expect("the saved key", fields[1].Text, key)
	h.write("0")
	h.expect("the key for another address", fields[1].Text, "")
	h.tap("Forget")
	h.closeOverlay()
	h.use("near")
	h.gone("This chat leaves")
	h.disk.Wait()
	keys, err := h.config.Keys()
	h.must(err)
	h.expect("what is remembered", len(keys)+len(h.config.Get().Servers)+len(h.config.Get().LastServer), 0)
}

func TestTheDestinationIsNamedPlainly(t *testing.T) {
	h := newHarness(t)
	for address, want := range map[string]string{
		"https://models.example": "This chat leaves this PC: it is sent to models.example.",
		"192.0.2.1:8000":         "This chat leaves this PC: it is sent, unencrypted, to 192.0.2.1:8000.",
	} {
		server, err := remote.Parse(address, "")
		h.must(err)
		h.chat.destination.show(&server)
		h.expect(address, h.chat.destination.label.Text, want)
	}
}
