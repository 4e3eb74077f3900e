package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/natefinch/atomic"
)

// Branch is the branch that repositories are read from.
const Branch = "main"

const partialSuffix = ".incomplete"

var (
	repoPattern   = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	hashPattern   = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)
)

// IsRepo reports whether name has the form owner/repository.
func IsRepo(name string) bool { return repoPattern.MatchString(name) && !strings.Contains(name, "..") }

// File is one file of a repository at one commit.
type File struct {
	Repo     string `json:"repo"`
	Revision string `json:"revision"`
	Name     string `json:"name"`
	Size     int64  `json:"size"`
	// Hash is the SHA-256 of a large file, or git's hash of a small one.
	Hash string `json:"hash"`
}

// valid holds for a file whose every part is safe to put in a path.
func (f File) valid() bool {
	return IsRepo(f.Repo) && commitPattern.MatchString(f.Revision) && hashPattern.MatchString(f.Hash) && isLocal(f.Name) && f.Size >= 0
}

func isLocal(name string) bool {
	_, err := filepath.Localize(name)
	return err == nil && name != "."
}

func (f File) newHash() hash.Hash {
	if len(f.Hash) == 2*sha256.Size {
		return sha256.New()
	}
	sum := sha1.New()
	_, _ = fmt.Fprintf(sum, "blob %d\x00", f.Size)
	return sum
}

// Cache is a folder in huggingface_hub's layout: contents under blobs, and links to them under snapshots.
type Cache struct{ Dir string }

func folderName(repo string) string { return "models--" + strings.ReplaceAll(repo, "/", "--") }

func (c Cache) in(repo string, parts ...string) string {
	return filepath.Join(c.Dir, folderName(repo), filepath.Join(parts...))
}

// Path is where a file is once it has been fetched.
func (c Cache) Path(f File) string { return c.in(f.Repo, "snapshots", f.Revision, f.Name) }

func (c Cache) blob(f File) string    { return c.in(f.Repo, "blobs", f.Hash) }
func (c Cache) partial(f File) string { return c.blob(f) + partialSuffix }
func (c Cache) lock(f File) string {
	return filepath.Join(c.Dir, ".locks", folderName(f.Repo), f.Hash+".lock")
}

// sizeOf is -1 for a missing file.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return -1
	}
	return info.Size()
}

// Has reports whether a file can be had without a download, perhaps from another revision.
func (c Cache) Has(f File) bool { return sizeOf(c.Path(f)) == f.Size || sizeOf(c.blob(f)) == f.Size }

// Held is how many of a file's bytes are on disk, in this repository or another.
func (c Cache) Held(f File) int64 {
	if c.Has(f) || len(c.twins(f)) > 0 {
		return f.Size
	}
	return c.begun(f)
}

// twins are the blobs of any repository that claim to hold the same bytes as f.
func (c Cache) twins(f File) (paths []string) {
	for _, f.Repo = range c.Repos() {
		if sizeOf(c.blob(f)) == f.Size {
			paths = append(paths, c.blob(f))
		}
	}
	return paths
}

// begun is how many bytes an unfinished download has brought.
func (c Cache) begun(f File) int64 {
	return min(max(sizeOf(c.partial(f)), 0), f.Size)
}

// Relink puts at their Path those of the files whose bytes came under another revision.
func (c Cache) Relink(files []File) error {
	for _, f := range files {
		if f.valid() && c.Has(f) && sizeOf(c.Path(f)) != f.Size {
			if err := c.link(f); err != nil {
				return fmt.Errorf("cannot write to the hub's cache (%w); check its permissions", err)
			}
		}
	}
	return nil
}

// link puts a finished blob into its snapshot.
func (c Cache) link(f File) error {
	path := c.Path(f)
	target, err := filepath.Rel(filepath.Dir(path), c.blob(f))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Windows usually allows only hard links.
	if os.Symlink(target, path) == nil || os.Link(c.blob(f), path) == nil {
		return nil
	}
	// With no links at all, the layout keeps the file itself in the snapshot.
	return os.Rename(c.blob(f), path)
}

func (c Cache) head(repo string) (commit string, known bool) {
	saved, _ := os.ReadFile(c.in(repo, "refs", Branch))
	commit = strings.TrimSpace(string(saved))
	return commit, commitPattern.MatchString(commit)
}

func (c Cache) setHead(repo, commit string) error {
	if saved, _ := c.head(repo); saved == commit {
		return nil
	}
	if err := os.MkdirAll(c.in(repo, "refs"), 0o777); err != nil {
		return err
	}
	path := c.in(repo, "refs", Branch)
	if err := atomic.WriteFile(path, strings.NewReader(commit)); err != nil {
		return err
	}
	// The atomic write leaves a new file private, and caches are often shared.
	return os.Chmod(path, 0o644)
}
