package experts

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"
	"unsafe"

	"arclight/engine/compute"
	"arclight/engine/cpu"
	"arclight/engine/quant"
)

const (
	testWidth, testChosen, testExperts = 8, 10, 512
	testSlot                           = 1 << 20
)

// ledger is a card that computes nothing. It keeps account of memory, and of which expert lies at which address.
type ledger struct {
	*cpu.Device
	limit, held int
	next        uint64
	contents    map[uint64]*byte
	// ahead is on its way, and ends with the latest fetch's moves.
	ahead  []compute.Move
	latest int
}

type ledgerBuffer struct {
	compute.Buffer
	card    *ledger
	address uint64
	bytes   int
}

func (l *ledger) Alloc(bytes int) (compute.Buffer, error) {
	if l.held+bytes > l.limit {
		return nil, compute.ErrNoMemory
	}
	// Slots are never read, and need no memory behind them.
	buffer, err := l.Device.Alloc(min(bytes, testSlot))
	l.held, l.next = l.held+bytes, l.next+1<<32
	return &ledgerBuffer{buffer, l, l.next, bytes}, err
}

func (b *ledgerBuffer) Free() {
	b.card.held -= b.bytes
	for offset := 0; offset < b.bytes; offset += testSlot {
		delete(b.card.contents, b.address+uint64(offset))
	}
}

// idle is a program that does nothing.
type idle struct{}

func (idle) Run(context.Context) error { return nil }
func (idle) Free()                     {}

func (*ledger) Record([]compute.Op) (compute.Program, error) { return idle{}, nil }

func (*ledger) RecordParts([][]compute.Op) (compute.Programs, error) {
	return nil, errors.ErrUnsupported
}

func (l *ledger) Memory() compute.Memory            { return compute.Memory{Limit: l.limit, Held: l.held} }
func (*ledger) Traffic() compute.Traffic            { return compute.Traffic{} }
func (*ledger) AllocHost(bytes int) ([]byte, error) { return make([]byte, bytes), nil }
func (*ledger) SlotBytes(compute.ExpertShape) int   { return testSlot }
func (*ledger) Address(b compute.Buffer) uint64     { return b.(*ledgerBuffer).address }

// FetchAhead spoils the slots at once, and fills them as late as it may.
func (l *ledger) FetchAhead(_ compute.ExpertShape, moves []compute.Move) {
	for _, move := range moves {
		delete(l.contents, move.To)
	}
	l.ahead, l.latest = append(l.ahead, moves...), len(moves)
}

func (l *ledger) Fetch(_ compute.ExpertShape, moves []compute.Move) error {
	for _, move := range moves {
		l.contents[move.To] = &move.Expert.Gate[0]
	}
	return nil
}

func (l *ledger) AwaitAhead() error {
	l.latest = 0
	return l.AwaitEarlier()
}

func (l *ledger) AwaitEarlier() error {
	moves := l.ahead[:len(l.ahead)-l.latest]
	l.ahead = l.ahead[len(moves):]
	return l.Fetch(compute.ExpertShape{}, moves)
}

// rig serves calls with routing like the real model's: neighbouring tokens share experts, and some experts are popular.
type rig struct {
	*Cache
	t       *testing.T
	card    *ledger
	rng     *rand.Rand
	history [][][]int32
	ranks   []float64
	// call is the one being served, and its choices.
	call    *Call
	choices []int32
	onCard  int
}

