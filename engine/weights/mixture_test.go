package weights_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"arclight/engine/quant"
	"arclight/engine/weights"
	"arclight/internal/testmodels"
)

func stack(t *testing.T, f *weights.File, name string) []quant.Matrix {
	t.Helper()
	shape := f.Shape(name)
	if len(shape) != 3 {
		t.Fatalf("%s has the shape %v", name, shape)
	}
	matrices, err := f.Stack(name, shape[0], shape[1], shape[2])
	check(t, err)
	return matrices
}

// rewritten is a tiny model's folder with each tensor replaced by what change makes of it.
func rewritten(t *testing.T, model string, change func(testmodels.Tensor) []testmodels.Tensor) string {
	dir := testmodels.Tiny(t, model)
	var tensors []testmodels.Tensor
	for _, tensor := range testmodels.TinyTensors(t, model) {
		tensors = append(tensors, change(tensor)...)
	}
	testmodels.WriteSafetensors(t, filepath.Join(dir, "model.safetensors"), tensors)
	return dir
}

func without(t *testing.T, model, part string) string {
	return rewritten(t, model, func(tensor testmodels.Tensor) []testmodels.Tensor {
		if strings.Contains(tensor.Name, part) {
			return nil
		}
		return []testmodels.Tensor{tensor}
	})
}

// oneByOne cuts fused experts into a tensor for each matrix.
func oneByOne(fused testmodels.Tensor) (tensors []testmodels.Tensor) {
	prefix, name, ok := strings.Cut(fused.Name, ".experts.")
	if !ok {
		return []testmodels.Tensor{fused}
	}
	parts := strings.Split(strings.TrimSuffix(name, "_proj"), "_")
	for data := range slices.Chunk(fused.Data, len(fused.Data)/fused.Shape[0]/len(parts)) {
		i := len(tensors)
		name := fmt.Sprintf("%s.experts.%d.%s_proj.weight", prefix, i/len(parts), parts[i%len(parts)])
		tensors = append(tensors, testmodels.Tensor{Name: name, Type: fused.Type, Shape: []int{fused.Shape[1] / len(parts), fused.Shape[2]}, Data: data})
	}
	return tensors
}

func TestExpertsStayMappedHoweverTheyAreStored(t *testing.T) {
	fused := open(t, testmodels.Tiny(t, "qwen35moe")).Text
	converted, _, _ := testmodels.Converted(t, "qwen35moe")
	for form, f := range map[string]*weights.File{
		"fused": fused, "one by one": open(t, rewritten(t, "qwen35moe", oneByOne)).Text, "joined in GGUF": open(t, converted).Text,
	} {
		wantTensors(t, f, fused)
		for _, name := range []string{"blk.0.ffn_gate_exps.weight", "blk.2.ffn_up_exps.weight", "blk.4.ffn_down_exps.weight"} {
			var got []float32
			for i, m := range stack(t, f, name) {
				if !f.Maps(m.Data) {
					t.Fatalf("%s: expert %d of %s is a copy", form, i, name)
				}
				decoded := make([]float32, m.Rows*m.Cols)
				m.Type.Decode(decoded, m.Data)
				got = append(got, decoded...)
			}
			if !slices.Equal(got, values(t, fused, name)) {
				t.Errorf("%s: the experts of %s differ", form, name)
			}
		}
		_, err := f.Stack("blk.0.ffn_up_exps.weight", 256, 32, 64)
		wantSentence(t, err, "256×64×32", "256×32×64")
	}
}

func TestSplitModelAndDraftServeTheFoldersTensors(t *testing.T) {
	folder := open(t, testmodels.Tiny(t, "qwen4exp"))
	modelPath, projectorPath, draftPath := testmodels.Converted(t, "qwen4exp")
	model, draft := open(t, modelPath).Text, openGGUF(t, draftPath)
	for _, name := range folder.Text.Names() {
		file := model
		if strings.HasPrefix(name, "blk.4.") {
			file = draft
		}
		if loss := relativeError(values(t, file, name), values(t, folder.Text, name)); !(loss < 1e-6) {
			t.Errorf("%s is off by %g", name, loss)
		}
	}
	wantTensors(t, openGGUF(t, projectorPath), folder.Projector)
	if parts, _ := model.Meta.Int("split.count"); parts < 3 || !model.Has("blk.0.hc_ffn_down_inject.weight") || model.IsDraft() || !draft.IsDraft() {
		t.Errorf("%d parts, or the files are not of the forms to be tested", parts)
	}
	wantRefusal(t, draftPath, draftPath, "only a draft (MTP) layer")
}

