package app

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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
	for _, candidate := range projectorsBeside(text.Path) {
		projector, err := a.openFittingProjector(candidate)
		if err == nil {
			return projector, nil
		}
		a.blindness = err
	}
	return nil, nil
}

func (a *Assistant) openFittingProjector(path string) (*weights.File, error) {
	projector, err := weights.OpenGGUF(path)
	if err != nil {
		return nil, err
	}
	a.holdFile(projector)
	return projector, checkProjector(projector, a.files.Text)
}

func checkProjector(projector, text *weights.File) error {
	architecture, _ := text.Meta.String("general.architecture")
	want, _ := text.Meta.Int(architecture + ".embedding_length")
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

var (
	// genericWords are the parts of a projector's file name that do not say which model it serves.
	genericWords = regexp.MustCompile(`mmproj|model|\.gguf$|b?fp?(16|32)|q\d_(\d|k(_[sml])?)`)
	words        = regexp.MustCompile(`[\pL\pN]+`)
)

// projectorsBeside lists the mmproj files in a model's folder whose names name no other model, the most specific first.
func projectorsBeside(modelPath string) []string {
	// A folder that cannot be listed offers no projector.
	entries, _ := os.ReadDir(filepath.Dir(modelPath))
	modelWords := words.FindAllString(strings.ToLower(filepath.Base(modelPath)), -1)
	specificity := map[string]int{}
	var paths []string
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		own := words.FindAllString(genericWords.ReplaceAllString(name, " "), -1)
		foreign := slices.ContainsFunc(own, func(word string) bool { return !slices.Contains(modelWords, word) })
		if strings.Contains(name, "mmproj") && strings.HasSuffix(name, ".gguf") && !foreign {
			path := filepath.Join(filepath.Dir(modelPath), entry.Name())
			paths, specificity[path] = append(paths, path), len(own)
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return specificity[b] - specificity[a] })
	return paths
}

// fingerprint changes whenever a file, or any file of a folder, does.
func fingerprint(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	paths := []string{path}
	entries, _ := os.ReadDir(path) // a file has none
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".safetensors" || ext == ".json" {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	var facts []byte
	for _, p := range paths {
		if info, err := os.Stat(p); err == nil && !info.IsDir() {
			facts = fmt.Appendf(facts, "%q %d %d\n", p, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(facts)), nil
}
