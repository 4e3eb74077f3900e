// Package model describes the text models as operations of compute, one file for each mechanism.
package model

import (
	"context"
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/experts"
	"arclight/engine/kv"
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
	mixture       bool
	// hyper models keep several residual streams, and gate DeltaNet with a sigmoid.
	hyper bool
	// The names of what reads the residual: before the mixer, before the feed-forward block,
	// at the end, and at the end of the draft layer.
	inlets [4]string
}

var (
	plainInlets  = [4]string{"attn_norm", "ffn_norm", "output_norm"}
	hybridInlets = [4]string{"attn_norm", "post_attention_norm", "output_norm", "nextn.shared_head_norm"}
	hyperInlets  = [4]string{"hc_attn", "hc_ffn", "output_hc", "nextn.hc_head"}
)

var architectures = map[string]architecture{
	"llama":     {adjacentPairs: true, inlets: plainInlets},
	"qwen3":     {headNorms: true, inlets: plainInlets},
	"qwen3moe":  {headNorms: true, mixture: true, inlets: plainInlets},
	"qwen35":    {hybrid: true, headNorms: true, inlets: hybridInlets},
	"qwen35moe": {hybrid: true, headNorms: true, mixture: true, inlets: hybridInlets},
	"qwen4exp":  {hybrid: true, headNorms: true, mixture: true, hyper: true, inlets: hyperInlets},
}

// Model is a text model's weights on a device.
type Model struct {
	// Width is the size of an embedding, and Vocabulary the number of logits.
	Width, Vocabulary int
	// Context is the number of tokens that the model was trained for.
	Context int
	// Experts lists the layers of experts, which stay in the file, and KV the attention layers.
	Experts []experts.Layer
	KV      []kv.Shape

	architecture
	name    string
	device  compute.Device
	arenas  []*compute.Arena
	epsilon float32

	streams   streamShape
	attention attentionShape
	index     indexerShape
	delta     deltaShape
	routing   routingShape
	rope      rope
	inner     int // the width inside a feed-forward block or a shared expert
	// recurrentSizes has the bytes of each buffer that a state cannot rewind.
	recurrentSizes []int

	// embedding stays in the file: a step needs a few rows, which are not worth a card's memory.
	embedding quant.Matrix
	ngrams    *ngrams
	layers    []layer
	deltaNets []*deltaNet
	head      head
	draft     *draftLayer
}

// mixer is the part of a layer through which tokens see each other.
type mixer interface {
	// mix records its work on Norm(in), and returns the rows that it leaves.
	mix(r *recorder, in compute.Rows, norm compute.Norm) compute.Rows
}

// feedForward is the part of a layer that works on each token alone.
type feedForward interface {
	// add records adding its result for Norm(in) to the residual.
	add(r *recorder, in compute.Rows, norm compute.Norm)
}

type layer struct {
	mixerInlet, feedForwardInlet inlet
	mixer                        mixer
	mixerOutput                  loader.Linear
	feedForward                  feedForward
}

type head struct {
	inlet  inlet
	output loader.Linear
	// shortlist, if not nil, stands in for the weights in a rough step.
	shortlist compute.Matrix
}

// Load puts a model, less its experts, on a device. The file must stay open until the model is freed.
func Load(ctx context.Context, file *weights.File, device compute.Device, progress func(fraction float64)) (*Model, error) {
	m := &Model{device: device}
	m.name, _ = file.Meta.String("general.architecture")
	l := m.newLoader(file)
	family, known := architectures[m.name]
	l.Require(known, "its architecture is %q", m.name)
	m.architecture = family
	m.readShapes(l)

	if shape := file.Shape("token_embd.weight"); len(shape) == 2 {
		m.Vocabulary = shape[1]
	}
	m.embedding = l.Mapped("token_embd.weight", m.Width, m.Vocabulary)
	count, attentionInterval := trunkLayers(l), 1
	if m.hybrid {
		attentionInterval = l.SizeOr("full_attention_interval", 4)
	}
	m.ngrams = m.loadNGrams(l, count)
	m.layers = loader.Layers(ctx, l, count, progress, func(i int) layer {
		return m.loadLayer(l, i, (i+1)%attentionInterval == 0, m.index.sparse(i))
	})
	output := "output"
	if !file.Has("output.weight") {
		output = "token_embd"
	}
	m.head = head{inlet: m.loadInlet(l, m.inlets[2], false), output: l.Linear(output, m.Width, m.Vocabulary)}
	if err := l.Err(); err != nil {
		m.Free()
		return nil, err
	}
	return m, nil
}

