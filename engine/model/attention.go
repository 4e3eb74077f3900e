package model

import (
	"arclight/engine/compute"
	"arclight/engine/loader"
)

type attentionShape struct {
	heads, kvHeads, headSize int
	// queryWidth includes the gates, where there are any.
	queryWidth int
	layers     int
}

func readAttentionShape(l *loader.Loader, m *Model) attentionShape {
	a := attentionShape{heads: l.Size("attention.head_count")}
	a.kvHeads = l.SizeOr("attention.head_count_kv", a.heads)
	a.headSize = l.SizeOr("attention.key_length", m.Width/a.heads)
	l.Require(a.heads%a.kvHeads == 0, "its %d heads cannot share %d KV heads", a.heads, a.kvHeads)
	l.Require(a.headSize > 0 && a.headSize%8 == 0 && a.headSize <= compute.MaxHeadSize,
		"its head size is %d, not a multiple of 8 up to %d", a.headSize, compute.MaxHeadSize)
	a.queryWidth = a.heads * a.headSize
	if m.hybrid {
		a.queryWidth *= 2
	}
	return a
}

func (a attentionShape) kvWidth() int     { return a.kvHeads * a.headSize }
func (a attentionShape) outputWidth() int { return a.heads * a.headSize }

// scratchWidth is what the layer needs of a state's scratch memory for each token.
func (a attentionShape) scratchWidth() int { return a.queryWidth + 2*a.kvWidth() + a.outputWidth() }

type attention struct {
	query, key, value  loader.Linear
	queryNorm, keyNorm compute.Norm
	// index counts attention layers only.
	index int
}

func (m *Model) loadAttention(l *loader.Loader, prefix string) (_ mixer, output loader.Linear) {
	shape := &m.attention
	a := &attention{
		query: l.Linear(prefix+"attn_q", m.Width, shape.queryWidth),
		key:   l.Linear(prefix+"attn_k", m.Width, shape.kvWidth()),
		value: l.Linear(prefix+"attn_v", m.Width, shape.kvWidth()),
		index: shape.layers,
	}
	shape.layers++
	if m.headNorms {
		a.queryNorm = l.Norm(prefix+"attn_q_norm", shape.headSize, m.epsilon)
		a.keyNorm = l.Norm(prefix+"attn_k_norm", shape.headSize, m.epsilon)
	}
	return a, l.Linear(prefix+"attn_output", shape.outputWidth(), m.Width)
}

func (a *attention) mix(s *State, x compute.Rows, norm compute.Norm) ([]compute.Op, compute.Rows) {
	shape, take := s.model.attention, s.scratch.Divide(x.Count)
	q, k, v, out := take(shape.queryWidth), take(shape.kvWidth()), take(shape.kvWidth()), take(shape.outputWidth())
	return []compute.Op{
		compute.Project{In: x, Norm: norm, Products: []compute.Product{a.query.Into(q), a.key.Into(k), a.value.Into(v)}},
		compute.Attention{
			Q: q, K: k, V: v, Out: out,
			Heads: shape.heads, KVHeads: shape.kvHeads, HeadSize: shape.headSize, Gated: s.model.hybrid,
			QNorm: a.queryNorm, KNorm: a.keyNorm,
			Turns: s.turns.Slice(0, x.Count), AdjacentPairs: s.model.adjacentPairs,
			Cache: s.cache.Layer(a.index), Start: s.start,
		},
	}, out
}
