package weights_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"arclight/engine/quant"
	"arclight/engine/weights"
	"arclight/internal/testmodels"
)

// converted is what llama.cpp's converter wrote, as tools/oracles/files.py records it.
type converted struct {
	Keys    map[string]any
	Tensors map[string]struct {
		Shape  []int
		SHA256 string
		Values []float32
	}
}

// unusedKeys describe the file, or mean nothing to a chat.
var unusedKeys = []string{
	"general.name", "general.size_label", "general.file_type", "general.quantization_version", "tokenizer.ggml.padding_token_id",
}

// asRecorded gives a value the form that it has in the recording.
func asRecorded(meta weights.Metadata, key string) any {
	if number, ok := meta.Float(key); ok {
		return number
	}
	value := reflect.ValueOf(meta[key])
	if value.Kind() != reflect.Slice {
		return meta[key]
	}
	var list []any
	for i := range value.Len() {
		list = append(list, asRecorded(weights.Metadata{key: value.Index(i).Interface()}, key))
	}
	if len(list) > 64 {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSuffix(fmt.Sprintln(list...), "\n"))))
	}
	return list
}

func (want converted) compare(t *testing.T, got *weights.File) {
	for key, value := range want.Keys {
		if ours := asRecorded(got.Meta, key); !slices.Contains(unusedKeys, key) && !reflect.DeepEqual(ours, value) {
			t.Errorf("%s is %v, want %v", key, ours, value)
		}
	}
	if len(got.Names()) != len(want.Tensors) {
		t.Errorf("%d tensors, want %d", len(got.Names()), len(want.Tensors))
	}
	for name, tensor := range want.Tensors {
		ours := values(t, got, name)
		same := tensor.SHA256 == fmt.Sprintf("%x", sha256.Sum256(encoded(quant.F32, ours)))
		if tensor.Values != nil {
			same = slices.EqualFunc(ours, tensor.Values, func(a, b float32) bool { return math.Abs(float64(a/b-1)) < 1e-6 })
		}
		if !same || !slices.Equal(got.Shape(name), tensor.Shape) {
			t.Errorf("%s differs; its shape is %v, want %v", name, got.Shape(name), tensor.Shape)
		}
	}
}

func TestFolderEqualsTheConvertersOutput(t *testing.T) {
	for _, name := range testmodels.TinyNames {
		t.Run(name, func(t *testing.T) {
			var want struct{ Text, Projector *converted }
			check(t, json.Unmarshal(testmodels.Data("converted/"+name+".json"), &want))
			model := open(t, testmodels.Tiny(t, name))
			want.Text.compare(t, model.Text)
			if (model.Projector == nil) != (want.Projector == nil) {
				t.Fatalf("the projector is %v", model.Projector)
			}
			if want.Projector != nil {
				want.Projector.compare(t, model.Projector)
			}
		})
	}
}

func TestUnchangedMatricesStayMapped(t *testing.T) {
	for name, kind := range map[string]quant.Type{"qwen35": quant.BF16, "qwen3": quant.F32, "llama": quant.F16} {
		text := open(t, testmodels.Tiny(t, name)).Text
		shape := text.Shape("blk.1.ffn_up.weight")
		first, err := text.Matrix("blk.1.ffn_up.weight", shape[0], shape[1])
		check(t, err)
		second, err := text.Matrix("blk.1.ffn_up.weight", shape[0], shape[1])
		check(t, err)
		if first.Type != kind || &first.Data[0] != &second.Data[0] {
			t.Errorf("%s serves a copy, or the type %s", name, first.Type)
		}
	}
}

func TestKeysBeyondTheConverters(t *testing.T) {
	qwen, idefics := open(t, testmodels.Tiny(t, "qwen35")), open(t, testmodels.Tiny(t, "idefics3-untiled"))
	wantKeys(t, qwen.Text.Meta, weights.Metadata{"arclight.stop_token_ids": []int32{480, 482}, "tokenizer.ggml.add_bos_token": false})
	wantKeys(t, qwen.Projector.Meta, weights.Metadata{"arclight.vision.min_pixels": uint32(65536), "arclight.vision.max_pixels": uint32(1 << 24)})
	wantKeys(t, idefics.Projector.Meta, weights.Metadata{"arclight.vision.split_images": false})
}

func TestRealFolders(t *testing.T) {
	model := open(t, testmodels.SmolVLM(t))
	wantKeys(t, model.Text.Meta, weights.Metadata{
		"general.name": "SmolVLM-256M-Instruct", "tokenizer.ggml.pre": "smollm", "arclight.stop_token_ids": []int32{49279},
	})
	wantKeys(t, model.Projector.Meta, weights.Metadata{"clip.vision.preproc_image_size": uint32(2048), "clip.vision.projector.scale_factor": uint32(4)})
	if text, tower := len(model.Text.Names()), len(model.Projector.Names()); text != 3+30*9 || tower != 6+12*16 {
		t.Errorf("%d and %d tensors", text, tower)
	}
}

