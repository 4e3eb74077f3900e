package app

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"arclight/engine/model"
	"arclight/engine/weights"
)

var (
	projectorName = regexp.MustCompile(`mmproj.*\.gguf$`)
	draftName     = regexp.MustCompile(`^mtp\b.*\.gguf$`)
	// genericWords are the parts of a companion's file name that do not say which model it serves.
	genericWords = regexp.MustCompile(`mmproj|mtp|shared|model|\.gguf$|b?fp?(16|32)|q\d_(\d|k(_[sml])?)`)
	words        = regexp.MustCompile(`[\pL\pN]+`)
)

// companions lists the files of one kind that lie near a model and name no other, the most specific first.
// Publishers put each size of a model in a folder of its own, with the companions above or in MTP.
func companions(modelPath string, kind *regexp.Regexp) (paths []string) {
	dir, name := filepath.Split(modelPath)
	modelWords := words.FindAllString(strings.ToLower(name), -1)
	specificity := map[string]int{}
	for _, near := range []string{".", "MTP", "..", "../MTP"} {
		// A folder that cannot be listed offers nothing.
		entries, _ := os.ReadDir(filepath.Join(dir, near))
		for _, entry := range entries {
			lower := strings.ToLower(entry.Name())
			own := words.FindAllString(genericWords.ReplaceAllString(lower, " "), -1)
			foreign := slices.ContainsFunc(own, func(word string) bool { return !slices.Contains(modelWords, word) })
			// Further off, a file must name the model.
			if kind.MatchString(lower) && !foreign && (len(own) > 0 || !strings.HasPrefix(near, "..")) {
				path := filepath.Join(dir, near, entry.Name())
				paths, specificity[path] = append(paths, path), len(own)
			}
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return specificity[b] - specificity[a] })
	return paths
}

func (a *Assistant) openCompanion(path string) (*weights.File, error) {
	file, err := weights.OpenGGUF(path)
	if err == nil {
		a.holdFile(file)
	}
	return file, err
}

// openDraft returns the file with the draft layer, or nil if none is wanted or found.
func (a *Assistant) openDraft(s Settings) (*weights.File, error) {
	text := a.files.Text
	switch {
	case s.MTP == "off" || s.drafts() == 0:
		return nil, nil
	case s.MTP != "" && s.MTP != "auto":
		return a.openCompanion(s.MTP)
	case model.HasDraftLayer(text):
		return text, nil
	}
	for _, path := range companions(text.Path, draftName) {
		if file, err := a.openCompanion(path); err == nil && model.HasDraftLayer(file) && kindOf(file) == kindOf(text) {
			return file, nil
		}
	}
	return nil, nil
}

type modelKind struct {
	architecture string
	width        int
}

func kindOf(file *weights.File) (k modelKind) {
	k.architecture, _ = file.Meta.String("general.architecture")
	k.width, _ = file.Meta.Int(k.architecture + ".embedding_length")
	return k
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
