package model

import (
	"slices"

	"arclight/engine/compute"
	"arclight/engine/loader"
)

// indexerShape is zero for a model whose attention is dense.
type indexerShape struct {
	heads, headSize int
	// An indexer keeps budget blocks of block cells.
	block, budget int
	// blocks has each layer's block size, which is 0 if it has no indexer.
	blocks []int
}

func readIndexerShape(l *loader.Loader, m *Model) (s indexerShape) {
	s.blocks, _ = l.File.Meta.Ints(l.Prefix + "attention.compress_ratios")
	if !slices.ContainsFunc(s.blocks, func(block int) bool { return block != 0 }) {
		return s
	}
	s.block, s.heads, s.headSize = l.Size("attention.compress_ratios"), l.Size("attention.indexer.head_count"), l.Size("attention.indexer.key_length")
	s.budget = l.Size("attention.indexer.top_k") / s.block
	uneven := slices.ContainsFunc(s.blocks, func(block int) bool { return block != 0 && block != s.block })
	l.Require(!uneven && s.block <= compute.MaxWindow && s.budget > 0, "its indexers' blocks have the sizes %v", s.blocks)
	l.Require(m.rope.width() <= s.headSize && s.headSize <= compute.MaxHeadSize, "its indexer's head size is %d", s.headSize)
	return s
}

func (s indexerShape) sparse(layer int) bool { return layer < len(s.blocks) && s.blocks[layer] != 0 }

func (s indexerShape) scratchWidth() int { return (s.heads + 1) * s.headSize }

type indexer struct {
	query, key         loader.Linear
	queryNorm, keyNorm compute.Norm
	recent             int
}

func (m *Model) loadIndexer(l *loader.Loader, prefix string) *indexer {
	s := m.index
	return &indexer{
		query:     l.Linear(prefix+"indexer.q_proj", m.Width, s.heads*s.headSize),
		key:       l.Linear(prefix+"indexer.k_proj", m.Width, s.headSize),
		queryNorm: l.Norm(prefix+"indexer.q_norm", s.headSize, m.epsilon),
		keyNorm:   l.Norm(prefix+"indexer.k_norm", s.headSize, m.epsilon),
		recent:    m.addRecurrent(compute.RecentCells * s.headSize),
	}
}

func (x *indexer) describe(r *recorder, take func(width int) compute.Rows, keys compute.Buffer) *compute.Indexer {
	s := r.model.index
	return &compute.Indexer{
		Q: take(s.heads * s.headSize), K: take(s.headSize), Heads: s.heads, HeadSize: s.headSize,
		QNorm: x.queryNorm, KNorm: x.keyNorm, Block: s.block, Budget: s.budget,
		BlockTurns: r.work.blockTurns.Slice(0, r.count), Recent: r.state.recurrent[x.recent], Keys: keys,
	}
}
