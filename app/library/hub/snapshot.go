package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	configFile       = "config.json"
	preprocessorFile = "preprocessor_config.json"
	processorFile    = "processor_config.json"
	tokenizerFile    = "tokenizer.json"
	indexFile        = "model.safetensors.index.json"
	weightsFile      = "model.safetensors"
)

// optionalFiles are fetched where a repository has them. Asking by name needs nothing from a mirror but the
// files themselves, and leaves out the other formats that many repositories carry.
var optionalFiles = []string{
	tokenizerFile, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "generation_config.json",
	"chat_template.jinja", "chat_template.json", preprocessorFile, processorFile, indexFile,
}

// Complete returns the folder of a safetensors model if the cache holds all that it takes to run it.
func (c Cache) Complete(repo string) (dir string, found bool) {
	commit, known := c.head(repo)
	if !known || !IsRepo(repo) {
		return "", false
	}
	dir = c.in(repo, "snapshots", commit)
	has := func(name string) bool { return sizeOf(filepath.Join(dir, name)) > 0 }
	var config struct {
		Vision map[string]any `json:"vision_config"`
	}
	if readJSON(filepath.Join(dir, configFile), &config) != nil || config.Vision != nil && !has(preprocessorFile) && !has(processorFile) {
		return "", false
	}
	needed, err := weightFiles(dir)
	if err != nil {
		return "", false
	}
	needed = append(needed, tokenizerFile, "tokenizer_config.json")
	for _, name := range optionalFiles {
		// A link whose blob has been deleted.
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			needed = append(needed, name)
		}
	}
	return dir, !slices.ContainsFunc(needed, func(name string) bool { return !has(name) })
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// weightFiles names the safetensors files of the model in dir.
func weightFiles(dir string) ([]string, error) {
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := readJSON(filepath.Join(dir, indexFile), &index); errors.Is(err, os.ErrNotExist) {
		return []string{weightsFile}, nil
	} else if err != nil || len(index.Shards) == 0 {
		return nil, fmt.Errorf("its %s is malformed", indexFile)
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	for _, name := range names {
		if !isLocal(name) || !strings.HasSuffix(name, ".safetensors") {
			return nil, fmt.Errorf("its %s names %q, which is not a safetensors file of that repository", indexFile, name)
		}
	}
	return names, nil
}

func isMissing(err error) bool {
	var refused *RefusedError
	return errors.As(err, &refused) && refused.Status == http.StatusNotFound
}

// Snapshot brings the newest commit of a safetensors model into the cache and returns its folder. Files that are
// there already are checked, and fetched again only if damaged.
func (c *Client) Snapshot(ctx context.Context, repo string, progress Progress) (string, error) {
	if err := checkRepo(repo); err != nil {
		return "", err
	}
	config, err := c.Describe(ctx, repo, Branch, configFile)
	if isMissing(err) {
		return "", &RefusedError{repo, http.StatusNotFound,
			fmt.Sprintf("%s answered 404 Not Found for its %s (check that the name is that of a safetensors model)", c.host(), configFile)}
	} else if err != nil {
		return "", err
	}
	settings, err := c.describeAll(ctx, config, optionalFiles)
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(settings, func(f File) bool { return f.Name == tokenizerFile }) {
		return "", fmt.Errorf("cannot use %s: it has no %s; choose another model", repo, tokenizerFile)
	}
	if err := c.refresh(ctx, append(settings, config), nil); err != nil {
		return "", err
	}
	dir := filepath.Dir(c.Path(config))
	names, err := weightFiles(dir)
	if err != nil {
		return "", fmt.Errorf("cannot use %s: %w; choose another model", repo, err)
	}
	weights, err := c.describeAll(ctx, config, names)
	if err != nil {
		return "", err
	}
	if len(weights) < len(names) {
		return "", fmt.Errorf("cannot use %s: its safetensors weights are missing; choose another model", repo)
	}
	if err := c.refresh(ctx, weights, progress); err != nil {
		return "", err
	}
	// The branch moves last, so that a download that was cut short never counts as complete.
	return dir, c.setHead(repo, config.Revision)
}

func (c *Client) refresh(ctx context.Context, files []File, progress Progress) error {
	if err := c.Prune(ctx, files); err != nil {
		return err
	}
	return c.Fetch(ctx, files, progress)
}

// describeAll describes those of the named files that exist in the same commit as sibling.
func (c *Client) describeAll(ctx context.Context, sibling File, names []string) ([]File, error) {
	var files []File
	for _, name := range names {
		f, err := c.Describe(ctx, sibling.Repo, sibling.Revision, name)
		if isMissing(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		f.Revision = sibling.Revision
		files = append(files, f)
	}
	return files, nil
}
