package quant

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

//go:embed testdata/blocks.json
var blocksJSON []byte

// recording is what tools/oracles/blocks.py got from the gguf package and llama.cpp.
type recording struct {
	Decoded map[string]struct{ Bytes, Floats []byte }
	Floats  []byte
	Encoded map[string][]byte
	Samples map[string]struct {
		Floats        []byte
		LlamaCppError map[string]float64
	}
}

func recorded(t *testing.T) (r recording) {
	t.Helper()
	if err := json.Unmarshal(blocksJSON, &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func floats(t *testing.T, data []byte) []float32 {
	t.Helper()
	values := make([]float32, len(data)/4)
	if _, err := binary.Decode(data, binary.LittleEndian, values); err != nil || len(values) == 0 {
		t.Fatalf("%d recorded values, error %v", len(values), err)
	}
	return values
}

// encode starts from dirty memory, which must not show through.
func encode(kind Type, values []float32) []byte {
	data := bytes.Repeat([]byte{0xff}, kind.Bytes(len(values)))
	kind.Encode(data, values)
	return data
}

func roundTrip(kind Type, values []float32) []float32 {
	decoded := make([]float32, len(values))
	kind.Decode(decoded, encode(kind, values))
	return decoded
}

func rmsDifference(a, b []float32) float64 {
	sum := 0.0
	for i := range a {
		sum += math.Pow(float64(a[i])-float64(b[i]), 2)
	}
	return math.Sqrt(sum / float64(len(a)))
}

func TestDecodeEqualsTheGGUFPackage(t *testing.T) {
	r := recorded(t)
	for _, kind := range Types {
		want := floats(t, r.Decoded[kind.String()].Floats)
		got := make([]float32, len(want))
		kind.Decode(got, r.Decoded[kind.String()].Bytes)
		if !slices.Equal(got, want) {
			t.Errorf("%s decodes differently, by an rms of %g", kind, rmsDifference(got, want))
		}
	}
}

func TestCodebooksHaveTheirSizes(t *testing.T) {
	sizes := map[Type]int{IQ4NL: 16, IQ4XS: 16, IQ2XXS: 256 * 8, IQ2XS: 512 * 8, IQ2S: 1024 * 8, IQ3XXS: 256 * 4, IQ3S: 512 * 4, IQ1M: 2048 * 8}
	for _, kind := range Types {
		if book := kind.Codebook(); len(book) != sizes[kind] || (book == nil) != (sizes[kind] == 0) {
			t.Errorf("%s has a codebook of %d values, want %d", kind, len(book), sizes[kind])
		}
	}
}

func TestEncodeEqualsTheGGUFPackage(t *testing.T) {
	r := recorded(t)
	for _, kind := range []Type{F32, F16, BF16, Q8_0} {
		if !bytes.Equal(encode(kind, floats(t, r.Floats)), r.Encoded[kind.String()]) {
			t.Errorf("%s encodes differently", kind)
		}
	}
}

func TestKTypesLoseNoMoreThanLlamaCpp(t *testing.T) {
	r := recorded(t)
	for _, name := range []string{"bell", "outliers", "offset"} {
		values := floats(t, r.Samples[name].Floats)
		for _, kind := range []Type{Q4K, Q5K, Q6K} {
			ratio := rmsDifference(roundTrip(kind, values), values) / r.Samples[name].LlamaCppError[kind.String()]
			t.Logf("%s on %s: %.3f of llama.cpp's error", kind, name, ratio)
			if !(ratio <= 1.01) {
				t.Errorf("%s on %s has %.3f times llama.cpp's error", kind, name, ratio)
			}
		}
	}
}

func TestRoundTripStaysWithinAStep(t *testing.T) {
	levels := map[Type]float32{F32: 1 << 24, F16: 1 << 11, BF16: 1 << 8, Q8_0: 250, Q4K: 15, Q5K: 31, Q6K: 63}
	dice := rand.New(rand.NewPCG(1, 2))
	patterns := []func(i int) float64{
		func(int) float64 { return dice.NormFloat64() },
		func(int) float64 { return 1 },
		func(int) float64 { return -1 },
		func(int) float64 { return 0 },
		func(int) float64 { return 1 + dice.Float64() },
		func(int) float64 { return -1 - dice.Float64() },
		func(i int) float64 { return float64(i / 255) },
		func(i int) float64 { return dice.NormFloat64() * math.Pow(0.1, float64(i/32)) },
	}
	for trial := range 400 {
		size, values := math.Pow(10, 4*dice.Float64()-2), make([]float32, 256)
		for i := range values {
			values[i] = float32(size * patterns[trial%len(patterns)](i))
		}
		for _, kind := range Encodable {
			step := 2 * abs(farthest(values)) / levels[kind]
			for i, got := range roundTrip(kind, values) {
				if !(abs(got-values[i]) <= step) {
					t.Fatalf("%s, trial %d: value %d is %g, not within %g of %g", kind, trial, i, got, step, values[i])
				}
			}
		}
	}
}

func TestVanishingWeightsBecomeZero(t *testing.T) {
	for _, size := range []float32{1e-20, 1e-37, 1e-44} {
		values := slices.Repeat([]float32{size, -size}, 128)
		for _, kind := range []Type{Q8_0, Q4K, Q5K, Q6K} {
			if got := roundTrip(kind, values); !slices.Equal(got, make([]float32, len(values))) {
				t.Errorf("%s turns ±%g into %g", kind, size, got[:2])
			}
		}
	}
}

func TestBF16KeepsNaN(t *testing.T) {
	if got := roundTrip(BF16, []float32{math.Float32frombits(0x7f800001)}); !math.IsNaN(float64(got[0])) {
		t.Errorf("got %g", got[0])
	}
}

func BenchmarkEncode(b *testing.B) {
	dice, values := rand.New(rand.NewPCG(1, 2)), make([]float32, 1<<14)
	for i := range values {
		values[i] = float32(dice.NormFloat64())
	}
	for _, kind := range Encodable {
		b.Run(kind.String(), func(b *testing.B) {
			data := make([]byte, kind.Bytes(len(values)))
			for b.Loop() {
				kind.Encode(data, values)
			}
			b.ReportMetric(float64(b.N*len(values))/b.Elapsed().Seconds()/1e6, "Mweights/s")
		})
	}
}
