package vision

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"arclight/engine/compute"
	"arclight/engine/loader"
	"arclight/engine/quant"
)

// tower is a vision transformer on a device. It takes patches in groups of merge x merge, each of which
// becomes one row. Every patch sees every other, so their order is ours to choose.
type tower struct {
	width, inner, heads int
	patchSize, merge    int
	outputWidth         int
	// rotary towers turn queries and keys by each patch's line and column.
	rotary bool
	// exact towers keep their products in float32, and on the CPU their keys.
	exact bool

	patches   loader.Linear
	positions positionTable
	blocks    []towerBlock
	lastNorm  compute.Norm
	// hidden is the first of the merger's two layers, if it has two.
	hidden, output loader.Linear
}

type towerBlock struct {
	firstNorm, secondNorm     compute.Norm
	query, key, value, output loader.Linear
	up, down                  loader.Linear
}

func loadTower(ctx context.Context, l *loader.Loader, qwen bool, progress func(float64)) *tower {
	t := &tower{
		width: l.Size("embedding_length"), inner: l.Size("feed_forward_length"), heads: l.Size("attention.head_count"),
		patchSize: l.Size("patch_size"), outputWidth: l.Size("projection_dim"), rotary: qwen,
	}
	l.Require(t.width%(8*t.heads) == 0 && t.headSize() <= compute.MaxHeadSize,
		"its width of %d does not make %d heads of a multiple of 8 up to %d", t.width, t.heads, compute.MaxHeadSize)
	epsilon := float32(l.NumberOr("attention.layer_norm_epsilon", 1e-6))
	t.loadPatches(l)
	t.positions = loadPositions(l, t.width)
	t.blocks = loader.Layers(ctx, l, l.Size("block_count"), progress, func(i int) towerBlock {
		prefix := fmt.Sprintf("v.blk.%d.", i)
		square := func(name string) loader.Linear { return l.Linear(prefix+name, t.width, t.width) }
		return towerBlock{
			firstNorm: l.Norm(prefix+"ln1", t.width, epsilon), secondNorm: l.Norm(prefix+"ln2", t.width, epsilon),
			query: square("attn_q"), key: square("attn_k"), value: square("attn_v"), output: square("attn_out"),
			up: l.Linear(prefix+"ffn_up", t.width, t.inner), down: l.Linear(prefix+"ffn_down", t.inner, t.width),
		}
	})
	t.lastNorm = l.Norm("v.post_ln", t.width, epsilon)
	if qwen {
		deepstack, _ := l.File.Meta.Bools(l.Prefix + "is_deepstack_layers")
		l.Require(!slices.Contains(deepstack, true), "it is a deepstack projector, for Qwen3-VL")
		t.merge = l.SizeOr("spatial_merge_size", 2)
		t.hidden, t.output = l.Linear("mm.0", t.groupWidth(), t.groupWidth()), l.Linear("mm.2", t.groupWidth(), t.outputWidth)
	} else {
		t.merge = l.Size("projector.scale_factor")
		t.output = l.Linear("mm.model.fc", t.groupWidth(), t.outputWidth)
		// Coarser products move SmolVLM's log-probabilities by up to 0.04. Its weights as published promise better.
		t.exact = l.Mapped("mm.model.fc.weight", t.groupWidth(), t.outputWidth).Type == quant.BF16
	}
	return t
}

func (t *tower) headSize() int   { return t.width / t.heads }
func (t *tower) groupWidth() int { return t.merge * t.merge * t.width }
func (t *tower) patchWidth() int { return 3 * t.patchSize * t.patchSize }

func (t *tower) loadPatches(l *loader.Loader) {
	kernel := l.Values("v.patch_embd.weight", t.patchWidth()*t.width)
	// A still picture is both frames of a video kernel.
	if second := "v.patch_embd.weight.1"; l.File.Has(second) {
		for i, w := range l.Values(second, len(kernel)) {
			kernel[i] += w
		}
	}
	t.patches = loader.Linear{
		Weights: l.Load(quant.Matrix{Type: quant.F32, Rows: t.width, Cols: t.patchWidth(), Data: compute.Bytes(kernel)}),
		Bias:    l.Vector("v.patch_embd.bias", t.width),
	}
}

// pass is the tower laid out for one number of patches.
type pass struct {
	// pixels, residual and turns are its inputs: residual starts as the patches' positions.
	pixels, residual, turns, rows compute.Rows
	// stages are cut between blocks, so that progress can be shown.
	stages   [][]compute.Op
	programs []compute.Program
	arena    *compute.Arena
}

