// Package quantised keeps quantised copies of safetensors models in the user's data folder.
// A copy is named after its source and its type, as in smolvlm-256m:q8_0.
package quantised

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/adrg/xdg"
	"github.com/gofrs/flock"

	"arclight/app/library"
	"arclight/app/library/hub"
	"arclight/engine/quant"
	"arclight/engine/weights"
)

const (
	recordFile    = "source.json"
	projectorFile = "mmproj.gguf"
	lockPoll      = 200 * time.Millisecond
)

var types = []quant.Type{quant.Q8_0, quant.Q4K, quant.Q5K, quant.Q6K}

// TypeNames lists the types that a model can be quantised to, for messages.
const TypeNames = "q8_0, q4_k, q5_k or q6_k"

// ParseType reads one of TypeNames, in any case.
func ParseType(name string) (quant.Type, bool) {
	for _, t := range types {
		if strings.EqualFold(t.String(), name) {
			return t, true
		}
	}
	return 0, false
}

// SplitName takes a name such as M:q8_0 apart. A file that happens to be called so keeps its name, and so does
// a quantisation in a repository of GGUF files.
func SplitName(name string) (source string, t quant.Type, found bool) {
	colon := strings.LastIndex(name, ":")
	t, found = ParseType(name[colon+1:])
	if _, err := os.Stat(name); colon < 1 || !found || err == nil || library.IsGGUFRepo(name[:colon]) {
		return name, 0, false
	}
	return name[:colon], t, true
}

// variant is a quantised copy of a model, made or not yet made.
type variant struct {
	// name is the full name, with the type.
	name   string
	source library.Source
	kind   quant.Type
	// dir holds the model, its projector and the record.
	dir, file string
}

// record is saved with a copy, to list it by and to notice that its source has changed.
type record struct {
	Name     string `json:"name"`
	Stamp    string `json:"stamp"`
	Size     int64  `json:"size"`
	Pictures bool   `json:"pictures"`
}

// Dir holds all the copies.
func Dir() string { return filepath.Join(xdg.DataHome, "arclight", "models") }

// find returns the copy of the named model in type t. A copy that has been made outlives its source.
func find(name string, t quant.Type) (variant, error) {
	source, findErr := library.Find(name)
	if len(source.Files) > 0 {
		return variant{}, fmt.Errorf("%s is published as GGUF, already quantised; use it by its plain name", source.Name)
	}
	origin := source.Repo
	if origin == "" {
		var err error
		if origin, err = filepath.Abs(name); err != nil {
			return variant{}, err
		}
	}
	suffix := strings.ToLower(t.String())
	title := filepath.Base(origin) + "-" + t.String()
	c := variant{name: cmp.Or(source.Name, origin) + ":" + suffix, source: source, kind: t, file: title + ".gguf"}
	c.dir = filepath.Join(Dir(), fmt.Sprintf("%s-%.4x", title, sha256.Sum256([]byte(origin))))
	if _, made := readRecord(c.dir); findErr != nil && !made {
		return variant{}, findErr
	}
	return c, nil
}

func readRecord(dir string) (r record, found bool) {
	data, err := os.ReadFile(filepath.Join(dir, recordFile))
	return r, err == nil && json.Unmarshal(data, &r) == nil
}

// get returns the copy, after downloading its source and converting it if it is missing or out of date.
func (c variant) get(ctx context.Context, downloading func(done, total int64), converting func(fraction float64)) (library.Model, error) {
	sourceIsHere := c.source.Path != "" || c.source.Repo != "" && c.source.Downloaded()
	if model, _, whole := c.made(); whole && !sourceIsHere {
		return model, nil
	}
	if c.source.Path == "" && c.source.Repo == "" {
		return library.Model{}, fmt.Errorf("the copy in %s is damaged and its source is gone; restore the source to make it again", c.dir)
	}
	source, err := c.source.Get(ctx, downloading)
	if err != nil {
		return library.Model{}, err
	}
	stamp, size, err := describe(source.Path)
	if err != nil {
		return library.Model{}, err
	}
	if err := os.MkdirAll(Dir(), 0o777); err != nil {
		return library.Model{}, fmt.Errorf("cannot make a folder for %s (%w); check its permissions, or set XDG_DATA_HOME", c.name, err)
	}
	lock := flock.New(c.dir + ".lock")
	defer func() { _ = lock.Close() }()
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return library.Model{}, err
	}
	if _, saved, whole := c.made(); !whole || saved.Stamp != stamp {
		if err := c.convert(ctx, source.Path, stamp, size, converting); err != nil {
			return library.Model{}, err
		}
	}
	model, _, _ := c.made()
	return model, nil
}

// made returns what is on disk, and whether all of it is there.
func (c variant) made() (model library.Model, saved record, whole bool) {
	saved, found := readRecord(c.dir)
	model.Path = filepath.Join(c.dir, c.file)
	if saved.Pictures {
		model.Projector = filepath.Join(c.dir, projectorFile)
	}
	return model, saved, found && ggufBytes(c.dir) == saved.Size
}

func ggufBytes(dir string) (size int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == ".gguf" {
			size += info.Size()
		}
	}
	return size
}

// describe returns a stamp that changes whenever a safetensors model's files do, and their size.
func describe(path string) (stamp string, size int64, err error) {
	dir := path
	if filepath.Ext(path) == ".safetensors" {
		dir = filepath.Dir(path)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", 0, fmt.Errorf("%s is not a folder of safetensors, and only those can be quantised; use it as it is", path)
	}
	sum := sha256.New()
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err == nil && slices.Contains([]string{".safetensors", ".json", ".jinja"}, filepath.Ext(entry.Name())) {
			fmt.Fprintln(sum, entry.Name(), info.Size(), info.ModTime().UnixNano())
			size += info.Size()
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), size, nil
}

// convert works in a folder beside the copy's, so that an interrupted conversion leaves nothing that looks ready.
func (c variant) convert(ctx context.Context, path, stamp string, sourceSize int64, progress func(fraction float64)) (err error) {
	model, err := weights.Open(path)
	if err != nil {
		return err
	}
	work := c.dir + ".incomplete"
	defer func() { err = cmp.Or(err, errors.Join(model.Close(), os.RemoveAll(work))) }()
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	// Sources nearly always take two bytes a weight.
	estimate := sourceSize / 2 * int64(c.kind.BlockBytes()) / int64(c.kind.BlockValues())
	if err := hub.CheckSpace(work, c.name, estimate); err != nil {
		return err
	}
	if err := weights.Quantise(ctx, model, c.kind, filepath.Join(work, c.file), filepath.Join(work, projectorFile), progress); err != nil {
		return err
	}
	data, err := json.Marshal(record{Name: c.name, Stamp: stamp, Size: ggufBytes(work), Pictures: model.Projector != nil})
	if err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(filepath.Join(work, recordFile), data, 0o666), os.RemoveAll(c.dir)); err != nil {
		return err
	}
	return os.Rename(work, c.dir)
}

// Summary describes a copy that has been made.
type Summary struct {
	Name     string
	Size     int64
	Pictures bool
	// Dir holds this copy and nothing else.
	Dir string
}

// List returns the copies that have been made.
func List() (copies []Summary) {
	entries, _ := os.ReadDir(Dir())
	for _, entry := range entries {
		dir := filepath.Join(Dir(), entry.Name())
		if saved, found := readRecord(dir); found && filepath.Ext(dir) != ".incomplete" && ggufBytes(dir) == saved.Size {
			copies = append(copies, Summary{saved.Name, saved.Size, saved.Pictures, dir})
		}
	}
	return copies
}
