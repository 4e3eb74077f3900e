package weights

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// family says how a Hugging Face model type is presented in GGUF terms.
type family struct {
	architecture string
	tower        []rule
	describe     func(projector *File, c *modelConfig, p *pictureConfig) error // writes the tower's own keys
}

// families is keyed by config.json's model_type.
var families = map[string]family{
	"llama":        {architecture: "llama"},
	"qwen3":        {architecture: "qwen3"},
	"qwen3_5_text": {architecture: "qwen35"},
	"qwen3_5":      {"qwen35", qwenTower, describeQwenTower},
	"idefics3":     {"llama", ideficsTower, describeIdeficsTower},

	"qwen3_moe":        {architecture: "qwen3moe"},
	"qwen3_5_moe_text": {architecture: "qwen35moe"},
	"qwen3_5_moe":      {"qwen35moe", qwenTower, describeQwenTower},
	"qwen4_exp_text":   {architecture: flashNext},
	"qwen4_exp":        {flashNext, qwenTower, describeQwenTower},
}

// modelConfig is the top level of config.json.
type modelConfig struct {
	ModelType       string          `json:"model_type"`
	Text            json.RawMessage `json:"text_config"`
	Vision          json.RawMessage `json:"vision_config"`
	ScaleFactor     int             `json:"scale_factor"`
	ImageToken      *uint32         `json:"image_token_id"`
	TiedHead        bool            `json:"tie_word_embeddings"`
	MLXQuantisation any             `json:"quantization"`
	Quantisation    *struct {
		Method string `json:"quant_method"`
	} `json:"quantization_config"`
}

const configName = "config.json"

func openFolder(dir string) (*Model, error) {
	m := &Model{Text: newFile(dir)}
	if err := m.readFolder(dir); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Model) readFolder(dir string) error {
	config, err := readModelConfig(dir)
	if err != nil {
		return err
	}
	family := families[config.ModelType]
	text, err := parseTextConfig(dir, config, family.architecture)
	if err != nil {
		return err
	}
	stored, err := m.Text.mapCheckpoint()
	if err != nil {
		return err
	}
	if stored, err = stored.gatherPieces(dir, text); err != nil {
		return err
	}
	if err := m.Text.derive(stored, textTensors[family.architecture](text)); err != nil {
		return err
	}
	if _, err := m.Text.Matrix("token_embd.weight", text.Width, text.Vocabulary); err != nil {
		return err
	}
	if !config.TiedHead && !text.TiedHead && !m.Text.Has("output.weight") {
		return m.Text.misfit("lm_head.weight")
	}
	if err := text.describeNGrams(m.Text, stored, config.ImageToken); err != nil {
		return err
	}
	m.Text.Meta["general.name"] = folderName(dir)
	text.describe(m.Text, family.architecture)
	m.Text.resolveVariants()
	if err := checkTextModel(m.Text); err != nil {
		return err
	}
	if err := m.readTower(stored, family, config, text.Width); err != nil {
		return err
	}
	return describeTokenizer(m.Text, text, m.Projector != nil)
}

func readModelConfig(dir string) (*modelConfig, error) {
	if !exists(filepath.Join(dir, configName)) {
		for _, name := range filesEndingIn(dir, ".gguf") {
			if !strings.Contains(strings.ToLower(name), "mmproj") {
				return nil, fmt.Errorf("%s is a folder of GGUF files: choose one of them, such as %s", dir, name)
			}
		}
		return nil, fmt.Errorf("%s has no %s, so it is not a model's folder: choose a .gguf file or a whole Hugging Face model folder", dir, configName)
	}
	config := &modelConfig{ScaleFactor: 2}
	data, err := readText(dir, configName)
	if err != nil {
		return nil, err
	}
	if err := parseJSON(dir, configName, data, config); err != nil {
		return nil, err
	}
	if _, known := families[config.ModelType]; !known {
		return nil, unknownArchitecture(dir, config.ModelType, families)
	}
	if config.Quantisation != nil || config.MLXQuantisation != nil {
		method := "an unnamed method"
		if config.Quantisation != nil {
			method = cmp.Or(config.Quantisation.Method, method)
		}
		return nil, fmt.Errorf("%s is already quantised with %.80s, which Arclight cannot read: choose the original model or a GGUF file of it", dir, method)
	}
	if config.Text == nil {
		config.Text = data
	}
	return config, nil
}

func unknownArchitecture[T any](path, name string, known map[string]T) error {
	return fmt.Errorf("%s has the architecture %.80q, which Arclight cannot run: choose a %s model", path, name, oneOf(slices.Sorted(maps.Keys(known))))
}

// derive adds the tensors that the rules make from a checkpoint, and passes over the rest.
func (f *File) derive(stored checkpoint, rules []rule) error {
	for _, source := range slices.Sorted(maps.Keys(stored)) {
		for _, r := range rules {
			name, ok := r.target(source)
			if !ok {
				continue
			}
			t, dataType := stored[source].tensor, stored[source].dataType
			if _, ok := floatTypes[dataType]; !ok {
				return fmt.Errorf("%s stores %s as %.20q, which Arclight cannot read: choose the model in F32, F16 or BF16", f.Path, source, dataType)
			}
			ok = t.shape != nil && !f.Has(name)
			for _, change := range r.transforms {
				if ok {
					t, ok = change(t)
				}
			}
			if !ok {
				return damaged(f.Path, "the tensor %s, of shape %s, does not fit %s", source, formatShape(t.shape), configName)
			}
			f.add(name, t)
		}
	}
	return nil
}

// folderName names a model after its folder, or its repository in the hub's cache.
func folderName(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if snapshots := filepath.Dir(dir); filepath.Base(snapshots) == "snapshots" {
		if fields := strings.Split(filepath.Base(filepath.Dir(snapshots)), "--"); fields[0] == "models" {
			return fields[len(fields)-1]
		}
	}
	return filepath.Base(dir)
}

// readText reads one of a folder's text files without its byte order mark, or nil if there is none.
func readText(dir, name string) ([]byte, error) {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, unreadable(path, err)
	case !info.Mode().IsRegular() || info.Size() > maxHeaderBytes:
		return nil, damaged(path, "it is not a text file of at most %d MiB", maxHeaderBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), checkPlaceholder(path, data)
}

// readOptionalJSON leaves value as it is when the file is absent.
func readOptionalJSON(dir, name string, value any) error {
	data, err := readText(dir, name)
	if data == nil || err != nil {
		return err
	}
	return parseJSON(dir, name, data, value)
}

func parseJSON(dir, name string, data []byte, value any) error {
	err := json.Unmarshal(data, value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return damaged(filepath.Join(dir, name), "%.80s has an unexpected %.40s", mismatch.Field, mismatch.Value)
	}
	if err != nil {
		return damaged(filepath.Join(dir, name), "it is not a valid JSON object")
	}
	return nil
}

// checkSizes refuses settings that are absent or absurd, so that products of three cannot overflow.
func checkSizes(dir string, sizes map[string]int) error {
	const limit = 1 << 20
	for _, key := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[key] < 1 || sizes[key] > limit {
			return damaged(filepath.Join(dir, configName), "%s is %d, not a number from 1 to %d", key, sizes[key], limit)
		}
	}
	return nil
}
