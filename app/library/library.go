// Package library finds models by name: on disk, in the catalogue, or on Hugging Face.
//
// It imports no part of the engine, because the engine's tests get their models through it.
package library

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"arclight/app/library/hub"
)

// Model says where a model's files are.
type Model struct {
	// Path is a GGUF file or a safetensors folder.
	Path string
	// Projector is empty unless the model's projector is kept apart from it.
	Projector string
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
}

// Find reads a name as a file, a folder, a catalogue name or an owner/repository, in that order.
// It does not go online.
func Find(name string) (Source, error) {
	_, err := os.Stat(name)
	if err == nil {
		return Source{Path: name}, nil
	}
	if entry, found := Lookup(name); found {
		return Source{Entry: entry}, nil
	}
	if hub.IsRepo(name) && !looksLikePath(name) {
		return Source{Entry: Entry{Repo: name}}, nil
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

// Get returns the model, after downloading whatever is missing. progress may be nil.
func (s Source) Get(ctx context.Context, progress func(done, total int64)) (Model, error) {
	switch {
	case s.Path != "":
		return Model{Path: s.Path}, nil
	case s.Repo != "":
		dir, err := Snapshot(ctx, s.Repo, progress)
		return Model{Path: dir}, err
	}
	client := hub.New()
	if err := client.Fetch(ctx, s.Files, progress); err != nil {
		return Model{}, err
	}
	model := Model{Path: client.Path(s.Files[0])}
	if len(s.Files) > 1 {
		model.Projector = client.Path(s.Files[1])
	}
	return model, nil
}

// Pull is Get that also checks the downloaded files, replaces damaged ones and moves a repository to its newest
// commit. A complete copy will do when the hub cannot be asked.
func (s Source) Pull(ctx context.Context, progress func(done, total int64)) (Model, error) {
	client := hub.New()
	if s.Repo == "" {
		if err := client.Prune(ctx, s.Files); err != nil {
			return Model{}, err
		}
		return s.Get(ctx, progress)
	}
	dir, err := client.Snapshot(ctx, s.Repo, progress)
	var refused *hub.RefusedError
	if errors.As(err, &refused) && s.Downloaded() {
		return s.Get(ctx, progress)
	}
	return Model{Path: dir}, err
}