func TestEarlyAndSharedDraftFiles(t *testing.T) {
	_, _, path := testmodels.Converted(t, "qwen4exp")
	today := openGGUF(t, path)
	const head, ratios = "blk.4.nextn.hc_head_", "qwen4exp.attention.compress_ratios"
	for form, renamed := range map[string]map[string]string{
		"shared": {"token_embd.weight": "", "output.weight": ""},
		"early": {
			head + "norm.weight": "blk.4.nextn.shared_head_norm.weight",
			head + "down.weight": "output_hc_down.weight", head + "up.weight": "output_hc_up.weight",
		},
	} {
		var tensors []weights.Stored
		for _, tensor := range today.Stored() {
			if name, ok := renamed[tensor.Name]; ok {
				tensor.Name = name
			}
			if tensor.Name != "" {
				tensors = append(tensors, tensor)
			}
		}
		path := write(t, t.TempDir(), "mtp.gguf", weights.GGUFBytes(with(today.Meta, weights.Metadata{ratios: []int32{0, 4, 0, 4, 0}}), tensors...))
		got := openGGUF(t, path)
		for _, name := range today.Names() {
			if strings.HasPrefix(name, "blk.") && !slices.Equal(values(t, got, name), values(t, today, name)) {
				t.Errorf("%s: %s differs", form, name)
			}
		}
		wantKeys(t, got.Meta, today.Meta)
		wantRefusal(t, path, "only a draft (MTP) layer")
	}
}

func TestFolderWithoutItsDraftLayer(t *testing.T) {
	got := open(t, without(t, "qwen4exp", "mtp.")).Text
	wantKeys(t, got.Meta, weights.Metadata{
		"qwen4exp.block_count": uint32(4), "qwen4exp.nextn_predict_layers": nil, "qwen4exp.attention.compress_ratios": []int32{0, 4, 0, 4},
	})
}

// The tiny qwen35 has no draft layer, so it borrows one: an attention layer of its own, and the rest from qwen35moe.
func TestDenseDraftLayer(t *testing.T) {
	var extras []testmodels.Tensor
	for _, tensor := range testmodels.TinyTensors(t, "qwen35moe") {
		if strings.HasPrefix(tensor.Name, "mtp.") && !strings.HasPrefix(tensor.Name, "mtp.layers.") {
			extras = append(extras, tensor)
		}
	}
	got := open(t, rewritten(t, "qwen35", func(tensor testmodels.Tensor) []testmodels.Tensor {
		tensors := append(extras, tensor)
		if _, local, ok := strings.Cut(tensor.Name, ".layers.3."); ok {
			tensor.Name = "mtp.layers.0." + local
			tensors = append(tensors, tensor)
		}
		extras = nil
		return tensors
	})).Text
	wantKeys(t, got.Meta, weights.Metadata{"qwen35.block_count": uint32(5), "qwen35.nextn_predict_layers": uint32(1)})
	lender := open(t, testmodels.Tiny(t, "qwen35moe")).Text
	for _, name := range []string{"nextn.eh_proj", "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm", "attn_q", "attn_norm", "ffn_down"} {
		source, layer := got, "blk.3."
		if strings.HasPrefix(name, "nextn.") {
			source, layer = lender, "blk.4."
		}
		if !slices.Equal(values(t, got, "blk.4."+name+".weight"), values(t, source, layer+name+".weight")) {
			t.Errorf("%s differs", name)
		}
	}
}

func TestIncompleteMixtures(t *testing.T) {
	for _, c := range [][3]string{
		{"qwen3moe", "layers.1.mlp.experts.3.up_proj", `"layers.1.mlp.experts.up_proj" are incomplete`},
		{"qwen4exp", "shard_4.", "ngram_embedding.weight\" are incomplete"},
		{"qwen4exp", "shard_", "lacks the tensor ngram_embedding.shard_0.weight"},
		{"qwen4exp", "layer_multipliers", "layer_multipliers does not hold 3 integers"},
		{"qwen4exp", "fc_hidden", "mtp.fc_hidden.weight do not match"},
	} {
		wantRefusal(t, without(t, c[0], c[1]), c[2])
	}
}

