package app

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"arclight/engine"
	"arclight/engine/prompt"
	"arclight/engine/sample"
)

// Reply writes the next message of a chat. If ctx ends first, it returns what was written, as FinishCancelled.
// notify may be nil.
func (a *Assistant) Reply(ctx context.Context, r Request, notify func(Event)) (Reply, error) {
	return withModel(a, func() (Reply, error) {
		reply := Reply{Speed: Speed{Device: a.device.Kind()}}
		err := a.reply(ctx, r, reporter(notify), &reply)
		if err != nil && errors.Is(err, ctx.Err()) {
			reply.Finish, err = FinishCancelled, nil
		}
		return reply, err
	})
}

// compose turns a request into the engine's input.
func (a *Assistant) compose(ctx context.Context, r Request, report reporter, speed *Speed) (input engine.Input, rendered prompt.Rendered, err error) {
	if len(r.Messages) == 0 {
		return input, rendered, errors.New("there is nothing to answer; write a message")
	}
	if r.Raw {
		r.Messages = r.Messages[len(r.Messages)-1:]
	}
	began := time.Now()
	messages, pictures, err := a.look(ctx, r.Messages, report)
	if err != nil {
		return input, rendered, err
	}
	if len(pictures) > 0 {
		input.Pictures, input.Pad, speed.PictureTime = pictures, a.sight.pad, time.Since(began)
	}
	if r.Raw {
		rendered = a.engine.Template.Raw(messages[0])
	} else {
		rendered, err = a.engine.Template.Render(messages, r.Think)
	}
	input.Tokens, input.Stable = rendered.Tokens, rendered.ReplyStart
	return input, rendered, err
}

func (a *Assistant) reply(ctx context.Context, r Request, report reporter, reply *Reply) error {
	input, rendered, err := a.compose(ctx, r, report, &reply.Speed)
	if err != nil {
		return err
	}
	settings := r.Sampling.over(sample.Defaults(a.files.Text.Meta, rendered.Reasons))
	if err := settings.Validate(); err != nil {
		return err
	}

	began := time.Now()
	logits, reused, err := a.session.Read(ctx, input, report.span(Reading, 0, 1))
	reply.PromptTokens, reply.ReusedTokens = len(input.Tokens), reused
	if err != nil {
		return err
	}
	reply.PrefillRate = rate(len(input.Tokens)-reused, began)

	w := writer{reply: reply, report: report, stream: prompt.NewStream(a.engine.Tokenizer, rendered, r.Raw)}
	ended, err := a.session.Generate(ctx, logits, sample.New(settings, input.Tokens), r.MaxTokens, w.token)
	w.close(ended)
	return err
}

// look encodes the messages' pictures, and gives each its place in the text.
func (a *Assistant) look(ctx context.Context, chat []Message, report reporter) (messages []prompt.Message, pictures []engine.Picture, err error) {
	cells := 0
	for _, m := range chat {
		message := prompt.Message{Role: string(m.Role), Text: m.Text, Reasoning: m.Reasoning}
		for i, p := range m.Pictures {
			count := float64(len(m.Pictures))
			rows, err := a.rows(ctx, p, report.span(Looking, float64(i)/count, float64(i+1)/count))
			if err != nil {
				return nil, nil, err
			}
			// Refusing here spares the work on pictures that cannot fit anyway.
			if cells += rows.Count(); a.session.Fits(cells) != nil {
				return nil, nil, a.session.Fits(cells)
			}
			markup, err := a.sight.Markup(rows)
			if err != nil {
				return nil, nil, fmt.Errorf("cannot use %s: %w", p.Name, err)
			}
			offsets, advance := a.sight.Positions(rows)
			message.Pictures = append(message.Pictures, markup)
			pictures = append(pictures, engine.Picture{Rows: rows.Values, Offsets: offsets, Advance: advance})
		}
		messages = append(messages, message)
	}
	return messages, pictures, nil
}

func (s Sampling) over(settings sample.Settings) sample.Settings {
	settings.Seed = rand.Uint64()
	override(&settings.Seed, s.Seed)
	override(&settings.Temperature, s.Temperature)
	override(&settings.TopK, s.TopK)
	override(&settings.TopP, s.TopP)
	override(&settings.MinP, s.MinP)
	override(&settings.PresencePenalty, s.PresencePenalty)
	override(&settings.FrequencyPenalty, s.FrequencyPenalty)
	override(&settings.RepetitionPenalty, s.RepetitionPenalty)
	return settings
}

func override[T any](setting, value *T) {
	if value != nil {
		*setting = *value
	}
}

func rate(tokens int, since time.Time) float64 {
	return float64(tokens) / max(time.Since(since), time.Microsecond).Seconds()
}

// writer turns tokens into events and a finished reply.
type writer struct {
	reply           *Reply
	report          reporter
	stream          *prompt.Stream
	text, reasoning strings.Builder
	// first is when the first token came. That one is the prompt's work, so the speed counts from it.
	first time.Time
}

func (w *writer) token(id int32, logProb float32) {
	if w.first.IsZero() {
		w.first = time.Now()
	}
	w.reply.DecodeRate = rate(len(w.reply.Tokens), w.first)
	w.reply.Tokens, w.reply.LogProbs = append(w.reply.Tokens, id), append(w.reply.LogProbs, logProb)
	w.write(w.stream.Push(id))
}

func (w *writer) write(text, reasoning string) {
	w.text.WriteString(text)
	w.reasoning.WriteString(reasoning)
	w.report.send(Event{Stage: Writing, Text: text, Reasoning: reasoning, Tokens: len(w.reply.Tokens), TokensPerSecond: w.reply.DecodeRate})
}

func (w *writer) close(ended bool) {
	w.reply.Finish = FinishLength
	if ended {
		// The closing token took a step too.
		w.reply.Finish, w.reply.DecodeRate = FinishStop, rate(len(w.reply.Tokens), w.first)
	}
	w.write(w.stream.Flush())
	w.reply.Text, w.reply.Reasoning = w.text.String(), w.reasoning.String()
}
