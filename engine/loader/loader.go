// Package loader puts a file's settings and tensors on a device, for text models and vision towers alike.
package loader

import (
	"context"
	"fmt"
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
	"arclight/engine/weights"
)

// maxSize is far beyond any model's dimensions, and keeps products of three of them from overflowing.
const maxSize = 1 << 20

// Loader reads one file into an arena, whose first failure it shares: what it returns afterwards is
// harmless but meaningless.
type Loader struct {
	*compute.Arena
	File *weights.File
	// Prefix starts the keys of the settings.
	Prefix string
}

// New returns a loader with an empty arena.
func New(file *weights.File, prefix string, device compute.Device) *Loader {
	return &Loader{compute.NewArena(device), file, prefix}
}

// Require fails with the reason why the file cannot be run, unless ok.
func (l *Loader) Require(ok bool, reason string, args ...any) {
	if !ok {
		l.Fail(fmt.Errorf("cannot run %s: %s; choose another file", l.File.Path, fmt.Sprintf(reason, args...)))
	}
}

// Size reads a required positive setting. Of one given for each layer, it takes the largest.
func (l *Loader) Size(key string) int {
	n, ok := l.File.Meta.Int(l.Prefix + key)
	if each, _ := l.File.Meta.Ints(l.Prefix + key); !ok && len(each) > 0 {
		n, ok = slices.Max(each), true
	}
	l.Require(ok, "it lacks the setting %s", l.Prefix+key)
	l.Require(0 < n && n <= maxSize, "its %s is %d", l.Prefix+key, n)
	return min(max(1, n), maxSize)
}

// SizeOr reads an optional positive setting.
func (l *Loader) SizeOr(key string, otherwise int) int {
	if _, ok := l.File.Meta[l.Prefix+key]; !ok {
		return otherwise
	}
	return l.Size(key)
}

// NumberOr reads an optional positive number.
func (l *Loader) NumberOr(key string, otherwise float64) float64 {
	x, ok := l.File.Meta.Float(l.Prefix + key)
	if !ok {
		return otherwise
	}
	l.Require(x > 0, "its %s is %g", l.Prefix+key, x)
	return x
}

// Mapped returns a matrix where it lies in the file.
func (l *Loader) Mapped(name string, cols, rows int) (m quant.Matrix) {
	if l.Err() == nil {
		var err error
		m, err = l.File.Matrix(name, cols, rows)
		l.Fail(err)
	}
	return m
}

// Values returns a tensor's n values.
func (l *Loader) Values(name string, n int) (values []float32) {
	if l.Err() == nil {
		var err error
		values, err = l.File.Floats(name, n)
		l.Fail(err)
	}
	return values
}

// Vector puts a tensor's n values on the device.
func (l *Loader) Vector(name string, n int) compute.Buffer { return l.Floats(l.Values(name, n)) }

func (l *Loader) bias(name string, n int) compute.Buffer {
	if !l.File.Has(name + ".bias") {
		return nil
	}
	return l.Vector(name+".bias", n)
}

// Norm loads name.weight and, if the file has it, name.bias.
func (l *Loader) Norm(name string, n int, epsilon float32) compute.Norm {
	return compute.Norm{Gain: l.Vector(name+".weight", n), Bias: l.bias(name, n), Epsilon: epsilon}
}

// Linear is a matrix with its bias, which may be nil.
type Linear struct {
	Weights compute.Matrix
	Bias    compute.Buffer
}

// Linear loads name.weight and, if the file has it, name.bias.
func (l *Loader) Linear(name string, in, out int) Linear {
	return Linear{l.Load(l.Mapped(name+".weight", in, out)), l.bias(name, out)}
}

// Into is the product that sets out.
func (l Linear) Into(out compute.Rows) compute.Product {
	return compute.Product{Weights: l.Weights, Bias: l.Bias, Out: out}
}

// Onto is the operation that adds the product of in to a residual.
func (l Linear) Onto(residual, in compute.Rows) compute.Project {
	product := l.Into(residual)
	product.Add = true
	return compute.Project{In: in, Products: []compute.Product{product}}
}

// Layers loads count layers, reporting the fraction done, until one fails or ctx ends.
func Layers[T any](ctx context.Context, l *Loader, count int, progress func(float64), load func(i int) T) []T {
	var layers []T
	for i := 0; i < count && l.Err() == nil; i++ {
		layers = append(layers, load(i))
		progress(float64(i+1) / float64(count))
		l.Fail(ctx.Err())
	}
	return layers
}
