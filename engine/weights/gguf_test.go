package weights_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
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

var llamaKeys = weights.Metadata{"general.architecture": "llama"}

func with(meta, more weights.Metadata) weights.Metadata {
	meta = maps.Clone(meta)
	maps.Copy(meta, more)
	return meta
}

var everyValueType = weights.Metadata{
	"u8": uint8(200), "i8": int8(-3), "u16": uint16(60000), "i16": int16(-300), "u32": uint32(4e9), "i32": int32(-7),
	"u64": uint64(23703573157769), "i64": int64(-1 << 40), "f32": float32(0.5), "f64": 1e7, "bool": true, "text": "héllo",
	"texts": []string{"", "a b", "日本"}, "flags": []bool{true, false}, "ints": []int32{11, 11, 10, 0}, "none": []float32{},
	"huge": uint64(math.MaxUint64),
}

func TestMetadataSurvivesAndConverts(t *testing.T) {
	meta := openGGUF(t, write(t, t.TempDir(), "keys.gguf", weights.GGUFBytes(everyValueType))).Meta
	if !reflect.DeepEqual(meta, everyValueType) {
		t.Errorf("read %#v", meta)
	}
	for want, got := range map[string]string{
		"23703573157769 true": fmt.Sprint(meta.Int("u64")),
		"10000000 true":       fmt.Sprint(meta.Int("f64")),
		"-3 true":             fmt.Sprint(meta.Float("i8")),
		"[11 11 10 0] true":   fmt.Sprint(meta.Floats("ints")),
		"[true false] true":   fmt.Sprint(meta.Bools("flags")),
		"[ a b 日本] true":      fmt.Sprint(meta.Strings("texts")),
		"true true":           fmt.Sprint(meta.Bool("bool")),
		"[] false":            fmt.Sprint(meta.Ints("texts")),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, key := range []string{"f32", "huge", "text", "ints", "bool", "absent"} {
		if value, ok := meta.Int(key); ok {
			t.Errorf("%s reads as the whole number %d", key, value)
		}
	}
}

// The files come from llama.cpp, and two of them join tensors.
func TestQuantisedFilesServeTheFoldersTensors(t *testing.T) {
	folder := open(t, testmodels.Tiny(t, "qwen35"))
	used := map[quant.Type]bool{}
	for _, model := range testmodels.QuantisedNames {
		if model == testmodels.Mixed {
			continue
		}
		file := open(t, testmodels.DataPath(t, model+".gguf")).Text
		for _, name := range folder.Text.Names() {
			if loss := relativeError(values(t, file, name), values(t, folder.Text, name)); !(loss < 0.09) {
				t.Errorf("%s: %s is off by %.3f", model, name, loss)
			}
		}
		for _, tensor := range file.Stored() {
			used[tensor.Type] = true
		}
		if joined := file.Has("blk.0.attn_qkv_gate.weight"); joined == (model == "qwen35-Q4_K") {
			t.Errorf("%s: joined is %t", model, joined)
		}
	}
	if !used[quant.Q4K] || !used[quant.Q5K] || !used[quant.Q6K] || !used[quant.Q8_0] {
		t.Errorf("the files use only %v", used)
	}
	wantTensors(t, openGGUF(t, testmodels.DataPath(t, testmodels.Projector)), folder.Projector)
}

func TestMatrixFoldsAxesAndNamesAMisfit(t *testing.T) {
	file := openGGUF(t, write(t, t.TempDir(), "m.gguf", weights.GGUFBytes(nil, counting("kernel", 2, 3, 4))))
	for _, size := range [][2]int{{2, 12}, {6, 4}, {24, 1}} {
		matrix, err := file.Matrix("kernel", size[0], size[1])
		if err != nil || matrix.Cols != size[0] || matrix.Rows != size[1] || len(matrix.Data) != 96 {
			t.Errorf("as %v: %+v, %v", size, matrix, err)
		}
	}
	_, err := file.Matrix("kernel", 4, 6)
	wantSentence(t, err, "m.gguf", "kernel", "2×3×4", "4×6")
	_, err = file.Floats("kernel", 25)
	wantSentence(t, err, "m.gguf", "2×3×4", "25")
	_, err = file.Matrix("absent", 1, 1)
	wantSentence(t, err, "m.gguf", "lacks the tensor absent")
}

func TestVersion2AndOtherAlignments(t *testing.T) {
	tensor := counting("t", 8)
	data := weights.GGUFBytes(weights.Metadata{"general.alignment": uint32(256)}, tensor)
	header := data[:len(data)-len(tensor.Data)]
	data = slices.Concat(header, make([]byte, 256-len(header)), tensor.Data)
	data[4] = 2
	if got := values(t, openGGUF(t, write(t, t.TempDir(), "m.gguf", data)), "t"); got[7] != 7 {
		t.Errorf("read %v", got)
	}
}

func TestVariants(t *testing.T) {
	meta := weights.Metadata{
		"general.architecture": "qwen35", "qwen35.attention.key_length": uint32(2),
		"qwen35.attention.head_count_kv": []uint32{0, 1, 0, 1},
	}
	file := open(t, write(t, t.TempDir(), "m.gguf", weights.GGUFBytes(meta,
		counting("blk.0.ssm_dt", 2), counting("blk.0.attn_qkv.weight", 1, 12), counting("blk.0.ssm_out.weight", 4, 1),
		counting("blk.1.attn_qkv.weight", 1, 8), counting("v.blk.0.attn_qkv.bias", 6), counting("v.blk.0.attn_qkv.weight", 2, 3),
	))).Text
	for name, want := range map[string][]float32{
		"blk.0.ssm_dt.bias": {0, 1}, "blk.1.attn_q.weight": {0, 1, 2, 3}, "blk.1.attn_k.weight": {4, 5}, "blk.1.attn_v.weight": {6, 7},
		"v.blk.0.attn_q.bias": {0, 1}, "v.blk.0.attn_k.weight": {2, 3}, "v.blk.0.attn_v.bias": {4, 5},
	} {
		if got := values(t, file, name); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if file.Has("blk.0.attn_q.weight") {
		t.Error("a DeltaNet's projection was cut up like attention's")
	}
	wantKeys(t, file.Meta, weights.Metadata{"qwen35.attention.head_count_kv": uint32(1)})
}

func TestSwappedFeedForwardIsMended(t *testing.T) {
	tower := open(t, testmodels.Tiny(t, "idefics3")).Projector
	tensors := tower.Stored()
	for i := range tensors {
		tensors[i].Name = strings.NewReplacer("ffn_up", "ffn_down", "ffn_down", "ffn_up").Replace(tensors[i].Name)
	}
	wantTensors(t, openGGUF(t, write(t, t.TempDir(), "mmproj.gguf", weights.GGUFBytes(tower.Meta, tensors...))), tower)
}

// writeParts splits a model in three, the first part without tensors.
func writeParts(t *testing.T, whole *weights.File) (paths []string) {
	dir, tensors := t.TempDir(), whole.Stored()
	for i, part := range [][]weights.Stored{nil, tensors[:7], tensors[7:]} {
		meta := weights.Metadata{"split.no": uint16(i), "split.count": uint16(3), "split.tensors.count": int32(len(tensors))}
		if i == 0 {
			meta = with(meta, whole.Meta)
		}
		paths = append(paths, write(t, dir, fmt.Sprintf("m 100%%-%05d-of-00003.gguf", i+1), weights.GGUFBytes(meta, part...)))
	}
	return paths
}

func TestSplitFiles(t *testing.T) {
	whole := open(t, testmodels.Tiny(t, "llama")).Text
	paths := writeParts(t, whole)
	for _, path := range paths {
		joined := open(t, path).Text
		wantTensors(t, joined, whole)
		wantKeys(t, joined.Meta, whole.Meta)
		if joined.Path != paths[0] {
			t.Errorf("the path is %s", joined.Path)
		}
		for part, tensor := range map[int]int{1: 6, 2: 7} {
			if _, err := joined.Matrix(whole.Names()[tensor], 3, 3); err == nil || !strings.Contains(err.Error(), paths[part]) {
				t.Errorf("a tensor of the wrong size in part %d gives %v", part+1, err)
			}
		}
	}

	paths = writeParts(t, whole)
	dir := filepath.Dir(paths[0])
	write(t, dir, filepath.Base(paths[2]), weights.GGUFBytes(weights.Metadata{"split.no": uint16(2)}))
	wantRefusal(t, paths[0], "hold 7 tensors instead of")
	odd := whole.Stored()[7:]
	odd[0].Type = 39
	write(t, dir, filepath.Base(paths[2]), weights.GGUFBytes(weights.Metadata{"split.no": uint16(2)}, odd...))
	wantRefusal(t, paths[0], paths[2], "MXFP4")
	write(t, dir, filepath.Base(paths[2]), weights.GGUFBytes(weights.Metadata{"split.no": uint16(1)}))
	wantRefusal(t, paths[0], paths[2], "part 3 of 3")
	check(t, os.Remove(paths[2]))
	wantRefusal(t, paths[1], paths[2], "missing")
	check(t, os.Truncate(paths[1], 5000))
	wantRefusal(t, paths[0], paths[1], "truncated")
	check(t, os.Rename(paths[0], filepath.Join(dir, "renamed.gguf")))
	wantRefusal(t, filepath.Join(dir, "renamed.gguf"), "one of 3 parts")
}

func TestBadGGUFFiles(t *testing.T) {
	good := testmodels.Data("qwen35-Q4_K.gguf")
	overwrite := func(data []byte, at int, with ...byte) []byte {
		data = slices.Clone(data)
		copy(data[at:], with)
		return data
	}
	llama := func(more weights.Metadata, tensors ...weights.Stored) []byte {
		return weights.GGUFBytes(with(llamaKeys, more), tensors...)
	}
	exotic := weights.Stored{Name: "blk.0.ffn_down.weight", Type: 19, Shape: []int{256, 1}, Data: make([]byte, 50)}
	tokenCount := bytes.Index(good, []byte("tokenizer.ggml.tokens")) + len("tokenizer.ggml.tokens") + 8
	for phrase, data := range map[string][]byte{
		"is empty":                {},
		"is not a GGUF file":      testmodels.Data("sign.png"),
		"Git LFS pointer":         []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"),
		"web page":                []byte("\n<!DOCTYPE html><html>"),
		"within its header":       good[:3000],
		"version 1":               overwrite(good, 4, 1),
		"big-endian":              overwrite(good, 4, 0, 0, 0, 3),
		"claims more than":        overwrite(good, tokenCount, binary.LittleEndian.AppendUint64(nil, 1<<62)...),
		"unknown value type":      overwrite(good, tokenCount-4, 99),
		"picture projector":       testmodels.Data(testmodels.Projector),
		"no architecture":         weights.GGUFBytes(nil),
		`"gemma3"`:                llama(weights.Metadata{"general.architecture": "gemma3"}, exotic),
		"as IQ1_S":                llama(nil, exotic),
		"as type 999":             llama(nil, weights.Stored{Name: "t", Type: 999, Shape: []int{1}}),
		"LoRA":                    llama(weights.Metadata{"general.type": "adapter"}),
		"8 experts":               llama(weights.Metadata{"llama.expert_count": uint32(8)}),
		"blk.0.attn_q.bias":       llama(nil, counting("blk.0.attn_q.bias", 2)),
		"alignment is 0":          llama(weights.Metadata{"general.alignment": uint32(0)}),
		"occurs twice":            llama(nil, counting("t", 2), counting("t", 2)),
		"has 5 axes":              llama(nil, counting("t", 1, 1, 1, 1, 1)),
		"has the shape [4 0]":     llama(nil, counting("t", 4, 0)),
		"whole Q8_0 blocks":       llama(nil, weights.Stored{Name: "t", Type: quant.Q8_0, Shape: []int{33}}),
		"[4294967296 4294967296]": llama(nil, weights.Stored{Name: "t", Shape: []int{1 << 32, 1 << 32}}),
		fmt.Sprintf("truncated, with 100000 of its %d bytes", len(good)): good[:100000],
	} {
		t.Run(phrase, func(t *testing.T) {
			dir := t.TempDir()
			_, err := weights.Open(write(t, dir, "bad.gguf", data))
			wantSentence(t, err, "bad.gguf")
			if !strings.Contains(strings.ReplaceAll(err.Error(), dir, ""), phrase) {
				t.Errorf("got %q", err)
			}
		})
	}
	wantRefusal(t, filepath.Join(t.TempDir(), "absent.gguf"), "cannot read", "absent.gguf")
	_, err := weights.OpenGGUF(t.TempDir())
	wantSentence(t, err, "not an ordinary file")
	_, err = weights.OpenGGUF(write(t, t.TempDir(), "m.gguf", weights.GGUFBytes(weights.Metadata{"clip.vision.is_deepstack_layers": []bool{false, true}})))
	wantSentence(t, err, "deepstack")
}

func BenchmarkOpenLargeVocabulary(b *testing.B) {
	tokens := make([]string, 248320)
	for i := range tokens {
		tokens[i] = fmt.Sprint("token", i)
	}
	meta := weights.Metadata{"tokens": tokens, "merges": tokens, "types": make([]int32, len(tokens))}
	path := write(b, b.TempDir(), "m.gguf", weights.GGUFBytes(meta))
	for b.Loop() {
		file, err := weights.OpenGGUF(path)
		check(b, err)
		check(b, file.Close())
	}
}
