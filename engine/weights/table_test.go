package weights_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"arclight/engine/quant"
	"arclight/engine/weights"
	"arclight/internal/testmodels"
)

const tableName = "per_layer_token_embd.weight"

func table(t testing.TB, f *weights.File) (table *weights.Table, cols int) {
	t.Helper()
	cols, _ = f.Meta.Int("qwen4exp.embedding_length_per_layer_input")
	table, err := f.Table(tableName, cols)
	check(t, err)
	return table, cols
}

// wantRows reads every row of f's table in a random order, in reads of many sizes.
func wantRows(t *testing.T, f *weights.File, want []float32) {
	t.Helper()
	table, cols := table(t, f)
	if table.Rows()*cols != len(want) {
		t.Fatalf("%d rows of %d, want %d values", table.Rows(), cols, len(want))
	}
	rows := rand.New(rand.NewPCG(5, 6)).Perm(table.Rows())
	for _, count := range []int{0, 1, 16, 128, 129, len(rows)} {
		got := make([]float32, count*cols)
		check(t, table.Read(got, rows[:count]))
		for i, row := range rows[:count] {
			if !slices.Equal(got[i*cols:][:cols], want[row*cols:][:cols]) {
				t.Fatalf("%s: row %d differs in a read of %d", f.Path, row, count)
			}
		}
	}
}

func TestTableReadsRows(t *testing.T) {
	split, _, _ := testmodels.Converted(t, "qwen4exp")
	mixed, _ := testmodels.Quantised(t, testmodels.Mixed)
	for _, path := range []string{testmodels.Tiny(t, "qwen4exp"), split, mixed} {
		f := open(t, path).Text
		wantRows(t, f, values(t, f, tableName))
	}
}

func TestTableCutByHeadAndScaled(t *testing.T) {
	path, _ := testmodels.Quantised(t, testmodels.Mixed)
	joined := open(t, path).Text
	whole, err := joined.Matrix(tableName, 32, joined.Shape(tableName)[1])
	check(t, err)
	sizes, _ := joined.Meta.Ints("qwen4exp.ple.head_vocab_sizes")
	tensors, rows := []weights.Stored{{Name: "per_layer_token_embd.scale", Shape: []int{1}, Data: encoded(quant.F32, []float32{0.5})}}, 0
	for h, size := range sizes {
		padded := size + h%2
		head := whole.Slice(rows, min(whole.Rows, rows+padded))
		tensors = append(tensors, weights.Stored{Name: fmt.Sprintf("ple_ngram_embd.%d.weight", h), Type: head.Type, Shape: []int{32, head.Rows}, Data: head.Data})
		rows += size
	}
	want := values(t, joined, tableName)[:rows*32]
	for i := range want {
		want[i] /= 2
	}
	early := maps.Clone(joined.Meta)
	delete(early, "qwen4exp.ple.image_token_id")
	cut := open(t, write(t, t.TempDir(), "cut.gguf", weights.GGUFBytes(early, tensors...))).Text
	wantRows(t, cut, want)
	wantKeys(t, cut.Meta, joined.Meta)

	_, err = open(t, write(t, t.TempDir(), "short.gguf", weights.GGUFBytes(early, tensors[:5]...))).Text.Table(tableName, 32)
	wantSentence(t, err, "lacks the tensor "+tableName)
}

// plainTable is a file that holds a table of zeros with the real rows.
func plainTable(t testing.TB, rows int) *weights.File {
	meta := weights.Metadata{"general.architecture": "qwen4exp", "qwen4exp.embedding_length_per_layer_input": uint32(160)}
	stored := weights.Stored{Name: tableName, Type: quant.IQ4NL, Shape: []int{160, rows}, Data: make([]byte, 90*rows)}
	return openGGUF(t, write(t, t.TempDir(), "table.gguf", weights.GGUFBytes(meta, stored)))
}

func TestTableErrors(t *testing.T) {
	f := plainTable(t, 100)
	_, err := f.Table(tableName, 128)
	wantSentence(t, err, "160×100", "128×")
	table, cols := table(t, f)
	for _, row := range []int{-1, 100} {
		wantSentence(t, table.Read(make([]float32, 200*cols), append(make([]int, 199), row)), fmt.Sprintf("row %d of a table of 100", row))
	}
	check(t, os.Truncate(f.Path, 1000))
	wantSentence(t, table.Read(make([]float32, cols), []int{99}), "cannot read row 99", f.Path)
}

func TestTableReadDoesNotAllocate(t *testing.T) {
	table, cols := table(t, plainTable(t, 128))
	dst, rows := make([]float32, 128*cols), rand.New(rand.NewPCG(5, 6)).Perm(128)
	if allocations := testing.AllocsPerRun(100, func() {
		if table.Read(dst, rows) != nil {
			t.Fail()
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkTableRead(b *testing.B) {
	table, cols := table(b, plainTable(b, 1<<18))
	dst, rows := make([]float32, 16*cols), make([]int, 16)
	for b.Loop() {
		for i := range rows {
			rows[i] = rand.IntN(table.Rows())
		}
		check(b, table.Read(dst, rows))
	}
}
