package computetest

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"arclight/engine/compute"
)

// plane is a cache's keys or values on the device, beside what they should be.
type plane struct {
	fixture
	data, scales compute.Buffer
	cells, size  int
	exact        []float64
}

// uploadHalves rounds values in place, and returns a buffer that holds them as float16.
func (f fixture) uploadHalves(values []float64) compute.Buffer {
	halves := make([]uint16, len(values))
	for i, v := range values {
		half := float16.Fromfloat32(float32(v))
		values[i], halves[i] = float64(half.Float32()), half.Bits()
	}
	buffer := f.alloc(2 * len(halves))
	f.must(buffer.Write(0, compute.Bytes(halves)))
	return buffer
}

func (f fixture) readHalves(buffer compute.Buffer, first, n int) []float32 {
	halves, values := make([]uint16, n), make([]float32, n)
	f.must(buffer.Read(2*first, compute.Bytes(halves)))
	for i, half := range halves {
		values[i] = float16.Frombits(half).Float32()
	}
	return values
}

// plane holds random values in its first cells, and NaN in the others.
func (f fixture) plane(s attentionShape, filled, cells int) plane {
	p := plane{fixture: f, cells: cells, size: s.size, exact: make([]float64, s.kvHeads*cells*s.size)}
	draw := func(perCell int, value func() float64) []float64 {
		values := slices.Repeat([]float64{math.NaN()}, s.kvHeads*cells*perCell)
		for i := range values {
			if i/perCell%cells < filled {
				values[i] = value()
			}
		}
		return values
	}
	if !s.bytes {
		p.exact = draw(s.size, f.rng.NormFloat64)
		p.data = f.uploadHalves(p.exact)
		return p
	}
	scales := draw(p.groups(), func() float64 { return (1 + f.rng.Float64()) / 127 })
	p.scales, p.data = f.uploadHalves(scales), f.alloc(len(p.exact))
	bytes := f.randomBytes(len(p.exact))
	for i := range bytes {
		bytes[i] = byte(max(-127, int8(bytes[i])))
		p.exact[i] = float64(int8(bytes[i])) * scales[p.group(i)]
	}
	f.must(p.data.Write(0, bytes))
	return p
}

func (p plane) groups() int { return (p.size + compute.ScaleGroup - 1) / compute.ScaleGroup }

// group is the index of value i's scale.
func (p plane) group(i int) int { return i/p.size*p.groups() + i%p.size/compute.ScaleGroup }

func (p plane) cell(kvHead, cell int) []float64 {
	return p.exact[(kvHead*p.cells+cell)*p.size:][:p.size]
}

// stored reads n values, of whole cells.
func (p plane) stored(first, n int) []float32 {
	if p.scales == nil {
		return p.readHalves(p.data, first, n)
	}
	bytes, values := make([]byte, n), make([]float32, n)
	p.must(p.data.Read(first, bytes))
	scales := p.readHalves(p.scales, p.group(first), p.group(n))
	for i, b := range bytes {
		values[i] = float32(int8(b)) * scales[p.group(i)]
	}
	return values
}

// adoptRounding checks that new cells are rounded to int8 as they should be, and from then on takes the
// device's values for exact. The attention itself then needs no more slack than with float16.
func (p plane) adoptRounding(start, count int) {
	for first := start * p.size; first < len(p.exact); first += p.cells * p.size {
		got := p.stored(first, count*p.size)
		for head := range slices.Chunk(p.exact[first:][:len(got)], p.size) {
			for group := range slices.Chunk(head, compute.ScaleGroup) {
				// Half a step, and 127 times the rounding of the scale.
				slack := 0.57 * max(slices.Max(group), -slices.Min(group)) / 127
				for i := range group {
					// A NaN spoils its whole group.
					if want := (estimate{group[i] + 0*slack, slack}); !want.admits(got[i]) {
						p.Fatalf("in the %d cells from %d, %v was stored as %v", count, start, want, got[i])
					}
					group[i] = float64(got[i])
				}
				got = got[len(group):]
			}
		}
	}
}

func (p plane) expectAll() {
	p.Helper()
	got := p.stored(0, len(p.exact))
	for i, want := range within(cacheSlack, p.exact) {
		if !want.admits(got[i]) {
			p.Fatalf("cache cell %d, value %d: got %v, want %v", i/p.size%p.cells, i%p.size, got[i], want.value)
		}
	}
}