// cardStagePatches is the work in a stage on a card, in patches times blocks. Less would leave it idle too often.
// The first stages are shorter, as each must be recorded while the one before it runs.
const cardStagePatches = 16384

func (t *tower) layOut(arena *compute.Arena, patches int, onCard bool) *pass {
	// A card takes long over each allocation.
	scratchWidth, groups := max(4*t.width, t.inner, t.patchWidth()), patches/(t.merge*t.merge)
	all := arena.Rows(patches, scratchWidth+t.width+t.headSize()+(t.outputWidth-1)/(t.merge*t.merge)+1).Divide(patches)
	scratch, x := all(scratchWidth), all(t.width)
	p := &pass{pixels: scratch.Divide(patches)(t.patchWidth()), residual: x, arena: arena}
	if turns := all(t.headSize()); t.rotary {
		p.turns = turns
	}
	p.rows = all(0).Divide(groups)(t.outputWidth)
	cache, keyBytes := compute.Cache{Cells: patches, WideKeys: t.exact && !onCard}, 2
	if cache.WideKeys {
		keyBytes = 4
	}
	cache.Keys, cache.Values = arena.Alloc(keyBytes*patches*t.width), arena.Alloc(2*patches*t.width)

	ops := []compute.Op{t.patches.Onto(x, p.pixels)}
	stageEnd := 0
	for i, b := range t.blocks {
		take := scratch.Divide(patches)
		q, k, v, mixed := take(t.width), take(t.width), take(t.width), take(t.width)
		inner := scratch.Divide(patches)(t.inner)
		ops = append(ops,
			compute.Project{In: x, Norm: b.firstNorm, Products: []compute.Product{b.query.Into(q), b.key.Into(k), b.value.Into(v)}},
			compute.Attention{Q: q, K: k, V: v, Heads: t.heads, KVHeads: t.heads, HeadSize: t.headSize(), Turns: p.turns, Cache: cache, Out: mixed},
			consuming(b.output.Onto(x, mixed)),
			activated(x, b.secondNorm, b.up.Into(inner), compute.GELUTanh),
			consuming(b.down.Onto(x, inner)),
		)
		if !onCard || i == stageEnd {
			p.stages, ops = append(p.stages, t.rounded(ops)), nil
			stageEnd += min(2*(i+1), max(1, cardStagePatches/patches))
		}
	}

	take := scratch.Divide(patches)
	normalised := take(t.width)
	ops = append(ops, compute.Normalize{In: x, Norm: t.lastNorm, Out: normalised})
	joined := normalised.Join(t.merge * t.merge)
	if t.hidden.Weights != nil {
		hidden := take(t.width).Join(t.merge * t.merge)
		ops, joined = append(ops, activated(joined, compute.Norm{}, t.hidden.Into(hidden), compute.GELUErf)), hidden
	}
	ops = append(ops, compute.Project{In: joined, Products: []compute.Product{t.output.Into(p.rows)}, Consumes: true})
	p.stages = append(p.stages, t.rounded(ops))
	return p
}

// recordThrough makes sure that the stages up to s, as far as there are any, have their programs.
func (p *pass) recordThrough(s int) error {
	for len(p.programs) < min(s+1, len(p.stages)) {
		p.programs = append(p.programs, p.arena.Record(p.stages[len(p.programs)]))
	}
	return p.arena.Err()
}

// run records each stage while the device is busy with the one before.
func (p *pass) run(ctx context.Context, device compute.Device, progress func(fraction float64)) error {
	err := p.recordThrough(0)
	for s := 0; s < len(p.stages) && err == nil; s++ {
		progress(float64(s) / float64(len(p.stages)))
		err = cmp.Or(p.programs[s].Run(ctx), p.recordThrough(s+1), device.Wait())
	}
	return err
}

func (t *tower) rounded(ops []compute.Op) []compute.Op {
	for i, op := range ops {
		if project, ok := op.(compute.Project); ok {
			project.Tolerant = !t.exact
			ops[i] = project
		}
	}
	return ops
}

func consuming(op compute.Project) compute.Op {
	op.Consumes = true
	return op
}

func activated(in compute.Rows, norm compute.Norm, product compute.Product, activation compute.Activation) compute.Op {
	product.Activation = activation
	return compute.Project{In: in, Norm: norm, Products: []compute.Product{product}}
}
