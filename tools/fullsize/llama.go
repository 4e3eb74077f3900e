package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	// fastestIn16GiB is llama.cpp's best setting for decoding.
	fastestIn16GiB = "-ngl 99 -fit off -c 32768 -b 4096 -ub 4096 -cmoe -lm none -t 16 --moe-cache-mib 8000"
	cpuAlone       = "-ngl 0 -dev none -fit off -c 1024 -t 16 --no-repack --no-warmup"
)

func runLlama() (r peerResults) {
	withServer(fastestIn16GiB, func(url string) {
		peak := watchVRAM()
		complete(url, warmUp, 0)
		for _, j := range timed {
			got := complete(url, j, 0)
			fmt.Printf("     llama.cpp, prompt of %d: %.0f tok/s, then %.1f\n", j.words, got.Prompt, got.Decode)
			r.Timed = append(r.Timed, got)
		}
		r.GPU = complete(url, probe, 10)
		fmt.Printf("     llama.cpp held %d MiB\n", peak())
	})
	withServer(cpuAlone, func(url string) { r.CPU = complete(url, probe, 10) })
	return r
}

func withServer(flags string, use func(url string)) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	check(listener.Close())
	command := exec.Command(*server, append(strings.Fields(flags), "-m", file("model.gguf"), "--host", "127.0.0.1", "--port", port)...)
	command.Stderr = must(os.Create(file("llama.log")))
	check(command.Start())
	exited := make(chan struct{})
	go func() {
		_ = command.Wait() // it only ends by failing or being killed
		close(exited)
	}()

	url := "http://127.0.0.1:" + port
	for ready := false; !ready; {
		select {
		case <-exited:
			log.Fatalf("llama-server ended with %v; see %s", command.ProcessState, file("llama.log"))
		case <-time.After(300 * time.Millisecond):
		}
		if response, err := http.Get(url + "/health"); err == nil {
			ready = response.StatusCode == http.StatusOK
			check(response.Body.Close())
		}
	}
	use(url)
	check(command.Process.Kill())
	<-exited
}

func complete(url string, j job, top int) result {
	request := must(json.Marshal(map[string]any{"prompt": j.prompt(), "n_predict": j.reply, "temperature": 0, "n_probs": top, "cache_prompt": false}))
	response, err := http.Post(url+"/completion", "application/json", bytes.NewReader(request))
	check(err)
	var reply struct {
		Content string
		Timings struct {
			Prompt float64 `json:"prompt_per_second"`
			Decode float64 `json:"predicted_per_second"`
		}
		Steps []struct {
			Top []struct {
				ID      int32
				LogProb float64
			} `json:"top_logprobs"`
		} `json:"completion_probabilities"`
	}
	check(json.NewDecoder(response.Body).Decode(&reply))
	check(response.Body.Close())
	r := result{Text: reply.Content, Prompt: reply.Timings.Prompt, Decode: reply.Timings.Decode}
	for _, step := range reply.Steps {
		ranked := map[int32]float64{}
		for _, candidate := range step.Top {
			ranked[candidate.ID] = candidate.LogProb
		}
		r.Top = append(r.Top, ranked)
	}
	return r
}
