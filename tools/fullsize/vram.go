package main

import (
	"bufio"
	"os/exec"
	"strconv"
)

// watchVRAM returns a function that stops watching and gives the most MiB that the driver saw in use on the card.
func watchVRAM() (peak func() int) {
	command := exec.Command("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "-lms", "200")
	lines := bufio.NewScanner(must(command.StdoutPipe()))
	check(command.Start())
	most := make(chan int)
	go func() {
		seen := 0
		for lines.Scan() {
			seen = max(seen, must(strconv.Atoi(lines.Text())))
		}
		most <- seen
	}()
	return func() int {
		check(command.Process.Kill())
		seen := <-most
		_ = command.Wait() // it was killed
		return seen
	}
}
