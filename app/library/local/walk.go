package local

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxDepth is how many folders deep a model may lie. It keeps a search of a whole home folder short.
const maxDepth = 5

// walk lists the files that may be part of a model. It follows links, and enters no folder twice.
type walk struct {
	ctx  context.Context
	seen map[string]bool
}

func (w walk) files(dir string, depth int) (paths []string) {
	key := resolved(dir)
	if w.seen[key] || w.ctx.Err() != nil {
		return nil
	}
	w.seen[key] = true
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path, isDir := filepath.Join(dir, entry.Name()), entry.IsDir()
		if entry.Type() == fs.ModeSymlink {
			info, err := os.Stat(path)
			isDir = err == nil && info.IsDir()
		}
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case isDir && depth > 0:
			paths = append(paths, w.files(path, depth-1)...)
		case !isDir && slices.Contains([]string{".gguf", ".safetensors", ".json", ".jinja"}, strings.ToLower(filepath.Ext(path))):
			paths = append(paths, path)
		}
	}
	return paths
}
