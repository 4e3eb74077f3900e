// Package library finds models by name: on disk, in the catalogue, or on Hugging Face.
//
// It imports no part of the engine, because the engine's tests get their models through it.
package library

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"arclight/app/library/hub"
)

// Model says where a model's files are.
type Model struct {
	// Path is a GGUF file or a safetensors folder.
	Path string
	// Projector and MTP are empty unless the projector and the draft layer are in files of their own.
	Projector, MTP string
}

// Snapshot returns the folder of a safetensors model in the hub's cache. It goes online only if files are missing.
// progress may be nil.
func Snapshot(ctx context.Context, repo string, progress func(done, total int64)) (dir string, err error) {
	client := hub.New()
	if dir, found := client.Complete(repo); found {
		return dir, nil
	}
	return client.Snapshot(ctx, repo, progress)
}

// Source is what a name stands for: a Path on disk, or else an Entry to download.
type Source struct {
	Path string
	Entry
	// unpinned marks an owner/repository:quantisation whose files only the hub can tell.
	unpinned bool
}

// Find reads a name as a file, a folder, a catalogue name, an owner/repository or an owner/repository:quantisation,
// in that order. It does not go online.
func Find(name string) (Source, error) {
	_, err := os.Stat(name)
	if err == nil {
		return Source{Path: name}, nil
	}
	if entry, found := Lookup(name); found {
		return Source{Entry: entry}, nil
	}
	if hub.IsRepo(name) && !looksLikePath(name) {
		return Source{Entry: Entry{Name: name, Title: path.Base(name), Repo: name}}, nil
	}
	if repo, choice, _ := strings.Cut(name, ":"); choice != "" && hub.IsRepo(repo) && !looksLikePath(repo) {
		for _, entry := range Started() {
			if strings.EqualFold(entry.Name, name) {
				return Source{Entry: entry}, nil
			}
		}
		return Source{Entry: Entry{Name: name, Title: path.Base(name)}, unpinned: true}, nil
	}
	if errors.Is(err, fs.ErrPermission) {
		return Source{}, fmt.Errorf("cannot open the model %s: permission denied; check who may read it", name)
	}
	return Source{}, fmt.Errorf("there is no model %q; name a GGUF file, a model folder or one of the models that 'arclight list' shows", name)
}

// looksLikePath keeps a mistyped path from being sent to the hub.
func looksLikePath(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	_, err := os.Stat(filepath.Dir(name))
	return err == nil || extension == ".gguf" || extension == ".safetensors"
}

// Present reports whether Get needs no network.
func (s Source) Present() bool { return s.Path != "" || s.Downloaded() }

// Pin asks the hub, if need be, which files the source stands for.
func (s Source) Pin(ctx context.Context) (Source, error) {
	if !s.unpinned {
		return s, nil
	}
	repo, _, _ := strings.Cut(s.Name, ":")
	choices, err := Browse(ctx, repo)
	if err != nil {
		return Source{}, err
	}
	for _, entry := range choices {
		if strings.EqualFold(entry.Name, s.Name) {
			return Source{Entry: entry}, nil
		}
	}
	return Source{}, fmt.Errorf("there is no model %q; choose %s", s.Name, oneOf(choices))
}

// Get returns the model, after downloading whatever is missing. progress may be nil.
func (s Source) Get(ctx context.Context, progress func(done, total int64)) (model Model, err error) {
	if s.Path != "" {
		return Model{Path: s.Path}, nil
	}
	if s, err = s.Pin(ctx); err != nil {
		return Model{}, err
	}
	progress, remember := s.remembering(progress)
	if s.Repo != "" {
		model.Path, err = Snapshot(ctx, s.Repo, progress)
		return model, s.explain(ctx, err)
	}
	if err := hub.New().Fetch(ctx, s.Files, progress); err != nil {
		return Model{}, err
	}
	if _, listed := Lookup(s.Name); !listed {
		remember()
	}
	return s.model(), nil
}

// Locate returns a model that is Downloaded. Unlike Get it never goes online, even if the files have just gone.
func (e Entry) Locate() (Model, error) {
	cache := hub.New().Cache
	if e.Repo != "" {
		dir, _ := cache.Complete(e.Repo)
		return Model{Path: dir}, nil
	}
	return e.model(), cache.Relink(e.Files)
}

func (e Entry) model() Model {
	cache := hub.New().Cache
	model := Model{Path: cache.Path(e.Files[0])}
	for _, f := range e.Files[1:] {
		if isProjector(f) {
			model.Projector = cache.Path(f)
		} else if isDraft(f) {
			model.MTP = cache.Path(f)
		}
	}
	return model
}

// explain tells someone who took a repository of GGUF files for one of safetensors what it offers.
func (s Source) explain(ctx context.Context, err error) error {
	if refused, is := errors.AsType[*hub.RefusedError](err); err == nil || is && refused.Status != http.StatusNotFound {
		return err
	}
	if choices, _ := Browse(ctx, s.Repo); len(choices) > 0 && choices[0].Repo == "" {
		return fmt.Errorf("%s holds GGUF files; choose %s", s.Repo, oneOf(choices))
	}
	return err
}

func oneOf(choices []Entry) string {
	text := choices[0].Name
	for i, entry := range choices[1:] {
		if i == 0 {
			text += ", or one that ends in"
		}
		text += " :" + entry.Name[strings.Index(entry.Name, ":")+1:]
	}
	return text
}

// Pull is Get that also checks the downloaded files, replaces damaged ones and moves a repository to its newest
// commit. A complete copy will do when the hub cannot be asked.
func (s Source) Pull(ctx context.Context, progress func(done, total int64)) (model Model, err error) {
	if s, err = s.Pin(ctx); err != nil {
		return Model{}, err
	}
	client := hub.New()
	if s.Repo == "" {
		if err := client.Prune(ctx, s.Files); err != nil {
			return Model{}, err
		}
		return s.Get(ctx, progress)
	}
	progress, _ = s.remembering(progress)
	model.Path, err = client.Snapshot(ctx, s.Repo, progress)
	if errors.As(err, new(*hub.RefusedError)) && s.Downloaded() {
		return s.Get(ctx, progress)
	}
	return model, s.explain(ctx, err)
}