func writeShards(t *testing.T, dir string, tensors []testmodels.Tensor) {
	check(t, os.Remove(filepath.Join(dir, "model.safetensors")))
	files := map[string]string{}
	for i, shard := range [][]testmodels.Tensor{tensors[:5], tensors[5:]} {
		name := fmt.Sprintf("model-%05d-of-00002.safetensors", i+1)
		testmodels.WriteSafetensors(t, filepath.Join(dir, name), shard)
		for _, tensor := range shard {
			files[tensor.Name] = name
		}
	}
	index, err := json.Marshal(map[string]any{"weight_map": files})
	check(t, err)
	write(t, dir, "model.safetensors.index.json", index)
}

func TestFoldersAsPeopleHaveThem(t *testing.T) {
	clean := open(t, testmodels.Tiny(t, "qwen35"))
	tensors := testmodels.TinyTensors(t, "qwen35")
	for name, change := range map[string]func(t *testing.T, dir string) string{
		"named by its weights": func(_ *testing.T, dir string) string { return filepath.Join(dir, "model.safetensors") },
		"sharded": func(t *testing.T, dir string) string {
			writeShards(t, dir, tensors)
			write(t, dir, "stray.safetensors", []byte("not in the index"))
			return dir
		},
		"sharded without an index": func(t *testing.T, dir string) string {
			writeShards(t, dir, tensors)
			check(t, os.Remove(filepath.Join(dir, "model.safetensors.index.json")))
			write(t, dir, "._model-00001-of-00002.safetensors", []byte("from macOS"))
			return dir
		},
		"with a draft layer and integers": func(t *testing.T, dir string) string {
			testmodels.WriteSafetensors(t, filepath.Join(dir, "model.safetensors"), append([]testmodels.Tensor{
				{Name: "mtp.layers.0.mlp.up_proj.weight", Type: "F32", Shape: []int{1, 1}, Data: make([]byte, 4)},
				{Name: "steps", Type: "U8", Shape: []int{}, Data: []byte{1}},
			}, tensors...))
			return dir
		},
		"saved on Windows": func(t *testing.T, dir string) string {
			for _, name := range []string{"config.json", "tokenizer.json", "tokenizer_config.json", "preprocessor_config.json", "chat_template.jinja"} {
				write(t, dir, name, []byte("\uFEFF"+strings.ReplaceAll(string(read(t, dir, name)), "\n", "\r\n")))
			}
			return dir
		},
		"with only the layers' kinds": func(t *testing.T, dir string) string {
			patch(t, dir, "config.json", `{"text_config": {"full_attention_interval": null}}`)
			return dir
		},
		"with one processor file": func(t *testing.T, dir string) string {
			write(t, dir, "processor_config.json", fmt.Appendf(nil, `{"image_processor": %s}`, read(t, dir, "preprocessor_config.json")))
			check(t, os.Remove(filepath.Join(dir, "preprocessor_config.json")))
			return dir
		},
		"linked in the hub's cache": func(t *testing.T, dir string) string {
			snapshot := filepath.Join(t.TempDir(), "models--Maker--qwen35", "snapshots", "0123abc")
			check(t, os.MkdirAll(snapshot, 0o755))
			entries, err := os.ReadDir(dir)
			check(t, err)
			for i, entry := range entries {
				blob := filepath.Join(dir, fmt.Sprint(i))
				check(t, os.Rename(filepath.Join(dir, entry.Name()), blob))
				check(t, os.Symlink(blob, filepath.Join(snapshot, entry.Name())))
			}
			return filepath.Join(snapshot, "model.safetensors")
		},
	} {
		t.Run(name, func(t *testing.T) {
			model := open(t, change(t, testmodels.Tiny(t, "qwen35")))
			for got, want := range map[*weights.File]*weights.File{model.Text: clean.Text, model.Projector: clean.Projector} {
				wantTensors(t, got, want)
				wantKeys(t, got.Meta, want.Meta)
			}
		})
	}
}

