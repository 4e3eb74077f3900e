package kernel

import (
	"math"
	"slices"
	"sync"

	"github.com/x448/float16"

	"arclight/engine/quant"
)

var portable = Set{
	Name:        "Go",
	Add:         pairwise(func(_, a, b float32) float32 { return a + b }),
	Mul:         pairwise(func(_, a, b float32) float32 { return a * b }),
	MulAdd:      pairwise(func(old, a, b float32) float32 { return old + a*b }),
	AddPositive: pairwise(func(_, a, b float32) float32 { return a + max(0, b) }),
	SigmoidMul:  pairwise(func(_, gate, x float32) float32 { return Sigmoid(gate) * x }),
	SiLUMul:     pairwise(func(_, gate, x float32) float32 { return gate * Sigmoid(gate) * x }),
	GELU:        gelu,
	Affine:      affine,
	AddScaled:   addScaled,
	AddRows:     addRows,

	Sum:    sum,
	Dot:    dot,
	Max:    slices.Max[[]float32],
	ExpSum: expSum,

	ToHalves:      toHalves,
	BytesToHalves: bytesToHalves,
	ToWords:       toWords,
	ToRun:         toRun,
	ToSpan:        func(dst *Span, x []float32) { toRun(&dst.Run, x) },

	Decode:       quant.Type.Decode,
	AsWords:      func(quant.Type) bool { return false },
	Pack:         pack,
	MatVecFloats: matVecFloats,
	MatVecSpans:  matVecSpans,

	Transpose:  transpose,
	TileFloats: tile(func(b float32) float32 { return b }),
	TileHalves: tile(func(b uint16) float32 { return float16.Frombits(b).Float32() }),
	TileWords:  tileWords,
	TileRuns:   tileRuns,

	SumBySigns: sumBySigns,
	DeltaRule:  deltaRule,
	Pause:      func() {},
	Prefetch:   func([]byte) {},
}

// Exp is the exponential of one value.
func Exp(x float32) float32 { return float32(math.Exp(float64(x))) }

// Sigmoid is the logistic function of one value.
func Sigmoid(x float32) float32 { return 1 / (1 + Exp(-x)) }

func pairwise(f func(old, a, b float32) float32) func(dst, a, b []float32) {
	return func(dst, a, b []float32) {
		for i := range dst {
			dst[i] = f(dst[i], a[i], b[i])
		}
	}
}

func gelu(x []float32) {
	for i, v := range x {
		x[i] = v / 2 * (1 + float32(math.Tanh(math.Sqrt2/math.SqrtPi*float64(v+0.044715*v*v*v))))
	}
}

func affine(dst, x []float32, scale, shift float32) {
	for i := range dst {
		dst[i] = x[i]*scale + shift
	}
}

func addScaled(dst, x []float32, scale float32) {
	for i := range dst {
		dst[i] += x[i] * scale
	}
}

func addRows(dst []float32, dstStride int, x []float32, xStride, rows, width int) {
	for r := range rows {
		addScaled(dst[r*dstStride:][:width], x[r*xStride:], 1)
	}
}

func sum(x []float32) (total float32) {
	for _, v := range x {
		total += v
	}
	return total
}

func dot(a, b []float32) (total float32) {
	for i, v := range a {
		total += v * b[i]
	}
	return total
}

func expSum(x []float32, peak float32) float32 {
	for i, v := range x {
		x[i] = Exp(v - peak)
	}
	return sum(x)
}

func toHalves(dst []uint16, x []float32) {
	for i := range dst {
		dst[i] = float16.Fromfloat32(x[i]).Bits()
	}
}

func bytesToHalves(dst []uint16, x []int8, scales []uint16) {
	for i := range dst {
		dst[i] = float16.Fromfloat32(float32(x[i]) * float16.Frombits(scales[i/32]).Float32()).Bits()
	}
}

func toWords(dst []int16, x []float32) (f WordFactors) {
	// The floor covers runs whose squares vanish.
	length := max(float32(math.Sqrt(float64(dot(x, x)))), 2*slices.Max(x), -2*slices.Min(x)) + 1e-17
	for i := range x {
		dst[i] = int16(math.RoundToEven(float64(x[i/WordStep*WordStep+i/8%2*16+i/16%2*8+i%8] * (wordLength / length))))
		if i%WordStep >= 16 {
			f.Cross += int32(dst[i]) * int32(dst[i-16])
		}
	}
	f.Scale = length / wordLength
	return f
}

func toRun(dst *Run, x []float32) {
	*dst = Run{}
	for g := range len(x) / 32 {
		group := x[32*g:][:32]
		size := func(i int) float32 { return max(group[i], -group[i]) }
		four := func(i int) float32 { return (size(i) + size(i+8)) + (size(i+4) + size(i+12)) }
		peak := max(slices.Max(group), -slices.Min(group))
		for _, i := range [...]int{0, 2, 16, 18} {
			// Rounding may add half a step to each of the eight.
			peak = max(peak, (four(i)+four(i+1))*(127.0/(laneTotal-4)))
		}
		scale, factor := peak*(1.0/127), 127/max(peak, 1e-30)
		var sum float32
		for i, v := range group {
			dst.Values[32*g+i] = int8(math.RoundToEven(float64(v * factor)))
			sum += float32(dst.Values[32*g+i])
		}
		dst.Scales[g], dst.Sums[g] = scale, sum*scale
	}
}

