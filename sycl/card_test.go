package sycl

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
	"arclight/sycl/driver"
)

func TestCardOnSYCL(t *testing.T) { testCard(t, openSYCL) }

func testCard(t *testing.T, open func(testing.TB) *device) {
	for name, test := range map[string]func(*testing.T, rig){
		"Fetch":        testFetch,
		"LongFetch":    testLongFetch,
		"PinnedFetch":  testPinnedFetch,
		"Copies":       testCopiesKeepTheirOrder,
		"Report":       testReport,
		"EarlyFree":    testEarlyFree,
		"BadFetch":     testBadFetch,
		"LongWrite":    testLongWrite,
		"MemoryReturn": testMemoryReturn,
		"Full":         testFull,
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, open(t))) })
	}
}

// hostExperts returns distinct experts, of which the first lie end to end in the card's host memory.
func (r rig) hostExperts(shape compute.ExpertShape, count, pinned int) []compute.Expert {
	it := expertItem(shape)
	memory, err := r.AllocHost(max(1, pinned*it.fileBytes()))
	r.must(err)
	memory = memory[:0]
	var rows [3]quant.Matrix
	for i, m := range it {
		rows[i] = computetest.RandomMatrix(r.rng, m.Type, m.Rows+count, m.Cols)
	}
	experts := make([]compute.Expert, count)
	for e := range experts {
		for i, part := range []*[]byte{&experts[e].Gate, &experts[e].Up, &experts[e].Down} {
			if *part = rows[i].Slice(e, e+it[i].Rows).Data; e < pinned {
				memory = append(memory, *part...)
				*part = memory[len(memory)-len(*part):]
			}
		}
	}
	return experts
}

// moves gives the experts slots, end to end in a new buffer.
func (r rig) moves(shape compute.ExpertShape, experts []compute.Expert) (moves []compute.Move) {
	slots, err := r.Alloc(len(experts) * r.SlotBytes(shape))
	r.must(err)
	r.Cleanup(slots.Free)
	for i, e := range experts {
		moves = append(moves, compute.Move{Expert: e, To: r.Address(slots) + uint64(i*r.SlotBytes(shape))})
	}
	return moves
}

func (r rig) peek(address driver.Address, bytes int) []byte {
	memory := make([]byte, bytes)
	r.must(r.staging.download(memory, address))
	return memory
}

// expectSlots compares each slot's rows, without their padding, with what Load makes of the expert's matrices.
func (r rig) expectSlots(shape compute.ExpertShape, moves []compute.Move) {
	r.Helper()
	up, down, slotBytes := slotLayout(shape)
	var slots [][]byte
	for len(slots) < len(moves) {
		joined := r.heap.neighbours(moves[len(slots):], slotBytes)
		slots = slices.AppendSeq(slots, slices.Chunk(r.peek(joined.address, joined.bytes), slotBytes))
	}
	for i, m := range expertItem(shape) {
		rows, stride := m.Rows, rowStride(m.Type, m.Cols)
		for _, move := range moves {
			m.Data = append(m.Data, parts(move.Expert)[i]...)
		}
		m.Rows *= len(moves)
		want := r.peek(r.load(m).(*matrix).parts[0].address, m.Rows*stride)
		for row := range m.Rows {
			got := slots[row/rows][[...]int{0, up, down}[i]+row%rows*stride:]
			if !bytes.Equal(got[:m.RowBytes()], want[row*stride:][:m.RowBytes()]) {
				r.Fatalf("matrix %d of expert %d of %v is not in its slot", i, row/rows, shape)
			}
		}
	}
}

func (r rig) fetchAhead(shape compute.ExpertShape, moves []compute.Move) error {
	r.FetchAhead(shape, moves[:len(moves)/2])
	r.FetchAhead(shape, moves[len(moves)/2:])
	return r.AwaitAhead()
}

func testFetch(t *testing.T, r rig) {
	whole := r.landing.area.bytes
	for _, shape := range []compute.ExpertShape{
		{Gate: quant.Q4K, Up: quant.Q6K, Down: quant.Q8_0, Width: 256, Inner: 96},
		{Gate: quant.Q8_0, Up: quant.Q5_0, Down: quant.F16, Width: 96, Inner: 101},
		{Gate: quant.F16, Up: quant.F32, Down: quant.BF16, Width: 37, Inner: 21},
	} {
		experts := r.hostExperts(shape, 9, 5)
		for _, area := range []int{whole, 3 * r.SlotBytes(shape), r.SlotBytes(shape) / 5} {
			for _, fetch := range []func(compute.ExpertShape, []compute.Move) error{r.Fetch, r.fetchAhead} {
				r.landing.area.bytes = area
				moves := slices.Concat(r.moves(shape, experts[:4]), r.moves(shape, experts[4:]))
				moves[1].To, moves[7].To = moves[7].To, moves[1].To
				r.must(fetch(shape, moves))
				r.expectSlots(shape, moves)
				if allocations := testing.AllocsPerRun(3, func() { r.must(fetch(shape, moves)) }); allocations > 0 && !racing() && !r.onDouble() {
					t.Errorf("a fetch allocates %v times", allocations)
				}
			}
		}
	}
}

