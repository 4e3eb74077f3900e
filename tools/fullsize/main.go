// Command fullsize times the synthetic Flash-Next on an NVIDIA card beside llama.cpp, checks that the two agree,
// and prints the table for docs/performance.md.
//
//	go run -C tools ./fullsize -model FOLDER -llama LLAMA_BIN
//
// FOLDER is what synthetic/flash_next.py wrote, and LLAMA_BIN holds llama-server and llama-mtmd-cli, built for CUDA.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"arclight/tools/internal/table"
)

var (
	folder   = flag.String("model", "", "the synthetic model's folder")
	llamaBin = flag.String("llama", "", "the folder of llama.cpp's programs; without it Arclight runs alone")
	device   = flag.String("device", "cuda", "Arclight's device")
	parts    = flag.String("parts", "limited,drafting,resident,slots,cpu,cpu-drafting", "what to run, in order")
)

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
	var rows []table.Row
	for name := range strings.SplitSeq(*parts, ",") {
		if name == "slots" {
			checkSlots()
		} else if s, ok := settings[name]; ok {
			rows = append(rows, s.compare()...)
		} else {
			log.Fatalf("there is no part %q", name)
		}
	}
	checkRunnersUp()
	fmt.Print("\n", table.Markdown("Machine", []string{"llama.cpp"}, rows))
	if failed {
		os.Exit(1)
	}
}
