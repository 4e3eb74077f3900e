package ui

import (
	"slices"
	"strings"
	"testing"
	"time"

	"arclight/app"
	"arclight/app/store"
)

const passage = "## A heading\n\nSome **bold** words, `code` and enough plain text to wrap once or twice in the window, as the " +
	"paragraphs of a real reply do when it explains something.\n\n- one item\n- another, with $x^2$\n\n" +
	"```go\nfunc add(a, b int) int {\n\treturn a + b\n}\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"

// draw does what Fyne does for a frame before it paints: it asks everything in view for its objects and its size.
func (h *harness) draw() {
	for _, object := range everything(h.frame.Content(), true) {
		object.MinSize()
	}
}

// BenchmarkOpenLongChat runs from the click until the last of 2,000 messages of 0.9 kB is painted, in software.
func BenchmarkOpenLongChat(b *testing.B) {
	h := newHarness(b)
	h.frame.Resize(startSize)
	chat, err := h.store.Create("Long", store.Options{})
	h.must(err)
	var last store.Message
	for i := range 2000 {
		role := []app.Role{app.RoleUser, app.RoleAssistant}[i%2]
		last, err = h.store.Append(chat.ID, last.ID, store.Message{Role: role, Text: strings.Repeat(passage, 3), Finish: app.FinishStop})
		h.must(err)
	}
	for b.Loop() {
		h.chat.open(chat, 0)
		h.until("the chat", func() bool { return h.chat.transcript.list.rows[1999] != nil })
		h.frame.Canvas().Capture()
		b.StopTimer()
		h.chat.startNew()
		h.disk.Wait()
		b.StartTimer()
	}
}

// BenchmarkStreamingFrame adds 40 bytes a frame to a reply of 64 kB.
func BenchmarkStreamingFrame(b *testing.B) {
	const size, piece = 64 << 10, 40
	for name, unit := range map[string]string{"mixed": passage, "one paragraph": "words without end ", "one code block": "x = f(y) # so\n"} {
		b.Run(name, func(b *testing.B) {
			h := newHarness(b)
			h.frame.Resize(startSize)
			h.use("eyes")
			h.say("Go")
			text := strings.Repeat(unit, (size+b.N*piece)/len(unit)+1)
			if name == "one code block" {
				text = "```python\n" + text
			}
			var frames []time.Duration
			for i := range b.N + 1 {
				if i == 1 {
					b.ResetTimer()
				}
				start := time.Now()
				h.chat.advance(h.chat.turn, writes(text[:size+i*piece]))
				h.draw()
				frames = append(frames, time.Since(start))
			}
			b.ReportMetric(slices.Max(frames[1:]).Seconds()*1000, "worst-ms")
		})
	}
}