func newRig(t *testing.T, layers, limit int) *rig {
	r := &rig{t: t, card: &ledger{Device: cpu.New(1), limit: limit, contents: map[uint64]*byte{}}, rng: rand.New(rand.NewPCG(4, 4)), history: make([][][]int32, layers)}
	r.Cache = New(r.card, cpu.New(1))
	t.Cleanup(r.Close)
	described := make([]Layer, layers)
	for i := range described {
		described[i] = Layer{Shape: compute.ExpertShape{Gate: quant.F32, Up: quant.F32, Down: quant.F32, Width: testWidth, Inner: 1}, Chosen: testChosen, Evict: func([]byte) {}}
		for range testExperts {
			described[i].Host = append(described[i].Host, compute.Expert{Gate: make([]byte, 4*testWidth), Up: make([]byte, 4*testWidth), Down: make([]byte, 4*testWidth)})
		}
	}
	total := 0.0
	for k := range testExperts {
		total += math.Pow(float64(k+20), -1.2)
		r.ranks = append(r.ranks, total)
	}
	r.check(r.Attach(described))
	r.check(r.Calibrate(t.Context()))
	r.setSpeeds(1, 1)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// setSpeeds fixes the times of the link and the CPU, and leaves the link ample time between calls.
func (r *rig) setSpeeds(link, onCPU float64) {
	r.costs.card = 0
	r.costs.staged.total, r.costs.staged.host, r.costs.cpu[r.classes[0]], r.backfill.idle = link, 0, onCPU, 1000*time.Hour
}

func (r *rig) route(layer int) (chosen []int32) {
	past := r.history[layer]
	add := func(e int32) {
		if !slices.Contains(chosen, e) {
			chosen = append(chosen, e)
		}
	}
	for i := 0; i < testChosen && len(past) > 0; i++ {
		if r.rng.Float64() < 0.35 {
			add(past[len(past)-1][i])
		}
	}
	for len(chosen) < testChosen {
		if len(past) > 0 && r.rng.Float64() < 0.4 {
			add(past[len(past)-1-r.rng.IntN(min(16, len(past)))][r.rng.IntN(testChosen)])
		} else {
			add(int32(sort.SearchFloat64s(r.ranks, r.rng.Float64()*r.ranks[testExperts-1]) * 37 % testExperts))
		}
	}
	r.history[layer] = append(past, chosen)
	return chosen
}

// Run stands in for the card's program: every chosen expert that has a place must lie there.
func (r *rig) Run(context.Context) error {
	l, table := r.layers[r.call.Layer], make([]uint64, testExperts)
	r.check(l.table.Read(0, compute.Bytes(table)))
	for _, e := range r.choices {
		if table[e] != 0 {
			r.onCard++
			if r.card.contents[table[e]] != &l.Host[e].Gate[0] {
				r.t.Fatalf("expert %d of layer %d is not in its slot", e, r.call.Layer)
			}
		}
	}
	return nil
}

func (*rig) Free() {}

// step serves every layer, and checks that each choice is computed exactly once.
func (r *rig) step(rows int) {
	arena := compute.NewArena(r.card.Device)
	memory, extra := arena.Rows(rows, testWidth+2*testChosen), arena.Rows(rows, testWidth)
	r.check(r.Begin(rows))
	for i := range r.layers {
		call := NewCall(i, memory, rows, testWidth, testChosen)
		call.Extra, r.call, r.choices, r.onCard = extra, &call, nil, 0
		for range rows {
			r.choices = append(r.choices, r.route(i)...)
		}
		r.check(call.Choices.Write(unsafe.Slice((*float32)(unsafe.Pointer(&r.choices[0])), len(r.choices))))
		if report := r.Report(&call); report.Buffer != nil {
			r.check(report.Buffer.CopyFrom(0, memory.Buffer, 0, 4*report.Width))
		}
		var next *Call
		if i+1 < len(r.layers) {
			next = &Call{Layer: i + 1, In: call.In}
		}
		b, err := r.helper.bench(r.layers[i], rows)
		r.check(err)
		chosen := inPlace[uint64](b.places, testExperts)
		clear(chosen)
		link, onCPU := r.costs.staged.total, r.costs.cpu[r.classes[0]]
		r.check(r.Serve(r.t.Context(), &call, next, r))
		r.setSpeeds(link, onCPU)
		computed := r.onCard
		for _, e := range r.choices {
			computed += int(chosen[e])
		}
		if computed != len(r.choices) {
			r.t.Fatalf("%d of %d choices were computed", computed, len(r.choices))
		}
	}
}

func (r *rig) hitRate(steps, rows int) float64 {
	hitsBefore, usesBefore := r.Counts()
	for range steps {
		r.step(rows)
		r.Keep(rows)
	}
	hits, uses := r.Counts()
	return float64(hits-hitsBefore) / float64(uses-usesBefore)
}

// leastRecentlyUsed is the hit rate of that policy on a layer's tokens, after the first few.
func leastRecentlyUsed(tokens [][]int32, skipped, slots int) float64 {
	var cached []int32
	hits := 0
	for i, e := range slices.Concat(tokens...) {
		if at := slices.Index(cached, e); at >= 0 {
			if cached = slices.Delete(cached, at, at+1); i >= skipped*testChosen {
				hits++
			}
		}
		cached = append(cached[max(0, len(cached)-slots+1):], e)
	}
	return float64(hits) / float64((len(tokens)-skipped)*testChosen)
}

func TestTheCacheDoesAsWellAsLRUWhoeverTakesTheMisses(t *testing.T) {
	for _, link := range []float64{0.01, 1, 100} {
		r := newRig(t, 1, 1<<40)
		r.setSpeeds(link, 1)
		r.check(r.Resize(128))
		r.hitRate(200, 1)
		if got, want := r.hitRate(2000, 1), leastRecentlyUsed(r.history[0], 200, 128); got < want-0.01 {
			t.Errorf("with a link %v times as slow as the CPU, %.3f hits; LRU has %.3f", link, got, want)
		}
	}
}

func TestRejectedRowsAreForgotten(t *testing.T) {
	r := newRig(t, 1, 1<<40)
	r.step(4)
	r.Keep(1)
	for e, u := range r.layers[0].usage {
		if kept := slices.Contains(r.history[0][0], int32(e)); kept != (u.heat() > 1e-6) {
			t.Errorf("expert %d has the heat %g", e, u.heat())
		}
	}
	if _, uses := r.Counts(); uses != testChosen {
		t.Errorf("%d uses were counted", uses)
	}
}

func TestTheRankingWarmsANewCache(t *testing.T) {
	used, cold, warm := newRig(t, 4, 1<<40), newRig(t, 4, 1<<40), newRig(t, 4, 1<<40)
	used.hitRate(300, 1)
	warm.SetRanking(used.Ranking())
	cold.check(cold.Resize(512))
	warm.check(warm.Resize(512))
	if c, w := cold.hitRate(3, 1), warm.hitRate(3, 1); w < c+0.15 {
		t.Errorf("the first tokens hit %.2f with the ranking and %.2f without", w, c)
	}
}

func TestTheSplitFollowsTheSpeeds(t *testing.T) {
	r := newRig(t, 1, 1<<40)
	misses, rows := []int{0, 1, 2, 3, 4, 5, 6, 7}, []int{1, 1, 1, 1, 1, 1, 1, 1}
	for link, want := range map[float64]int{0.01: 8, 1: 4, 3: 2, 100: 0} {
		if r.setSpeeds(link, 1); r.costs.linkShare(r.layers[0], misses, rows, 1) != want {
			t.Errorf("a link %v times as slow as the CPU should take %d of 8", link, want)
		}
	}
}

func TestAnySizesAndStepsComputeEachChoiceOnce(t *testing.T) {
	r := newRig(t, 3, 1000*testSlot)
	for range 60 {
		switch r.setSpeeds(math.Exp(2*r.rng.NormFloat64()), 1); r.rng.IntN(6) {
		case 0:
			slots := []int{0, 1, 7, 300, 5000}[r.rng.IntN(5)]
			r.check(r.Resize(slots))
			if want := min(slots, 1000-Headroom/testSlot-1); r.Slots() != want {
				t.Fatalf("asked for %d slots and got %d, want %d", slots, r.Slots(), want)
			}
		case 1:
			r.step([]int{20, 100, AheadRows}[r.rng.IntN(3)])
			r.check(r.Refill())
		default:
			r.step(1 + r.rng.IntN(compute.MaxWindow))
		}
	}
}

func TestOtherMemoryIsBorrowedAndTakenBack(t *testing.T) {
	r := newRig(t, 2, 800*testSlot)
	r.check(r.Resize(1024))
	full := r.Slots()
	buffer, err := r.Alloc(500 * testSlot)
	r.check(err)
	r.step(4)
	lent := r.Slots()
	buffer.Free()
	r.check(r.Refill())
	r.step(4)
	if lent > 300 || r.Slots() != full {
		t.Errorf("%d slots fell to %d and came back to %d", full, lent, r.Slots())
	}
	if _, err := r.Alloc(801 * testSlot); err == nil {
		t.Error("more than the card holds was granted")
	}
}

func TestPinKeepsToItsBudget(t *testing.T) {
	r := newRig(t, 3, 1<<40)
	first := r.layers[0].Host[5]
	first.Down[3] = 42
	r.check(r.Pin(t.Context(), 2*testExperts*r.layers[0].Bytes(), func(float64) {}))
	if moved := r.layers[0].Host[5]; &moved.Down[0] == &first.Down[0] || moved.Down[3] != 42 || !r.layers[1].pinned || r.layers[2].pinned {
		t.Error("want the first two layers copied, and the third left mapped")
	}
}

// Fetching delays the card, so the CPU takes all that it can do while a slow card computes the hits.
func TestTheCPUWorksWhileTheCardDoes(t *testing.T) {
	r := newRig(t, 1, 1<<30)
	rows, misses := make([]int, testExperts), []int{0, 1, 2, 3, 4, 5}
	for e := range 20 {
		rows[e] = 1
	}
	for card, want := range map[float64]int{0: 3, 0.1: 2, 0.3: 0} {
		if r.costs.card = card; r.costs.linkShare(r.layers[0], misses, rows, 1) != want {
			t.Errorf("with a card that takes %v an expert, the link takes %d", card, r.costs.linkShare(r.layers[0], misses, rows, 1))
		}
	}
}
