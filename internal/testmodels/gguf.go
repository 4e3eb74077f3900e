package testmodels

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"arclight/engine/weights"
)

// ConvertedNames lists the tiny models that Converted gives as GGUF. "qwen4exp" is split, with no
// tensors in its first part, and has its draft layer in a file of its own. "qwen35moe" has it inside,
// and fuses its experts' gates and ups. Both join the matrices that today's converter joins.
var ConvertedNames = []string{"qwen4exp", "qwen35moe"}

// Converted writes the very files that llama.cpp's converter made of a tiny model, unquantised,
// to one temporary folder. A path is empty where there is no such file.
func Converted(t testing.TB, name string) (model, projector, mtp string) {
	t.Helper()
	paths := rebuild(t, name)
	return paths["Model"], paths["Projector"], paths["Draft"]
}

// QuantisedNames lists the files that Quantised gives.
//
// llama.cpp converted and quantised the first three from the tiny qwen35. The first keeps its matrices apart,
// as published files do; the others join some. Mixed is described below.
var QuantisedNames = []string{"qwen35-Q4_K", "qwen35-Q5_K", "qwen35-Q6_K", Mixed}

// Mixed is a tiny Flash-Next whose experts, n-gram table and other large matrices are random blocks of
// the types that cannot be encoded. It has no tower or draft layer, and its indexer keeps every token.
const Mixed = "qwen4exp-mixed"

// Quantised writes one of QuantisedNames to a temporary folder, with its projector if it has one.
func Quantised(t testing.TB, name string) (model, projector string) {
	t.Helper()
	if name == Mixed {
		return rebuild(t, name)["Model"], ""
	}
	model = DataPath(t, name+".gguf", Projector)
	return model, filepath.Join(filepath.Dir(model), Projector)
}

// fileRecipe is a GGUF file without its weights, as tools/oracles/rebuilt.py records it.
type fileRecipe struct {
	Name, Role, SHA256 string
	Header             []byte
	Tensors            []tensorRecipe
}

// tensorRecipe is Data, or Blocks, or else the folder's tensors Parts or Name.
type tensorRecipe struct {
	Name, Type string
	Data       []byte
	Blocks     *seededBlocks
	Parts      []string
}

// rebuild returns the first file of each role. The weights come through the package under test,
// but the recorded hash proves that the result is the converter's file.
func rebuild(t testing.TB, name string) map[string]string {
	t.Helper()
	folder, err := weights.Open(Tiny(t, name))
	check(t, err)
	defer func() { check(t, folder.Close()) }()
	dir, paths := t.TempDir(), map[string]string{}
	for _, file := range slices.Backward(recorded[[]fileRecipe](t, "rebuilt/"+name+".json")) {
		source, data := folder.Text, file.Header
		if file.Role == "Projector" {
			source = folder.Projector
		}
		for _, tensor := range file.Tensors {
			const alignment = 32
			data = append(data, tensor.bytes(t, source)...)
			data = append(data, make([]byte, -len(data)&(alignment-1))...)
		}
		if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != file.SHA256 {
			t.Fatalf("%s was rebuilt with the SHA-256 %s, not the recorded %s", file.Name, got, file.SHA256)
		}
		paths[file.Role] = filepath.Join(dir, file.Name)
		check(t, os.WriteFile(paths[file.Role], data, 0o644))
	}
	return paths
}

func (r tensorRecipe) bytes(t testing.TB, source *weights.File) (data []byte) {
	t.Helper()
	switch {
	case r.Data != nil:
		return r.Data
	case r.Blocks != nil:
		return r.Blocks.bytes(typeNamed(r.Type).BlockBytes())
	case r.Parts == nil:
		r.Parts = []string{r.Name}
	}
	var parts [][]byte
	matrices := 1 // a stack joins each of its matrices separately
	for _, name := range r.Parts {
		shape := source.Shape(name)
		values, err := source.Floats(name, product(shape))
		check(t, err)
		parts, matrices = append(parts, encode(r.Type, values)), product(shape[min(2, len(shape)):])
	}
	for i := range matrices {
		for _, part := range parts {
			size := len(part) / matrices
			data = append(data, part[i*size:][:size]...)
		}
	}
	return data
}

// seededBlocks is Count blocks of random bytes, but for the bits that keep their scales in range.
type seededBlocks struct {
	Seed  uint64
	Count int
	Fixed [][3]byte // a place in each block, a mask, and the bits under it
}

// bytes is the twin of random_blocks in tools/oracles/rebuilt.py.
func (s seededBlocks) bytes(blockBytes int) []byte {
	data := make([]byte, s.Count*blockBytes)
	for i := range data {
		data[i] = byte(scramble(s.Seed, i))
	}
	for block := range slices.Chunk(data, blockBytes) {
		for _, fixed := range s.Fixed {
			block[fixed[0]] = block[fixed[0]]&^fixed[1] | fixed[2]
		}
	}
	return data
}
