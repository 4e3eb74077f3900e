package computetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"arclight/engine/compute"
)

// tiedLogits draws rows of few distinct values, with some of minus infinity, and every third row far from zero.
func (f fixture) tiedLogits(count, width int) []float32 {
	logits := f.normal(count*width, 0, 2)
	for i := range logits {
		switch row := i / width; {
		case i%width > compute.MaxChosen && f.rng.IntN(9) == 0:
			logits[i] = float32(math.Inf(-1))
		case row%3 == 1:
			logits[i] = float32(f.rng.IntN(7)) / 2
		case row%3 == 2:
			logits[i] -= 300
		}
	}
	return logits
}

func softmaxTotal(logits []float32, peak float32) (total float64) {
	for _, logit := range logits {
		total += math.Exp(float64(logit) - float64(peak))
	}
	return total
}

func (f fixture) checkRoute(logits []float32, experts, chosen int) {
	count := len(logits) / experts
	op := compute.Route{Logits: f.rowsOf(logits, experts)}
	op.Choices, op.Weights = f.rows(count, chosen), f.rows(count, chosen)
	f.execute(op)
	choices := f.read(op.Choices)
	var weights []float64
	for i, row := range slices.Collect(slices.Chunk(logits, experts)) {
		order := cellRange(0, experts)
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(row[b], row[a]) })
		peak := slices.Max(row) // NaN if any is
		var got []int
		var best []float32
		for j, bits := range choices[i*chosen:][:chosen] {
			got, best = append(got, int(math.Float32bits(bits))), append(best, row[order[j]])
		}
		valid := slices.Max(got) < experts && len(slices.Compact(slices.Sorted(slices.Values(got)))) == chosen
		if !valid || !math.IsNaN(float64(peak)) && !slices.Equal(got, order[:chosen]) {
			f.Fatalf("row %d chose %v, want %v", i, got, order[:chosen])
		}
		for _, logit := range best {
			weights = append(weights, math.Exp(float64(logit-peak))/softmaxTotal(best, peak))
		}
	}
	f.expect(op.Weights, within(1e-5, weights))
}

func testRoute(f fixture) {
	for _, s := range [][2]int{{512, 10}, {compute.MaxExperts, compute.MaxChosen}, {37, 3}, {4, 4}, {8, 1}} {
		f.run(fmt.Sprintf("%d of %d", s[1], s[0]), func(f fixture) {
			for _, count := range []int{1, 3, 8, 70} {
				f.checkRoute(f.tiedLogits(count, s[0]), s[0], s[1])
			}
			logits := f.tiedLogits(4, s[0])
			copy(logits, slices.Repeat([]float32{nan()}, s[0]+1))
			logits[len(logits)-1] = nan()
			f.checkRoute(logits, s[0], s[1])
		})
	}
}

func testLikeliest(f fixture) {
	for _, s := range [][2]int{{1, 248320}, {3, 248320}, {8, 1003}, {11, 5}} {
		count, width := s[0], s[1]
		f.run(fmt.Sprintf("%d rows of %d", count, width), func(f fixture) {
			logits, out := f.tiedLogits(count, width), f.rows(count, 2)
			logits[width-1] = 12
			f.execute(compute.Likeliest{Logits: f.rowsOf(logits, width), Out: out})
			var want []estimate
			for row := range slices.Chunk(logits, width) {
				peak := slices.Max(row)
				probability := 1 / softmaxTotal(row, peak)
				want = append(want, estimate{float64(slices.Index(row, peak)), 0}, estimate{probability, 2e-4 * probability})
			}
			f.expect(out, want)
		})
	}
}
