package weights

import (
	"slices"
	"strings"
)

// rule derives a GGUF tensor from a Hugging Face one. N stands for the layer
// number. A source that ends in a dot covers both its weight and its bias.
// Several rules may share a source, to cut it up.
type rule struct {
	name, source string
	transforms   []transform
}

func from(name, source string, transforms ...transform) rule { return rule{name, source, transforms} }

// wrappers are the prefixes that the different exports put before a source name, longest first.
var wrappers = []string{"model.language_model.", "model.text_model.", "model."}

// textTensors is the table of the text models, by GGUF architecture.
var textTensors = map[string]func(c *textConfig) []rule{
	"llama": func(c *textConfig) []rule {
		// GGUF rotates neighbours, where transformers rotates a head's two halves.
		pairUp := regroup{groups: 2, members: c.HeadSize / 2, run: 1}.rows
		return slices.Concat(trunk("ffn_norm"), attention(pairUp), feedForward)
	},
	"qwen3": func(*textConfig) []rule {
		return slices.Concat(trunk("ffn_norm"), attention(), headNorms(), feedForward)
	},
	"qwen35": func(c *textConfig) []rule {
		return slices.Concat(trunk("post_attention_norm", plusOne), hybrid(c), feedForward)
	},
	"qwen3moe": func(c *textConfig) []rule {
		return slices.Concat(trunk("ffn_norm"), attention(), headNorms(), experts(c))
	},
	"qwen35moe": func(c *textConfig) []rule {
		return slices.Concat(trunk("post_attention_norm", plusOne), hybrid(c), experts(c))
	},
	flashNext: func(c *textConfig) []rule {
		return slices.Concat(vocabularyEnds, streams, hybrid(c), indexer(c), experts(c), nGrams)
	},
}

var vocabularyEnds = []rule{from("token_embd.", "embed_tokens."), from("output.", "lm_head.")}

func trunk(secondNorm string, gain ...transform) []rule {
	return slices.Concat(vocabularyEnds, []rule{
		from("output_norm.", "norm.", gain...),
		from("blk.N.attn_norm.", "layers.N.input_layernorm.", gain...),
		from("blk.N."+secondNorm+".", "layers.N.post_attention_layernorm.", gain...),
	})
}

// hybrid is the two mixers of Qwen3.5 and its heirs, and what their draft layer has beyond a block's tensors.
func hybrid(c *textConfig) []rule {
	return slices.Concat(attention(), headNorms(plusOne), deltaNet(c), []rule{
		from("blk.N.nextn.eh_proj.", "layers.N.mtp.fc."),
		from("blk.N.nextn.enorm.", "layers.N.mtp.pre_fc_norm_embedding.", plusOne),
		from("blk.N.nextn.hnorm.", "layers.N.mtp.pre_fc_norm_hidden.", plusOne),
		from("blk.N.nextn.shared_head_norm.", "layers.N.mtp.norm.", plusOne),
	})
}

func attention(rotated ...transform) []rule {
	return []rule{
		from("blk.N.attn_q.", "layers.N.self_attn.q_proj.", rotated...),
		from("blk.N.attn_k.", "layers.N.self_attn.k_proj.", rotated...),
		from("blk.N.attn_v.", "layers.N.self_attn.v_proj."),
		from("blk.N.attn_output.", "layers.N.self_attn.o_proj."),
	}
}

func headNorms(gain ...transform) []rule {
	return []rule{
		from("blk.N.attn_q_norm.", "layers.N.self_attn.q_norm.", gain...),
		from("blk.N.attn_k_norm.", "layers.N.self_attn.k_norm.", gain...),
	}
}

var feedForward = []rule{
	from("blk.N.ffn_gate.", "layers.N.mlp.gate_proj."),
	from("blk.N.ffn_up.", "layers.N.mlp.up_proj."),
	from("blk.N.ffn_down.", "layers.N.mlp.down_proj."),
}