// Pinned experts are read where they are, however they are aligned, in the launch that writes a table too.
func testPinnedFetch(t *testing.T, r rig) {
	shape := compute.ExpertShape{Gate: quant.IQ2S, Up: quant.IQ3S, Down: quant.Q2_0, Width: 256, Inner: 64}
	experts := r.hostExperts(shape, 8, 0)
	memory, err := r.AllocHost(len(experts) * (r.SlotBytes(shape) + 16))
	r.must(err)
	for e := range experts {
		memory = memory[2:]
		for _, part := range []*[]byte{&experts[e].Gate, &experts[e].Up, &experts[e].Down} {
			n := copy(memory, *part)
			*part, memory = memory[:n], memory[n:]
		}
	}
	moves, table := r.moves(shape, experts), r.rows(1, 3)
	r.must(r.Wait())
	before := r.Traffic().Launches
	r.must(errors.Join(table.Write([]float32{1, 2, 3}), r.Fetch(shape, moves)))
	if launches := r.Traffic().Launches - before; launches != 1 || !slices.Equal(r.read(table), []float32{1, 2, 3}) {
		t.Errorf("%d launches wrote %v", launches, r.read(table))
	}
	r.expectSlots(shape, moves)
}

// Small copies wait for each other, and must still act as if each were done in turn.
func testCopiesKeepTheirOrder(t *testing.T, r rig) {
	const words = 3000
	var buffers [3]compute.Rows
	var want [3][]float32
	for i := range buffers {
		buffers[i] = r.rows(1, words)
		want[i] = r.read(buffers[i])
	}
	r.driver.lists = r.driver.lists[: 0 : 2*mostMoves] // so that it fills up
	for step := range 600 {
		to, count := r.rng.IntN(3), 1+r.rng.IntN(1+r.rng.IntN(words/2))
		at, from, fromAt := r.rng.IntN(words-count), (to+1+r.rng.IntN(2))%3, r.rng.IntN(words-count)
		switch kind := r.rng.IntN(100); {
		case kind == 0:
			clear(want[to])
			r.must(buffers[to].Buffer.Clear())
		case kind < 40:
			copy(want[to][at:at+count], want[from][fromAt:])
			r.must(buffers[to].Buffer.CopyFrom(4*at, buffers[from].Buffer, 4*fromAt, 4*count))
		case kind < 97:
			for i := range count {
				want[to][at+i] = r.rng.Float32()
			}
			r.must(buffers[to].Buffer.Write(4*at, compute.Bytes(want[to][at:at+count])))
		default:
			if !slices.Equal(r.read(buffers[to]), want[to]) {
				t.Fatalf("a buffer is wrong after %d steps", step)
			}
		}
	}
}

// A routing reaches the host's memory in its own launch, and a copy brings rows from there.
func testReport(t *testing.T, r rig) {
	const rows, width, experts, chosen = 3, 2600, 40, 4
	memory, err := r.AllocHost(4 * rows * (width + 2*chosen))
	r.must(err)
	route := compute.Route{
		Logits: r.rows(rows, experts), Routing: compute.Routing{Choices: r.rows(rows, chosen), Weights: r.rows(rows, chosen)},
		In: r.rows(rows, width), Report: compute.Rows{Buffer: r.View(memory), Count: 1, Width: len(memory) / 4},
	}
	back := r.rows(1, len(memory)/4)
	r.must(errors.Join(r.record(route, compute.Copy{From: route.Report, To: back}).Run(t.Context()), r.Wait()))
	want := compute.Bytes(slices.Concat(r.read(route.In), r.read(route.Choices), r.read(route.Weights)))
	if !bytes.Equal(memory, want) || !bytes.Equal(compute.Bytes(r.read(back)), want) {
		t.Error("the report is not the rows, their choices and their weights")
	}
}

