package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"arclight/app"
	"arclight/tools/internal/table"
)

// job is a prompt of so many of the model's words, from the first given, and a reply.
type job struct {
	first, words, reply int
	sampled             bool
}

func (j job) prompt() string { return text(j.first, j.words) }

type answer struct {
	text           string
	prompt, decode float64
	// hits and perRound are Arclight's cache hit rate and tokens a round.
	hits, perRound float64
}

// runner is an engine with the model loaded.
type runner interface {
	ask(job) answer
	// likeliest maps each step's ten likeliest tokens to their log-probabilities.
	likeliest(job) []map[int32]float64
	// see answers with one token about pictures.
	see(pictures [][]byte)
	// encode times the tower alone on each picture, in milliseconds.
	encode(pictures [][]byte) []float64
	close()
}

// setting is one way to run the model, with llama.cpp's fastest flags for it.
type setting struct {
	name     string
	arclight app.Settings
	llama    string
	// vramMiB, if not 0, is the most that may be held.
	vramMiB int
	work    func(*sheet)
}

const (
	onCard  = "-ngl 99 -fit off -c 32768 -b 4096 -ub 4096"
	onCPU   = "-ngl 0 -dev none -fit off -c 1024 -t 16 --no-repack --no-warmup"
	withMTP = " -md mtp.gguf --spec-type draft-mtp"
)

var settings = map[string]setting{
	"limited":      {"Held to 16 GiB", app.Settings{VRAMLimit: 16 << 30}, onCard + " -cmoe -lm none -t 16 --moe-cache-mib 8000", 16 << 10, limited},
	"drafting":     {"All in VRAM, with MTP", app.Settings{}, onCard + withMTP, 0, drafting},
	"resident":     {"All in VRAM, no drafts", app.Settings{Drafts: new(0)}, onCard + " --mmproj mmproj.gguf --image-max-tokens 1024", 0, resident},
	"cpu":          {"16 cores alone", app.Settings{Device: "cpu"}, onCPU, 0, cpuAlone},
	"cpu-drafting": {"16 cores alone, with MTP", app.Settings{Device: "cpu"}, onCPU + withMTP + " -devd none -ngld 0", 0, cpuDrafting},
}

// sheet collects one engine's figures in a setting.
type sheet struct {
	runner
	engine, setting string
	began           time.Time
	rows            []table.Row
}

// compare runs the work on each engine in turn.
func (s setting) compare() []table.Row {
	rows := s.run("Arclight", startArclight)
	if *llamaBin != "" {
		for i, theirs := range s.run("llama.cpp", startLlama) {
			rows[i].Peers = []float64{theirs.Arclight}
		}
	}
	return rows
}

func (s setting) run(engine string, start func(setting) runner) []table.Row {
	if s.vramMiB > 0 {
		peak := watchVRAM()
		defer func() {
			held := peak()
			expect(held <= s.vramMiB || engine != "Arclight", "%s held %d MiB of VRAM", engine, held)
		}()
	}
	page := &sheet{engine: engine, setting: s.name, began: time.Now()}
	page.runner = start(s)
	defer page.close()
	page.ask(job{words: 16, reply: 1})
	page.note("first token from starting, s", time.Since(page.began).Seconds(), 0, 1, isTime)
	s.work(page)
	return page.rows
}

const isTime, isRate = true, false

// note adds a row. target is how many times as fast as llama.cpp Arclight should be.
func (s *sheet) note(work string, figure, limit, target float64, time bool) {
	fmt.Printf("     %s, %s, %s: %.4g\n", s.engine, s.setting, work, figure)
	s.rows = append(s.rows, table.Row{Setting: s.setting, Work: work, IsTime: time, Arclight: figure, Limit: limit, TargetRatio: target})
}

// ask checks that the reply follows the list of words.
func (s *sheet) ask(j job) answer {
	a := s.runner.ask(j)
	if a.text != text(j.first+j.words, j.reply) {
		expect(false, "%s left the list of words after a prompt of %d: %.80q", s.engine, j.words, a.text)
	}
	return a
}

