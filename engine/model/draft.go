package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
	"arclight/engine/quant"
	"arclight/engine/weights"
)

// draftLayer is the multi-token prediction layer. Its cell i pairs the trunk's last residual at token i
// with token i+1, and guesses token i+2.
type draftLayer struct {
	embedding                 quant.Matrix
	embeddingNorm, hiddenNorm compute.Norm
	// The file has one matrix for the two halves side by side. Apart, the embedding's half serves all streams at once.
	fromEmbedding, fromHidden loader.Linear
	layer                     layer
	head                      head
}

// HasDraftLayer reports whether a file holds a draft layer.
func HasDraftLayer(file *weights.File) bool {
	name, _ := file.Meta.String("general.architecture")
	blocks, _ := file.Meta.Int(name + ".block_count")
	draftLayers, _ := file.Meta.Int(name + ".nextn_predict_layers")
	return draftLayers > 0 && file.Has(blockPrefix(blocks-draftLayers)+"nextn.eh_proj.weight")
}

// Drafts reports whether a draft layer is loaded.
func (m *Model) Drafts() bool { return m.draft != nil }

// LoadDraft adds the draft layer from the model's own file or a separate one, before any state is made.
// After an error the model can only be freed.
func (m *Model) LoadDraft(file *weights.File) error {
	l := m.newLoader(file)
	name, _ := file.Meta.String("general.architecture")
	l.Require(name == m.name, "it is for a %q model, not a %q one", name, m.name)
	l.Require(m.hybrid && HasDraftLayer(file), "it holds no MTP layer")
	width := l.Size("embedding_length")
	l.Require(width == m.Width, "its width is %d but the model's is %d", width, m.Width)

	block := trunkLayers(l)
	prefix := blockPrefix(block) + "nextn."
	d := &draftLayer{
		embedding:     m.embedding,
		embeddingNorm: l.Norm(prefix+"enorm", m.Width, m.epsilon),
		hiddenNorm:    l.Norm(prefix+"hnorm", m.streams.width, m.epsilon),
		layer:         m.loadLayer(l, block, true, m.index.block > 0 && file.Has(blockPrefix(block)+"indexer.k_proj.weight")),
		head:          head{inlet: m.loadInlet(l, blockPrefix(block)+m.inlets[3], false), output: m.head.output},
	}
	if joined := l.Mapped(prefix+"eh_proj.weight", 2*m.Width, m.Width); l.Err() == nil {
		d.fromEmbedding.Weights, d.fromHidden.Weights = l.Load(half(joined, 0)), l.Load(half(joined, 1))
	}
	if file.Has(prefix + "embed_tokens.weight") {
		d.embedding = l.Mapped(prefix+"embed_tokens.weight", m.Width, m.Vocabulary)
	}
	if file.Has(prefix + "shared_head_head.weight") {
		d.head.output = l.Linear(prefix+"shared_head_head", m.Width, m.Vocabulary)
	}
	if device, ok := m.device.(compute.Shortlister); ok && l.Err() == nil && d.head.output.Bias == nil {
		d.head.shortlist = device.Shortlist(d.head.output.Weights)
	}
	m.draft = d
	return l.Err()
}

// half copies the left or right half of each row.
func half(m quant.Matrix, side int) quant.Matrix {
	if m.Cols/2%m.Type.BlockValues() != 0 {
		values := make([]float32, m.Rows*m.Cols)
		m.Type.Decode(values, m.Data)
		m.Type, m.Data = quant.F32, compute.Bytes(values)
	}
	size := m.RowBytes() / 2
	data := make([]byte, 0, m.Rows*size)
	for r := range m.Rows {
		data = append(data, m.Row(r)[side*size:][:size]...)
	}
	return quant.Matrix{Type: m.Type, Rows: m.Rows, Cols: m.Cols / 2, Data: data}
}

// record replaces the residual, which source's layers have left, by the draft layer's own.
func (d *draftLayer) record(r *recorder, source *head) {
	m, take := r.model, r.scratch()
	hidden, normed := r.x, take(r.x.Width)
	if !m.hyper {
		hidden = take(r.x.Width)
		r.add(compute.Normalize{In: r.x, Norm: source.inlet.norm, Out: hidden})
	}
	r.add(compute.Normalize{In: hidden, Norm: d.hiddenNorm, Streams: m.streams.count, Out: normed})
	r.project(normed.Split(m.streams.count), compute.Norm{}, d.fromHidden.Into(r.x.Split(m.streams.count)))
	r.project(r.output(), d.embeddingNorm, d.fromEmbedding.Into(r.input()))
	r.add(compute.AddToStreams{Streams: r.x, In: r.input()})
	if d.layer.record(r, true) {
		d.head.record(r)
	}
}
