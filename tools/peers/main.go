// Command peers times Arclight and llama.cpp in turn on the same files, and prints a Markdown table.
//
//	go run -C tools ./peers -arclight PROGRAM -llama FOLDER [-image PICTURE] MODEL.gguf[,MMPROJ.gguf]...
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	arclight = flag.String("arclight", "arclight", "Arclight's program")
	llama    = flag.String("llama", "", "the folder of llama-bench and llama-mtmd-cli")
	image    = flag.String("image", "", "the picture for models with a projector")
	threads  = flag.String("threads", "2", "threads for both engines")
	prompt   = flag.String("prompt", "512", "tokens in the prompt")
	gen      = flag.String("gen", "128", "tokens to generate")
	rounds   = flag.Int("rounds", 3, "turns that each engine takes; the table has the median")
)

// speeds are named as `arclight bench --json` names them.
type speeds struct {
	Prompt  float64 `json:"prefill_tok_s"`
	Decode  float64 `json:"decode_tok_s"`
	Picture float64 `json:"image_ms"`
}

func main() {
	flag.Parse()
	fmt.Println("| Model | Work | Arclight | llama.cpp | Times as fast |\n|---|---|---|---|---|")
	for _, files := range flag.Args() {
		model, projector, _ := strings.Cut(files, ",")
		var ours, theirs []speeds
		for range *rounds {
			ours, theirs = append(ours, timeArclight(model, projector)), append(theirs, timeLlama(model, projector))
		}
		row := func(work string, pick func(speeds) float64, isTime bool) {
			a, b := median(ours, pick), median(theirs, pick)
			ratio := a / b
			if isTime {
				ratio = b / a
			}
			fmt.Printf("| %s | %s | %.1f | %.1f | %.2f |\n", strings.TrimSuffix(filepath.Base(model), ".gguf"), work, a, b, ratio)
		}
		row("prompt of "+*prompt+", tok/s", func(s speeds) float64 { return s.Prompt }, false)
		row("decoding, tok/s", func(s speeds) float64 { return s.Decode }, false)
		if projector != "" {
			row("picture, ms", func(s speeds) float64 { return s.Picture }, true)
		}
	}
}

func median(runs []speeds, pick func(speeds) float64) float64 {
	var values []float64
	for _, run := range runs {
		values = append(values, pick(run))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func decodeOutput(result any, program string, args ...string) {
	out, err := exec.Command(program, args...).Output()
	if err == nil {
		err = json.Unmarshal(out, result)
	}
	if err != nil {
		log.Fatalf("%s %q: %v", program, args, err)
	}
}

func timeArclight(model, projector string) (s speeds) {
	args := []string{"bench", "--json", "--device", "cpu", "--model", model, "--threads", *threads, "--prompt", *prompt, "--gen", *gen, "--repeats", "1"}
	if projector != "" {
		args = append(args, "--mmproj", projector, "--image", *image)
	}
	decodeOutput(&s, *arclight, args...)
	return s
}

var encodingTime = regexp.MustCompile(`encoding done in (\d+) ms`)

func timeLlama(model, projector string) speeds {
	var results [2]struct {
		Rate float64 `json:"avg_ts"`
	}
	decodeOutput(&results, filepath.Join(*llama, "llama-bench"), "-o", "json", "-ngl", "0", "-m", model, "-t", *threads, "-p", *prompt, "-n", *gen, "-r", "1")
	s := speeds{Prompt: results[0].Rate, Decode: results[1].Rate}
	if projector == "" {
		return s
	}
	logged, err := exec.Command(filepath.Join(*llama, "llama-mtmd-cli"), "-ngl", "0", "--no-mmproj-offload",
		"-m", model, "--mmproj", projector, "--image", *image, "-t", *threads, "-c", "4096", "-p", "Describe it.", "-n", "1").CombinedOutput()
	for _, match := range encodingTime.FindAllSubmatch(logged, -1) {
		ms, _ := strconv.ParseFloat(string(match[1]), 64) // the pattern admits only digits
		s.Picture += ms
	}
	if err != nil || s.Picture == 0 {
		log.Fatalf("llama-mtmd-cli gave no time: %v\n%s", err, logged)
	}
	return s
}
