package library

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/natefinch/atomic"

	"arclight/app/library/hub"
)

// notesFolder is in a repository's folder, so that the notes go when another tool deletes that.
const notesFolder = ".arclight"

// note records that a download began. It tells a paused download from stray files, and which files make one model.
type note struct {
	Entry Entry `json:"entry"`
	// Found are the files that were there before, which giving the download up must not take.
	Found []string `json:"found"`
}

// Repos names the repositories that the model's files come from, that of its weights first.
func (e Entry) Repos() (repos []string) {
	if e.Repo != "" {
		return []string{e.Repo}
	}
	for _, f := range e.Files {
		if !slices.Contains(repos, f.Repo) {
			repos = append(repos, f.Repo)
		}
	}
	return repos
}

func (e Entry) notePath(cache hub.Cache) string {
	key := e.Name
	if e.Repo != "" {
		key = e.Repo
	}
	return filepath.Join(cache.Folder(e.Repos()[0]), notesFolder, fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(key))))
}

func readNote(path string) (n note, found bool) {
	data, err := os.ReadFile(path)
	found = err == nil && json.Unmarshal(data, &n) == nil && len(n.Entry.Repos()) > 0
	return n, found && !slices.ContainsFunc(n.Entry.Repos(), func(repo string) bool { return !hub.IsRepo(repo) })
}

// Paths lists those of the model's files that are in the cache.
func (e Entry) Paths() []string {
	cache := hub.New().Cache
	if e.Repo != "" {
		return slices.DeleteFunc(cache.Paths(e.Repo), func(path string) bool { return Stem(path) != path })
	}
	var paths []string
	for _, f := range e.Files {
		if _, err := os.Lstat(cache.Path(f)); err == nil {
			paths = append(paths, cache.Path(f))
		}
	}
	return paths
}

// remembering returns a progress function that saves the note with the first bytes, and the means to save it anyway.
func (e Entry) remembering(progress func(done, total int64)) (noting func(done, total int64), remember func()) {
	if len(e.Repos()) == 0 {
		return progress, func() {}
	}
	path, n := e.notePath(hub.New().Cache), note{e, e.Paths()}
	remember = sync.OnceFunc(func() {
		if earlier, found := readNote(path); found && slices.Equal(earlier.Entry.Files, e.Files) {
			return
		}
		// A folder that cannot be written fails the download too, with the reason.
		data, _ := json.Marshal(n)
		_ = os.MkdirAll(filepath.Dir(path), 0o777)
		_ = atomic.WriteFile(path, bytes.NewReader(data))
	})
	return func(done, total int64) {
		if e.Repo != "" {
			n.Entry.RepoSize = total
		}
		remember()
		if progress != nil {
			progress(done, total)
		}
	}, remember
}

// Started returns the models whose download has begun, finished or not.
func Started() (entries []Entry) {
	cache := hub.New().Cache
	for _, repo := range cache.Repos() {
		dir := filepath.Join(cache.Folder(repo), notesFolder)
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if n, found := readNote(filepath.Join(dir, file.Name())); found {
				if listed, found := Lookup(ForRepo(n.Entry.Repo).Name); n.Entry.Repo != "" && found {
					n.Entry = listed
				} else if listed, found := Lookup(n.Entry.Name); found {
					n.Entry = listed
				}
				entries = append(entries, n.Entry)
			}
		}
	}
	return entries
}

// Held is how many bytes of the download are on disk, those shared with other models included.
func (e Entry) Held() (held int64) {
	cache := hub.New().Cache
	for _, f := range e.Files {
		held += cache.Held(f)
	}
	if e.Repo == "" {
		return held
	}
	for _, f := range cache.Unfinished(e.Repo) {
		held += f.Size
	}
	for _, path := range e.Paths() {
		if info, err := os.Stat(path); err == nil && filepath.Ext(path) == ".safetensors" {
			held += info.Size()
		}
	}
	return min(held, e.RepoSize)
}

// Found lists the model's files that its download did not bring.
func (e Entry) Found() []string {
	if n, started := readNote(e.notePath(hub.New().Cache)); started {
		return n.Found
	}
	return e.Paths()
}

// Forget deletes the note of the download, and its unfinished files unless another download wants them.
func (e Entry) Forget() error {
	cache := hub.New().Cache
	err := os.RemoveAll(e.notePath(cache))
	others := Started()
	for _, repo := range e.Repos() {
		for _, f := range cache.Unfinished(repo) {
			pins := func(e Entry) bool {
				return slices.ContainsFunc(e.Files, func(own hub.File) bool { return own.Repo == f.Repo && own.Hash == f.Hash })
			}
			if (e.Repo != "" || pins(e)) && !slices.ContainsFunc(others, pins) {
				err = errors.Join(err, cache.Discard(f))
			}
		}
	}
	return err
}
