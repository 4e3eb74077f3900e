package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"arclight/engine"
)

// ErrAbandoned, as the cause of a context's end, says that the assistant is about to be closed. Work that is cut
// short then does not load the old settings again.
var ErrAbandoned = errors.New("the model is being closed")

func abandoned(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrAbandoned) }

// Apply changes the settings of the loaded model. The expert cache, speculation, the context and the KV type change
// in place, and anything else loads the model again. If that fails or ctx ends, the old settings are back in force
// when Apply returns. notify may be nil.
func (a *Assistant) Apply(ctx context.Context, s Settings, notify func(Event)) error {
	_, err := withModel(a, func() (any, error) { return nil, a.apply(ctx, s, notify) })
	return err
}

func (a *Assistant) apply(ctx context.Context, s Settings, report reporter) error {
	if err := cmp.Or(ctx.Err(), s.check()); err != nil {
		return err
	}
	old := a.settings
	inPlace, err := a.changesInPlace(s)
	if err != nil {
		return err
	}
	change := a.reload
	if inPlace {
		if _, err := a.needs.plan(s, a.Device().memory); err != nil {
			return err
		}
		change = a.adjust
	}
	if err = change(ctx, s, report); err == nil || abandoned(ctx) {
		return err
	}

	ctx = context.WithoutCancel(ctx)
	if inPlace && a.adjust(ctx, old, report) == nil {
		return err
	}
	if again := a.reload(ctx, old, report); again != nil {
		return fmt.Errorf("the old settings no longer load either (%w); open the model again", again)
	}
	return err
}

// goBack applies the old settings after a failure, and returns that unless going back fails too.
func (a *Assistant) goBack(ctx context.Context, old Settings, failure error) error {
	if abandoned(ctx) {
		return failure
	}
	return cmp.Or(a.Apply(context.WithoutCancel(ctx), old, nil), failure)
}

func (a *Assistant) changesInPlace(s Settings) (bool, error) {
	old := a.settings
	if s.Device != old.Device && s.Device != a.device.Kind() || s.Projector != old.Projector || s.Threads != old.Threads ||
		s.VisionTokens != old.VisionTokens || s.GRF != old.GRF ||
		s.VRAMLimit != old.VRAMLimit || valueOr(s.VRAMReserve, -1) != valueOr(old.VRAMReserve, -1) {
		return false, nil
	}
	if s.MTP == old.MTP && (s.drafts() == 0) == (old.drafts() == 0) {
		return true, nil
	}
	draft, err := a.openDraft(s)
	return draft == nil && !a.engine.Model.Drafts(), err
}

// reload frees the model first, as two may not fit.
func (a *Assistant) reload(ctx context.Context, s Settings, report reporter) error {
	a.release()
	a.settings, a.sight, a.blindness = s, nil, nil
	err := a.load(ctx, a.path, report)
	if err != nil {
		a.release()
	}
	return err
}

// adjust keeps the weights where they are, and what the session has read unless its sizes change.
func (a *Assistant) adjust(ctx context.Context, s Settings, report reporter) error {
	plan, err := a.needs.plan(s, a.Device().memory)
	if err != nil {
		return err
	}
	renew := a.session == nil || plan.Context != a.plan.Context || s.Int8KV != a.settings.Int8KV
	resize := a.engine.Experts != nil && (renew || s.ExpertCache != a.settings.ExpertCache)
	a.settings, a.plan = s, plan
	if a.restSight(); renew {
		a.closeSession()
		if err := a.openSession(); err != nil {
			return err
		}
		a.firstKept = firstKept{}
	}
	if resize {
		if err := a.sizeExpertCache(ctx, report.span(Loading, 0, 1)); err != nil {
			return err
		}
	}
	a.publish()
	return nil
}

func (a *Assistant) openSession() (err error) {
	a.session, err = a.engine.NewSession(engine.SessionOptions{MaxContext: a.plan.Context, Int8KV: a.settings.Int8KV, StepRows: a.plan.StepRows})
	return err
}

func (a *Assistant) closeSession() {
	if a.session != nil {
		a.session.Close()
		a.session = nil
	}
}
