package kernel

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

func reportRate(b *testing.B, multiplyAdds int) {
	b.ReportMetric(2*float64(multiplyAdds)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}

// BenchmarkMatVec runs on one core, from its cache and from RAM.
func BenchmarkMatVec(b *testing.B) {
	const cols, cachedRows = 2048, 32
	k, rng := Available()[0], rand.New(rand.NewPCG(1, 1))
	for _, t := range quant.Types {
		cached := computetest.RandomMatrix(rng, t, cachedRows, cols)
		copies := 256 << 20 / len(cached.Data)
		large := quant.Matrix{Type: t, Rows: copies * cachedRows, Cols: cols, Data: bytes.Repeat(cached.Data, copies)}
		for _, c := range []struct {
			name    string
			w       quant.Matrix
			columns int
		}{{"cache", cached, 1}, {"cache", cached, 4}, {"RAM", large, 1}} {
			b.Run(fmt.Sprintf("%v/%s/%d", t, c.name, c.columns), func(b *testing.B) {
				out, x, spans := make([]float32, c.columns*c.w.Rows), make([]float32, c.columns*cols), make([]Span, c.columns*cols/SpanValues)
				b.SetBytes(int64(len(c.w.Data)))
				for b.Loop() {
					if t.Quantised() {
						k.MatVecSpans(out, c.w.Rows, c.w, spans, c.columns)
					} else {
						k.MatVecFloats(out, c.w.Rows, c.w, x, c.columns)
					}
				}
				reportRate(b, c.columns*c.w.Rows*cols)
			})
		}
	}
}

func BenchmarkTile(b *testing.B) {
	const rows = 96
	k, c := Available()[0], make([]float32, rows*PanelRows)
	floats, words, halves := make([]float32, rows*PanelDepth), make([]int16, rows*PanelDepth), make([]uint16, PanelRows*PanelDepth)
	for name, tile := range map[string]func(){
		"floats": func() { k.TileFloats(c, PanelRows, floats, PanelDepth, floats, PanelRows, rows, PanelDepth, true) },
		"halves": func() { k.TileHalves(c, PanelRows, floats, PanelDepth, halves, PanelRows, rows, PanelDepth, true) },
		"words":  func() { k.TileWords(c, PanelRows, words, floats, words, floats, rows, PanelDepth, true) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				tile()
			}
			reportRate(b, rows*PanelRows*PanelDepth)
		})
	}
}
