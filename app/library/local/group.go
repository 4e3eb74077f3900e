package local

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"arclight/app/library"
)

// item is a GGUF file with its other parts, or a folder of safetensors.
type item struct {
	path  string
	files []string
	facts
	// companions has the projector and the draft layer by their role. used marks a companion that some model has.
	companions map[role]*item
	used       bool
}

// items sorts files into what can be opened, and reads each one's header.
func (s *Scanner) items(ctx context.Context, paths []string) (items []*item) {
	byStem, byFolder := map[string][]string{}, map[string][]string{}
	for _, path := range paths {
		if stem := library.Stem(path); stem != path {
			// A merged file may lie beside its parts.
			key := stem + strings.Repeat("*", len(path)-len(stem))
			byStem[key] = append(byStem[key], path)
		} else {
			byFolder[filepath.Dir(path)] = append(byFolder[filepath.Dir(path)], path)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byStem)) {
		items = append(items, &item{path: byStem[key][0], files: byStem[key]})
	}
	for _, dir := range slices.Sorted(maps.Keys(byFolder)) {
		files := byFolder[dir]
		weights := slices.IndexFunc(files, isSafetensors)
		if weights >= 0 && slices.Contains(files, filepath.Join(dir, "config.json")) {
			// A model is told from others by its first file.
			files[0], files[weights] = files[weights], files[0]
			items = append(items, &item{path: dir, files: files})
		}
	}
	for _, it := range items {
		if ctx.Err() != nil {
			return nil
		}
		it.facts, it.companions = s.inspect(it.path, it.files), map[role]*item{}
	}
	pair(items)
	return items
}

func isSafetensors(path string) bool { return filepath.Ext(path) == ".safetensors" }

// pair gives each model the companions that fit it. Width alone does not tell, as models of different sizes share
// one, so a companion that names a model goes to that model only.
func pair(items []*item) {
	for _, byName := range []bool{true, false} {
		for _, c := range items {
			if c.role == wholeModel || c.used {
				continue
			}
			for _, m := range items {
				if m.companions[c.role] == nil && c.serves(m.facts) && slices.Contains(nearby(m.path), filepath.Dir(c.path)) &&
					(sameName(c.name, m.name) || !byName && !otherSize(c.name, m.name)) {
					m.companions[c.role], c.used = c, true
				}
			}
		}
		// A second projector of the same model, in another precision, is no stray.
		for _, c := range items {
			c.used = c.used || slices.ContainsFunc(items, func(other *item) bool {
				return other.used && other.role == c.role && other.name == c.name && other.width == c.width && filepath.Dir(other.path) == filepath.Dir(c.path)
			})
		}
	}
}

// nearby lists where publishers put the companions of a model: each size has a folder, with them above it or in MTP.
func nearby(path string) []string {
	dir := filepath.Dir(path)
	return []string{dir, filepath.Join(dir, "MTP"), filepath.Dir(dir), filepath.Join(filepath.Dir(dir), "MTP")}
}

var (
	punctuation = regexp.MustCompile(`[^\pL\pN]+`)
	sizeLabel   = regexp.MustCompile(`\b\d+(\.\d+)?[bm]\b`)
)

func sameName(a, b string) bool {
	a, b = punctuation.ReplaceAllString(strings.ToLower(a), ""), punctuation.ReplaceAllString(strings.ToLower(b), "")
	return a != "" && b != "" && (strings.Contains(a, b) || strings.Contains(b, a))
}

func otherSize(a, b string) bool {
	a, b = sizeLabel.FindString(strings.ToLower(a)), sizeLabel.FindString(strings.ToLower(b))
	return a != "" && b != "" && a != b
}

var errStray = map[role]error{
	projector:  errors.New("this is a picture projector, and no model near it matches; put it beside its model"),
	draftLayer: errors.New("this is a draft (MTP) layer, and no model near it needs one like it; put it beside its model"),
}

// snapshotFolder ends the path of a safetensors model in the hub's cache.
var snapshotFolder = regexp.MustCompile(`--([^/\\]+?)[/\\]snapshots[/\\][0-9a-f]{40}$`)

func (s *Scanner) group(ctx context.Context, paths []string, place string) (models []Model) {
	for _, it := range s.items(ctx, paths) {
		if it.used {
			continue
		}
		m := Model{
			Name: it.path, Title: library.Stem(filepath.Base(it.path)), Place: place, Parts: it.parts, Problem: it.problem, files: it.files,
			Pictures: it.pictures || it.companions[projector] != nil, Drafts: it.drafts || it.companions[draftLayer] != nil,
		}
		if repo := snapshotFolder.FindStringSubmatch(it.path); repo != nil {
			m.Title = strings.Replace(repo[1], "--", "/", 1)
		} else if strings.EqualFold(m.Title, "model") && place != InCache {
			m.Title = filepath.Base(filepath.Dir(it.path))
		}
		if it.role != wholeModel {
			m.Problem, m.Drafts = errStray[it.role], false
		}
		for _, c := range it.companions {
			m.files = slices.Concat(m.files, c.files)
		}
		m.Size = sizeOf(m.files)
		models = append(models, m)
	}
	return models
}

// Complete adds the projector and the MTP file that Scan would group with a GGUF model that came without them.
func (s *Scanner) Complete(ctx context.Context, m library.Model) library.Model {
	if m.Projector != "" || m.MTP != "" || library.Stem(m.Path) == m.Path {
		return m
	}
	w := walk{ctx: ctx, seen: map[string]bool{}}
	var paths []string
	for _, dir := range nearby(m.Path) {
		paths = append(paths, w.files(dir, 0)...)
	}
	for _, it := range s.items(ctx, slices.DeleteFunc(paths, func(path string) bool { return library.Stem(path) == path })) {
		if !slices.Contains(it.files, m.Path) {
			continue
		}
		if c := it.companions[projector]; c != nil {
			m.Projector = c.path
		}
		if c := it.companions[draftLayer]; c != nil {
			m.MTP = c.path
		}
	}
	return m
}
