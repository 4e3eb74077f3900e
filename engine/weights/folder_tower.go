package weights

import (
	"cmp"
	"math"
	"path/filepath"
)

// towerConfig is vision_config in config.json. Qwen and Idefics3 name two of the sizes differently.
type towerConfig struct {
	Width      int     `json:"hidden_size"`
	InnerWidth int     `json:"intermediate_size"`
	Blocks     int     `json:"num_hidden_layers"`
	QwenBlocks int     `json:"depth"`
	Heads      int     `json:"num_attention_heads"`
	QwenHeads  int     `json:"num_heads"`
	PatchSize  int     `json:"patch_size"`
	ImageSize  int     `json:"image_size"`
	Positions  int     `json:"num_position_embeddings"`
	MergeSize  int     `json:"spatial_merge_size"`
	Epsilon    float32 `json:"layer_norm_eps"`
	Activation string  `json:"hidden_act"`
	Deepstack  []int   `json:"deepstack_visual_indexes"`
}

// pictureConfig is the image processor's settings.
type pictureConfig struct {
	Mean      []float32 `json:"image_mean"`
	Deviation []float32 `json:"image_std"`
	Normalise *bool     `json:"do_normalize"`
	Split     *bool     `json:"do_image_splitting"`
	MinPixels *uint32   `json:"min_pixels"`
	MaxPixels *uint32   `json:"max_pixels"`
	Size      struct {
		Shortest *uint32 `json:"shortest_edge"`
		Longest  *uint32 `json:"longest_edge"`
	} `json:"size"`
}

// readTower sets m.Projector, unless the folder is a text-only export.
func (m *Model) readTower(stored checkpoint, family family, config *modelConfig, textWidth int) error {
	f := newFile(m.Text.Path)
	if err := f.derive(stored, family.tower); err != nil || len(f.names) == 0 {
		return err
	}
	pictures, err := readPictureConfig(f.Path)
	if err != nil {
		return err
	}
	f.Meta = Metadata{
		"general.architecture":       "clip",
		"general.type":               "mmproj",
		"general.name":               m.Text.Meta["general.name"],
		"clip.has_vision_encoder":    true,
		"clip.use_gelu":              true,
		"clip.vision.projection_dim": uint32(textWidth),
		"clip.vision.image_mean":     pictures.Mean,
		"clip.vision.image_std":      pictures.Deviation,
	}
	if err := family.describe(f, config, pictures); err != nil {
		return err
	}
	f.resolveVariants()
	m.Projector = f
	return nil
}

// readPictureConfig prefers the settings nested in processor_config.json, as transformers does.
func readPictureConfig(dir string) (*pictureConfig, error) {
	var processor struct {
		Pictures *pictureConfig `json:"image_processor"`
	}
	if err := readOptionalJSON(dir, "processor_config.json", &processor); err != nil {
		return nil, err
	}
	name, p := "processor_config.json", processor.Pictures
	if p == nil {
		name, p = "preprocessor_config.json", &pictureConfig{}
		if err := readOptionalJSON(dir, name, p); err != nil {
			return nil, err
		}
	}
	if p.Normalise != nil && !*p.Normalise {
		p.Mean, p.Deviation = []float32{0, 0, 0}, []float32{1, 1, 1}
	}
	// Every published model of these families maps a channel to the range -1 to 1.
	if p.Mean == nil && p.Deviation == nil {
		p.Mean, p.Deviation = []float32{0.5, 0.5, 0.5}, []float32{0.5, 0.5, 0.5}
	}
	if len(p.Mean) != 3 || len(p.Deviation) != 3 {
		return nil, damaged(filepath.Join(dir, name), "image_mean and image_std need three values each")
	}
	return p, nil
}

func describeQwenTower(f *File, config *modelConfig, p *pictureConfig) error {
	c := towerConfig{Width: 1152, InnerWidth: 4304, QwenBlocks: 27, QwenHeads: 16, PatchSize: 16, Positions: 2304, MergeSize: 2}
	if err := c.parse(f.Path, config); err != nil {
		return err
	}
	c.Blocks, c.Heads = cmp.Or(c.Blocks, c.QwenBlocks), cmp.Or(c.Heads, c.QwenHeads)
	c.ImageSize = int(math.Sqrt(float64(c.Positions))) * c.PatchSize
	if err := c.describe(f, "qwen3vl_merger", "spatial_merge_size", c.MergeSize); err != nil {
		return err
	}
	f.Meta["clip.vision.is_deepstack_layers"] = make([]bool, c.Blocks)
	// Qwen's "edges" are areas.
	setGiven(f.Meta, "arclight.vision.min_pixels", cmp.Or(p.MinPixels, p.Size.Shortest))
	setGiven(f.Meta, "arclight.vision.max_pixels", cmp.Or(p.MaxPixels, p.Size.Longest))
	return nil
}

func describeIdeficsTower(f *File, config *modelConfig, p *pictureConfig) error {
	c := towerConfig{Width: 1152, InnerWidth: 3072, Blocks: 12, Heads: 16, PatchSize: 32, ImageSize: 224}
	if err := c.parse(f.Path, config); err != nil {
		return err
	}
	f.Meta["clip.vision.preproc_image_size"] = *cmp.Or(p.Size.Longest, new(uint32(c.ImageSize)))
	setGiven(f.Meta, "arclight.vision.split_images", p.Split)
	return c.describe(f, "idefics3", "projector.scale_factor", config.ScaleFactor)
}

func (c *towerConfig) parse(dir string, config *modelConfig) error {
	if config.Vision == nil {
		return damaged(filepath.Join(dir, configName), "it has no vision_config for the picture tower")
	}
	if err := parseJSON(dir, configName, config.Vision, c); err != nil {
		return err
	}
	switch {
	case len(c.Deepstack) > 0:
		return unsupported(dir, deepstack)
	case c.Activation != "" && c.Activation != "gelu_pytorch_tanh":
		return unsupported(dir, "the activation %.80q in its picture tower", c.Activation)
	}
	return nil
}

// describe writes the keys that the towers share. Each has its own key for
// the side of the square of patches that makes a row.
func (c *towerConfig) describe(f *File, projectorType, mergeKey string, mergeSize int) error {
	sizes := map[string]int{
		"embedding_length": c.Width, "feed_forward_length": c.InnerWidth, "block_count": c.Blocks, "attention.head_count": c.Heads,
		"patch_size": c.PatchSize, "image_size": c.ImageSize, mergeKey: mergeSize,
	}
	for key, size := range sizes {
		f.Meta["clip.vision."+key] = uint32(size)
	}
	f.Meta["clip.projector_type"] = projectorType
	f.Meta["clip.vision.attention.layer_norm_epsilon"] = cmp.Or(c.Epsilon, 1e-6)
	return checkSizes(f.Path, sizes)
}
