package sycl

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/adrg/xdg"

	"arclight/engine/compute"
)

func TestKernelCacheOnlyEverCostsTime(t *testing.T) {
	home := filepath.Join(t.TempDir(), "模型 é")
	t.Cleanup(xdg.Reload)
	t.Setenv("XDG_CACHE_HOME", home)
	xdg.Reload()
	run := func() {
		t.Helper()
		r := newRig(t, openSYCL(t))
		op := compute.Normalize{In: r.rows(1, 64), Out: r.rows(1, 64)}
		r.must(r.record(op).Run(t.Context()))
		if !slices.Equal(r.read(op.In), r.read(op.Out)) {
			t.Fatal("the kernel did not run")
		}
	}
	run()
	files := must(filepath.Glob(filepath.Join(home, "arclight", "kernels", "prepare-*")))
	if len(files) != 1 {
		t.Fatalf("the cache holds %v", files)
	}
	saved := must(os.Stat(files[0]))
	if run(); !os.SameFile(saved, must(os.Stat(files[0]))) {
		t.Error("the kernel was built a second time")
	}

	damaged := must(os.ReadFile(files[0]))
	clear(damaged[len(damaged)/2:])
	if err := os.WriteFile(files[0], damaged, 0o600); err != nil {
		t.Fatal(err)
	}
	if run(); bytes.Equal(damaged, must(os.ReadFile(files[0]))) {
		t.Error("the damaged binary was kept")
	}

	t.Setenv("XDG_CACHE_HOME", files[0]) // no folder can be made under a file
	xdg.Reload()
	run()
}