// These lists go round the rings, and are longer than a batch.
func testLongFetch(t *testing.T, r rig) {
	for count, shape := range map[int]compute.ExpertShape{
		14:            {Gate: quant.Q8_0, Up: quant.Q8_0, Down: quant.Q8_0, Width: 2560, Inner: 320},
		mostMoves + 9: {Gate: quant.Q8_0, Up: quant.Q8_0, Down: quant.Q8_0, Width: 32, Inner: 32},
	} {
		experts := r.hostExperts(shape, count, 1)
		beside, inOrder := r.moves(shape, experts), r.moves(shape, experts)
		r.FetchAhead(shape, beside)
		r.must(errors.Join(r.Fetch(shape, inOrder), r.AwaitAhead()))
		r.expectSlots(shape, slices.Concat(beside, inOrder))
	}
}

func testBadFetch(t *testing.T, r rig) {
	shape := smallExperts
	moves := r.moves(shape, r.hostExperts(shape, 2, 0))
	short := slices.Clone(moves)
	short[1].Expert.Up = short[1].Expert.Up[1:]
	if r.Fetch(shape, short) == nil || r.fetchAhead(shape, short) == nil {
		t.Error("an expert that lacks a byte was fetched")
	}
	r.must(r.fetchAhead(shape, moves))
	r.expectSlots(shape, moves)
}

// Copies on their way to a buffer that is freed must not land in its successor.
func testEarlyFree(t *testing.T, r rig) {
	shape := smallExperts
	r.rows(1, 1) // keeps the chunk
	slot, err := r.Alloc(r.SlotBytes(shape))
	r.must(err)
	r.FetchAhead(shape, []compute.Move{{Expert: r.hostExperts(shape, 1, 1)[0], To: r.Address(slot)}})
	slot.Free()
	successor := r.rows(1, r.SlotBytes(shape)/4)
	want := r.read(successor)
	if r.must(r.AwaitAhead()); !slices.Equal(r.read(successor), want) {
		t.Error("a late copy changed another buffer")
	}
}

func testLongWrite(t *testing.T, r rig) {
	want := computetest.RandomMatrix(r.rng, quant.Q8_0, 1009, 32).Data
	want = slices.Repeat(want, 2*ringBytes/len(want)+99)
	b, got := r.filled(len(want), want[:len(want)/3]), make([]byte, len(want))
	source := slices.Clone(want)
	r.must(b.Write(0, source))
	clear(source)
	if r.must(b.Read(0, got)); !bytes.Equal(got, want) {
		t.Error("a write that goes round the ring twice does not arrive whole")
	}
}

// hungry returns an operation that needs that much scratch, or a little more.
func (r rig) hungry(bytes int) compute.Op {
	return r.project(r.rows(bytes/4096, 1024), r.norm(1024), quant.F16, 8)
}

// What a prompt takes goes back, whatever was made meanwhile for the reply.
func testMemoryReturn(t *testing.T, r rig) {
	large, medium, small := r.hungry(48<<20), r.hungry(6<<20), r.hungry(4096)
	before := r.Memory()
	prompt := compute.NewArena(r.device)
	prompt.Record([]compute.Op{large})
	prompt.Alloc(41 << 20)
	r.must(prompt.Err())
	if taken := r.Memory().Held - before.Held; taken < 89<<20 {
		t.Fatalf("only %d bytes are counted", taken)
	}
	programs := []compute.Program{r.record(medium), r.record(small)}
	r.rows(1, 1024)
	prompt.Free()
	if after := r.Memory(); after.Held-before.Held > 20<<20 || after.Limit != before.Limit {
		t.Errorf("memory went from %+v to %+v", before, after)
	}
	for _, p := range programs {
		r.must(p.Run(t.Context()))
	}
	r.must(r.Wait())
}

func testFull(t *testing.T, r rig) {
	op, weights := r.hungry(8<<20), r.weights(quant.Q8_0, 16384, 1024)
	r.heap.limit = r.heap.held + 32<<20
	filler, err := r.Alloc(32 << 20)
	r.must(err)
	_, allocErr := r.Alloc(8 << 20)
	_, loadErr := r.Load(weights)
	_, recordErr := r.Record([]compute.Op{op})
	for _, err := range []error{allocErr, loadErr, recordErr} {
		if m := r.Memory(); !errors.Is(err, compute.ErrNoMemory) || m.Held != m.Limit {
			t.Errorf("a full card gives %v, with %+v", err, m)
		}
	}
	filler.Free()
	r.load(weights)
	r.must(r.record(op).Run(t.Context()))
	r.must(r.Wait())
}
