package app

import (
	"fmt"
	"slices"

	"arclight/engine/weights"
	"arclight/vision"
)

// openProjector returns the named projector, else the model's own, else one that lies beside it.
// With none it returns nil and leaves the reason in a.blindness.
func (a *Assistant) openProjector(path string) (*weights.File, error) {
	text := a.files.Text
	if path != "" {
		return a.openFittingProjector(path)
	}
	if a.files.Projector != nil {
		return a.files.Projector, checkProjector(a.files.Projector, text)
	}
	a.blindness = fmt.Errorf("%s has no projector, so it cannot read pictures; choose a model that can, or name its projector with --mmproj", a.name)
	for _, candidate := range companions(text.Path, projectorName) {
		projector, err := a.openFittingProjector(candidate)
		if err == nil {
			return projector, nil
		}
		a.blindness = err
	}
	return nil, nil
}

func (a *Assistant) openFittingProjector(path string) (*weights.File, error) {
	projector, err := a.openCompanion(path)
	if err != nil {
		return nil, err
	}
	return projector, checkProjector(projector, a.files.Text)
}

func checkProjector(projector, text *weights.File) error {
	want := kindOf(text).width
	switch width := vision.OutputWidth(projector.Meta); {
	case width == 0:
		return fmt.Errorf("%s is not a picture projector; give --mmproj the model's mmproj file", projector.Path)
	case width != want:
		return fmt.Errorf("the projector %s makes rows of width %d but %s reads %d; use the projector published with this model",
			projector.Path, width, text.Path, want)
	}
	layout, err := vision.NewLayout(projector.Meta, 0)
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", projector.Path, err)
	}
	if tokens, _ := text.Meta.Strings("tokenizer.ggml.tokens"); !slices.Contains(tokens, layout.PadToken()) {
		return fmt.Errorf("%s lacks the picture token %s that the projector %s needs; use a model and a projector that were published together",
			text.Path, layout.PadToken(), projector.Path)
	}
	return nil
}
