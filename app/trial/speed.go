package trial

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"arclight/engine/compute"
	"arclight/engine/compute/computetest"
	"arclight/engine/quant"
)

// Speeds are a device's, on random Q4_K weights.
type Speeds struct {
	// Decode is the GB of weights that one token's product reads in a second.
	Decode float64 `json:"decode_gb_s"`
	// Prompt is the TFLOP/s of a product of 512 tokens.
	Prompt float64 `json:"prompt_tflop_s"`
	// Copy is the GB a second that go from ordinary memory to a card.
	Copy float64 `json:"copy_gb_s,omitempty"`
}

const (
	columns = 4096
	// decodeRows make 151 MB, which is more than a card's cache. A server's processor may hold that, so it gets four times as many.
	decodeRows, promptRows, promptTokens = 65536, 4096, 512
	copyBytes                            = 32 << 20
	timeEach                             = 200 * time.Millisecond
)

// Measure takes about a second. What it allocates stays until the device is closed.
func Measure(ctx context.Context, device compute.Device) (*Speeds, error) {
	_, isCard := device.(compute.Card)
	rows := decodeRows
	if !isCard {
		rows *= 4
	}
	decodes, err := productRate(ctx, device, rows, 1)
	if err != nil {
		return nil, err
	}
	prompts, err := productRate(ctx, device, promptRows, promptTokens)
	if err != nil {
		return nil, err
	}
	var copies float64
	if isCard {
		buffer, err := device.Alloc(copyBytes)
		if err != nil {
			return nil, err
		}
		data := bytes.Repeat([]byte{1}, copyBytes)
		if copies, err = rate(device, func() error { return buffer.Write(0, data) }); err != nil {
			return nil, err
		}
	}
	return &Speeds{
		Decode: rounded(decodes * float64(rows*quant.Q4K.Bytes(columns)) / 1e9),
		Prompt: rounded(prompts * 2 * promptRows * promptTokens * columns / 1e12),
		Copy:   rounded(copies * copyBytes / 1e9),
	}, nil
}

// rounded keeps four digits, however slow the device.
func rounded(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 4, 64), 64)
	return x
}

func productRate(ctx context.Context, device compute.Device, rows, tokens int) (float64, error) {
	m := computetest.RandomMatrix(rand.New(rand.NewPCG(1, 1)), quant.Q4K, 64, columns)
	m.Rows, m.Data = rows, bytes.Repeat(m.Data, rows/m.Rows)
	weights, err := device.Load(m)
	if err != nil {
		return 0, err
	}
	buffer, err := device.Alloc(4 * tokens * (columns + rows))
	if err != nil {
		return 0, err
	}
	next := compute.Rows{Buffer: buffer}.Divide(tokens)
	op := compute.Project{In: next(columns), Products: []compute.Product{{Weights: weights, Out: next(rows)}}}
	program, err := device.Record([]compute.Op{op})
	if err := cmp.Or(err, op.In.Write(slices.Repeat([]float32{1, -0.5}, tokens*columns/2))); err != nil {
		return 0, err
	}
	return rate(device, func() error { return program.Run(ctx) })
}

// rate is how often work can be done in a second, at best.
func rate(device compute.Device, work func() error) (best float64, err error) {
	for runs, start := 0, time.Now(); runs < 2 || time.Since(start) < timeEach; runs++ {
		began := time.Now()
		if err := cmp.Or(work(), device.Wait()); err != nil {
			return 0, err
		}
		best = max(best, 1/max(time.Since(began), time.Microsecond).Seconds())
	}
	return best, nil
}
