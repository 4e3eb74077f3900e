package sycl

import (
	"fmt"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

func BenchmarkLinkOnSYCL(b *testing.B) { benchmarkLink(b, openSYCL(b)) }

// timed reports the time of a job that ends with a wait, and its rate.
func (r rig) timed(b *testing.B, name string, bytes int, job func() error) {
	b.Run(name, func(b *testing.B) {
		b.SetBytes(int64(bytes))
		for b.Loop() {
			if err := job(); err != nil {
				b.Fatal(err)
			}
			r.must(r.Wait())
		}
	})
}

func benchmarkLink(b *testing.B, d *device) {
	r := newRig(b, d)
	row, values := r.rows(4, 2560), make([]float32, 4*2560)
	r.timed(b, "Read", 0, func() error { return row.Read(values) })
	r.timed(b, "Write", 0, func() error { return row.Write(values) })
	r.timed(b, "Clear", 0, row.Buffer.Clear)

	const most = 400
	shape := compute.ExpertShape{Gate: quant.Q4K, Up: quant.Q4K, Down: quant.Q8_0, Width: 2560, Inner: 320}
	bytes := r.SlotBytes(shape)
	work := r.record(r.project(r.rows(4096, 4096), compute.Norm{}, quant.F16, 16*r.info.Cores, 16*r.info.Cores, 32*r.info.Cores))
	r.timed(b, "Compute", 0, func() error { return work.Run(b.Context()) })
	for name, pinned := range map[string]int{"pinned": most, "mapped": 0} {
		experts := r.hostExperts(shape, most, pinned)
		for e := range experts[pinned:] {
			experts[e] = cloneExpert(experts[e])
		}
		r.rng.Shuffle(most, func(i, j int) { experts[i], experts[j] = experts[j], experts[i] })
		moves, first := r.moves(shape, experts), 0
		for _, count := range []int{1, 3, 6, most} {
			r.timed(b, fmt.Sprintf("Fetch/%s/%d", name, count), count*bytes, func() error {
				first = (first + count) % (most - count + 1)
				return r.Fetch(shape, moves[first:first+count])
			})
		}
		r.timed(b, "Ahead/"+name, most*bytes, func() error { return r.fetchAhead(shape, moves) })
		r.timed(b, "AheadAndCompute/"+name, most*bytes, func() error {
			r.FetchAhead(shape, moves)
			r.must(work.Run(b.Context()))
			return r.AwaitAhead()
		})
	}
}

// cloneExpert gives an expert bytes of its own, which no cache holds for another.
func cloneExpert(e compute.Expert) compute.Expert {
	return compute.Expert{Gate: append([]byte{}, e.Gate...), Up: append([]byte{}, e.Up...), Down: append([]byte{}, e.Down...)}
}
