package cpu

import (
	"runtime"
	"sync/atomic"
	"time"

	"arclight/engine/compute"
	"arclight/engine/cpu/kernel"
	"arclight/engine/quant"
)

const (
	// tiledRows is the most rows that an expert takes at once.
	tiledRows = 258
	// readingCost is what it costs to read and unpack an expert, where each of its rows costs 1.
	readingCost = 4
	// downRows of every output row stay in the second-level cache.
	downRows = 2 * tileTaskRows
	// warmBytes is how far a window product looks ahead, and so what it must wait for unless that is asked for earlier.
	warmBytes = 2048
	// diskDelay is longer than any read of memory takes, and shorter than any of a disk.
	diskDelay = 40 * time.Microsecond
	// waryRuns is for how many layers all experts are tried, once one has been on disk.
	waryRuns = 256
)

// experts runs a layer in three jobs: it groups the choices by expert, makes their hidden rows, and adds their
// outputs. In the last, each task owns some values of every output row, so sums keep one order.
type experts struct {
	compute.Experts
	in, out rows
	choices []int32
	weights []float32
	places  []uint64

	// sorted lists the choices that are computed, by their index in choices. hidden has a row for each.
	sorted []int32
	hidden rows
	active []activeExpert
	// ends is where each expert's part of sorted ends.
	ends []int32
	// rounded has room for the active experts' hidden rows as operands.
	rounded []float32
	// runs counts the runs, so that a worker can tell whether it has already rounded an expert's inputs.
	runs int
}

// expertInput is the operand of the rows from sorted[first] on, in one run of a layer.
type expertInput struct {
	layer      *experts
	run, first int
}

// activeExpert is an expert with its part of the sorted choices, and where its part of rounded begins.
type activeExpert struct {
	index, from, to, rounded int32
	// made counts its hidden values in each row, atomically.
	made int32
}

// position is where the expert's work begins, if the work on all experts is laid end to end.
func (a *activeExpert) position(rank int) int { return rank*readingCost + int(a.from) }

func (p *program) experts(op compute.Experts) {
	e := &experts{
		Experts: op, in: resolve(op.In), out: resolve(op.Out), places: contents[uint64](op.Places),
		choices: view[int32](resolve(op.Choices).values), weights: resolve(op.Weights).values,
	}
	e.sorted, e.ends = view[int32](p.shared(len(e.choices))), view[int32](p.shared(len(op.Host)))
	e.active, e.hidden = view[activeExpert](p.shared(5*len(op.Host))), p.sharedRows(len(e.choices), op.Shape.Inner)
	kernels, threads := p.device.pool.kernels, p.device.threads
	// Windows take the most room for a row, and no expert has more of their rows than a window has.
	inWindows, inTiles := min(len(e.choices), compute.MaxWindow*len(op.Host)), 0
	if e.in.count > compute.MaxWindow {
		inTiles = ceilDiv(len(e.choices), compute.MaxWindow+1)
	}
	e.rounded = p.shared(inWindows*e.roundedSize(kernels, 1) + inTiles*e.roundedSize(kernels, compute.MaxWindow+1) + len(op.Host)*wholeLines(1))
	p.add(1, func(w *worker, _ int) {
		e.group(w)
		e.pageIn(&p.device.wary)
	})

	// Cores differ in speed, by their kind or by what shares them, so each has several tasks.
	ups := threads * min(16, 4+e.in.count/compute.MaxWindow)
	p.add(ups, func(w *worker, task int) { e.up(w, task, ups) })
	panels, downs := ceilDiv(op.Shape.Width, kernel.PanelRows), 3*threads
	if e.in.count > compute.MaxWindow {
		// Each task reads all the hidden rows, so there are few.
		downs = roundUp(ceilDiv(op.Shape.Width, downRows), threads)
	}
	p.add(downs, func(w *worker, task int) {
		if from, to := share(panels, downs, task); from < to {
			e.down(w, from*kernel.PanelRows, min(op.Shape.Width, to*kernel.PanelRows))
		}
	})
}

func (e *experts) roundedSize(k *kernel.Set, rows int) int {
	_, total := (&operand{count: rows, width: e.Shape.Inner}).sizes(k, e.Shape.Down)
	return total
}

func (e *experts) hiddenOf(w *worker, a *activeExpert) operand {
	x := operand{count: int(a.to - a.from), width: e.Shape.Inner}
	x.arrange(w.Set, func(n int) []float32 { return e.rounded[a.rounded:][:n] }, e.Shape.Down)
	return x
}

// group is a counting sort.
func (e *experts) group(w *worker) {
	e.runs++
	present := func(expert int32) bool { return e.places == nil || e.places[expert] != 0 }
	clear(e.ends)
	for _, expert := range e.choices {
		if present(expert) {
			e.ends[expert]++
		}
	}
	e.active = e.active[:0]
	var at, rounded int32
	for expert, count := range e.ends {
		if count > 0 {
			e.active = append(e.active, activeExpert{int32(expert), at, at + count, rounded, 0})
			rounded += int32(e.roundedSize(w.Set, int(count)))
			e.ends[expert], at = at, at+count
		}
	}
	for i, expert := range e.choices {
		if present(expert) {
			e.sorted[e.ends[expert]] = int32(i)
			e.ends[expert]++
		}
	}
}

