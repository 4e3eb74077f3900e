package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"arclight/app"
)

// maxThreads is past any machine, yet low enough that a slip of the finger cannot exhaust one.
const maxThreads = 1024

// modelFlag and engineFlags sit on the root command, and every other command inherits them.
func modelFlag() cli.Flag {
	return &cli.StringFlag{Name: "model", Aliases: []string{"m"}, Usage: "`M` is a GGUF file, a safetensors folder, a name from 'arclight list' or an owner/repository"}
}

func engineFlags() []cli.Flag {
	device := choiceFlag("device", "where to compute", "auto", "cpu", "sycl", "cuda")
	device.Value = "auto"
	threads := countFlag("threads", "use `N` CPU threads", "one for each core")
	threads.Validator = between(0, maxThreads)
	return []cli.Flag{
		device,
		&cli.StringFlag{Name: "mmproj", Usage: "read the vision projector from `FILE`", DefaultText: "the model's own"},
		threads,
		countFlag("max-context", "keep a chat within `N` tokens", "by the model"),
		countFlag("vision-tokens", "give each picture at most `N` tokens", "by the model"),
	}
}

func engineSettings(cmd *cli.Command) app.Settings {
	return app.Settings{
		Device:       cmd.String("device"),
		Projector:    cmd.String("mmproj"),
		Threads:      cmd.Int("threads"),
		MaxContext:   cmd.Int("max-context"),
		VisionTokens: cmd.Int("vision-tokens"),
	}
}

// decimal keeps a leading zero from meaning octal.
var decimal = cli.IntegerConfig{Base: 10}

// countFlag is a whole number for which 0 stands for the default.
func countFlag(name, usage, defaultText string) *cli.IntFlag {
	return &cli.IntFlag{Name: name, Usage: usage, DefaultText: defaultText, Config: decimal, Validator: between(0, 1<<30)}
}

func between(low, high int) func(int) error {
	return func(n int) error {
		if n < low || n > high {
			return fmt.Errorf("it must be from %d to %d", low, high)
		}
		return nil
	}
}

func choiceFlag(name, usage string, choices ...string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Usage: usage + ": `" + strings.Join(choices, "|") + "`", Validator: func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("it must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}}
}

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print one JSON object"} }
