package app

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"arclight/engine"
	"arclight/engine/compute"
	"arclight/engine/prompt"
	"arclight/engine/sample"
	"arclight/engine/speculate"
)

// Reply writes the next message of a chat. If ctx ends first, it returns what was written, as FinishCancelled.
// notify may be nil.
func (a *Assistant) Reply(ctx context.Context, r Request, notify func(Event)) (Reply, error) {
	return withModel(a, func() (Reply, error) {
		reply := Reply{Speed: Speed{Device: a.device.Kind()}}
		err := a.reply(ctx, r, a.gauged(notify, &reply.Speed), &reply)
		if a.restSight(); a.engine.Experts != nil && len(reply.Tokens) > 0 {
			a.saveRanking()
		}
		a.readGauges(false)
		if err != nil && errors.Is(err, ctx.Err()) {
			reply.Finish, err = FinishCancelled, nil
		}
		return reply, err
	})
}

func (a *Assistant) reply(ctx context.Context, r Request, report reporter, reply *Reply) error {
	asked := time.Now()
	c, err := a.newConversation(ctx, r, report)
	if errors.Is(err, compute.ErrNoMemory) {
		return err
	} else if err != nil {
		return RequestError{err}
	}
	p, err := c.opening(ctx)
	a.restSight()
	settings := r.Sampling.over(sample.Defaults(a.files.Text.Meta, p.rendered.Reasons))
	stream := prompt.NewStream(a.engine.Tokenizer, p.rendered, r.Raw)
	if err := cmp.Or(err, settings.Validate(), stream.Follow(r.Course)); err != nil {
		return RequestError{err}
	}

	began := time.Now()
	reply.PromptTokens = len(p.Tokens)
	_, reused, err := a.session.Read(ctx, p.Input, report.span(Reading, 0, 1))
	reply.ReusedTokens, reply.PictureTime, reply.Dropped = reused, c.pictureTime, p.start-c.system
	if err != nil {
		return err
	}
	reply.PrefillRate = rate(len(p.Tokens)-reused, began)

	ctx, halt := context.WithCancel(ctx)
	defer halt()
	w := writer{reply: reply, report: report, stream: stream, halt: halt, asked: asked, hitRate: a.watchExperts()}
	g := engine.Generation{
		Sampler: sample.New(settings, p.Tokens), MaxTokens: r.MaxTokens, Emit: w.token, Observe: r.Observe, Checked: w.checked,
		Speculation: speculate.Options{Most: a.settings.drafts(), Hold: a.settings.HoldDrafts, Repeatable: r.Sampling.Seed != nil},
	}
	if stream.Steers() {
		g.Observe = func(logits []float32) {
			if r.Observe != nil {
				r.Observe(logits)
			}
			stream.Steer(logits)
		}
	}
	closed, err := a.generate(ctx, c, p, g, reply)
	if _, done := stream.Done(); done && errors.Is(err, context.Canceled) {
		err = nil
	}
	w.close(closed)
	return err
}

// generate writes until the reply ends. When it fills the context, older turns make way for as long as there are any.
func (a *Assistant) generate(ctx context.Context, c *conversation, p passage, g engine.Generation, reply *Reply) (closed bool, err error) {
	for {
		ending, err := a.session.Generate(ctx, g)
		if ending != engine.ContextFull || p.start == c.starts[len(c.starts)-1] {
			return ending == engine.Closed, err
		}
		if p, err = c.shorten(ctx, p.start, reply.Tokens); err != nil {
			return false, err
		}
		reply.Dropped, g.MaxTokens = p.start-c.system, max(0, c.request.MaxTokens-len(reply.Tokens))
		if _, _, err = a.session.Read(ctx, p.Input, func(float64) {}); err != nil {
			return false, err
		}
	}
}

func (s Sampling) over(maker sample.Settings) sample.Settings {
	return sample.Settings{
		Seed:              valueOr(s.Seed, rand.Uint64()),
		Temperature:       valueOr(s.Temperature, maker.Temperature),
		TopK:              valueOr(s.TopK, maker.TopK),
		TopP:              valueOr(s.TopP, maker.TopP),
		MinP:              valueOr(s.MinP, maker.MinP),
		PresencePenalty:   valueOr(s.PresencePenalty, maker.PresencePenalty),
		FrequencyPenalty:  valueOr(s.FrequencyPenalty, maker.FrequencyPenalty),
		RepetitionPenalty: valueOr(s.RepetitionPenalty, maker.RepetitionPenalty),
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
	// arguments has those of each call.
	arguments [][]byte
	// halt ends the generation, though the rest of a round of drafts may still come.
	halt func()
	// first is when the first token came. That one is the prompt's work, so the speed counts from it.
	first   time.Time
	asked   time.Time
	hitRate func() float64
}

func (w *writer) checked(drafted, accepted int) {
	w.reply.Drafted, w.reply.Accepted = w.reply.Drafted+drafted, w.reply.Accepted+accepted
}

func (w *writer) token(id int32, logProb float32) {
	if _, done := w.stream.Done(); done {
		return
	}
	if w.first.IsZero() {
		w.first, w.reply.FirstToken = time.Now(), time.Since(w.asked)
	}
	w.reply.DecodeRate = rate(len(w.reply.Tokens), w.first)
	w.reply.Tokens, w.reply.LogProbs = append(w.reply.Tokens, id), append(w.reply.LogProbs, logProb)
	w.write(w.stream.Push(id))
	if _, done := w.stream.Done(); done {
		w.halt()
	}
}

func (w *writer) write(p prompt.Piece) {
	w.reply.ExpertHitRate = w.hitRate()
	w.text.WriteString(p.Text)
	w.reasoning.WriteString(p.Reasoning)
	for _, call := range p.Calls {
		if call.Name != "" {
			w.reply.Calls, w.arguments = append(w.reply.Calls, Call{Name: call.Name}), append(w.arguments, nil)
		}
		w.arguments[call.Index] = append(w.arguments[call.Index], call.Arguments...)
	}
	w.report.send(Event{Stage: Writing, Text: p.Text, Reasoning: p.Reasoning, Calls: p.Calls, Tokens: len(w.reply.Tokens), TokensPerSecond: w.reply.DecodeRate})
}

func (w *writer) close(ended bool) {
	w.reply.Finish = FinishLength
	if ended {
		// The closing token took a step too.
		w.reply.Finish, w.reply.DecodeRate = FinishStop, rate(len(w.reply.Tokens), w.first)
	}
	w.write(w.stream.Flush(ended))
	if stop, done := w.stream.Done(); done {
		w.reply.Finish, w.reply.Stop = FinishStop, stop
	}
	w.reply.Text, w.reply.Reasoning, w.reply.ReasoningTokens = w.text.String(), w.reasoning.String(), w.stream.ReasoningTokens
	for i, arguments := range w.arguments {
		w.reply.Calls[i].Arguments = string(arguments)
	}
}
