// Package testmodels gives tests their models, and what transformers and
// llama.cpp made of them. tools/oracles records the expected values.
package testmodels

import (
	"embed"
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"testing"
)

//go:embed testdata
var files embed.FS

// Data returns a file of the committed test data, such as "sign.png". It panics on an unknown name.
func Data(name string) []byte {
	data, err := files.ReadFile(path.Join("testdata", name))
	if err != nil {
		panic(err)
	}
	return data
}

// DataPath copies a file of the test data, and any companions, to a new
// temporary folder, and returns the first one's path.
func DataPath(t testing.TB, name string, companions ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, file := range append([]string{name}, companions...) {
		check(t, os.WriteFile(filepath.Join(dir, path.Base(file)), Data(file), 0o644))
	}
	return filepath.Join(dir, path.Base(name))
}

func recorded[T any](t testing.TB, name string) (value T) {
	t.Helper()
	check(t, json.Unmarshal(Data(name), &value))
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