// prompt notes the speed of reading.
func (s *sheet) prompt(j job, limit, target float64) answer {
	a := s.ask(j)
	s.note("prompt of "+humanize.Comma(int64(j.words))+", tok/s", a.prompt, limit, target, isRate)
	return a
}

// longest goes round the list of words more than once, so prompt lookup could guess its whole reply.
const longest = 31000

const question = "What is this?"

var warmUp = job{first: 100, words: 512, reply: 256}

func limited(s *sheet) {
	s.ask(warmUp)
	a := s.prompt(job{first: 1000, words: 512, reply: 512}, limits().streamedPrompt(512), 2)
	s.note("decoding, tok/s", a.decode, limits().decoding(a), 2.5, isRate)
	s.prompt(job{first: 3000, words: 4096, reply: 1}, limits().streamedPrompt(4096), 2)
	s.prompt(job{words: longest, reply: 1}, limits().streamedPrompt(longest), 3)
	s.prompt(job{first: 8000, words: 16, reply: 1}, 0, 1)
	s.prompt(job{first: 8100, words: 128, reply: 1}, 0, 1)
	s.note("a sampled reply, tok/s", s.ask(job{first: 8300, words: 64, reply: 128, sampled: true}).decode, 0, 1, isRate)
	probed[s.engine] = s.likeliest(probe)
	if a, ours := s.runner.(*arclight); ours {
		a.checkLaunches()
		a.see([][]byte{photo(512, 512)})
		fmt.Printf("     a picture of 256 rows took %d ms, with loading the tower\n", a.first.Milliseconds())
		checkRAM()
	}
}

func drafting(s *sheet) {
	s.ask(job{first: 100, words: 512, reply: 128})
	a := s.ask(job{first: 1000, words: 512, reply: 512})
	s.note("decoding, tok/s", a.decode, limits().decoding(a), 2.5, isRate)
}

func resident(s *sheet) {
	s.ask(job{first: 100, words: 512, reply: 16})
	a := s.prompt(job{first: 1000, words: 512, reply: 128}, limits().prompt(cardFlops), 1)
	s.note("decoding, tok/s", a.decode, limits().decoding(a), 2.5, isRate)
	s.prompt(job{first: 3000, words: 4096, reply: 1}, limits().prompt(cardFlops), 2)
	s.prompt(job{first: 8000, words: 16, reply: 1}, 0, 1)
	a = s.prompt(job{words: longest, reply: 64}, limits().prompt(cardFlops), 1)
	s.note("decoding after it, tok/s", a.decode, 0, 1, isRate)

	s.see([][]byte{photo(512, 512)})
	for _, c := range []struct {
		work     string
		pictures [][]byte
	}{{"a 12-megapixel photo", [][]byte{photo(4000, 3000)}}, {"ten pictures", photos(10, 512, 512)}} {
		began := time.Now()
		s.see(c.pictures)
		s.note("first token after "+c.work+", s", time.Since(began).Seconds(), 0, 1, isTime)
	}
	if took := s.encode([][]byte{bitmap(512, 512), bitmap(1280, 576), bitmap(512, 512), bitmap(1280, 576)}); len(took) == 4 {
		s.note("tower, first picture, ms", took[0], 0, 2, isTime)
		s.note("tower, 256 rows, ms", took[2], 1e3*towerFlops256/cardFlops, 2, isTime)
		s.note("tower, 720 rows, ms", took[3], 1e3*towerFlops720/cardFlops, 2, isTime)
	}
}

func cpuAlone(s *sheet) {
	probed[s.engine+" on the CPU"] = s.likeliest(probe)
	s.prompt(job{first: 1000, words: 512, reply: 1}, limits().prompt(cpuOperations), 3)
}

func cpuDrafting(s *sheet) {
	a := s.ask(job{first: 1000, words: 64, reply: 96})
	s.note("decoding, tok/s", a.decode, limits().decodingOnCPU(a), 2, isRate)
}
