package testmodels

import (
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"arclight/engine/quant"
)

// TinyNames lists the tiny models. "idefics3-untiled" is "idefics3" with image
// splitting off and a one-tile size, the only way a picture escapes its resizing.
// "qwen4exp" and "qwen35moe" have a tower and a draft layer.
var TinyNames = []string{"qwen35", "qwen3", "llama", "idefics3", "idefics3-untiled", "qwen4exp", "qwen35moe", "qwen3moe"}

// Tiny writes one of TinyNames, a whole Hugging Face folder with seeded weights, to a temporary folder.
func Tiny(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), name)
	source, err := fs.Sub(files, "testdata/tiny/"+name)
	check(t, err)
	check(t, os.CopyFS(dir, source))
	WriteSafetensors(t, filepath.Join(dir, "model.safetensors"), TinyTensors(t, name))
	return dir
}

// Tensor is an entry of a safetensors file.
type Tensor struct {
	Name  string
	Type  string
	Shape []int // slowest axis first
	Data  []byte
}

// TinyTensors returns the weights of one of TinyNames.
func TinyTensors(t testing.TB, name string) []Tensor {
	t.Helper()
	var tensors []Tensor
	for _, seeded := range recorded[[]seededTensor](t, "tiny/"+name+"/tensors.json") {
		for _, integer := range seeded.Integers {
			seeded.Data = binary.LittleEndian.AppendUint64(seeded.Data, integer)
		}
		if seeded.Integers == nil {
			seeded.Data = encode(seeded.Type, seeded.values())
		}
		tensors = append(tensors, seeded.Tensor)
	}
	return tensors
}

func typeNamed(name string) quant.Type {
	return quant.Types[slices.IndexFunc(quant.Types, func(t quant.Type) bool { return t.String() == name })]
}

func encode(typeName string, values []float32) []byte {
	kind := typeNamed(typeName)
	data := make([]byte, kind.Bytes(len(values)))
	kind.Encode(data, values)
	return data
}

// WriteSafetensors writes a safetensors file.
func WriteSafetensors(t testing.TB, path string, tensors []Tensor) {
	t.Helper()
	entries := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	parts, size := make([][]byte, 2), 0
	for _, tensor := range tensors {
		entries[tensor.Name] = map[string]any{"dtype": tensor.Type, "shape": tensor.Shape, "data_offsets": []int{size, size + len(tensor.Data)}}
		parts, size = append(parts, tensor.Data), size+len(tensor.Data)
	}
	header, err := json.Marshal(entries)
	check(t, err)
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}
	parts[0], parts[1] = binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header
	check(t, os.WriteFile(path, slices.Concat(parts...), 0o644))
}

// seededTensor is the recipe of a tensor.
type seededTensor struct {
	Tensor
	Seed         uint64
	Mean, Spread float64
	Quiet        [][2]int // ranges of rows that are made 8 times smaller
	Mirrored     int      // the second run of so many rows is the negative of the first
	Integers     []uint64 // all of an I64 tensor
}

// scramble is the twin of hashes in tools/oracles/tiny.py.
func scramble(seed uint64, index int) uint64 {
	x := seed<<32 + uint64(index)
	for range 3 {
		x *= 0x9E3779B97F4A7C15
		x ^= x >> 32
	}
	return x
}

// values is the twin of values in tools/oracles/tiny.py. Each value is a hash
// of its index shaped into a bell, cut to 8 significant bits so that F16 and
// BF16 both hold it exactly.
func (s seededTensor) values() []float32 {
	count := product(s.Shape)
	values := make([]float32, count)
	for i := range values {
		x := scramble(s.Seed, i)
		// The sum of four bytes has mean 510 and spread 148. The outer conversion forbids a fused multiply-add.
		bell := int(x&255+x>>8&255+x>>16&255+x>>24&255) - 510
		exact := s.Mean + float64(float64(bell)*(s.Spread/148))
		values[i] = math.Float32frombits(math.Float32bits(float32(exact)) &^ 0xffff)
	}
	width := count / s.Shape[0]
	for _, rows := range s.Quiet {
		for i := rows[0] * width; i < rows[1]*width; i++ {
			values[i] /= 8
		}
	}
	for i, value := range values[:s.Mirrored*width] {
		values[s.Mirrored*width+i] = -value
	}
	return values
}

func product(sizes []int) int {
	count := 1
	for _, size := range sizes {
		count *= size
	}
	return count
}
