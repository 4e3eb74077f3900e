package weights

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"arclight/engine/quant"
)

// Model is a text model and, when its folder has one, its picture projector.
type Model struct {
	Text      *File
	Projector *File // nil for a GGUF file, whose projector is a file of its own
}

// Open opens a GGUF file, any part of a split one, a safetensors folder, or a
// .safetensors file in such a folder.
func Open(path string) (*Model, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case info.IsDir():
		return openFolder(path)
	case strings.EqualFold(filepath.Ext(path), ".safetensors"):
		return openFolder(filepath.Dir(path))
	}
	text, err := openGGUF(path, checkTextModel)
	if err != nil {
		return nil, err
	}
	return &Model{Text: text}, nil
}

// Close unmaps the model, after which its matrices must not be read.
func (m *Model) Close() error {
	if m.Projector == nil {
		return m.Text.Close()
	}
	return errors.Join(m.Projector.Close(), m.Text.Close())
}

// File is a set of named tensors with their settings. Its methods, Close
// aside, may be called concurrently.
type File struct {
	Path string // the GGUF file, the first part of a split one, or the folder
	Meta Metadata

	tensors  map[string]tensor
	names    []string  // in stored order, without the parts of joined tensors
	mappings []mapping // a folder's projector borrows those of its text model
}

type tensor struct {
	kind  quant.Type
	shape []int // fastest axis first
	// runs gives the bytes in pieces of whole rows: mapped, or made anew on each call.
	runs func() [][]byte
	// part is the GGUF file that stores it.
	part string
}

func mapped(kind quant.Type, shape []int, data []byte) tensor {
	return made(kind, shape, func() []byte { return slices.Clip(data) })
}

func made(kind quant.Type, shape []int, bytes func() []byte) tensor {
	return tensor{kind: kind, shape: shape, runs: func() [][]byte { return [][]byte{bytes()} }}
}

// bytes copies only a tensor that is stored in pieces.
func (t tensor) bytes() []byte {
	runs := t.runs()
	if len(runs) == 1 {
		return runs[0]
	}
	return slices.Concat(runs...)
}

func (t tensor) floats() []float32 {
	values := make([]float32, product(t.shape))
	t.kind.Decode(values, t.bytes())
	return values
}

func newFile(path string) *File {
	return &File{Path: path, Meta: Metadata{}, tensors: map[string]tensor{}}
}

func (f *File) add(name string, t tensor) {
	f.tensors[name] = t
	f.names = append(f.names, name)
}

// Close unmaps the file, after which its matrices must not be read.
func (f *File) Close() error {
	var err error
	for _, m := range f.mappings {
		err = errors.Join(err, m.data.Unmap(), m.file.Close())
	}
	f.tensors, f.names, f.mappings = nil, nil, nil
	return err
}

// Names lists the stored tensors. The caller must not change the list.
func (f *File) Names() []string { return f.names }

// Has reports whether Matrix and Floats can serve the tensor.
func (f *File) Has(name string) bool { return f.Shape(name) != nil }

// Shape returns a tensor's sizes, fastest axis first, or nil if it is absent.
// The caller must not change them.
func (f *File) Shape(name string) []int { return f.tensors[name].shape }

// Matrix returns a tensor in its stored type, mapped unless it has to be
// re-laid. Leading axes may be folded into cols and the others into rows.
func (f *File) Matrix(name string, cols, rows int) (quant.Matrix, error) {
	t := f.tensors[name]
	for axes := 1; axes <= len(t.shape); axes++ {
		if product(t.shape[:axes]) == cols && product(t.shape[axes:]) == rows {
			return quant.Matrix{Type: t.kind, Rows: rows, Cols: cols, Data: t.bytes()}, nil
		}
	}
	return quant.Matrix{}, f.misfit(name, cols, rows)
}

// Stack returns the count matrices of a tensor of experts, each mapped where its file stores it.
func (f *File) Stack(name string, cols, rows, count int) ([]quant.Matrix, error) {
	t := f.tensors[name]
	if !slices.Equal(t.shape, []int{cols, rows, count}) {
		return nil, f.misfit(name, cols, rows, count)
	}
	matrices := make([]quant.Matrix, 0, count)
	for _, run := range t.runs() {
		for data := range slices.Chunk(run, t.kind.Bytes(cols*rows)) {
			matrices = append(matrices, quant.Matrix{Type: t.kind, Rows: rows, Cols: cols, Data: data})
		}
	}
	return matrices, nil
}

// Floats returns a copy of a tensor of n values, whatever its shape and type.
func (f *File) Floats(name string, n int) ([]float32, error) {
	t, ok := f.tensors[name]
	if !ok || product(t.shape) != n {
		return nil, f.misfit(name, n)
	}
	return t.floats(), nil
}

func (f *File) misfit(name string, want ...int) error {
	if !f.Has(name) {
		return fmt.Errorf("%s lacks the tensor %s: download the model again or choose another", f.Path, name)
	}
	return fmt.Errorf("the tensor %s in %s is %s where the model's settings call for %s: download the model again or choose another",
		name, f.holder(name), formatShape(f.Shape(name)), formatShape(want))
}

// holder is the path to blame for a tensor.
func (f *File) holder(name string) string { return cmp.Or(f.tensors[name].part, f.Path) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s (%w): check the path and its permissions", path, err)
}

func damaged(path, format string, args ...any) error {
	return fmt.Errorf("%s is damaged (%s): download it again", path, fmt.Sprintf(format, args...))
}

func truncated(path string, size int, needed uint64) error {
	return fmt.Errorf("%s is truncated, with %d of its %d bytes: download it again", path, size, needed)
}

func truncatedHeader(path string, size int) error {
	return fmt.Errorf("%s is truncated, ending within its header after %d bytes: download it again", path, size)
}

func unsupported(path, format string, args ...any) error {
	return fmt.Errorf("%s uses %s, which Arclight does not support: choose another model", path, fmt.Sprintf(format, args...))
}

// maxValues bounds a tensor and its offset, so that sums of byte sizes cannot overflow.
const maxValues = 1 << 48

// checkedShape converts sizes read from a file. It refuses an empty or absurdly large tensor.
func checkedShape(sizes []uint64) ([]int, bool) {
	shape, count := make([]int, len(sizes)), uint64(1)
	for i, size := range sizes {
		if size == 0 || size > maxValues/count {
			return nil, false
		}
		shape[i], count = int(size), count*size
	}
	return shape, len(shape) > 0
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

func formatShape(shape []int) string {
	sizes := make([]string, len(shape))
	for i, size := range shape {
		sizes[i] = strconv.Itoa(size)
	}
	return strings.Join(sizes, "×")
}

// oneOf words a list of two or more choices.
func oneOf[T any](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = fmt.Sprint(choice)
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
