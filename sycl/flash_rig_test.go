package sycl

import (
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

// Flash-Next's sizes.
const (
	flashWidth, flashStreams, flashRank, flashInner = 2560, 4, 320, 640
	flashExperts, flashChosen                       = 512, 10
)

// readStreams is an addition to the streams and the read after it.
func (r rig) readStreams(t quant.Type, rows, width, rank int) (compute.AddToStreams, compute.ReadStreams) {
	wide := flashStreams * width
	read := compute.ReadStreams{
		Streams: r.rows(rows, wide), Norm: r.norm(wide), Out: r.rows(rows, width), Weights: r.rows(rows, flashStreams),
		Down: r.load(r.weights(t, rank, wide)), Up: r.load(r.weights(t, wide, rank)), Inject: r.load(r.weights(quant.BF16, flashStreams, wide)),
		Normed: r.rows(rows, wide), Gates: r.rows(rows, wide), Low: r.rows(rows, rank),
	}
	return compute.AddToStreams{Streams: read.Streams, In: r.rows(rows, width), Extra: r.rows(rows, width), Weights: read.Weights}, read
}

// experts has all of its experts on the card. Each row keeps about a third of the choices of the row before.
func (r rig) experts(s compute.ExpertShape, in compute.Rows, count int) compute.Experts {
	one := compute.Expert{Gate: r.weights(s.Gate, s.Inner, s.Width).Data, Up: r.weights(s.Up, s.Inner, s.Width).Data, Down: r.weights(s.Down, s.Width, s.Inner).Data}
	slots, err := r.Alloc(count * r.SlotBytes(s))
	r.must(err)
	r.Cleanup(slots.Free)
	places, moves := make([]uint64, count), make([]compute.Move, count)
	for e := range places {
		places[e] = r.Address(slots) + uint64(e*r.SlotBytes(s))
		moves[e] = compute.Move{Expert: one, To: places[e]}
	}
	r.must(r.Fetch(s, moves))
	r.must(r.Wait())
	op := compute.Experts{In: in, Shape: s, Host: make([]compute.Expert, count), Places: r.filled(8*count, compute.Bytes(places)), Out: r.rows(in.Count, s.Width)}
	op.Routing, _ = r.routing(in.Count, count)
	return op
}

func (r rig) routing(rows, experts int) (_ compute.Routing, distinct int) {
	var choices []int32
	for i := 0; i < rows*flashChosen; i = len(choices) {
		e := r.rng.Int32N(int32(experts))
		if i >= flashChosen && r.rng.IntN(2) == 0 {
			e = choices[i-flashChosen]
		}
		if !slices.Contains(choices[i-i%flashChosen:], e) {
			choices = append(choices, e)
		}
	}
	routing := compute.Routing{Weights: r.rows(rows, flashChosen)}
	routing.Choices = compute.Rows{Buffer: r.filled(4*len(choices), compute.Bytes(choices)), Count: rows, Width: flashChosen}
	slices.Sort(choices)
	return routing, len(slices.Compact(choices))
}

// sparse gives op an int8 cache and Flash-Next's indexer.
func (r rig) sparse(op compute.Attention) compute.Attention {
	const heads, size, block = 4, 128, 4
	rows, cells := op.Q.Count, op.Cache.Cells
	scales := op.KVHeads * cells * op.HeadSize / compute.ScaleGroup
	op.Cache.KeyScales, op.Cache.ValueScales = r.random(quant.F16, scales), r.random(quant.F16, scales)
	op.Indexer = &compute.Indexer{
		Q: r.rows(rows, heads*size), K: r.rows(rows, size), Heads: heads, HeadSize: size, QNorm: r.norm(size), KNorm: r.norm(size),
		Block: block, Budget: 512, BlockTurns: op.Turns, Recent: r.random(quant.F32, compute.RecentCells*size), Keys: r.random(quant.F16, cells/block*size),
	}
	return op
}

// flashLayers returns a DeltaNet layer and an attention layer of Flash-Next with few experts, its widths divided by shrink.
func (r rig) flashLayers(rows, cells, shrink int) (delta, attention []compute.Op) {
	width, inner := flashWidth/shrink, flashInner/shrink
	projectInto := func(in compute.Rows, t quant.Type, outs ...compute.Rows) (op compute.Project) {
		for _, out := range outs {
			op.Products = append(op.Products, compute.Product{Weights: r.load(r.weights(t, out.Width, in.Width)), Out: out})
		}
		op.In = in
		return op
	}
	layer := func(mixer compute.Op, mixed compute.Rows, inputs ...compute.Rows) []compute.Op {
		add, read := r.readStreams(quant.BF16, rows, width, flashRank/shrink)
		add2, read2 := r.readStreams(quant.BF16, rows, width, flashRank/shrink)
		routed := r.experts(compute.ExpertShape{Gate: quant.IQ3S, Up: quant.IQ3S, Down: quant.Q2_0, Width: width, Inner: inner}, read2.Out, 32)
		route, gate := compute.Route{Logits: r.rows(rows, len(routed.Host)), Routing: routed.Routing}, r.rows(rows, 1)
		shared := compute.GatedProject{
			In: read2.Out, Gate: r.load(r.weights(quant.IQ4XS, inner, width)), Up: r.load(r.weights(quant.IQ4XS, inner, width)), Out: r.rows(rows, inner),
		}
		down := projectInto(shared.Out, quant.IQ4NL, routed.Out)
		down.Products[0].Gate = gate
		return []compute.Op{
			add, read, projectInto(read.Out, quant.Q4K, inputs...), mixer, projectInto(mixed, quant.Q4K, add2.In),
			add2, read2, projectInto(read2.Out, quant.BF16, route.Logits, gate), route, shared, down, routed,
		}
	}
	d, a := r.deltaNet(rows, max(1, 16/shrink), 48/shrink), r.sparse(r.attention(rows, 24/shrink, 2, 256, cells))
	return layer(d, d.Out, d.QKV, d.Gate, d.Beta, d.Alpha), layer(a, a.Out, a.Q, a.K, a.V, a.Indexer.Q, a.Indexer.K)
}

// towerBlock is one of the 27 blocks of Flash-Next's vision tower.
func (r rig) towerBlock(patches int) []compute.Op {
	const width, inner, heads = 1152, 4304, 16
	x, attention := r.rows(patches, width), r.attention(patches, heads, heads, width/heads, 0)
	project := func(in compute.Rows, normed bool, products ...compute.Product) compute.Op {
		op := compute.Project{In: in, Products: products, Tolerant: true, Consumes: !normed}
		if normed {
			op.Norm = compute.Norm{Gain: r.random(quant.F32, width), Bias: r.random(quant.F32, width), Epsilon: 1e-6}
		}
		for i, p := range products {
			products[i].Weights, products[i].Bias = r.load(r.weights(quant.BF16, p.Out.Width, in.Width)), r.random(quant.F32, p.Out.Width)
		}
		return op
	}
	up, back := compute.Product{Out: r.rows(patches, inner), Activation: compute.GELUTanh}, compute.Product{Out: x, Add: true}
	return []compute.Op{
		project(x, true, compute.Product{Out: attention.Q}, compute.Product{Out: attention.K}, compute.Product{Out: attention.V}),
		attention, project(attention.Out, false, back), project(x, true, up), project(up.Out, false, back),
	}
}
