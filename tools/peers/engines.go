package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// speeds are named as Arclight's JSON names them. Those not measured are 0.
type speeds struct {
	Prompt  float64 `json:"prefill_tok_s"`
	Decode  float64 `json:"decode_tok_s"`
	Picture float64 `json:"image_ms"`
}

func command(program string, args ...any) *exec.Cmd {
	var words []string
	for _, arg := range args {
		words = append(words, fmt.Sprint(arg))
	}
	return exec.Command(program, words...)
}

func output[T any](c *exec.Cmd) (result T, err error) {
	out, err := c.Output()
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		return result, fmt.Errorf("%v: %w", c, err)
	}
	return result, nil
}

// cache reads a model and its MTP layer, so that no timing waits for the disk. The peers do so as they load.
func cache(model string) {
	for _, path := range append(must(filepath.Glob(filepath.Join(filepath.Dir(model), "mtp*.gguf"))), model) {
		f := must(os.Open(path))
		must(io.Copy(io.Discard, f))
		must(0, f.Close())
	}
}

func runArclight(verb, model string, args ...any) speeds {
	cache(model)
	return must(output[speeds](command(*arclight, append([]any{verb, "--json", "--device", "cpu", "--model", model, "--threads", *threads}, args...)...)))
}

func timeArclight(model string) speeds {
	return runArclight("bench", model, "--prompt", *prompt, "--gen", *gen, "--repeats", 1, "--mtp", "off")
}

func timeReply(model string, words []string) speeds {
	if len(words) == 0 {
		return speeds{}
	}
	return runArclight("run", model, "--raw", "--temp", 0, "--max-tokens", 2**gen, " "+strings.Join(words[:min(16, len(words))], " "))
}

func timeArclightPicture(model, projector string) speeds {
	return runArclight("bench", model, "--mmproj", projector, "--image", *image, "--prompt", 0, "--gen", 0, "--repeats", 1)
}

func llamaBench(folder, model string, args ...any) (speeds, error) {
	results, err := output[[2]struct {
		Rate float64 `json:"avg_ts"`
	}](command(filepath.Join(folder, "llama-bench"), append([]any{"-o", "json", "-ngl", 0, "-m", model, "-t", *threads, "-p", *prompt, "-n", *gen, "-r", 1}, args...)...))
	return speeds{Prompt: results[0].Rate, Decode: results[1].Rate}, err
}

func timeLlama(model string) speeds { return must(llamaBench(*llama, model)) }

// timeIK leaves out the models that ik_llama.cpp cannot run.
func timeIK(model, repack string) speeds {
	if *ik == "" {
		return speeds{}
	}
	s, err := llamaBench(*ik, model, "-rtr", repack)
	if err != nil {
		log.Print(err)
	}
	return s
}

var encodingTime = regexp.MustCompile(`encoding done in (\d+) ms`)

func timeLlamaPicture(model, projector string) (s speeds) {
	logged, err := command(filepath.Join(*llama, "llama-mtmd-cli"), "-ngl", 0, "--no-mmproj-offload", "-m", model, "--mmproj", projector,
		"--image", *image, "-t", *threads, "-c", 4096, "-p", "Describe it.", "-n", 1).CombinedOutput()
	for _, match := range encodingTime.FindAllSubmatch(logged, -1) {
		s.Picture += must(strconv.ParseFloat(string(match[1]), 64))
	}
	if err != nil || s.Picture == 0 {
		log.Fatalf("llama-mtmd-cli gave no time: %v\n%s", err, logged)
	}
	return s
}
