package cpu

import (
	"math"

	"arclight/engine/compute"
)

type norm struct {
	gain, bias []float32
	epsilon    float32
}

func resolveNorm(n compute.Norm) norm {
	return norm{contents[float32](n.Gain), contents[float32](n.Bias), n.Epsilon}
}

func inverseRoot(x float32) float32 { return float32(1 / math.Sqrt(float64(x))) }

// apply sets dst, which may be x.
func (n *norm) apply(w *worker, dst, x []float32) {
	if n.gain == nil {
		copy(dst, x)
		return
	}
	size := float32(len(x))
	if n.bias != nil {
		w.Affine(dst, x, 1, -w.Sum(x)/size)
		x = dst
	}
	w.Affine(dst, x, inverseRoot(w.Dot(x, x)/size+n.epsilon), 0)
	w.Mul(dst, dst, n.gain[:len(dst)])
	if n.bias != nil {
		w.Add(dst, dst, n.bias[:len(dst)])
	}
}

// part is the norm of one stream of that size.
func (n norm) part(stream, size int) *norm {
	n.gain = n.gain[stream*size:]
	return &n
}

func (n *norm) applyToStreams(w *worker, dst, x []float32, streams int) {
	size := len(x) / streams
	for s := range streams {
		n.part(s, size).apply(w, dst[s*size:][:size], x[s*size:][:size])
	}
}

func (p *program) normalize(op compute.Normalize) {
	in, out, n := resolve(op.In), resolve(op.Out), resolveNorm(op.Norm)
	p.eachRow(in.count, func(w *worker, i int) { n.applyToStreams(w, out.row(i), in.row(i), max(1, op.Streams)) })
}
