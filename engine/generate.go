package engine

import (
	"context"
	"math"

	"arclight/engine/sample"
)

// Generate continues from the logits that Read returned, and hands each token but the closing one to emit.
// It reports whether the model ended its reply, rather than maxTokens (if not 0) or the context.
func (s *Session) Generate(ctx context.Context, logits []float32, sampler *sample.Sampler, maxTokens int,
	emit func(id int32, logProb float32),
) (ended bool, err error) {
	for count := 1; ; count++ {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		for _, id := range s.engine.unused {
			logits[id] = float32(math.Inf(-1))
		}
		id, logProb, err := sampler.Next(logits)
		if err != nil {
			return false, err
		}
		if s.engine.Tokenizer.IsStop(id) {
			return true, nil
		}
		emit(id, logProb)
		if count == maxTokens || len(s.cells) == s.maxContext {
			return false, nil
		}
		if logits, err = s.Append(id); err != nil {
			return false, err
		}
	}
}
