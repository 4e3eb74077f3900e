//go:build cuda

package sycl

import (
	"testing"
)

func openCUDA(t testing.TB) *device {
	t.Helper()
	d, err := OpenCUDA(Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d.(*device)
}

func TestCUDA(t *testing.T) { testDevice(t, openCUDA) }

func BenchmarkCUDA(b *testing.B) { benchmarkDevice(b, openCUDA(b)) }