// experts covers gates and ups fused or apart. gatherPieces has already stacked those stored one by one.
func experts(c *textConfig) []rule {
	const fused = "layers.N.mlp.experts.gate_up_proj"
	return []rule{
		from("blk.N.ffn_gate_inp.", "layers.N.mlp.gate."),
		from("blk.N.ffn_gate_exps.weight", fused, rowRange(0, c.ExpertWidth, 2*c.ExpertWidth)),
		from("blk.N.ffn_up_exps.weight", fused, rowRange(c.ExpertWidth, 2*c.ExpertWidth, 2*c.ExpertWidth)),
		from("blk.N.ffn_gate_exps.weight", "layers.N.mlp.experts.gate_proj"),
		from("blk.N.ffn_up_exps.weight", "layers.N.mlp.experts.up_proj"),
		from("blk.N.ffn_down_exps.weight", "layers.N.mlp.experts.down_proj"),
		from("blk.N.ffn_gate_inp_shexp.", "layers.N.mlp.shared_expert_gate."),
		from("blk.N.ffn_gate_shexp.", "layers.N.mlp.shared_expert.gate_proj."),
		from("blk.N.ffn_up_shexp.", "layers.N.mlp.shared_expert.up_proj."),
		from("blk.N.ffn_down_shexp.", "layers.N.mlp.shared_expert.down_proj."),
	}
}

var streams = slices.Concat(
	streamReader("blk.N.hc_attn_", "layers.N.attn_hyper_connection."),
	streamReader("blk.N.hc_ffn_", "layers.N.mlp_hyper_connection."),
	streamReader("output_hc_", "hyper_connection_mixer."),
	streamReader("blk.N.nextn.hc_head_", "layers.N.mtp.hyper_connection_mixer."),
)

func streamReader(name, source string) []rule {
	return []rule{
		from(name+"norm.", source+"hc_norm.", plusOne),
		from(name+"down.", source+"input_mix_weight_down."),
		from(name+"up.", source+"input_mix_weight_up."),
		from(name+"inject.", source+"block_inject_weight."),
	}
}

func indexer(c *textConfig) []rule {
	const both = "layers.N.self_attn.indexer.index_qk_proj."
	queries := c.IndexerHeads * c.IndexerSize
	total := queries + c.IndexerSize
	return []rule{
		from("blk.N.indexer.q_proj.", both, rowRange(0, queries, total)),
		from("blk.N.indexer.k_proj.", both, rowRange(queries, total, total)),
		from("blk.N.indexer.q_norm.", "layers.N.self_attn.indexer.q_layernorm.", plusOne),
		from("blk.N.indexer.k_norm.", "layers.N.self_attn.indexer.k_layernorm.", plusOne),
	}
}

var nGrams = []rule{
	from("per_layer_token_embd.", "layers.N.ple.ple_embedding.ngram_embedding."),
	from("blk.N.ple_key.", "layers.N.ple.key_proj."),
	from("blk.N.ple_value.", "layers.N.ple.value_proj."),
	from("blk.N.ple_norm_key.", "layers.N.ple.norm_key.", plusOne),
	from("blk.N.ple_norm_query.", "layers.N.ple.norm_query.", plusOne),
	from("blk.N.ple_norm_conv.", "layers.N.ple.norm_conv.", plusOne),
	from("blk.N.ple_conv1d.", "layers.N.ple.conv1d.", dropUnitAxis),
}