func TestTextOnlyExport(t *testing.T) {
	dir := testmodels.Tiny(t, "qwen35")
	var config map[string]json.RawMessage
	check(t, json.Unmarshal(read(t, dir, "config.json"), &config))
	write(t, dir, "config.json", config["text_config"])
	var tensors []testmodels.Tensor
	for _, tensor := range testmodels.TinyTensors(t, "qwen35") {
		if rest, ok := strings.CutPrefix(tensor.Name, "model.language_model."); ok {
			tensor.Name = "model." + rest
			tensors = append(tensors, tensor)
		}
	}
	testmodels.WriteSafetensors(t, filepath.Join(dir, "model.safetensors"), tensors)
	got, want := open(t, dir), open(t, testmodels.Tiny(t, "qwen35"))
	wantTensors(t, got.Text, want.Text)
	wantKeys(t, got.Text.Meta, want.Text.Meta)
	if got.Projector != nil {
		t.Error("it has a projector")
	}
}

func TestSettingsBecomeKeys(t *testing.T) {
	for _, c := range []struct {
		file, change string
		want         weights.Metadata
	}{
		{"config.json", `{"rope_scaling": {"type": "linear", "factor": 2}}`,
			weights.Metadata{"qwen3.rope.scaling.type": "linear", "qwen3.rope.scaling.factor": float32(2), "qwen3.rope.freq_base": float32(1e6)}},
		{"config.json", `{"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 1024, "beta_fast": 32, "rope_theta": 5}}`,
			weights.Metadata{
				"qwen3.rope.scaling.type": "yarn", "qwen3.rope.scaling.factor": float32(4), "qwen3.rope.freq_base": float32(5),
				"qwen3.rope.scaling.original_context_length": uint32(1024), "qwen3.rope.scaling.yarn_beta_fast": float32(32),
			}},
		{"generation_config.json", `{"min_p": 0.25, "repetition_penalty": 1.5, "top_k": null, "eos_token_id": 7}`,
			weights.Metadata{
				"general.sampling.min_p": float32(0.25), "general.sampling.penalty_repeat": float32(1.5), "general.sampling.top_k": nil,
				"arclight.stop_token_ids": []int32{7, 482},
			}},
		{"tokenizer_config.json", `{"eos_token": {"content": "<extra>"}, "added_tokens_decoder": {"490": {"content": "<extra>", "special": true}}}`,
			weights.Metadata{"tokenizer.ggml.eos_token_id": uint32(490)}},
		{"tokenizer_config.json", `{"chat_template": [{"name": "default", "template": "A"}, {"name": "tool_use", "template": "B"}]}`,
			weights.Metadata{"tokenizer.chat_template": "A"}},
		{"tokenizer.json", `{"pre_tokenizer": {"type": "ByteLevel"}, "model": {"merges": ["a b"]}}`,
			weights.Metadata{"tokenizer.ggml.pre": "gpt-2", "tokenizer.ggml.merges": []string{"a b"}}},
	} {
		dir := testmodels.Tiny(t, "qwen3")
		patch(t, dir, c.file, c.change)
		wantKeys(t, open(t, dir).Text.Meta, c.want)
	}
}

func TestTemplateOrder(t *testing.T) {
	for name, want := range map[string]string{"llama": "from jinja", "idefics3": "from json"} {
		dir := testmodels.Tiny(t, name)
		write(t, dir, "chat_template.jinja", []byte("from jinja"))
		write(t, dir, "chat_template.json", []byte(`{"chat_template": "from json"}`))
		wantKeys(t, open(t, dir).Text.Meta, weights.Metadata{"tokenizer.chat_template": want})
	}
}