func (m *Model) newLoader(file *weights.File) *loader.Loader {
	l := loader.New(file, m.name+".", m.device)
	m.arenas = append(m.arenas, l.Arena)
	return l
}

func (m *Model) readShapes(l *loader.Loader) {
	m.Width = l.Size("embedding_length")
	m.Context, _ = l.File.Meta.Int(l.Prefix + "context_length")
	l.Require(m.Context > 0, "it gives no context length")
	m.epsilon = float32(l.NumberOr("attention.layer_norm_rms_epsilon", 1e-6))
	m.streams = readStreamShape(l, m)
	m.attention = readAttentionShape(l, m)
	m.rope = readRope(l, m)
	m.index = readIndexerShape(l, m)
	if m.hybrid {
		m.delta = readDeltaShape(l)
	}
	if m.mixture {
		m.routing, m.inner = readRoutingShape(l, m)
	} else {
		m.inner = l.Size("feed_forward_length")
	}
}

// trunkLayers counts the blocks before the draft layer.
func trunkLayers(l *loader.Loader) int {
	draftLayers, _ := l.File.Meta.Int(l.Prefix + "nextn_predict_layers")
	count := l.Size("block_count") - max(0, draftLayers)
	l.Require(count > 0, "it has no layers")
	return count
}

func blockPrefix(i int) string { return fmt.Sprintf("blk.%d.", i) }

func (m *Model) loadLayer(l *loader.Loader, i int, attends, sparse bool) layer {
	prefix := blockPrefix(i)
	loaded := layer{mixerInlet: m.loadInlet(l, prefix+m.inlets[0], true), feedForwardInlet: m.loadInlet(l, prefix+m.inlets[1], true)}
	if attends {
		loaded.mixer, loaded.mixerOutput = m.loadAttention(l, prefix, sparse)
	} else {
		loaded.mixer, loaded.mixerOutput = m.loadDeltaNet(l, prefix)
	}
	if m.mixture {
		loaded.feedForward = m.loadMixture(l, prefix)
	} else {
		loaded.feedForward = m.loadGated(l, prefix, "")
	}
	return loaded
}

// Free releases the weights. Free the model's states first.
func (m *Model) Free() {
	for _, arena := range m.arenas {
		arena.Free()
	}
}

// recordTrunk takes tokens from their embeddings to the last few's logits.
func (m *Model) recordTrunk(r *recorder) {
	if m.hyper {
		r.add(compute.AddToStreams{Streams: r.x, In: r.output(), Replace: true})
	}
	for i, layer := range m.layers {
		if m.ngrams != nil && m.ngrams.layer == i {
			m.ngrams.add(r)
		}
		// After the last mixer, a token matters only for its own logits, unless the draft layer reads it.
		if !layer.record(r, i == len(m.layers)-1 && m.draft == nil) {
			return
		}
	}
	if r.keepLast(r.logits) {
		m.head.record(r)
	}
}

// record adds the layer to the residual. With narrow, only rows that need logits go beyond the mixer,
// and it reports whether there are any.
func (l *layer) record(r *recorder, narrow bool) bool {
	in, norm := l.mixerInlet.read(r)
	mixed := l.mixer.mix(r, in, norm)
	if narrow && !r.keepLast(r.logits) {
		return false
	}
	r.write(l.mixerOutput, mixed.Slice(mixed.Count-r.x.Count, mixed.Count))
	in, norm = l.feedForwardInlet.read(r)
	l.feedForward.add(r, in, norm)
	return true
}
