//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"arclight/app"
	"arclight/app/store"
	"arclight/internal/testmodels"
)

// newBusyDesk has a model and a chat of 2,000 messages to bring back.
func newBusyDesk(b *testing.B) desk {
	d := newDesk(b)
	chats, chat := d.prepare(testmodels.SmolLM2(b), store.Options{})
	var last store.Message
	for i := range 2000 {
		role, err := []app.Role{app.RoleUser, app.RoleAssistant}[i%2], error(nil)
		last, err = chats.Append(chat, last.ID, store.Message{Role: role, Text: strings.Repeat("A line of **some** length. ", 33), Finish: app.FinishStop})
		must(b, err)
	}
	_, err := program()
	must(b, err)
	return d
}

// BenchmarkWindowStart runs from starting the program until a typed letter can be copied back out of its message field.
func BenchmarkWindowStart(b *testing.B) {
	d := newBusyDesk(b)
	d.Pause = 10 * time.Millisecond
	letter := 'a'
	for b.Loop() {
		program := d.open()
		d.Copied("^"+string(letter), string(letter), "ctrl+a", "ctrl+c")
		b.StopTimer()
		letter = 'a' + 'b' - letter
		d.close(program)
		b.StartTimer()
	}
}

// BenchmarkWindowIdle watches a window with a loaded model and the cursor in its message field.
func BenchmarkWindowIdle(b *testing.B) {
	d := newBusyDesk(b)
	program := d.open()
	d.See(`KV`)
	time.Sleep(2 * time.Second)
	watched, err := process.NewProcess(int32(program.Process.Pid))
	must(b, err)
	_, err = watched.Percent(0)
	must(b, err)
	for b.Loop() {
		time.Sleep(3 * time.Second)
	}
	share, err := watched.Percent(0)
	must(b, err)
	b.ReportMetric(share, "%core")
	d.close(program)
}

// BenchmarkWindowDecoding has the window and the command line write the same reply in turn. Mesa's GALLIUM_NOOP
// takes every OpenGL call and draws nothing, which leaves out the rasterising that a graphics card would do.
func BenchmarkWindowDecoding(b *testing.B) {
	const question, context = "Tell me a long story.", "256"
	for _, noop := range []bool{true, false} {
		b.Run(fmt.Sprint("rasterised=", !noop), func(b *testing.B) {
			d, model := newDesk(b), testmodels.SmolLM2(b)
			d.env = append(d.env, fmt.Sprint("GALLIUM_NOOP=", noop))
			var windows, losses, drawing []float64
			for b.Loop() {
				var alone struct {
					Rate float64 `json:"decode_tok_s"`
				}
				must(b, json.Unmarshal([]byte(d.run("run", "-m", model, "--max-context", context, "--spec", "0", "--json",
					"--temp", "5", "--top-k", "40", "--top-p", "1", "--seed", "1", question)), &alone))
				chats, chat := d.prepare(model, rambling)
				program := d.open("--max-context", context, "--spec", "0")
				time.Sleep(time.Second)
				d.Type(question)
				d.Press("Return")
				time.Sleep(time.Second)
				began, before := time.Now(), mainThreadTime(b, program.Process.Pid)
				rate := finishedRate(b, chats, chat)
				drawing = append(drawing, 100*(mainThreadTime(b, program.Process.Pid)-before).Seconds()/time.Since(began).Seconds())
				d.close(program)
				windows, losses = append(windows, rate), append(losses, 100*(1-rate/alone.Rate))
			}
			// The machine's speed drifts, so each run is compared with its neighbour.
			b.Logf("losses: %.1f", losses)
			b.ReportMetric(median(windows), "tok/s")
			b.ReportMetric(median(losses), "%lost")
			b.ReportMetric(median(drawing), "%core-drawing")
		})
	}
}

// mainThreadTime is the processor time of the thread on which Fyne does all its work.
func mainThreadTime(b *testing.B, pid int) (used time.Duration) {
	figures, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/schedstat", pid))
	must(b, err)
	_, err = fmt.Sscan(string(figures), &used)
	must(b, err)
	return used
}

func finishedRate(b *testing.B, chats *store.Store, chat int64) float64 {
	for {
		time.Sleep(time.Second / 2)
		branch, err := chats.Branch(chat)
		if must(b, err); len(branch) == 2 && branch[1].Finish != "" {
			stats, _ := branch[1].Stats()
			return stats.Speed.DecodeRate
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