// pageIn has experts that are on disk read in large pieces. Asking for that costs about as much as computing
// an expert that is in memory, so it begins only once a byte of one has been slow to come. Even trying them all
// takes a while, so one stands for the rest unless the device is wary.
func (e *experts) pageIn(wary *int) {
	onDisk := false
	*wary = max(0, *wary-1)
	for rank, a := range e.active {
		expert := &e.Host[a.index]
		if !onDisk && (*wary > 0 || rank == 0) {
			began := time.Now()
			runtime.KeepAlive(expert.Gate[len(expert.Gate)/2] + expert.Up[len(expert.Up)/2] + expert.Down[len(expert.Down)/2])
			if onDisk = time.Since(began) > diskDelay; onDisk {
				*wary = waryRuns
			}
		}
		if onDisk {
			readAhead(expert.Gate)
			readAhead(expert.Up)
			readAhead(expert.Down)
		}
	}
}

// batches is the number of equal parts in which an expert takes its rows.
func (a *activeExpert) batches() int { return ceilDiv(int(a.to-a.from), tiledRows) }

func (a *activeExpert) batch(i int) (from, to int) {
	from, to = share(int(a.to-a.from), a.batches(), i)
	return int(a.from) + from, int(a.from) + to
}

func (e *experts) rowOf(sorted int) int { return int(e.sorted[sorted]) / e.Choices.Width }

// up makes one of `parts` equal shares of the hidden values.
func (e *experts) up(w *worker, part, parts int) {
	if len(e.active) == 0 {
		return
	}
	s := e.Shape
	total := len(e.active)*readingCost + int(e.active[len(e.active)-1].to)
	first, end := share(total*s.Inner, parts, part)
	for rank := range e.active {
		a := &e.active[rank]
		cost, unit := readingCost+int(a.to-a.from), windowRows
		if a.to-a.from > compute.MaxWindow {
			unit = kernel.PanelRows
		}
		rowAt := func(work int) int {
			return min(s.Inner, max(0, work-a.position(rank)*s.Inner+cost*unit-1)/(cost*unit)*unit)
		}
		if from, to := rowAt(first), rowAt(end); from < to {
			e.upRows(w, a, from, to)
			if int(atomic.AddInt32(&a.made, int32(to-from))) == s.Inner {
				e.round(w, a)
			}
		}
	}
}

// round makes an operand of an expert's hidden rows.
func (e *experts) round(w *worker, a *activeExpert) {
	x := e.hiddenOf(w, a)
	for i := range x.count {
		x.set(w, i, e.hidden.row(int(a.from)+i))
	}
}

func (e *experts) upRows(w *worker, a *activeExpert, from, to int) {
	s, expert := e.Shape, &e.Host[a.index]
	gate := quant.Matrix{Type: s.Gate, Rows: s.Inner, Cols: s.Width, Data: expert.Gate}
	up := quant.Matrix{Type: s.Up, Rows: s.Inner, Cols: s.Width, Data: expert.Up}
	w.warm(gate.Slice(from, to))
	w.warm(up.Slice(from, to))
	for batch := range a.batches() {
		first, end := a.batch(batch)
		x := operand{count: end - first, width: s.Width}
		x.arrange(w.Set, w.hold, s.Gate, s.Up)
		if input := (expertInput{e, e.runs, first}); w.input != input {
			w.input = input
			for i := range x.count {
				x.set(w, i, e.in.row(e.rowOf(first+i)))
			}
		}
		for r, step := from, x.rowsAtOnce(to-from); r < to; r += step {
			w.multiplyGated(e.hidden.slice(first, end), gate, up, &x, patch{from: r, to: min(to, r+step), count: x.count})
		}
	}
}

func (w *worker) warm(m quant.Matrix) { w.Prefetch(m.Data[:min(len(m.Data), warmBytes)]) }

// rowsAtOnce is how many of the weights' rows make a patch. A window streams them all.
func (x *operand) rowsAtOnce(rows int) int {
	if x.isWindow() {
		return rows
	}
	return tileTaskRows
}

func (e *experts) downOf(a activeExpert) quant.Matrix {
	return quant.Matrix{Type: e.Shape.Down, Rows: e.Shape.Width, Cols: e.Shape.Inner, Data: e.Host[a.index].Down}
}

// down adds every expert's outputs [from, to).
func (e *experts) down(w *worker, from, to int) {
	for i := 0; e.Replace && i < e.out.count; i++ {
		clear(e.out.row(i)[from:to])
	}
	for rank, a := range e.active {
		down, x, gap := e.downOf(a), e.hiddenOf(w, &a), 0
		if rank+1 < len(e.active) {
			next := e.downOf(e.active[rank+1]).Slice(from, to)
			w.warm(next)
			gap = address(next.Data) - address(down.Data) - to*down.RowBytes()
		}
		for batch := range a.batches() {
			first, end := a.batch(batch)
			t := patch{from: from, to: to, first: first - int(a.from), count: end - first, gap: gap}
			results := w.scratch(t.count * t.stride())
			w.multiply(results, down, &x, t)
			for i := range t.count {
				w.AddScaled(e.out.row(e.rowOf(first + i))[from:to], results[i*t.stride():], e.weights[e.sorted[first+i]])
			}
		}
	}
}
