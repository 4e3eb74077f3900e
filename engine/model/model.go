// Package model describes the text models as operations of compute, one file for each mechanism.
package model

import (
	"context"
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/loader"
	"arclight/engine/quant"
	"arclight/engine/weights"
)

// architecture is how one family of models differs from the others.
type architecture struct {
	// hybrid models use DeltaNet in most layers, and gate their attention.
	hybrid        bool
	headNorms     bool
	adjacentPairs bool
	secondNorm    string
}

var architectures = map[string]architecture{
	"llama":  {adjacentPairs: true, secondNorm: "ffn_norm"},
	"qwen3":  {headNorms: true, secondNorm: "ffn_norm"},
	"qwen35": {hybrid: true, headNorms: true, secondNorm: "post_attention_norm"},
}

// Model is a text model's weights on a device.
type Model struct {
	// Width is the size of an embedding, and Vocabulary the number of logits.
	Width, Vocabulary int
	// Context is the number of tokens that the model was trained for.
	Context int

	architecture
	device  compute.Device
	arena   *compute.Arena
	epsilon float32

	attention attentionShape
	delta     deltaShape
	rope      rope
	inner     int // the width inside a feed-forward block

	// embedding stays in the file: a step needs a few rows, which are not worth a card's memory.
	embedding  quant.Matrix
	layers     []layer
	outputNorm compute.Norm
	output     loader.Linear
}

// mixer is the part of a layer through which tokens see each other.
type mixer interface {
	// mix returns the operations that read the residual x, and the rows that they leave.
	mix(s *State, x compute.Rows, norm compute.Norm) ([]compute.Op, compute.Rows)
}

type layer struct {
	norm        compute.Norm
	mixer       mixer
	mixerOutput loader.Linear
	feedForward feedForward
}

// Load puts a model on a device. The file must stay open until the model is freed.
func Load(ctx context.Context, file *weights.File, device compute.Device, progress func(fraction float64)) (*Model, error) {
	name, _ := file.Meta.String("general.architecture")
	l := loader.New(file, name+".", device)
	family, known := architectures[name]
	l.Require(known, "its architecture is %q", name)
	m := &Model{architecture: family, device: device, arena: l.Arena}
	m.Width, m.inner = l.Size("embedding_length"), l.Size("feed_forward_length")
	m.Context, _ = file.Meta.Int(l.Prefix + "context_length")
	l.Require(m.Context > 0, "it gives no context length")
	m.epsilon = float32(l.NumberOr("attention.layer_norm_rms_epsilon", 1e-6))
	m.attention = readAttentionShape(l, m)
	m.rope = readRope(l, m)
	attentionInterval := 1
	if m.hybrid {
		m.delta, attentionInterval = readDeltaShape(l), l.SizeOr("full_attention_interval", 4)
	}

	if shape := file.Shape("token_embd.weight"); len(shape) == 2 {
		m.Vocabulary = shape[1]
	}
	m.embedding = l.Mapped("token_embd.weight", m.Width, m.Vocabulary)
	draftLayers, _ := file.Meta.Int(l.Prefix + "nextn_predict_layers")
	count := l.Size("block_count") - max(0, draftLayers)
	l.Require(count > 0, "it has no layers")
	m.layers = loader.Layers(ctx, l, count, progress, func(i int) layer {
		return m.loadLayer(l, fmt.Sprintf("blk.%d.", i), (i+1)%attentionInterval == 0)
	})
	m.outputNorm = l.Norm("output_norm", m.Width, m.epsilon)
	head := "output"
	if !file.Has("output.weight") {
		head = "token_embd"
	}
	m.output = l.Linear(head, m.Width, m.Vocabulary)
	if err := l.Err(); err != nil {
		m.Free()
		return nil, err
	}
	return m, nil
}

func (m *Model) loadLayer(l *loader.Loader, prefix string, attends bool) layer {
	loaded := layer{norm: l.Norm(prefix+"attn_norm", m.Width, m.epsilon)}
	if attends {
		loaded.mixer, loaded.mixerOutput = m.loadAttention(l, prefix)
	} else {
		loaded.mixer, loaded.mixerOutput = m.loadDeltaNet(l, prefix)
	}
	loaded.feedForward = m.loadFeedForward(l, prefix)
	return loaded
}

// Free releases the weights. Free the model's states first.
func (m *Model) Free() { m.arena.Free() }

// step lists the operations that take count tokens from their embeddings to the last few's logits.
func (m *Model) step(s *State, count, logits int) (ops []compute.Op) {
	x := s.residual.Slice(0, count)
	for i, layer := range m.layers {
		mixing, mixed := layer.mixer.mix(s, x, layer.norm)
		ops = append(ops, mixing...)
		if i == len(m.layers)-1 {
			// From here on, a token matters only for its own logits.
			if logits == 0 {
				return ops
			}
			x, mixed = x.Slice(count-logits, count), mixed.Slice(count-logits, count)
		}
		ops = append(ops, layer.mixerOutput.Onto(x, mixed))
		ops = append(ops, layer.feedForward.add(s, x)...)
	}
	return append(ops, compute.Project{In: x, Norm: m.outputNorm, Products: []compute.Product{m.output.Into(s.logits.Slice(0, logits))}})
}