// deltaNet reorders the value heads: transformers keeps those of one key head
// together, while in GGUF value head h belongs to key head h mod the key heads.
func deltaNet(c *textConfig) []rule {
	scalars := regroup{groups: c.LinearKeyHeads, members: c.LinearValueHeads / c.LinearKeyHeads, run: 1}
	heads := scalars
	heads.run = c.LinearValueSize
	afterKeys := heads
	afterKeys.skip = 2 * c.LinearKeyHeads * c.LinearKeySize
	return []rule{
		from("blk.N.attn_qkv.", "layers.N.linear_attn.in_proj_qkv.", afterKeys.rows),
		from("blk.N.attn_gate.", "layers.N.linear_attn.in_proj_z.", heads.rows),
		from("blk.N.ssm_alpha.", "layers.N.linear_attn.in_proj_a.", scalars.rows),
		from("blk.N.ssm_beta.", "layers.N.linear_attn.in_proj_b.", scalars.rows),
		from("blk.N.ssm_a", "layers.N.linear_attn.A_log", scalars.rows, negatedExp),
		from("blk.N.ssm_dt.bias", "layers.N.linear_attn.dt_bias", scalars.rows),
		from("blk.N.ssm_conv1d.", "layers.N.linear_attn.conv1d.", dropUnitAxis, afterKeys.rows),
		from("blk.N.ssm_norm.", "layers.N.linear_attn.norm."),
		from("blk.N.ssm_out.", "layers.N.linear_attn.out_proj.", heads.columns),
	}
}

var qwenTower = []rule{
	from("v.patch_embd.weight", "visual.patch_embed.proj.weight", frame(0)),
	from("v.patch_embd.weight.1", "visual.patch_embed.proj.weight", frame(1)),
	from("v.patch_embd.bias", "visual.patch_embed.proj.bias"),
	from("v.position_embd.", "visual.pos_embed."),
	from("v.blk.N.ln1.", "visual.blocks.N.norm1."),
	from("v.blk.N.attn_qkv.", "visual.blocks.N.attn.qkv."),
	from("v.blk.N.attn_out.", "visual.blocks.N.attn.proj."),
	from("v.blk.N.ln2.", "visual.blocks.N.norm2."),
	from("v.blk.N.ffn_up.", "visual.blocks.N.mlp.linear_fc1."),
	from("v.blk.N.ffn_down.", "visual.blocks.N.mlp.linear_fc2."),
	from("v.post_ln.", "visual.merger.norm."),
	from("mm.0.", "visual.merger.linear_fc1."),
	from("mm.2.", "visual.merger.linear_fc2."),
}

var ideficsTower = []rule{
	from("v.patch_embd.", "vision_model.embeddings.patch_embedding."),
	from("v.position_embd.", "vision_model.embeddings.position_embedding."),
	from("v.blk.N.ln1.", "vision_model.encoder.layers.N.layer_norm1."),
	from("v.blk.N.attn_q.", "vision_model.encoder.layers.N.self_attn.q_proj."),
	from("v.blk.N.attn_k.", "vision_model.encoder.layers.N.self_attn.k_proj."),
	from("v.blk.N.attn_v.", "vision_model.encoder.layers.N.self_attn.v_proj."),
	from("v.blk.N.attn_out.", "vision_model.encoder.layers.N.self_attn.out_proj."),
	from("v.blk.N.ln2.", "vision_model.encoder.layers.N.layer_norm2."),
	from("v.blk.N.ffn_up.", "vision_model.encoder.layers.N.mlp.fc1."),
	from("v.blk.N.ffn_down.", "vision_model.encoder.layers.N.mlp.fc2."),
	from("v.post_ln.", "vision_model.post_layernorm."),
	from("mm.model.fc.", "connector.modality_projection.proj."),
}

func unwrap(source string) string {
	for _, wrapper := range wrappers {
		if rest, ok := strings.CutPrefix(source, wrapper); ok {
			return rest
		}
	}
	return source
}

// target returns the GGUF name that r gives a Hugging Face tensor, if r covers it.
func (r rule) target(source string) (string, bool) {
	name, source := r.name, unwrap(source)
	if layer, local := splitLayer(source); layer != "" {
		stack := strings.TrimRight(layer[:len(layer)-1], "0123456789")
		source, name = stack+"N."+local, strings.Replace(name, "N.", layer[len(stack):], 1)
	}
	suffix, ok := strings.CutPrefix(source, r.source)
	if strings.HasSuffix(r.source, ".") {
		return name + suffix, ok && (suffix == "weight" || suffix == "bias")
	}
	return name, ok && suffix == ""
}
