package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"arclight/app"
	"arclight/app/config"
	"arclight/engine/speculate"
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
	drafts := countFlag("spec", "allow `N` drafts a round; 0 turns speculation off", "as many as pay")
	drafts.Validator = between(0, speculate.MaxDrafts)
	return []cli.Flag{
		device,
		&cli.StringFlag{Name: "mmproj", Usage: "read the vision projector from `FILE`", DefaultText: "the model's own"},
		threads,
		countFlag("max-context", "keep a chat within `N` tokens", "by the model"),
		countFlag("vision-tokens", "give each picture at most `N` tokens", "by the model"),
		choiceFlag("kv", "store keys and values as", "f16", "int8", "fp16"),
		&cli.StringFlag{Name: "mtp", Value: "auto", Usage: "draft with the MTP layer in `FILE`, or auto, or off"},
		drafts,
		&cli.BoolFlag{Name: "spec-hold", Usage: "make all the drafts that --spec allows, whatever they gain"},
		&cli.StringFlag{Name: "expert-cache", Value: "auto", Usage: "keep `N` experts on the GPU, or a size such as 8GiB, or auto", Validator: validates(parseCacheSize)},
		&cli.StringFlag{Name: "vram-limit", Usage: "hold at most `SIZE` on the GPU, such as 16GiB", DefaultText: "none", Validator: validates(parseSize)},
		countFlag("vram-reserve-mib", "leave `N` MiB free on the GPU", "by the GPU"),
		choiceFlag("grf", "registers for each thread of an Arc's heavy kernels", "auto", "128", "256"),
	}
}

func validates[T any](parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		_, err := parse(text)
		return err
	}
}

func parseSize(text string) (int, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || !strings.ContainsFunc(text, unicode.IsLetter) || bytes == 0 || bytes > 1<<50 {
		return 0, errors.New("it must be a size with a unit, such as 16GiB or 9500MB")
	}
	return int(bytes), nil
}

func parseCacheSize(text string) (size app.CacheSize, err error) {
	if size.Fixed = text != "auto"; !size.Fixed {
		return size, nil
	}
	if size.Slots, err = strconv.Atoi(text); err != nil {
		size.Slots = 0
		size.Bytes, err = parseSize(text)
	}
	if err != nil || size.Slots < 0 {
		return size, errors.New("it must be a number of experts, a size such as 8GiB, or auto")
	}
	return size, nil
}

// engineSettings come from the flags alone.
func engineSettings(cmd *cli.Command) app.Settings { return engineOverrides(cmd)(app.Settings{}) }

// engineOverrides sets what the given flags name, even to its default, and leaves the rest.
func engineOverrides(cmd *cli.Command) config.Flags {
	return func(s app.Settings) app.Settings {
		// The validators have passed the values, so what fails to parse here is auto, which is 0.
		for name, set := range map[string]func(name string){
			"device":           func(name string) { s.Device = cmd.String(name) },
			"mmproj":           func(name string) { s.Projector = cmd.String(name) },
			"threads":          func(name string) { s.Threads = cmd.Int(name) },
			"max-context":      func(name string) { s.MaxContext = cmd.Int(name) },
			"vision-tokens":    func(name string) { s.VisionTokens = cmd.Int(name) },
			"kv":               func(name string) { s.Int8KV = cmd.String(name) == "int8" },
			"mtp":              func(name string) { s.MTP = cmd.String(name) },
			"spec":             func(name string) { s.Drafts = new(cmd.Int(name)) },
			"spec-hold":        func(name string) { s.HoldDrafts = cmd.Bool(name) },
			"expert-cache":     func(name string) { s.ExpertCache, _ = parseCacheSize(cmd.String(name)) },
			"vram-limit":       func(name string) { s.VRAMLimit, _ = parseSize(cmd.String(name)) },
			"vram-reserve-mib": func(name string) { s.VRAMReserve = new(cmd.Int(name) << 20) },
			"grf":              func(name string) { s.GRF, _ = strconv.Atoi(cmd.String(name)) },
		} {
			if cmd.IsSet(name) {
				set(name)
			}
		}
		return s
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