func TestRefusedMixtureSettings(t *testing.T) {
	for model, changes := range map[string]map[string]string{
		"qwen3moe": {
			`{"norm_topk_prob": null}`:      "norm_topk_prob",
			`{"mlp_only_layers": [1]}`:      "only some of its layers",
			`{"num_local_experts": 2}`:      "uses 4 of 2 experts",
			`{"moe_intermediate_size": -1}`: "moe_intermediate_size is -1",
		},
		"qwen4exp": {
			`{"text_config": {"output_gate_type": null}}`:    `gate "silu"`,
			`{"text_config": {"ple_layer_ids": [1, 3]}}`:     "tables in 2 layers",
			`{"text_config": {"ple_embed_dim": 128}}`:        "ple_embed_dim of 128",
			`{"text_config": {"eos_token_id": null}}`:        "no eos_token_id",
			`{"text_config": {"indexer_budget": null}}`:      "indexer_budget is 0",
			`{"text_config": {"indexer_n_heads": 2}}`:        "index_qk_proj.weight, of shape 256×640, does not fit",
			`{"text_config": {"moe_intermediate_size": 32}}`: "gate_up_proj, of shape 256×128×32, does not fit",
		},
	} {
		dir := testmodels.Tiny(t, model)
		config := read(t, dir, "config.json")
		for _, change := range slices.Sorted(maps.Keys(changes)) {
			write(t, dir, "config.json", config)
			patch(t, dir, "config.json", change)
			wantRefusal(t, dir, changes[change])
		}
	}
}

func TestHashConstantsAreExact(t *testing.T) {
	var recipe []struct {
		Name     string
		Integers []uint64
	}
	check(t, json.Unmarshal(testmodels.Data("tiny/qwen4exp/tensors.json"), &recipe))
	converted, _, _ := testmodels.Converted(t, "qwen4exp")
	for _, f := range []*weights.File{open(t, testmodels.Tiny(t, "qwen4exp")).Text, open(t, converted).Text} {
		got, _ := f.Meta.Uints("qwen4exp.ple.layer_multipliers")
		for _, want := range recipe {
			if strings.HasSuffix(want.Name, "layer_multipliers") != (len(got) == 3 && slices.Equal(got, want.Integers)) {
				t.Errorf("%s has the multipliers %v beside %s, %v", f.Path, got, want.Name, want.Integers)
			}
		}
	}
	meta := weights.Metadata{"large": []uint64{1<<64 - 1}, "small": []int32{7}, "negative": []int32{-1}, "float": []float32{7}}
	for key, want := range map[string][]uint64{"large": {1<<64 - 1}, "small": {7}, "negative": nil, "float": nil, "absent": nil} {
		if got, ok := meta.Uints(key); !slices.Equal(got, want) || ok != (want != nil) {
			t.Errorf("%s gives %v, %t", key, got, ok)
		}
	}
}

func TestQuantiseKeepsAMixture(t *testing.T) {
	source := open(t, testmodels.Tiny(t, "qwen4exp"))
	text, _ := quantise(t, source, quant.Q4K)
	wantKeys(t, text.Meta, source.Text.Meta)
	for _, name := range source.Text.Names() {
		if loss := relativeError(values(t, text, name), values(t, source.Text, name)); !(loss < 0.09) {
			t.Errorf("%s is off by %.4f", name, loss)
		}
	}
	got := types(text)
	for name, want := range map[string]quant.Type{
		"blk.0.ffn_up_exps": quant.Q4K, "blk.0.ffn_down_exps": quant.Q8_0, "blk.0.hc_ffn_down": quant.Q8_0,
		"blk.0.ffn_gate_inp": quant.F32, "blk.1.indexer.k_proj": quant.F32, "blk.2.ple_conv1d": quant.F32,
	} {
		if got[name+".weight"] != want {
			t.Errorf("%s is %s, want %s", name, got[name+".weight"], want)
		}
	}
}

func TestMixedModelHasEveryNewType(t *testing.T) {
	path, _ := testmodels.Quantised(t, testmodels.Mixed)
	used := slices.Collect(maps.Values(types(open(t, path).Text)))
	for _, kind := range quant.Types {
		if !slices.Contains(quant.Encodable, kind) && !slices.Contains(used, kind) {
			t.Errorf("no tensor is %s", kind)
		}
	}
}

func TestWideQ2IsRefused(t *testing.T) {
	q2 := func(bytes int) weights.Stored {
		return weights.Stored{Name: "blk.0.ffn_up.weight", Type: quant.Q2_0, Shape: []int{256, 20}, Data: make([]byte, bytes)}
	}
	dir, other := t.TempDir(), counting("other", 1024)
	open(t, write(t, dir, "good.gguf", weights.GGUFBytes(llamaKeys, q2(80*18), other)))
	for _, tensors := range [][]weights.Stored{{q2(40 * 34), other}, {other, q2(40 * 34)}} {
		wantRefusal(t, write(t, dir, "wide.gguf", weights.GGUFBytes(llamaKeys, tensors...)), "blk.0.ffn_up.weight", "128 weights a block")
	}
	wantRefusal(t, write(t, dir, "cut.gguf", weights.GGUFBytes(llamaKeys, other, q2(100))), "truncated")
}