// times multiplies by as many of the run's values as there are weights.
func (r *Run) times(weights []float32) (total float32) {
	for g := range len(weights) / 32 {
		var sum float32
		for i, weight := range weights[32*g:][:32] {
			sum += weight * float32(r.Values[32*g+i])
		}
		total += sum * r.Scales[g]
	}
	return total
}

// eachRun decodes w's rows from column first on, a span's length at a time.
func eachRun(w quant.Matrix, first int, use func(row, from int, weights *[SpanValues]float32, n int)) {
	weights := runs.Get().(*[SpanValues]float32)
	defer runs.Put(weights)
	for r := range w.Rows {
		for from := first; from < w.Cols; from += SpanValues {
			n := min(SpanValues, w.Cols-from)
			w.Type.Decode(weights[:n], w.Row(r)[w.Type.Bytes(from):])
			use(r, from, weights, n)
		}
	}
}

var runs = sync.Pool{New: func() any { return new([SpanValues]float32) }}

// pack leaves the rows as floats, untransposed.
func pack(p *Panel, w quant.Matrix, from, depth, _ int) {
	for r := range w.Rows {
		w.Type.Decode(p.Values[r*PanelDepth:][:depth], w.Row(r)[w.Type.Bytes(from):])
	}
}

func tileRuns(c []float32, cStride int, a []Run, b *Panel, _ quant.Type, depth int) {
	for i := range a {
		for r := range PanelRows {
			c[i*cStride+r] += a[i].times(b.Values[r*PanelDepth:][:depth])
		}
	}
}

func clearColumns(out []float32, outStride, rows, columns int) {
	for c := range columns {
		clear(out[c*outStride:][:rows])
	}
}

func matVecFloats(out []float32, outStride int, w quant.Matrix, x []float32, columns int) {
	clearColumns(out, outStride, w.Rows, columns)
	addFloatsFrom(0, out, outStride, w, x, columns)
}

func addFloatsFrom(first int, out []float32, outStride int, w quant.Matrix, x []float32, columns int) {
	eachRun(w, first, func(r, from int, weights *[SpanValues]float32, n int) {
		for c := range columns {
			out[c*outStride+r] += dot(weights[:n], x[c*w.Cols+from:])
		}
	})
}

func matVecSpans(out []float32, outStride int, w quant.Matrix, x []Span, columns int) {
	clearColumns(out, outStride, w.Rows, columns)
	eachRun(w, 0, func(r, from int, weights *[SpanValues]float32, n int) {
		for c := range columns {
			out[c*outStride+r] += x[from/SpanValues*columns+c].times(weights[:n])
		}
	})
}

func transpose(dst, src []float32, stride, depth int) {
	for r := range PanelRows {
		for k := range (depth + 3) &^ 3 {
			dst[k*PanelRows+r] = src[r*stride+k]
		}
	}
}

func store(c []float32, sums *[PanelRows]float32, add bool) {
	if !add {
		clear(c[:PanelRows])
	}
	for j, s := range sums {
		c[j] += s
	}
}

func tile[T any](value func(T) float32) func(c []float32, cStride int, a []float32, aStride int, b []T, bStride, rows, depth int, add bool) {
	return func(c []float32, cStride int, a []float32, aStride int, b []T, bStride, rows, depth int, add bool) {
		for r := range rows {
			var sums [PanelRows]float32
			for k, x := range a[r*aStride:][:depth] {
				for j, weight := range b[k*bStride:][:PanelRows] {
					sums[j] += x * value(weight)
				}
			}
			store(c[r*cStride:], &sums, add)
		}
	}
}

func tileWords(c []float32, cStride int, a []int16, aFactors []WordFactors, b []int16, bScales []float32, rows, depth int, add bool) {
	for r := range rows {
		var dots [PanelRows]int32
		for k := 0; k < depth; k += 2 {
			x, y := int32(a[r*PanelDepth+k]), int32(a[r*PanelDepth+k+1])
			pairs := (*[2 * PanelRows]int16)(b[k*PanelRows:])
			for j := range dots {
				dots[j] += x*int32(pairs[2*j]) + y*int32(pairs[2*j+1])
			}
		}
		var sums [PanelRows]float32
		for j, d := range dots {
			sums[j] = float32(d) * bScales[j] * aFactors[r].Scale
		}
		store(c[r*cStride:], &sums, add)
	}
}

func deltaRule(out, state, q, k, v []float32, decay, beta, kq float32) {
	for j := range v {
		var recalled, read float32
		for i := range k {
			recalled += state[i*len(v)+j] * k[i]
			read += state[i*len(v)+j] * q[i]
		}
		delta := beta * (v[j] - decay*recalled)
		out[j] = decay*read + kq*delta
		for i := range k {
			state[i*len(v)+j] = decay*state[i*len(v)+j] + k[i]*delta
		}
	}
}

func sumBySigns(sums []float32, signs, tables []byte) {
	for i, b := range signs {
		pair := tables[i/SignRows*32:]
		sums[i%SignRows] += float32(pair[b&15] + pair[16+b>>4])
	}
}
