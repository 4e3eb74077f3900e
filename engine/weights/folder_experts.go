package weights

import (
	"path/filepath"
)

// expertConfig is the part of config.json that describes a mixture of experts.
type expertConfig struct {
	Experts      int   `json:"num_experts"`
	LocalExperts int   `json:"num_local_experts"` // the same, as newer transformers saves it
	UsedExperts  int   `json:"num_experts_per_tok"`
	ExpertWidth  int   `json:"moe_intermediate_size"`
	SharedWidth  int   `json:"shared_expert_intermediate_size"`
	Renormalise  bool  `json:"norm_topk_prob"`
	ExpertStep   int   `json:"decoder_sparse_step"`
	DenseLayers  []int `json:"mlp_only_layers"`
}

func (c *textConfig) checkExperts(dir string) error {
	sizes := map[string]int{"num_experts": c.Experts, "num_experts_per_tok": c.UsedExperts, "moe_intermediate_size": c.ExpertWidth}
	if c.hybrid {
		sizes["shared_expert_intermediate_size"] = c.SharedWidth
	}
	switch {
	case !c.routed:
		return nil
	case !c.Renormalise:
		return unsupported(dir, "a router whose weights are not renormalised (norm_topk_prob)")
	case c.ExpertStep != 1 || len(c.DenseLayers) > 0:
		return unsupported(dir, "experts in only some of its layers")
	case c.UsedExperts > c.Experts:
		return damaged(filepath.Join(dir, configName), "it uses %d of %d experts", c.UsedExperts, c.Experts)
	}
	return checkSizes(dir, sizes)
}

func (c *textConfig) describeExperts(keys Metadata) {
	keys["expert_count"], keys["expert_used_count"] = uint32(c.Experts), uint32(c.UsedExperts)
	keys["expert_feed_forward_length"] = uint32(c.ExpertWidth)
	if c.hybrid {
		keys["expert_shared_feed_forward_length"] = uint32(c.SharedWidth)
	}
}
