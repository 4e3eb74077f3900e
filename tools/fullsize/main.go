// Command fullsize checks and times the synthetic Flash-Next on an NVIDIA card held to 16 GiB, beside llama.cpp.
//
//	go run -C tools ./fullsize -model FOLDER -image PICTURE [-llama-server PROGRAM]
//
// FOLDER is what synthetic/flash_next.py wrote. llama.cpp's results are kept there, for runs without it.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	folder = flag.String("model", "", "the synthetic model's folder")
	image  = flag.String("image", "", "a picture to ask about")
	server = flag.String("llama-server", "", "llama.cpp's server, built for CUDA")
	device = flag.String("device", "cuda", "Arclight's device")
	parts  = flag.String("parts", "limited,slots,held,resident", "Arclight's runs: limited (16 GiB), slots (6,144 of them), held (at 3 drafts), resident")
)

// job is a prompt of so many of the model's words, and a reply.
type job struct{ first, words, reply int }

var (
	warmUp = job{0, 512, 256}
	timed  = []job{{1000, 512, 512}, {3000, 4096, 256}, {0, 31000, 256}}
	long   = job{1000, 512, 1024}
	// probe is short, because llama.cpp also reads it on the CPU.
	probe = job{9000, 64, 16}
)

type result struct {
	Text           string
	Prompt, Decode float64
	// Top maps each step's ten likeliest tokens to their log-probabilities.
	Top []map[int32]float64
}

type peerResults struct {
	Timed    []result
	GPU, CPU result
}

var (
	words  []string
	failed bool
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func file(name string) string { return filepath.Join(*folder, name) }

// text goes round the list of words, as the model does.
func text(first, count int) string {
	var b strings.Builder
	for i := range count {
		b.WriteString(" " + words[(first+i)%len(words)])
	}
	return b.String()
}

func (j job) prompt() string { return text(j.first, j.words) }

func expect(ok bool, format string, args ...any) {
	verdict := "ok  "
	if !ok {
		verdict, failed = "FAIL", true
	}
	fmt.Println(verdict, fmt.Sprintf(format, args...))
}

func main() {
	flag.Parse()
	words = strings.Fields(string(must(os.ReadFile(file("words.txt")))))
	var peer *peerResults
	if *server != "" {
		check(os.WriteFile(file("llama.json"), must(json.Marshal(runLlama())), 0o600))
	}
	if kept, err := os.ReadFile(file("llama.json")); err == nil {
		check(json.Unmarshal(kept, &peer))
	}
	for part := range strings.SplitSeq(*parts, ",") {
		switch part {
		case "limited":
			runLimited(peer)
		case "held":
			runHeld()
		case "slots":
			runSlots(nil)
			runSlots(new(0))
		case "resident":
			runResident()
		}
	}
	if failed {
		os.Exit(1)
	}
}

// leastLogProb is where llama.cpp's probabilities, which are float32, have too few bits left. This model's
// runners-up are often that unlikely.
const leastLogProb = -100.5

// runnerUpGaps returns the distances over the tokens that all three rank, the likeliest aside.
func runnerUpGaps(a, b, also result) (count int, mean, largest float64) {
	var gaps []float64
	for step, top := range a.Top {
		for id, x := range top {
			y, ranked := b.Top[step][id]
			if z, rankedAlso := also.Top[step][id]; ranked && rankedAlso && x < math.Log(0.5) && min(x, y, z) > leastLogProb {
				gaps = append(gaps, math.Abs(x-y))
			}
		}
	}
	for _, gap := range gaps {
		mean += gap / float64(len(gaps))
	}
	return len(gaps), mean, slices.Max(append(gaps, 0))
}
