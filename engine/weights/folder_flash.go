package weights

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
)

// flashNextConfig is the part of config.json that only Flash-Next has.
type flashNextConfig struct {
	Streams    int `json:"hc_count"`
	StreamRank int `json:"hc_lowrank"`

	IndexerHeads  int `json:"indexer_n_heads"`
	IndexerSize   int `json:"indexer_head_dim"`
	IndexerBudget int `json:"indexer_budget"`
	IndexerBlock  int `json:"indexer_compress_ratio"`

	NGramLayers []int `json:"ple_layer_ids"` // counted from 1
	NGramSize   int   `json:"ngram_size"`
	NGramHeads  int   `json:"heads_per_ngram"`
	NGramTaps   int   `json:"ple_conv_kernel_size"`
	NGramWidth  int   `json:"ple_embed_dim"`
}

func (c *textConfig) checkFlashNext(dir string) error {
	switch path := filepath.Join(dir, configName); {
	case !c.streams:
		return nil
	case len(c.NGramLayers) > 1:
		return unsupported(dir, "n-gram tables in %d layers", len(c.NGramLayers))
	case c.NGramWidth != 0 && c.NGramWidth != c.Width:
		return unsupported(dir, "a ple_embed_dim of %d with a hidden_size of %d", c.NGramWidth, c.Width)
	case len(c.NGramLayers) == 1 && len(c.EOS) == 0:
		return damaged(path, "it has no eos_token_id for its n-grams")
	}
	return checkSizes(dir, map[string]int{
		"hc_count": c.Streams, "hc_lowrank": c.StreamRank, "indexer_n_heads": c.IndexerHeads, "indexer_head_dim": c.IndexerSize,
		"indexer_budget": c.IndexerBudget, "indexer_compress_ratio": c.IndexerBlock,
		"ngram_size": c.NGramSize, "heads_per_ngram": c.NGramHeads, "ple_conv_kernel_size": c.NGramTaps,
	})
}

func (c *textConfig) describeFlashNext(keys Metadata) {
	ratios := make([]int32, c.Layers+c.drafts)
	for layer, recurrent := range c.recurrentLayers() {
		if !recurrent {
			ratios[layer] = int32(c.IndexerBlock)
		}
	}
	keys["attention.compress_ratios"] = ratios
	keys["attention.indexer.head_count"] = uint32(c.IndexerHeads)
	keys["attention.indexer.key_length"] = uint32(c.IndexerSize)
	keys["attention.indexer.top_k"] = uint32(c.IndexerBudget)
	keys["hyper_connection.count"] = uint32(c.Streams)
	keys["hyper_connection.low_rank"] = uint32(c.StreamRank)
}

// describeNGrams writes the keys of the n-gram table, three of which are tensors in a folder.
func (c *textConfig) describeNGrams(f *File, stored checkpoint, imageToken *uint32) error {
	if !c.streams || len(c.NGramLayers) == 0 {
		return nil
	}
	layer, heads := c.NGramLayers[0]-1, (c.NGramSize-1)*c.NGramHeads
	if !f.Has(tableName) {
		return f.misfit("ngram_embedding.shard_0.weight")
	}
	const prefix = flashNext + ".ple."
	for _, constant := range []struct {
		key, source string
		count       int
	}{
		{"layer_multipliers", "layer_multipliers", c.NGramSize},
		{"head_vocab_sizes", "ngram_heads_vocab_sizes", heads},
		{"head_offsets", "ngram_heads_offsets", heads},
	} {
		source := fmt.Sprintf("layers.%d.ple.ple_embedding.%s", layer, constant.source)
		data := stored[source].integers
		if len(data) != 8*constant.count {
			return damaged(f.Path, "the tensor %s does not hold %d integers of 64 bits", source, constant.count)
		}
		numbers := make([]uint64, constant.count)
		if _, err := binary.Decode(data, le, numbers); err != nil {
			return err
		}
		f.Meta[prefix+constant.key] = numbers
	}
	f.Meta[prefix+"layers"] = []int32{int32(layer)}
	f.Meta[prefix+"ngram_size"], f.Meta[prefix+"heads_per_ngram"] = uint32(c.NGramSize), uint32(c.NGramHeads)
	f.Meta[prefix+"conv_kernel"] = uint32(c.NGramTaps)
	f.Meta[prefix+"eos_token_id"] = uint32(c.EOS[0]) // of several, transformers takes the first
	setGiven(f.Meta, prefix+"image_token_id", imageToken)
	f.Meta[flashNext+".embedding_length_per_layer_input"] = uint32(f.Shape(tableName)[0])
	return nil
}
