package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"arclight/engine/quant"
)

// fileTypes are the values of general.file_type. Q4_K and Q5_K are the "_M" mixes.
var fileTypes = map[quant.Type]uint32{quant.F32: 0, quant.F16: 1, quant.Q8_0: 7, quant.Q4K: 15, quant.Q5K: 17, quant.Q6K: 18, quant.BF16: 32}

const (
	pieceValues = 1 << 14 // what one goroutine converts at a time: whole blocks of every type
	batchValues = 1 << 22 // what is converted between writes
)

// Quantise writes m's text model to textPath as a GGUF file mostly of type t,
// and its projector, if it has one and projectorPath is not empty, in 16 bits.
// The files appear only when both are complete, the text model last. progress may be nil.
func Quantise(ctx context.Context, m *Model, t quant.Type, textPath, projectorPath string, progress func(fraction float64)) error {
	if _, ok := fileTypes[t]; !ok {
		return fmt.Errorf("cannot quantise to %s: choose %s", t, oneOf(quant.Encodable))
	}
	outputs := []*output{newOutput(m.Text, textPath, t, func(name string) quant.Type { return textType(m.Text, name, t) })}
	if m.Projector != nil && projectorPath != "" {
		choose := func(name string) quant.Type { return towerType(m.Projector, name) }
		outputs = slices.Insert(outputs, 0, newOutput(m.Projector, projectorPath, choose("v.blk.0.ffn_up.weight"), choose))
	}
	done, total := 0, 0
	for _, o := range outputs {
		defer o.discard()
		for _, entry := range o.entries {
			total += product(entry.shape)
		}
	}
	for _, o := range outputs {
		if err := o.write(ctx, func(values int) {
			if done += values; progress != nil {
				progress(float64(done) / float64(total))
			}
		}); err != nil {
			return err
		}
	}
	for _, o := range outputs {
		if err := os.Rename(o.draft.Name(), o.path); err != nil {
			return o.explain(err)
		}
	}
	return nil
}

// textType spends bits where llama.cpp's "_M" mixes do: on the head, and on
// the values and down projections of the outer layers and every third between.
func textType(f *File, name string, t quant.Type) quant.Type {
	layer, local := splitLayer(name)
	shape := f.Shape(name)
	// A router's or an indexer's rounding would change which experts and tokens are chosen.
	if len(shape) == 1 || strings.HasSuffix(local, "conv1d.weight") || strings.HasPrefix(local, "ffn_gate_inp") || strings.HasPrefix(local, "indexer.") {
		return quant.F32
	}
	if t == quant.Q4K || t == quant.Q5K {
		architecture, _ := f.Meta.String("general.architecture")
		layers, _ := f.Meta.Int(architecture + ".block_count")
		number, _ := strconv.Atoi(strings.Trim(layer, "blk."))
		favoured := number < layers/8 || number >= 7*layers/8 || (number-layers/8)%3 == 2
		switch {
		case local == "output.weight", local == "token_embd.weight" && !f.Has("output.weight"),
			favoured && (local == "attn_v.weight" || local == "attn_qkv.weight" || strings.HasPrefix(local, "ffn_down")):
			t = quant.Q6K
		}
	}
	// The recurrence and the streams compound errors in these few rows.
	gate := strings.HasPrefix(local, "ssm_alpha") || strings.HasPrefix(local, "ssm_beta") || strings.Contains(local, "hc_")
	if t.Quantised() && (gate || shape[0]%t.BlockValues() != 0) {
		t = quant.Q8_0
	}
	if shape[0]%t.BlockValues() != 0 {
		return quant.F16
	}
	return t
}

// towerType keeps a 16-bit matrix as it is, which loses nothing.
func towerType(f *File, name string) quant.Type {
	switch t := f.tensors[name]; {
	case len(t.shape) != 2 || name == "v.position_embd.weight":
		return quant.F32
	case t.kind == quant.F32:
		return quant.F16
	default:
		return t.kind
	}
}

// output is a GGUF file in the making.
type output struct {
	source  *File
	path    string
	meta    Metadata
	entries []tensorEntry
	draft   *os.File
}

func newOutput(source *File, path string, mostly quant.Type, choose func(name string) quant.Type) *output {
	o := &output{source: source, path: path, meta: maps.Clone(source.Meta)}
	maps.DeleteFunc(o.meta, func(key string, _ any) bool { return strings.HasPrefix(key, "split.") || key == "general.alignment" })
	o.meta["general.file_type"], o.meta["general.quantization_version"] = fileTypes[mostly], uint32(2)
	offset := 0
	for _, name := range source.names {
		entry := tensorEntry{name, choose(name), source.Shape(name), uint64(offset)}
		o.entries, offset = append(o.entries, entry), offset+alignUp(entry.size(), defaultAlignment)
	}
	return o
}

// write fills a temporary file beside o.path.
func (o *output) write(ctx context.Context, advance func(values int)) error {
	header, err := ggufHeader(o.meta, o.entries)
	if err != nil {
		return err
	}
	if o.draft, err = os.CreateTemp(filepath.Dir(o.path), filepath.Base(o.path)+".*.partial"); err != nil {
		return o.explain(err)
	}
	if _, err := o.draft.Write(header); err != nil {
		return o.explain(err)
	}
	buffer := make([]byte, quant.F32.Bytes(batchValues))
	for _, entry := range o.entries {
		source := o.source.tensors[entry.name]
		for batch := range source.batches() {
			if err := ctx.Err(); err != nil {
				return err
			}
			values := len(batch) / source.kind.BlockBytes() * source.kind.BlockValues()
			if source.kind != entry.kind {
				if convert(buffer, entry.kind, batch, source.kind, values) != nil {
					return damaged(o.source.Path, "the tensor %.80q holds values that are infinite or not numbers", entry.name)
				}
				batch = buffer[:entry.kind.Bytes(values)]
			}
			if _, err := o.draft.Write(batch); err != nil {
				return o.explain(err)
			}
			advance(values)
		}
		if _, err := o.draft.Write(padding(entry.size())); err != nil {
			return o.explain(err)
		}
	}
	return o.explain(cmp.Or(o.draft.Chmod(0o644), o.draft.Sync(), o.draft.Close()))
}

// batches yields t's bytes, at most batchValues at a time, and never joins its runs: the n-gram table is larger than memory.
func (t tensor) batches() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, run := range t.runs() {
			for batch := range slices.Chunk(run, t.kind.Bytes(batchValues)) {
				if !yield(batch) {
					return
				}
			}
		}
	}
}

var errNotFinite = errors.New("a weight is not finite")

// convert changes the type of count values, on all cores.
func convert(dst []byte, to quant.Type, src []byte, from quant.Type, count int) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < count; start += pieceValues {
		group.Go(func() error {
			values := make([]float32, min(pieceValues, count-start))
			from.Decode(values, src[from.Bytes(start):])
			for _, value := range values {
				if !(math.Abs(float64(value)) <= math.MaxFloat32) {
					return errNotFinite
				}
			}
			to.Encode(dst[to.Bytes(start):], values)
			return nil
		})
	}
	return group.Wait()
}

func (o *output) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s (%w): check the folder, its permissions and its free space", o.path, cmp.Or(errors.Unwrap(err), err))
}

// discard removes the temporary file. After a success it is closed and gone, so errors mean nothing.
func (o *output) discard() {
	if o.draft != nil {
		_ = o.draft.Close()
		_ = os.Remove(o.draft.Name())
	}
}
