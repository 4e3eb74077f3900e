package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// Repos names the repositories in the cache.
func (c Cache) Repos() (repos []string) {
	entries, _ := os.ReadDir(c.Dir)
	for _, entry := range entries {
		name, isModel := strings.CutPrefix(entry.Name(), "models--")
		if repo := strings.Replace(name, "--", "/", 1); isModel && IsRepo(repo) {
			repos = append(repos, repo)
		}
	}
	return repos
}

// Folder is where all of a repository is kept.
func (c Cache) Folder(repo string) string { return c.in(repo) }

// Paths lists the files of all a repository's snapshots.
func (c Cache) Paths(repo string) (paths []string) {
	_ = filepath.WalkDir(c.in(repo, "snapshots"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// Unfinished lists a repository's downloads that were cut short, each with its Hash and its Size so far.
func (c Cache) Unfinished(repo string) (files []File) {
	entries, _ := os.ReadDir(c.in(repo, "blobs"))
	for _, entry := range entries {
		if hash, cut := strings.CutSuffix(entry.Name(), partialSuffix); cut {
			files = append(files, File{Repo: repo, Hash: hash, Size: sizeOf(c.in(repo, "blobs", entry.Name()))})
		}
	}
	return files
}

// Discard deletes what has arrived of an unfinished file, unless some process is downloading it.
func (c Cache) Discard(f File) error {
	lock := flock.New(c.lock(f), flock.SetPermissions(0o664))
	defer func() { _ = lock.Close() }()
	if locked, err := lock.TryLock(); !locked && err == nil {
		return nil
	}
	return os.RemoveAll(c.partial(f))
}

// Remove deletes those of the paths that are in a repository's snapshots, then the blobs that only they stood for,
// and then what that leaves empty.
func (c Cache) Remove(repo string, paths []string) (err error) {
	var removed, kept []fs.FileInfo
	for _, path := range c.Paths(repo) {
		// A link may dangle. Its nil is the same as no file.
		info, _ := os.Stat(path)
		if slices.Contains(paths, path) {
			removed, err = append(removed, info), errors.Join(err, os.Remove(path))
		} else {
			kept = append(kept, info)
		}
	}
	blobs, _ := os.ReadDir(c.in(repo, "blobs"))
	for _, blob := range blobs {
		path := c.in(repo, "blobs", blob.Name())
		info, _ := os.Stat(path)
		isThis := func(other fs.FileInfo) bool { return os.SameFile(info, other) }
		if slices.ContainsFunc(removed, isThis) && !slices.ContainsFunc(kept, isThis) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	// A download that is under way needs its folders.
	if len(c.Unfinished(repo)) > 0 {
		return err
	}
	snapshots, _ := os.ReadDir(c.in(repo, "snapshots"))
	for _, snapshot := range snapshots {
		removeEmpty(c.in(repo, "snapshots", snapshot.Name()))
	}
	// huggingface_hub calls a branch without its snapshot corrupted.
	if commit, known := c.head(repo); known {
		if _, missing := os.Stat(c.in(repo, "snapshots", commit)); missing != nil {
			err = errors.Join(err, os.Remove(c.in(repo, "refs", Branch)))
		}
	}
	if len(kept) == 0 {
		removeEmpty(c.in(repo))
	}
	return err
}

// removeEmpty removes the folders, dir included, that hold no file.
func removeEmpty(dir string) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmpty(filepath.Join(dir, entry.Name()))
		}
	}
	if err == nil {
		_ = os.Remove(dir)
	}
}
