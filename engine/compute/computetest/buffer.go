package computetest

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"arclight/engine/compute"
	"arclight/engine/quant"
)

func (f fixture) randomBytes(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(f.rng.Uint32())
	}
	return data
}

func (f fixture) expectBytes(buffer compute.Buffer, offset int, want []byte) {
	f.Helper()
	got := make([]byte, len(want))
	f.must(buffer.Read(offset, got))
	if !bytes.Equal(got, want) {
		f.Fatalf("the %d bytes at %d are not what was put there", len(want), offset)
	}
}

func testBuffers(f fixture) {
	f.run("new memory is zero even when reused", func(f fixture) {
		for _, size := range []int{1, 1, 1001, 1001, 3 << 20, 3 << 20} {
			buffer, err := f.device.Alloc(size)
			f.must(err)
			f.expectBytes(buffer, 0, make([]byte, size))
			f.must(buffer.Write(0, bytes.Repeat([]byte{0xff}, size)))
			buffer.Free()
		}
	})
	f.run("calls take effect in order", testBufferOrder)
	f.run("large transfers", func(f fixture) {
		data := bytes.Repeat(f.randomBytes(100_003), 400)
		buffer := f.alloc(len(data) + 7)
		f.must(buffer.Write(7, data))
		f.expectBytes(buffer, 7, data)
	})
}

func testBufferOrder(f fixture) {
	const size = 5003
	var buffers [3]compute.Buffer
	var mirrors [3][size]byte
	for i := range buffers {
		buffers[i] = f.alloc(size)
	}
	for range 600 {
		i, n := f.rng.IntN(len(buffers)), f.rng.IntN(size+1)
		offset := f.rng.IntN(size - n + 1)
		switch choice := f.rng.IntN(20); {
		case choice == 0:
			f.must(buffers[i].Clear())
			clear(mirrors[i][:])
		case choice < 3:
			f.expectBytes(buffers[i], offset, mirrors[i][offset:offset+n])
		case choice < 10:
			other, from := (i+1)%len(buffers), f.rng.IntN(size-n+1)
			f.must(buffers[i].CopyFrom(offset, buffers[other], from, n))
			copy(mirrors[i][offset:], mirrors[other][from:from+n])
		default:
			data := f.randomBytes(n)
			f.must(buffers[i].Write(offset, data))
			copy(mirrors[i][offset:], data)
			clear(data)
		}
	}
	f.must(f.device.Wait())
	for i, buffer := range buffers {
		f.expectBytes(buffer, 0, mirrors[i][:])
	}
}

func testPrograms(f fixture) {
	f.run("each operation sees the last", func(f fixture) {
		const width = 64
		values := f.normal(3*width, 0, 1)
		rows, want := f.rowsOf(values, width), widen(values)
		var ops []compute.Op
		for range 150 {
			n, out := f.norm(layerNorm, width, 0.02), f.rows(3, width)
			ops = append(ops, compute.Normalize{In: rows, Norm: n.Norm, Out: out})
			rows, want = out, n.apply(want, width)
		}
		f.execute(ops...)
		f.expect(rows, within(1e-4, want))
	})
	f.run("replays see new inputs after larger programs are recorded", func(f fixture) {
		var checks []func()
		for i, count := range []int{1, 20, 3, 70} {
			w := f.weights(quant.Q8_0, 40, 256*(i+1))
			in, out := f.rows(count, w.cols), f.rows(count, w.rows)
			program := f.record(compute.Project{In: in, Products: []compute.Product{{Weights: w.Matrix, Out: out}}})
			checks = append(checks, func() {
				x := f.activations(count, w.cols)
				f.must(in.Write(x))
				f.must(program.Run(f.Context()))
				f.expect(out, w.times(widen(x)))
			})
		}
		for _, check := range slices.Repeat(checks, 2) {
			check()
		}
	})
	f.run("a cancelled run leaves the device usable", func(f fixture) {
		w := f.weights(quant.F16, 64, 64)
		x := f.activations(64, w.cols)
		out := f.rows(64, w.rows)
		op := compute.Project{In: f.rowsOf(x, w.cols), Products: []compute.Product{{Weights: w.Matrix, Out: out}}}
		program := f.record(slices.Repeat([]compute.Op{op}, 20)...)
		ctx, cancel := context.WithCancel(f.Context())
		cancel()
		if err := program.Run(ctx); !errors.Is(err, context.Canceled) {
			f.must(err)
		}
		f.must(program.Run(f.Context()))
		f.expect(out, w.times(widen(x)))
	})
}
