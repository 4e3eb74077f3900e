package app

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"arclight/engine"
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
		if a.engine.Experts != nil && len(reply.Tokens) > 0 {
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
	if err != nil {
		return err
	}
	p, err := c.opening()
	if err != nil {
		return err
	}
	settings := r.Sampling.over(sample.Defaults(a.files.Text.Meta, p.rendered.Reasons))
	if err := settings.Validate(); err != nil {
		return err
	}

	began := time.Now()
	reply.PromptTokens = len(p.Tokens)
	logits, reused, err := a.session.Read(ctx, p.Input, report.span(Reading, 0, 1))
	reply.ReusedTokens, reply.PictureTime, reply.Dropped = reused, c.pictureTime, p.start-c.system
	if err != nil {
		return err
	}
	reply.PrefillRate = rate(len(p.Tokens)-reused, began)

	w := writer{reply: reply, report: report, stream: prompt.NewStream(a.engine.Tokenizer, p.rendered, r.Raw), asked: asked, hitRate: a.watchExperts()}
	g := engine.Generation{
		Sampler: sample.New(settings, p.Tokens), MaxTokens: r.MaxTokens, Emit: w.token, Observe: r.Observe, Checked: w.checked,
		Speculation: speculate.Options{Most: a.settings.drafts(), Hold: a.settings.HoldDrafts, Repeatable: r.Sampling.Seed != nil},
	}
	closed, err := a.generate(ctx, c, p, logits, g, reply)
	w.close(closed)
	return err
}

// generate writes until the reply ends. When it fills the context, older turns make way for as long as there are any.
func (a *Assistant) generate(ctx context.Context, c *conversation, p passage, logits []float32, g engine.Generation, reply *Reply) (closed bool, err error) {
	for {
		ending, err := a.session.Generate(ctx, logits, g)
		if ending != engine.ContextFull || p.start == c.starts[len(c.starts)-1] {
			return ending == engine.Closed, err
		}
		if p, err = c.shorten(p.start, reply.Tokens); err != nil {
			return false, err
		}
		reply.Dropped, g.MaxTokens = p.start-c.system, max(0, c.request.MaxTokens-len(reply.Tokens))
		if logits, _, err = a.session.Read(ctx, p.Input, func(float64) {}); err != nil {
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
	// first is when the first token came. That one is the prompt's work, so the speed counts from it.
	first   time.Time
	asked   time.Time
	hitRate func() float64
}

func (w *writer) checked(drafted, accepted int) {
	w.reply.Drafted, w.reply.Accepted = w.reply.Drafted+drafted, w.reply.Accepted+accepted
}

func (w *writer) token(id int32, logProb float32) {
	if w.first.IsZero() {
		w.first, w.reply.FirstToken = time.Now(), time.Since(w.asked)
	}
	w.reply.DecodeRate = rate(len(w.reply.Tokens), w.first)
	w.reply.Tokens, w.reply.LogProbs = append(w.reply.Tokens, id), append(w.reply.LogProbs, logProb)
	w.write(w.stream.Push(id))
}

func (w *writer) write(text, reasoning string) {
	w.reply.ExpertHitRate = w.hitRate()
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
