package weights

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"arclight/engine/quant"
)

// checkpoint is the tensors of a folder under their Hugging Face names.
type checkpoint map[string]storedTensor

type storedTensor struct {
	tensor   // with no shape unless it is a list of floats
	dataType string
	integers []byte // the data of an I64 tensor
}

var floatTypes = map[string]quant.Type{"F32": quant.F32, "F16": quant.F16, "BF16": quant.BF16}

// mapCheckpoint maps the safetensors files of the folder f.Path.
func (f *File) mapCheckpoint() (checkpoint, error) {
	names, err := checkpointFiles(f.Path)
	if err != nil {
		return nil, err
	}
	tensors := checkpoint{}
	for _, name := range names {
		path := filepath.Join(f.Path, name)
		if !exists(path) {
			return nil, missingPart(path)
		}
		data, err := f.mapFile(path)
		if err != nil {
			return nil, err
		}
		if err := tensors.parse(path, data); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

func checkpointFiles(dir string) ([]string, error) {
	const single, indexName = "model.safetensors", "model.safetensors.index.json"
	if exists(filepath.Join(dir, single)) {
		return []string{single}, nil
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := readOptionalJSON(dir, indexName, &index); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, damaged(filepath.Join(dir, indexName), "it names %.80q, which is outside the folder", name)
		}
	}
	if len(names) == 0 {
		names = filesEndingIn(dir, ".safetensors")
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no .safetensors file: download the model's weights in that format", dir)
	}
	return names, nil
}

// filesEndingIn passes over hidden files, such as the "._" twins that macOS leaves on other disks.
func filesEndingIn(dir, extension string) (names []string) {
	entries, _ := os.ReadDir(dir) // an unreadable folder has none
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), extension) && name[0] != '.' {
			names = append(names, name)
		}
	}
	return names
}

// parse adds the tensors of one safetensors file: a length, a JSON header, then the data.
func (c checkpoint) parse(path string, data []byte) error {
	if len(data) <= 8 || data[8] != '{' || le.Uint64(data) > maxHeaderBytes {
		return fmt.Errorf("%s is not a safetensors file: download it again", path)
	}
	start := 8 + le.Uint64(data)
	if start > uint64(len(data)) {
		return truncatedHeader(path, len(data))
	}
	var header map[string]json.RawMessage
	if err := json.Unmarshal(data[8:start], &header); err != nil {
		return damaged(path, "its header is not valid JSON")
	}
	delete(header, "__metadata__")
	needed := start
	for name, raw := range header {
		var entry struct {
			DataType string    `json:"dtype"`
			Sizes    []uint64  `json:"shape"`
			Offsets  [2]uint64 `json:"data_offsets"`
		}
		if json.Unmarshal(raw, &entry) != nil || entry.Offsets[0] > entry.Offsets[1] || entry.Offsets[1] > maxValues {
			return damaged(path, "the entry of the tensor %.80q is invalid", name)
		}
		from, to := start+entry.Offsets[0], start+entry.Offsets[1]
		needed = max(needed, to)
		stored := storedTensor{dataType: entry.DataType}
		slices.Reverse(entry.Sizes)
		shape, hasValues := checkedShape(entry.Sizes)
		if kind, isFloat := floatTypes[entry.DataType]; isFloat && hasValues && to <= uint64(len(data)) {
			if uint64(kind.Bytes(product(shape))) != to-from {
				return damaged(path, "the tensor %.80q is %s but takes %d bytes", name, formatShape(shape), to-from)
			}
			stored.tensor = mapped(kind, shape, data[from:to])
		}
		if entry.DataType == "I64" && to <= uint64(len(data)) {
			stored.integers = data[from:to]
		}
		c[name] = stored
	}
	if needed > uint64(len(data)) {
		return truncated(path, len(data), needed)
	}
	return nil
}
