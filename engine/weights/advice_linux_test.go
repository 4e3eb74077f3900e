package weights_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"arclight/engine/weights"
	"arclight/internal/testmodels"
)

// residentKiB is how much of the files under path is in this process's memory.
func residentKiB(t *testing.T, path string) (total int) {
	t.Helper()
	smaps, err := os.ReadFile("/proc/self/smaps")
	check(t, err)
	for _, mapping := range strings.Split(string(smaps), path)[1:] {
		var size int
		_, after, _ := strings.Cut(mapping, "\nRss:")
		_, err := fmt.Sscan(after, &size)
		check(t, err)
		total += size
	}
	return total
}

// Reading a header may bring in the rest of its huge page.
const headerKiB = 2048

func TestTableRowsDoNotStayInMemory(t *testing.T) {
	f := plainTable(t, 1<<17)
	table, cols := table(t, f)
	rows := rand.New(rand.NewPCG(5, 6)).Perm(table.Rows())[:20000]
	check(t, table.Read(make([]float32, len(rows)*cols), rows))
	if size := residentKiB(t, f.Path); size > headerKiB {
		t.Errorf("%d KiB are resident", size)
	}
}

func TestOpeningReadsNoWeights(t *testing.T) {
	dir := testmodels.Tiny(t, "qwen4exp")
	f := open(t, dir).Text
	table(t, f)
	for _, name := range f.Names() {
		if strings.HasSuffix(name, "_exps.weight") {
			stack(t, f, name)
		}
	}
	// The hash constants are a second place to read.
	if size := residentKiB(t, dir); size > 2*headerKiB {
		t.Errorf("%d KiB are resident", size)
	}
}

func TestEvict(t *testing.T) {
	const values = 4 << 20
	stored := counting("t", values)
	f := openGGUF(t, write(t, t.TempDir(), "large.gguf", weights.GGUFBytes(nil, stored)))
	m, err := f.Matrix("t", values, 1)
	check(t, err)
	copied := slices.Clone(m.Data)
	before := residentKiB(t, f.Path)
	f.Evict(m.Data)
	if after := residentKiB(t, f.Path); before < len(m.Data)>>10 || after > headerKiB {
		t.Errorf("%d KiB were resident, and %d are", before, after)
	}
	f.Evict(copied)
	f.Evict(nil)
	if !bytes.Equal(m.Data, stored.Data) || !bytes.Equal(copied, stored.Data) {
		t.Error("the bytes changed")
	}
}
