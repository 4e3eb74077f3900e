// Package compute is the contract between models and devices.
//
// A model describes a step as a list of coarse, fused operations. A device records the list once and
// replays it. Whatever changes from one replay to the next lives in the device's buffers.
package compute

import (
	"context"

	"arclight/engine/quant"
)

// MaxWindow is the most rows for which a product reads its weights only once.
// Decoding and verifying stay within it; prompts and pictures go beyond.
const MaxWindow = 8

// Limits on the operations' shapes, which every device meets and the model loader enforces.
const (
	MaxHeadSize      = 256
	MaxDeltaHeadSize = 128
	MaxConvTaps      = 4
)

// Device is a processor with its memory. Its work takes effect in the order of the calls.
// It and all that it returns serve one goroutine at a time, though not always the same one.
type Device interface {
	// Kind is "cpu", "sycl" or "cuda".
	Kind() string
	// Name is the hardware's name, for people.
	Name() string
	// Alloc returns a buffer of zeros.
	Alloc(bytes int) (Buffer, error)
	// Load makes weights ready for products. The device may use m.Data in place until the matrix is freed.
	Load(m quant.Matrix) (Matrix, error)
	// Record prepares ops for replay. Their buffers and matrices must outlive every run.
	Record(ops []Op) (Program, error)
	// Wait returns once all queued work is done.
	Wait() error
	// Close releases the device and everything still allocated on it.
	Close()
}

// Buffer is device memory. Offsets and sizes are in bytes.
type Buffer interface {
	// Write copies src in. The caller may reuse src at once.
	Write(offset int, src []byte) error
	// Read waits for queued work, then fills dst.
	Read(offset int, dst []byte) error
	// CopyFrom copies from another buffer of the same device.
	CopyFrom(offset int, src Buffer, srcOffset, bytes int) error
	// Clear sets every byte to zero.
	Clear() error
	Free()
}

// Open is a CPU's buffer, which the host may use in place between runs.
type Open interface {
	Memory() []byte
}

// Matrix is weights in the layout that their device prefers. They map Cols inputs to Rows outputs.
type Matrix interface {
	// Top is a view of the first rows, for products. It lasts as long as the matrix, and is not freed.
	Top(rows int) Matrix
	Free()
}

// Shortlister is a device that can find a product's largest results without reading most of the weights.
type Shortlister interface {
	// Shortlist returns a view of m for a Project of one row, with one plain product. That leaves the least float32
	// in place of the results that are unlikely to be among the largest. It may be wrong, so it serves only drafts.
	Shortlist(m Matrix) Matrix
}

// Program is a recorded list of operations: a whole step, or the segment of one between two
// decisions of the host.
type Program interface {
	// Run queues the operations and allocates nothing. It may return before they are done.
	// Once ctx ends, a long run stops early with ctx's error and leaves its outputs and state undefined.
	Run(ctx context.Context) error
	Free()
}

// Background is a CPU's program, whose workers can begin while the caller does something short, such as
// giving a card its work. The device must be left alone from Start to Finish.
type Background interface {
	Start(ctx context.Context)
	// Finish helps with what is left, and returns when the run is over.
	Finish()
}
