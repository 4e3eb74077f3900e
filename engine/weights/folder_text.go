package weights

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
)

// textConfig is the text model's part of config.json.
type textConfig struct {
	traits
	expertConfig
	flashNextConfig

	drafts int // how many draft (MTP) layers the weights hold

	ModelType  string  `json:"model_type"`
	Vocabulary int     `json:"vocab_size"`
	Layers     int     `json:"num_hidden_layers"`
	Width      int     `json:"hidden_size"`
	InnerWidth int     `json:"intermediate_size"`
	Heads      int     `json:"num_attention_heads"`
	KVHeads    int     `json:"num_key_value_heads"`
	HeadSize   int     `json:"head_dim"`
	Context    uint32  `json:"max_position_embeddings"`
	Epsilon    float32 `json:"rms_norm_eps"`
	TiedHead   bool    `json:"tie_word_embeddings"`

	LayerTypes        []string `json:"layer_types"`
	AttentionInterval int      `json:"full_attention_interval"`
	LinearTaps        int      `json:"linear_conv_kernel_dim"`
	LinearKeyHeads    int      `json:"linear_num_key_heads"`
	LinearValueHeads  int      `json:"linear_num_value_heads"`
	LinearKeySize     int      `json:"linear_key_head_dim"`
	LinearValueSize   int      `json:"linear_value_head_dim"`

	// Older files have rope_scaling, and the base and the rotated share beside it.
	Rope         ropeConfig  `json:"rope_parameters"`
	RopeScaling  *ropeConfig `json:"rope_scaling"`
	RopeBase     float64     `json:"rope_theta"`
	RotatedShare float64     `json:"partial_rotary_factor"`

	BOS tokenIDs `json:"bos_token_id"`
	EOS tokenIDs `json:"eos_token_id"`

	Activation    string `json:"hidden_act"`
	OutputGate    string `json:"output_gate_type"`
	AttentionBias bool   `json:"attention_bias"`
	MLPBias       bool   `json:"mlp_bias"`
	SlidingWindow bool   `json:"use_sliding_window"`
}

// traits are the mechanisms that an architecture has beyond attention and a feed-forward layer.
type traits struct {
	hybrid  bool // DeltaNet in most layers, and maybe a draft layer
	routed  bool // experts in place of the feed-forward layer
	streams bool // hyper-connections, an indexer and n-grams
}

type ropeConfig struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type"`
	Base            float64 `json:"rope_theta"`
	RotatedShare    float64 `json:"partial_rotary_factor"`
	Sections        []int32 `json:"mrope_section"`
	Factor          float64 `json:"factor"`
	OriginalContext uint32  `json:"original_max_position_embeddings"`

	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	Truncate        *bool    `json:"truncate"`
	AttentionFactor *float32 `json:"attention_factor"`
	BetaFast        *float32 `json:"beta_fast"`
	BetaSlow        *float32 `json:"beta_slow"`
	MagnitudeScale  float64  `json:"mscale_all_dim"`
}

// textDefaults are transformers' values for the settings that a config may leave out.
var textDefaults = map[string]textConfig{
	"llama": {Context: 2048, RotatedShare: 1},
	"qwen3": {Context: 32768, RotatedShare: 1, HeadSize: 128},
	"qwen3moe": {
		traits: traits{routed: true}, Context: 32768, RotatedShare: 1,
		expertConfig: expertConfig{Experts: 128, UsedExperts: 8, ExpertWidth: 768, ExpertStep: 1},
	},
	"qwen35":    hybridDefaults(traits{hybrid: true}, 0, 0),
	"qwen35moe": hybridDefaults(traits{hybrid: true, routed: true}, 256, 8),
	flashNext:   hybridDefaults(traits{hybrid: true, routed: true, streams: true}, 512, 10),
}

func hybridDefaults(t traits, experts, used int) textConfig {
	c := textConfig{
		traits: t, Context: 32768, RotatedShare: 0.25, HeadSize: 256, AttentionInterval: 4,
		LinearTaps: 4, LinearKeyHeads: 16, LinearValueHeads: 32, LinearKeySize: 128, LinearValueSize: 128,
		expertConfig: expertConfig{Experts: experts, UsedExperts: used, ExpertWidth: 512, SharedWidth: 512, ExpertStep: 1, Renormalise: true},
	}
	if t.streams {
		c.RotatedShare = 1
		c.flashNextConfig = flashNextConfig{Streams: 4, StreamRank: 320, NGramSize: 3, NGramHeads: 8, NGramTaps: 4}
	}
	return c
}

