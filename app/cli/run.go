package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"arclight/app"
	"arclight/app/phrase"
	"arclight/engine/sample"
)

// maxPromptBytes is several times what the longest context holds.
const maxPromptBytes = 16 << 20

func (c *console) runCommand() *cli.Command {
	const byModel = "the maker's"
	number := func(name, usage string) cli.Flag {
		return &cli.FloatFlag{Name: name, Usage: usage, DefaultText: byModel}
	}
	return &cli.Command{
		Name:        "run",
		Usage:       "answer a prompt, or chat in the terminal",
		ArgsUsage:   "[PROMPT]",
		Description: "The prompt may come on stdin. On a terminal with no prompt, run chats.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "image", Aliases: []string{"i"}, Usage: "show the model `FILE`, a picture or rows from 'arclight encode'"},
			&cli.StringFlag{Name: "system", Usage: "set the system prompt to `TEXT`"},
			choiceFlag("think", "reason before answering", "on", "off"),
			&cli.BoolFlag{Name: "raw", Usage: "use no chat template, trim nothing and parse special tokens"},
			jsonFlag(),
			countFlag("max-tokens", "stop the reply after `N` tokens", "no limit"),
			&cli.Uint64Flag{Name: "seed", Usage: "seed the sampling with `N`", DefaultText: "random", Config: decimal},
			number("temp", "sample at temperature `T`; 0 is plain argmax, with no penalties"),
			countFlag("top-k", "keep the `N` likeliest tokens; 0 keeps all", byModel),
			number("top-p", "keep the likeliest tokens that add up to `P`"),
			number("min-p", "drop tokens under `P` times the likeliest"),
			number("presence-penalty", "take `X` from the logit of a token once it has been used"),
			number("frequency-penalty", "take `X` from the logit of a token for each use"),
			&cli.FloatFlag{Name: "repetition-penalty", Aliases: []string{"repeat-penalty"}, Usage: "scale the logit of a used token down by `X`", DefaultText: byModel},
		},
		Action: c.run,
	}
}

// given returns a flag's value, or nil if the flag was left out.
func given[T any](cmd *cli.Command, name string) *T {
	if !cmd.IsSet(name) {
		return nil
	}
	return new(cmd.Value(name).(T))
}

// newRequest holds all that the flags say, with no message yet but the system prompt.
func newRequest(cmd *cli.Command) (app.Request, error) {
	request := app.Request{Raw: cmd.Bool("raw"), MaxTokens: cmd.Int("max-tokens"), Sampling: app.Sampling{
		Temperature:       given[float64](cmd, "temp"),
		TopK:              given[int](cmd, "top-k"),
		TopP:              given[float64](cmd, "top-p"),
		MinP:              given[float64](cmd, "min-p"),
		PresencePenalty:   given[float64](cmd, "presence-penalty"),
		FrequencyPenalty:  given[float64](cmd, "frequency-penalty"),
		RepetitionPenalty: given[float64](cmd, "repetition-penalty"),
		Seed:              given[uint64](cmd, "seed"),
	}}
	// Checked here too, so that a wrong number is a usage error and costs no download.
	if err := (sample.Settings{
		Temperature: cmd.Float("temp"), TopP: cmd.Float("top-p"), MinP: cmd.Float("min-p"),
		PresencePenalty: cmd.Float("presence-penalty"), FrequencyPenalty: cmd.Float("frequency-penalty"),
		RepetitionPenalty: cmd.Float("repetition-penalty"),
	}).Validate(); err != nil {
		return request, usageError{err}
	}
	if cmd.IsSet("think") {
		request.Think = new(cmd.String("think") == "on")
	}
	if cmd.IsSet("system") {
		if request.Raw {
			return request, misuse(cmd, "--system needs the chat template, which --raw turns off")
		}
		request.Messages = []app.Message{{Role: app.RoleSystem, Text: cmd.String("system")}}
	}
	return request, nil
}

func (c *console) run(ctx context.Context, cmd *cli.Command) error {
	request, err := newRequest(cmd)
	if err := cmp.Or(requireModel(cmd), err); err != nil {
		return err
	}
	message := app.Message{Role: app.RoleUser, Text: strings.Join(cmd.Args().Slice(), " ")}
	for _, path := range cmd.StringSlice("image") {
		picture, err := app.ReadPicture(path)
		if err != nil {
			return err
		}
		message.Pictures = append(message.Pictures, picture)
	}
	chatting := !cmd.Args().Present() && term.IsTerminal(int(c.in.Fd()))
	if !cmd.Args().Present() && !chatting {
		if message.Text, err = readPrompt(c.in, request.Raw); err != nil {
			return err
		}
	}
	if !chatting && message.Text == "" && len(message.Pictures) == 0 {
		return misuse(cmd, "the prompt is empty, so give one as an argument or on stdin")
	}

	running, stop := interruptible(ctx)
	defer stop()
	assistant, err := c.load(running, cmd)
	if err != nil {
		return err
	}
	defer assistant.Close()
	if chatting {
		stop()
		return c.chat(ctx, assistant, request, message.Pictures, cmd.Bool("json"))
	}
	request.Messages = append(request.Messages, message)
	_, err = c.answer(running, assistant, request, cmd.Bool("json"))
	return cmp.Or(err, running.Err())
}

// readPrompt reads text as editors save it. Unless it is raw, its line ends become plain and its trailing space goes.
func readPrompt(r io.Reader, raw bool) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxPromptBytes+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read the prompt from stdin (%w); give it as an argument", err)
	case len(data) > maxPromptBytes:
		return "", fmt.Errorf("the prompt on stdin is over %d MiB; send a shorter one", maxPromptBytes>>20)
	case raw:
		return app.DecodeText(data), nil
	}
	return strings.TrimRightFunc(app.PlainLines(app.DecodeText(data)), unicode.IsSpace), nil
}

// answer gets one reply and prints it: as it is written, or at the end as JSON.
func (c *console) answer(ctx context.Context, assistant *app.Assistant, request app.Request, asJSON bool) (app.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var thinking, written bool
	var writeErr error
	reply, err := assistant.Reply(ctx, request, func(e app.Event) {
		c.working(e)
		if e.Stage != app.Writing {
			return
		}
		c.clearProgress()
		if e.Reasoning != "" && !asJSON {
			c.aside(e.Reasoning)
			thinking = true
		}
		if e.Text != "" && !asJSON && writeErr == nil {
			if thinking {
				c.aside("\n\n")
			}
			thinking, written = false, true
			if writeErr = c.out.print(e.Text); writeErr != nil {
				cancel()
			}
		}
	})
	c.clearProgress()
	if thinking {
		c.aside("\n")
	}
	if written && (!request.Raw || c.out.terminal) {
		writeErr = cmp.Or(writeErr, c.out.print("\n"))
	}
	if err := cmp.Or(writeErr, err); err != nil {
		return reply, err
	}
	if reply.Dropped > 0 {
		fmt.Fprintln(c.err.file, phrase.Dropped(reply.Dropped))
	}
	if asJSON {
		return reply, c.out.printJSON(newReplyReport(reply))
	}
	if reply.Finish == app.FinishLength && len(reply.Tokens) != request.MaxTokens {
		fmt.Fprintln(c.err.file, "The reply was cut short because the context is full; raise --max-context or start a new chat.")
	}
	c.aside(fmt.Sprintf("%s, %s on %s\n", phrase.Count(len(reply.Tokens), "token"), phrase.Rate(reply.DecodeRate), assistant.DeviceName()))
	return reply, nil
}
