package sycl

import (
	"math"
	"slices"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

func testFlashLaunches(t *testing.T, r rig) {
	for _, rows := range []int{1, 4} {
		delta, attention := r.flashLayers(rows, 4096, 2)
		// The last DeltaNet layer of a step takes one more.
		if d, a := r.launches(delta)-1, r.launches(attention); d != 11 || a != 15 {
			t.Errorf("a DeltaNet layer takes %d launches and an attention layer %d, but the manual says 11 and 15", d, a)
		}
		other, _ := r.flashLayers(rows, 4096, 2)
		step := slices.Concat(delta, other, attention)
		const expertOps = 3
		cut, err := r.plan(step[:len(delta)-expertOps], step[len(delta)-expertOps:len(delta)], step[len(delta):])
		if r.must(err); len(slices.Concat(cut.stretches...)) != 11+11+15+1 {
			t.Errorf("three layers, of which one is cut after its routing, take %d launches", len(slices.Concat(cut.stretches...)))
		}
	}
}

// The memory plan counts on these bounds. Planning reads no buffer, so one stands in for all.
func testFlashScratch(t *testing.T, r rig) {
	const rows, cells = 4096, 262144
	all := &buffer{bytes: largestAlloc}
	of := func(width int) compute.Rows { return compute.Rows{Buffer: all, Count: rows, Width: width} }
	for _, c := range []struct {
		op   compute.Op
		most int
	}{
		{compute.Experts{
			In: of(flashWidth), Out: of(flashWidth), Routing: compute.Routing{Choices: of(flashChosen), Weights: of(flashChosen)},
			Shape: compute.ExpertShape{Gate: quant.IQ3S, Up: quant.IQ3S, Down: quant.Q2_0, Width: flashWidth, Inner: flashInner},
			Host:  make([]compute.Expert, flashExperts), Places: all,
		}, rows * flashChosen * (6*flashInner + 16)},
		{compute.Attention{
			Q: of(24 * 256), K: of(512), V: of(512), Out: of(24 * 256), Heads: 24, KVHeads: 2, HeadSize: 256,
			Cache: compute.Cache{Keys: all, Values: all, Cells: cells}, Start: all,
			Indexer: &compute.Indexer{Q: of(512), K: of(128), Heads: 4, HeadSize: 128, Block: 4, Budget: 512, Recent: all, Keys: all},
		}, 150e6},
	} {
		p, err := r.plan([]compute.Op{c.op})
		if r.must(err); p.scratchPeak > c.most {
			t.Errorf("%T takes %d bytes of scratch, over %d", c.op, p.scratchPeak, c.most)
		}
	}
}

// Operations that share launches or rounded rows must give what they give when each is recorded alone.
func testSharing(t *testing.T, r rig) {
	const rows, width = 3, 512
	results := func(run func(rig, []compute.Op)) (values []float32) {
		r := newRig(t, r.device)
		add, read := r.readStreams(quant.Q8_0, rows, width, 64)
		first, again := r.project(read.Out, compute.Norm{}, quant.Q8_0, 64), r.project(read.Out, compute.Norm{}, quant.Q4K, 64)
		overwrite := r.project(first.Products[0].Out, compute.Norm{}, quant.Q8_0, width)
		overwrite.Products[0].Out = read.Out
		d, e := r.deltaNet(rows, 1, 2), r.deltaNet(rows, 1, 2)
		mixed, silentD, silentE := r.project(d.Out, compute.Norm{}, quant.Q4K, 64), d, e
		silentD.Out, silentE.Out = compute.Rows{}, compute.Rows{}
		run(r, []compute.Op{add, read, first, overwrite, again, silentD, silentE, silentE, silentD, d, mixed, e})
		return slices.Concat(r.read(read.Streams), r.read(read.Weights), r.read(again.Products[0].Out), r.read(mixed.Products[0].Out), r.read(e.Out))
	}
	want := results(func(r rig, ops []compute.Op) {
		for _, op := range ops {
			r.must(r.record(op).Run(t.Context()))
		}
	})
	for _, partOps := range []int{99, 1, 2} {
		for i, got := range results(func(r rig, ops []compute.Op) {
			programs, err := r.RecordParts(slices.Collect(slices.Chunk(ops, partOps)))
			r.must(err)
			defer programs.Free()
			for _, program := range programs {
				r.must(program.Run(t.Context()))
			}
		}) {
			if !(math.Abs(float64(got-want[i])) <= 1e-5*math.Abs(float64(want[i]))+1e-9) {
				t.Fatalf("in parts of %d operations value %d is %v, but %v when each is recorded alone", partOps, i, got, want[i])
			}
		}
	}
}

// Rows scored in several batches, and attended to in one pass, must agree with a step that goes the other way.
func testSparsePrompt(t *testing.T, r rig, slack float32) {
	const cells = 1 << 19
	rows := mostScoreBytes/cells + 3
	r.info.Cores = 1
	prompt := r.sparse(r.attention(rows, 2, 1, 64, cells))
	prompt.Start = r.filled(4, compute.Bytes([]int32{3000}))
	last := func(all compute.Rows) compute.Rows { return all.Slice(rows-1, rows) }
	step, indexer := prompt, *prompt.Indexer
	indexer.Q, indexer.K, indexer.BlockTurns = last(indexer.Q), last(indexer.K), last(indexer.BlockTurns)
	step.Q, step.K, step.V, step.Turns, step.Indexer = last(prompt.Q), last(prompt.K), last(prompt.V), last(prompt.Turns), &indexer
	step.Out, step.Start = r.rows(1, 128), r.filled(4, compute.Bytes([]int32{int32(3000 + rows - 1)}))
	r.must(r.record(prompt, step).Run(t.Context()))
	want := r.read(last(prompt.Out))
	size := float64(max(slices.Max(want), -slices.Min(want)))
	for i, got := range r.read(step.Out) {
		if !(math.Abs(float64(got-want[i])) < float64(slack)*size) {
			t.Fatalf("value %d: a step gives %v and the prompt %v", i, got, want[i])
		}
	}
}