func parseTextConfig(dir string, model *modelConfig, architecture string) (*textConfig, error) {
	c := textDefaults[architecture]
	if err := parseJSON(dir, configName, model.Text, &c); err != nil {
		return nil, err
	}
	if c.ModelType != "" && families[c.ModelType].architecture != architecture {
		return nil, unsupported(dir, "a text model of the type %.80q", c.ModelType)
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadSize = cmp.Or(c.HeadSize, c.Width/max(1, c.Heads))
	c.Epsilon = cmp.Or(c.Epsilon, 1e-6)
	if c.RopeScaling != nil {
		c.Rope = *c.RopeScaling
	}
	c.Rope.Type = cmp.Or(c.Rope.Type, c.Rope.OldType, "default")
	c.Rope.Base = cmp.Or(c.Rope.Base, c.RopeBase, 10000)
	c.Rope.RotatedShare = cmp.Or(c.Rope.RotatedShare, c.RotatedShare)
	c.Rope.OriginalContext = cmp.Or(c.Rope.OriginalContext, c.Context)
	c.Experts = cmp.Or(c.LocalExperts, c.Experts)
	return &c, cmp.Or(c.checkSizes(dir), c.checkFeatures(dir, architecture), c.checkExperts(dir), c.checkFlashNext(dir))
}

func (c *textConfig) checkSizes(dir string) error {
	sizes := map[string]int{
		"vocab_size": c.Vocabulary, "num_hidden_layers": c.Layers, "hidden_size": c.Width,
		"num_attention_heads": c.Heads, "num_key_value_heads": c.KVHeads,
	}
	if !c.routed {
		sizes["intermediate_size"] = c.InnerWidth
	}
	if c.hybrid {
		sizes["full_attention_interval"], sizes["linear_conv_kernel_dim"] = c.AttentionInterval, c.LinearTaps
		sizes["linear_num_key_heads"], sizes["linear_num_value_heads"] = c.LinearKeyHeads, c.LinearValueHeads
		sizes["linear_key_head_dim"], sizes["linear_value_head_dim"] = c.LinearKeySize, c.LinearValueSize
	}
	if err := cmp.Or(checkSizes(dir, sizes), checkSizes(dir, map[string]int{"head_dim": c.HeadSize})); err != nil {
		return err
	}
	switch path := filepath.Join(dir, configName); {
	case c.HeadSize%2 != 0:
		return damaged(path, "head_dim is %d, an odd number", c.HeadSize)
	case c.hybrid && c.LinearValueHeads%c.LinearKeyHeads != 0:
		return damaged(path, "%d linear value heads cannot share %d key heads", c.LinearValueHeads, c.LinearKeyHeads)
	case c.LayerTypes != nil && len(c.LayerTypes) != c.Layers:
		return damaged(path, "layer_types has %d entries for %d layers", len(c.LayerTypes), c.Layers)
	}
	return nil
}

// checkFeatures refuses what GGUF keys cannot express, which would otherwise run and give wrong answers.
func (c *textConfig) checkFeatures(dir, architecture string) error {
	silu := []string{"", "silu", "swish"}
	switch {
	case c.AttentionBias:
		return unsupported(dir, "biases in attention (attention_bias)")
	case c.MLPBias:
		return unsupported(dir, "biases in its feed-forward layers (mlp_bias)")
	case c.SlidingWindow:
		return unsupported(dir, "sliding-window attention")
	case !slices.Contains(silu, c.Activation):
		return unsupported(dir, "the activation %.80q", c.Activation)
	case c.streams && c.OutputGate != "sigmoid", !c.streams && !slices.Contains(silu, c.OutputGate):
		return unsupported(dir, "the output gate %.80q", cmp.Or(c.OutputGate, "silu"))
	case c.hybrid && c.LinearKeySize != c.LinearValueSize:
		return unsupported(dir, "linear attention with keys of %d and values of %d", c.LinearKeySize, c.LinearValueSize)
	case !c.hybrid && c.Rope.RotatedShare != 1:
		return unsupported(dir, "a partial_rotary_factor of %g", c.Rope.RotatedShare)
	case c.Rope.MagnitudeScale != 0:
		return unsupported(dir, "RoPE scaling with mscale_all_dim")
	}
	for _, kind := range c.LayerTypes {
		if kind != "full_attention" && (!c.hybrid || kind != "linear_attention") && (!c.streams || kind != "indexed_attention") {
			return unsupported(dir, "layers of the type %.80q", kind)
		}
	}
	switch kind := c.Rope.Type; {
	case kind == "default":
	case kind != "linear" && kind != "yarn" && (kind != "llama3" || architecture != "llama"):
		return unsupported(dir, "the RoPE scaling %.80q", kind)
	case c.Rope.Factor <= 0:
		return damaged(filepath.Join(dir, configName), "its RoPE scaling has no factor")
	}
	return nil
}

// describe writes the settings under the keys, and in the types, that llama.cpp reads.
func (c *textConfig) describe(f *File, architecture string) {
	keys := Metadata{
		"block_count":                      uint32(c.Layers + c.drafts),
		"context_length":                   c.Context,
		"vocab_size":                       uint32(c.Vocabulary),
		"embedding_length":                 uint32(c.Width),
		"attention.head_count":             uint32(c.Heads),
		"attention.head_count_kv":          uint32(c.KVHeads),
		"attention.key_length":             uint32(c.HeadSize),
		"attention.value_length":           uint32(c.HeadSize),
		"attention.layer_norm_rms_epsilon": c.Epsilon,
		"rope.freq_base":                   float32(c.Rope.Base),
		"rope.dimension_count":             uint32(float64(c.HeadSize) * c.Rope.RotatedShare),
	}
	if c.InnerWidth > 0 {
		keys["feed_forward_length"] = uint32(c.InnerWidth)
	}
	if c.hybrid {
		c.describeHybrid(keys)
	}
	if c.routed {
		c.describeExperts(keys)
	}
	if c.streams {
		c.describeFlashNext(keys)
	}
	switch c.Rope.Type {
	case "llama3":
		f.add("rope_freqs.weight", computed([]int{c.HeadSize / 2}, c.llama3Divisors))
	case "yarn":
		keys["rope.scaling.original_context_length"] = c.Rope.OriginalContext
		setGiven(keys, "rope.scaling.yarn_truncate", c.Rope.Truncate)
		setGiven(keys, "rope.scaling.yarn_attn_factor", c.Rope.AttentionFactor)
		setGiven(keys, "rope.scaling.yarn_beta_fast", c.Rope.BetaFast)
		setGiven(keys, "rope.scaling.yarn_beta_slow", c.Rope.BetaSlow)
		fallthrough
	case "linear":
		keys["rope.scaling.type"], keys["rope.scaling.factor"] = c.Rope.Type, float32(c.Rope.Factor)
	}
	f.Meta["general.architecture"], f.Meta["general.type"] = architecture, "model"
	for key, value := range keys {
		f.Meta[architecture+"."+key] = value
	}
}

func (c *textConfig) describeHybrid(keys Metadata) {
	sections := []int32{11, 11, 10, 0}
	if c.Rope.Sections != nil {
		clear(sections)
		copy(sections, c.Rope.Sections)
	}
	if c.drafts > 0 {
		keys["nextn_predict_layers"] = uint32(c.drafts)
	}
	keys["rope.dimension_sections"] = sections
	keys["attention.recurrent_layers"] = c.recurrentLayers()
	keys["full_attention_interval"] = uint32(c.AttentionInterval)
	keys["ssm.conv_kernel"] = uint32(c.LinearTaps)
	keys["ssm.state_size"] = uint32(c.LinearKeySize)
	keys["ssm.group_count"] = uint32(c.LinearKeyHeads)
	keys["ssm.time_step_rank"] = uint32(c.LinearValueHeads)
	keys["ssm.inner_size"] = uint32(c.LinearValueHeads * c.LinearValueSize)
}

// recurrentLayers says which blocks are DeltaNet. A draft layer never is.
func (c *textConfig) recurrentLayers() []bool {
	recurrent := make([]bool, c.Layers+c.drafts)
	for layer := range c.Layers {
		recurrent[layer] = (layer+1)%c.AttentionInterval != 0
		if c.LayerTypes != nil {
			recurrent[layer] = c.LayerTypes[layer] == "linear_attention"
		}
	}
	return recurrent
}

// llama3Divisors gives what each RoPE frequency is divided by: 1 for the fast
// ones, the whole factor for those that turn too seldom in the original
// context, and a blend between.
func (c *textConfig) llama3Divisors() []float32 {
	low, high := cmp.Or(c.Rope.LowFactor, 1), cmp.Or(c.Rope.HighFactor, 4)
	divisors := make([]float32, c.HeadSize/2)
	for i := range divisors {
		turns := float64(c.Rope.OriginalContext) * math.Pow(c.Rope.Base, -float64(i)/float64(len(divisors))) / (2 * math.Pi)
		kept := min(1, max(0, (turns-low)/(high-low)))
		divisors[i] = float32(1 / (kept + (1-kept)/c.Rope.Factor))
	}
	return divisors
}

func setGiven[T any](meta Metadata, key string, value *T) {
	if value != nil {
		meta[key] = *value
	}
}
