package weights

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"arclight/engine/quant"
)

const (
	ggufMagic        = "GGUF"
	defaultAlignment = 32
	maxAxes          = 4
	maxHeaderBytes   = 256 << 20 // a 248K-token vocabulary takes 11 MB
)

// OpenGGUF opens a GGUF file of any architecture, such as a projector or a draft (MTP) layer, or any part of a split one.
func OpenGGUF(path string) (*File, error) { return openGGUF(path, checkProjector) }

// openGGUF runs check before it looks at the weight types: another size of
// the same model is no help to someone whose architecture is unknown.
func openGGUF(path string, check func(*File) error) (*File, error) {
	f := newFile(path)
	err := f.readParts()
	if err == nil {
		err = check(f)
	}
	if err == nil {
		err = f.checkTypes()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.resolveVariants()
	return f, nil
}

var partName = regexp.MustCompile(`(?is)^(.*)-\d{5}-of-\d{5}(\.gguf)$`)

func (f *File) readParts() (err error) {
	if f.Meta, err = f.readPart(f.Path); err != nil {
		return err
	}
	count, _ := f.Meta.Int("split.count")
	if count <= 1 {
		return nil
	}
	name := partName.FindStringSubmatch(f.Path)
	if name == nil {
		return fmt.Errorf("%s is one of %d parts but has been renamed: name the parts like model-00001-of-%05d.gguf", f.Path, count, count)
	}
	f.tensors, f.names = map[string]tensor{}, nil
	for i := range count {
		path := fmt.Sprintf("%s-%05d-of-%05d%s", name[1], i+1, count, name[2])
		if !exists(path) {
			return missingPart(path)
		}
		meta, err := f.readPart(path)
		if err != nil {
			return err
		}
		if number, ok := meta.Int("split.no"); !ok || number != i {
			return fmt.Errorf("%s does not hold part %d of %d: download it again", path, i+1, count)
		}
		if i == 0 {
			f.Path, f.Meta = path, meta
		}
	}
	if want, ok := f.Meta.Int("split.tensors.count"); ok && want != len(f.names) {
		return fmt.Errorf("the parts of %s hold %d tensors instead of %d: download them all again from one release", f.Path, len(f.names), want)
	}
	return nil
}

func missingPart(path string) error {
	return fmt.Errorf("%s, a part of the model, is missing: download it into the same folder", path)
}

func (f *File) readPart(path string) (Metadata, error) {
	data, err := f.mapFile(path)
	if err != nil {
		return nil, err
	}
	return f.parseGGUF(path, data)
}

// tensorEntry is a line of a GGUF's tensor list.
type tensorEntry struct {
	name   string
	kind   quant.Type
	shape  []int
	offset uint64 // from the aligned end of the header
}

// size is the tensor's bytes, or 0 for an unsupported type, where that is unknown.
func (e tensorEntry) size() int {
	if !e.kind.Supported() {
		return 0
	}
	return e.kind.Bytes(product(e.shape))
}

func (e tensorEntry) end() uint64 { return e.offset + uint64(e.size()) }

// parseGGUF adds the tensors in data to f and returns the metadata.
func (f *File) parseGGUF(path string, data []byte) (Metadata, error) {
	if !bytes.HasPrefix(data, []byte(ggufMagic)) {
		return nil, fmt.Errorf("%s is not a GGUF file: choose a .gguf file or a folder with .safetensors files", path)
	}
	r := &headerReader{path: path, data: data, at: len(ggufMagic)}
	if version := r.uint32(); r.err == nil && version != 2 && version != 3 {
		if bits.ReverseBytes32(version) <= 3 && version != 0 {
			return nil, fmt.Errorf("%s is a big-endian GGUF file: download the usual, little-endian one", path)
		}
		return nil, fmt.Errorf("%s is in GGUF version %d: choose a file in version 2 or 3", path, version)
	}
	tensorCount, keyCount := r.uint64(), r.uint64()
	meta, entries := r.metadata(keyCount), r.tensorEntries(tensorCount)
	if r.err != nil {
		return nil, r.err
	}
	alignment, ok := meta.Int("general.alignment")
	if !ok {
		alignment = defaultAlignment
	}
	if bits.OnesCount(uint(alignment)) != 1 || uint(alignment) > maxHeaderBytes {
		return nil, damaged(path, "its alignment is %d", alignment)
	}
	start, needed := uint64(alignUp(r.at, alignment)), uint64(0)
	for _, entry := range entries {
		needed = max(needed, start+entry.end())
	}
	if name, found := findWideQ2(entries, uint64(len(data))-start, alignment); found {
		return nil, fmt.Errorf("%s stores %.80q in the Q2_0 of 128 weights a block, where Arclight reads the one of 64: choose a file made for llama.cpp itself", path, name)
	}
	if needed > uint64(len(data)) {
		return nil, truncated(path, len(data), needed)
	}
	for _, entry := range entries {
		if f.Has(entry.name) {
			return nil, damaged(path, "the tensor %.80q occurs twice", entry.name)
		}
		t := mapped(entry.kind, entry.shape, data[start+entry.offset:start+entry.end()])
		t.part = path
		f.add(entry.name, t)
	}
	return meta, nil
}

// findWideQ2 looks for a tensor in another layout that goes by Q2_0's name and number. Its blocks
// share a scale among twice the weights, so only the room that it takes in the file gives it away.
func findWideQ2(entries []tensorEntry, dataSize uint64, alignment int) (name string, found bool) {
	const values, bytes = 128, 34
	starts := []uint64{dataSize}
	for _, entry := range entries {
		starts = append(starts, entry.offset)
	}
	slices.Sort(starts)
	for _, entry := range entries {
		if next, _ := slices.BinarySearch(starts, entry.offset+1); entry.kind == quant.Q2_0 && next < len(starts) {
			room, wide := int(starts[next]-entry.offset), product(entry.shape)/values*bytes
			if room < entry.size() && wide <= room && room <= alignUp(wide, alignment) {
				return entry.name, true
			}
		}
	}
	return "", false
}

func alignUp(n, alignment int) int { return (n + alignment - 1) / alignment * alignment }

// otherTypeNames are the usual names of the GGUF types, for those that quant lacks.
var otherTypeNames = map[quant.Type]string{
	3: "Q4_1", 9: "Q8_1", 10: "Q2_K", 15: "Q8_K", 19: "IQ1_S", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64",
	34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0", 43: "F8_E4M3",
}

func (f *File) checkTypes() error {
	for _, name := range f.names {
		if kind := f.tensors[name].kind; !kind.Supported() {
			usual, ok := otherTypeNames[kind]
			if !ok {
				usual = kind.String()
			}
			return fmt.Errorf("%s stores %.80q as %s, which Arclight cannot read: choose a file with only %s weights", f.holder(name), name, usual, oneOf(quant.Types))
		}
	}
	return nil
}

// usualYaRN holds the only values of YaRN's finer settings that the engine follows.
var usualYaRN = Metadata{"yarn_beta_fast": float32(32), "yarn_beta_slow": float32(1), "yarn_truncate": true, "yarn_attn_factor": nil}

// checkTextModel refuses what is no text model, or one that would run wrongly.
func checkTextModel(f *File) error {
	architecture, ok := f.Meta.String("general.architecture")
	switch {
	case !ok:
		return fmt.Errorf("%s names no architecture, so it is not a model: choose a model's GGUF file", f.Path)
	case architecture == "clip":
		return fmt.Errorf("%s is a picture projector, not a model: choose the model that it belongs to", f.Path)
	case f.IsDraft():
		return fmt.Errorf("%s holds only a draft (MTP) layer, not a model: choose the model that it belongs to", f.Path)
	case textTensors[architecture] == nil:
		return unknownArchitecture(f.Path, architecture, textTensors)
	}
	if kind, _ := f.Meta.String("general.type"); kind == "adapter" {
		return fmt.Errorf("%s is a LoRA adapter, not a model: choose a model with the adapter merged in", f.Path)
	}
	if experts, _ := f.Meta.Int(architecture + ".expert_count"); experts > 0 && !textDefaults[architecture].routed {
		return unsupported(f.Path, "a mixture of %d experts", experts)
	}
	for key, usual := range usualYaRN {
		if value, ok := f.Meta[architecture+".rope.scaling."+key]; ok && value != usual {
			return unsupported(f.Path, "RoPE scaling with its own %s", key)
		}
	}
	for _, name := range f.names {
		if strings.HasPrefix(name, "blk.") && strings.HasSuffix(name, ".bias") && !strings.HasSuffix(name, ".ssm_dt.bias") {
			return unsupported(f.holder(name), "a bias in its layers (%.80q)", name)
		}
	}
	return nil
}

const deepstack = "a picture tower with deepstack layers"

// checkProjector refuses a tower whose extra outputs would be dropped.
func checkProjector(f *File) error {
	if taps, _ := f.Meta.Bools("clip.vision.is_deepstack_layers"); slices.Contains(taps, true) {
		return unsupported(f.Path, deepstack)
	}
	return nil
}