func TestRefusedSettings(t *testing.T) {
	for _, c := range [][4]string{
		{"llama", "config.json", `{"model_type": "gemma3"}`, `architecture "gemma3"`},
		{"llama", "config.json", `{"attention_bias": true}`, "attention_bias"},
		{"llama", "config.json", `{"mlp_bias": true}`, "mlp_bias"},
		{"llama", "config.json", `{"hidden_act": "relu"}`, `activation "relu"`},
		{"llama", "config.json", `{"partial_rotary_factor": 0.5}`, "partial_rotary_factor"},
		{"llama", "config.json", `{"rope_scaling": {"rope_type": "longrope"}}`, `"longrope"`},
		{"llama", "config.json", `{"rope_scaling": {"factor": null}}`, "no factor"},
		{"llama", "config.json", `{"rope_scaling": {"rope_type": "yarn", "beta_fast": 16}}`, "yarn_beta_fast"},
		{"llama", "config.json", `{"rope_scaling": {"rope_type": "yarn", "attention_factor": 1}}`, "yarn_attn_factor"},
		{"llama", "config.json", `{"quantization_config": {"quant_method": "awq"}}`, "quantised with awq"},
		{"llama", "config.json", `{"num_attention_heads": 0}`, "num_attention_heads is 0"},
		{"llama", "config.json", `{"num_hidden_layers": 1e12}`, "num_hidden_layers"},
		{"llama", "config.json", `{"hidden_size": "wide"}`, "hidden_size has an unexpected string"},
		{"llama", "config.json", `{"vocab_size": 600}`, "256×485 where the model's settings call for 256×600"},
		{"llama", "config.json", `{"head_dim": 48}`, "does not fit config.json"},
		{"qwen3", "config.json", `{"use_sliding_window": true}`, "sliding-window"},
		{"qwen3", "config.json", `{"layer_types": ["full_attention", "sliding_attention", "full_attention"]}`, `"sliding_attention"`},
		{"qwen3", "config.json", `{"tie_word_embeddings": false}`, "lacks the tensor lm_head.weight"},
		{"qwen35", "config.json", `{"text_config": {"output_gate_type": "sigmoid"}}`, `gate "sigmoid"`},
		{"qwen35", "config.json", `{"text_config": {"linear_num_key_heads": 4}}`, "6 linear value heads cannot share 4"},
		{"qwen35", "config.json", `{"vision_config": {"deepstack_visual_indexes": [1]}}`, "deepstack"},
		{"idefics3", "config.json", `{"vision_config": {"hidden_act": "quick_gelu"}}`, `"quick_gelu"`},
		{"idefics3", "config.json", `{"text_config": {"model_type": "mistral"}}`, `"mistral"`},
		{"idefics3", "preprocessor_config.json", `{"image_std": [1]}`, "three values"},
		{"llama", "tokenizer.json", `{"pre_tokenizer": {"type": "Whitespace"}}`, "pre-tokenizer `Whitespace`"},
		{"llama", "tokenizer.json", `{"pre_tokenizer": null}`, "SentencePiece"},
		{"llama", "tokenizer.json", `{"normalizer": {"type": "Lowercase"}}`, `"Lowercase"`},
		{"llama", "tokenizer.json", `{"model": {"type": "Unigram", "vocab": []}}`, `"Unigram"`},
		{"llama", "tokenizer.json", `{"model": {"vocab": {"stray": 900}}}`, "id 900, but the model has only 485"},
	} {
		dir := testmodels.Tiny(t, c[0])
		patch(t, dir, c[1], c[2])
		wantRefusal(t, dir, dir, c[3])
	}
}

func TestBrokenFolders(t *testing.T) {
	const weightsName = "model.safetensors"
	tensors := testmodels.TinyTensors(t, "llama")
	remove := func(dir, name string) { check(t, os.Remove(filepath.Join(dir, name))) }
	rewrite := func(dir string, first testmodels.Tensor) {
		testmodels.WriteSafetensors(t, filepath.Join(dir, weightsName), append([]testmodels.Tensor{first}, tensors[1:]...))
	}
	for phrase, breakIt := range map[string]func(dir string){
		"has no config.json":                      func(dir string) { remove(dir, "config.json") },
		"has no .safetensors file":                func(dir string) { remove(dir, weightsName) },
		"tokenizer.json, a part of the model, is": func(dir string) { remove(dir, "tokenizer.json") },
		"config.json is damaged":                  func(dir string) { write(t, dir, "config.json", []byte(`{"model_type": `)) },
		"tokenizer.json is a Git LFS pointer": func(dir string) {
			write(t, dir, "tokenizer.json", []byte("version https://git-lfs.github.com/spec/v1"))
		},
		"is not a safetensors file":       func(dir string) { write(t, dir, weightsName, testmodels.Data("sign.png")) },
		"within its header":               func(dir string) { write(t, dir, weightsName, read(t, dir, weightsName)[:100]) },
		"is truncated, with 99999 of its": func(dir string) { write(t, dir, weightsName, read(t, dir, weightsName)[:99999]) },
		"such as real.gguf": func(dir string) {
			remove(dir, "config.json")
			write(t, dir, "mmproj.gguf", nil)
			write(t, dir, "real.gguf", nil)
		},
		"00002-of-00002.safetensors, a part of the model, is missing": func(dir string) {
			writeShards(t, dir, tensors)
			remove(dir, "model-00002-of-00002.safetensors")
		},
		"outside the folder": func(dir string) {
			writeShards(t, dir, tensors)
			patch(t, dir, "model.safetensors.index.json", `{"weight_map": {"x": "../other.safetensors"}}`)
		},
		`as "F8_E4M3"`: func(dir string) {
			rewrite(dir, testmodels.Tensor{Name: tensors[0].Name, Type: "F8_E4M3", Shape: []int{1}, Data: []byte{0}})
		},
		"is 3 but takes 2 bytes": func(dir string) {
			rewrite(dir, testmodels.Tensor{Name: tensors[0].Name, Type: "F16", Shape: []int{3}, Data: []byte{0, 0}})
		},
	} {
		dir := testmodels.Tiny(t, "llama")
		breakIt(dir)
		wantRefusal(t, dir, dir, phrase)
	}
}
