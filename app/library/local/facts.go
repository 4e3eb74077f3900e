package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"arclight/engine/model"
	"arclight/engine/weights"
	"arclight/vision"
)

type role int

const (
	wholeModel role = iota
	projector
	draftLayer
)

// facts are what a header says.
type facts struct {
	role               role
	name, architecture string
	// width is that of the model's rows, which a companion must match.
	width, parts     int
	pictures, drafts bool
	// padTokens stand for pictures: the one that a projector needs, or those that a model knows.
	padTokens []string
	problem   error
}

// inspect reads the model at path, which is made of the files.
func (s *Scanner) inspect(path string, files []string) facts {
	stamp := []byte(path)
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			stamp = fmt.Appendf(stamp, "\x00%s %d %d %d", file, info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	if f, known := s.known.Load(string(stamp)); known {
		return f.(facts)
	}
	f := read(path)
	if f.problem != nil {
		// The list says where a model is, and a cache's paths would fill three lines.
		f.problem = errors.New(strings.ReplaceAll(f.problem.Error(), filepath.Dir(path)+string(filepath.Separator), ""))
	}
	s.known.Store(string(stamp), f)
	return f
}

func read(path string) facts {
	opened, err := weights.Open(path)
	if err == nil {
		defer func() { _ = opened.Close() }()
		if !opened.Text.Has("token_embd.weight") {
			return facts{problem: fmt.Errorf("%s lacks the weights of a model; download it again, or choose another", path)}
		}
		f := describe(opened.Text, wholeModel)
		f.pictures = opened.Projector != nil
		tokens, _ := opened.Text.Meta.Strings("tokenizer.ggml.tokens")
		for _, token := range tokens {
			if strings.HasPrefix(token, "<") && strings.Contains(token, "image") {
				// The vocabulary's texts share one block of memory, which must not be kept.
				f.padTokens = append(f.padTokens, strings.Clone(token))
			}
		}
		return f
	}
	file, companionErr := weights.OpenGGUF(path)
	if companionErr != nil {
		if strings.Contains(strings.ToLower(filepath.Base(path)), "mmproj") {
			err = companionErr
		}
		return facts{problem: err}
	}
	defer func() { _ = file.Close() }()
	if file.IsDraft() {
		return describe(file, draftLayer)
	}
	f := describe(file, projector)
	if f.architecture != "clip" {
		return facts{problem: err}
	}
	layout, err := vision.NewLayout(file.Meta, 0)
	if err != nil {
		return facts{problem: err}
	}
	f.width, f.padTokens = vision.OutputWidth(file.Meta), []string{layout.PadToken()}
	return f
}

func describe(file *weights.File, r role) facts {
	f := facts{role: r, drafts: model.HasDraftLayer(file)}
	f.name, _ = file.Meta.String("general.name")
	f.architecture, _ = file.Meta.String("general.architecture")
	f.width, _ = file.Meta.Int(f.architecture + ".embedding_length")
	f.parts, _ = file.Meta.Int("split.count")
	return f
}

// serves reports whether the engine could run the companion with the model.
func (f facts) serves(m facts) bool {
	switch {
	case m.role != wholeModel || m.problem != nil || f.width != m.width:
		return false
	case f.role == projector:
		return !m.pictures && slices.Contains(m.padTokens, f.padTokens[0])
	}
	return f.role == draftLayer && f.drafts && !m.drafts && f.architecture == m.architecture
}
