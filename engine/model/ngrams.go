package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
	"arclight/engine/weights"
)

// ngrams is the per-layer embedding: rows of a table far too large for memory, chosen by hashing the latest tokens.
type ngrams struct {
	ngramHash
	layer, rowWidth, taps        int
	table                        *weights.Table
	key, value                   loader.Linear
	keyNorm, queryNorm, convNorm compute.Norm
	conv                         compute.Buffer
	recent                       int
}

type ngramHash struct {
	// multipliers has one entry for each token of the longest n-gram; sizes and offsets have one for each head.
	multipliers, sizes, offsets []uint64
	// boundary is the token that no n-gram reaches past.
	boundary int32
}

func (m *Model) loadNGrams(l *loader.Loader, layers int) *ngrams {
	meta := l.File.Meta
	at, _ := meta.Ints(l.Prefix + "ple.layers")
	if len(at) == 0 {
		return nil
	}
	l.Require(len(at) == 1 && 0 <= at[0] && at[0] < layers, "it has n-gram embeddings in the layers %v", at)
	n := &ngrams{layer: at[0], rowWidth: l.Size("embedding_length_per_layer_input"), taps: l.Size("ple.conv_kernel")}
	n.multipliers, _ = meta.Uints(l.Prefix + "ple.layer_multipliers")
	n.sizes, _ = meta.Uints(l.Prefix + "ple.head_vocab_sizes")
	n.offsets, _ = meta.Uints(l.Prefix + "ple.head_offsets")
	boundary, given := meta.Int(l.Prefix + "ple.eos_token_id")
	n.boundary = int32(boundary)
	longest := l.Size("ple.ngram_size")
	heads := (longest - 1) * l.Size("ple.heads_per_ngram")
	l.Require(given && heads > 0 && len(n.multipliers) == longest && len(n.sizes) == heads && len(n.offsets) == heads, "its n-gram hash is incomplete")
	l.Require(longest*(n.taps-1) <= compute.RecentCells-2*compute.MaxWindow, "its n-gram convolution reaches back %d tokens", longest*(n.taps-1))
	var err error
	n.table, err = l.File.Table("per_layer_token_embd.weight", n.rowWidth)
	if l.Fail(err); l.Err() != nil {
		return nil
	}
	for h, size := range n.sizes {
		rows := uint64(n.table.Rows())
		l.Require(0 < size && size <= rows && n.offsets[h] <= rows-size, "its n-gram table has only %d rows", rows)
	}

	prefix, width := blockPrefix(n.layer)+"ple_", m.streams.width
	n.key, n.value = l.Linear(prefix+"key", n.width(), width), l.Linear(prefix+"value", n.width(), m.Width)
	n.keyNorm, n.queryNorm = l.Norm(prefix+"norm_key", width, m.epsilon), l.Norm(prefix+"norm_query", width, m.epsilon)
	n.convNorm, n.conv = l.Norm(prefix+"norm_conv", width, m.epsilon), l.Vector(prefix+"conv1d.weight", n.taps*width)
	n.recent = m.addRecurrent(compute.RecentCells * width)
	return n
}

// width is the size of a token's joined rows, which is 0 without n-grams.
func (n *ngrams) width() int {
	if n == nil {
		return 0
	}
	return len(n.sizes) * n.rowWidth
}

// appendRows appends the table's row for each head, given the text up to and including a token.
func (h *ngramHash) appendRows(rows []int, text []trace) []int {
	last := len(text) - 1
	hash, heads, ended := uint64(text[last].id)*h.multipliers[0], len(h.sizes)/(len(h.multipliers)-1), false
	for back := 1; back < len(h.multipliers); back++ {
		id := h.boundary
		if ended = ended || back > last || text[last-back].id == h.boundary; !ended {
			id = text[last-back].id
		}
		hash ^= uint64(id) * h.multipliers[back]
		for head := (back - 1) * heads; head < back*heads; head++ {
			rows = append(rows, int(h.offsets[head]+hash%h.sizes[head]))
		}
	}
	return rows
}

func (n *ngrams) add(r *recorder) {
	take := r.scratch()
	op := compute.NGramGate{
		Streams: r.x, Key: take(r.x.Width), Value: take(r.model.Width),
		KeyNorm: n.keyNorm, QueryNorm: n.queryNorm, ConvNorm: n.convNorm,
		Conv: n.conv, Taps: n.taps, Dilation: len(n.multipliers), Recent: r.state.recurrent[n.recent], Start: r.state.start,
	}
	r.project(r.work.ngrams.Slice(0, r.count), compute.Norm{}, n.key.Into(op.Key), n.value.Into(op.Value))
	r.add(op)
}
