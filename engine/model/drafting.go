package model

import (
	"cmp"
	"context"
)

// keepForDraft leaves a step's residuals for the draft layer, which reads each along with the token after it.
// Those of a long step it reads at once, but for the last, as their workspace will not last.
func (s *State) keepForDraft(ctx context.Context, w *workspace, tokens []Token) error {
	s.drafted = 0
	if w == s.window {
		s.undrafted = append(s.undrafted[:0], tokens...)
		return nil
	}
	last := len(tokens) - 1
	s.undrafted = append(s.undrafted[:0], tokens[last])
	return cmp.Or(s.moveResidual(w, last), s.draft(ctx, w, draftStep, len(s.text)-len(tokens), tokens[1:], 0))
}

// moveResidual makes a row the window's first.
func (s *State) moveResidual(w *workspace, row int) error {
	if w == s.window && row == 0 {
		return nil
	}
	bytes := 4 * w.residual.Width
	return s.window.residual.Buffer.CopyFrom(0, w.residual.Buffer, row*bytes, bytes)
}

func (s *State) draft(ctx context.Context, w *workspace, kind stepKind, start int, following []Token, logits int) error {
	if err := cmp.Or(w.writeEmbeddings(w.output, s.model.draft.embedding, following), s.writePlaces(w, start, len(following))); err != nil {
		return err
	}
	rough := logits > 0 && !s.DraftAll
	return s.run(ctx, w, stepShape{kind: kind, count: len(following), logits: logits, rough: rough, common: rough && s.keepsToCommonTokens()})
}

// commonTokens is how many of a vocabulary's first, and so most frequent, tokens may do for a draft. The head is
// most of what a draft reads.
func (m *Model) commonTokens() int { return m.Vocabulary * 2 / 5 }

// keepsToCommonTokens says whether the latest text has so few others that drafts can do without them.
func (s *State) keepsToCommonTokens() bool {
	const latest, allowed = 64, 2
	others := 0
	for _, t := range s.text[max(0, len(s.text)-latest):] {
		if int(t.id) >= s.model.commonTokens() {
			others++
		}
	}
	return len(s.text) >= latest && others <= allowed
}

// CatchUp shows the draft layer the end of the text, given the token that follows. A step does so by itself.
func (s *State) CatchUp(ctx context.Context, next Token) error { return s.catchUp(ctx, next, 0) }

func (s *State) catchUp(ctx context.Context, next Token, logits int) error {
	count := len(s.undrafted)
	if count == 0 {
		return nil
	}
	following := append(s.undrafted, next)[1:]
	s.undrafted, s.draftRow = s.undrafted[:0], count-1
	return s.draft(ctx, s.window, draftStep, len(s.text)-count, following, logits)
}

// Draft guesses the token after next, and gives its own probability for it. After a step, next is the
// token that follows the text; in further calls it is the latest guess.
func (s *State) Draft(next int32) (id int32, probability float32, err error) {
	ctx := context.Background()
	if s.drafted == 0 {
		err = s.catchUp(ctx, Token{ID: next}, 1)
	} else if err = cmp.Or(s.Reserve(len(s.text)+s.drafted), s.moveResidual(s.window, s.draftRow)); err == nil {
		s.draftRow = 0
		err = s.draft(ctx, s.window, deeperStep, len(s.text)-1+s.drafted, append(s.undrafted, Token{ID: next}), 1)
	}
	s.drafted++
	if err == nil {
		err = s.awaitPeaks(1)
	}
	guess := s.Peak(0)
	return guess.ID, guess.Probability, err
}
