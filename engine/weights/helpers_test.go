package weights_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"arclight/engine/quant"
	"arclight/engine/weights"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *weights.Model {
	t.Helper()
	model, err := weights.Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, model.Close()) })
	return model
}

func openGGUF(t testing.TB, path string) *weights.File {
	t.Helper()
	file, err := weights.OpenGGUF(path)
	check(t, err)
	t.Cleanup(func() { check(t, file.Close()) })
	return file
}

func write(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, data, 0o644))
	return path
}

func read(t testing.TB, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	check(t, err)
	return data
}

// patch merges a JSON object into one of a folder's files. A null removes a key.
func patch(t testing.TB, dir, name, changes string) {
	t.Helper()
	var merge func(into, from map[string]any)
	merge = func(into, from map[string]any) {
		for key, value := range from {
			inner, isObject := value.(map[string]any)
			if old, ok := into[key].(map[string]any); ok && isObject {
				merge(old, inner)
			} else if into[key] = value; value == nil {
				delete(into, key)
			}
		}
	}
	var content, change map[string]any
	check(t, json.Unmarshal(read(t, dir, name), &content))
	check(t, json.Unmarshal([]byte(changes), &change))
	merge(content, change)
	data, err := json.Marshal(content)
	check(t, err)
	write(t, dir, name, data)
}

// wantSentence checks that err is one line with a cause, then a fix, and all the phrases.
func wantSentence(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	if text := err.Error(); strings.Contains(text, "\n") || !strings.Contains(text, ": ") || strings.HasSuffix(text, ".") {
		t.Errorf("%q is not one sentence with a fix", text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

func wantRefusal(t testing.TB, path string, phrases ...string) {
	t.Helper()
	_, err := weights.Open(path)
	wantSentence(t, err, phrases...)
}

func wantKeys(t testing.TB, got, want weights.Metadata) {
	t.Helper()
	for key, value := range want {
		if !reflect.DeepEqual(got[key], value) {
			t.Errorf("%s is %#v, want %#v", key, got[key], value)
		}
	}
}

func values(t testing.TB, f *weights.File, name string) []float32 {
	t.Helper()
	count := 1
	for _, size := range f.Shape(name) {
		count *= size
	}
	result, err := f.Floats(name, count)
	check(t, err)
	return result
}

// wantTensors checks that got serves each of want's tensors with the same shape and values.
func wantTensors(t testing.TB, got, want *weights.File) {
	t.Helper()
	for _, name := range want.Names() {
		if !slices.Equal(got.Shape(name), want.Shape(name)) || !slices.Equal(values(t, got, name), values(t, want, name)) {
			t.Errorf("%s differs; its shapes are %v and %v", name, got.Shape(name), want.Shape(name))
		}
	}
}

func encoded(kind quant.Type, values []float32) []byte {
	data := make([]byte, kind.Bytes(len(values)))
	kind.Encode(data, values)
	return data
}

// counting is an F32 tensor of the values 0, 1, 2...
func counting(name string, shape ...int) weights.Stored {
	count := 1
	for _, size := range shape {
		count *= size
	}
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(i)
	}
	return weights.Stored{Name: name, Type: quant.F32, Shape: shape, Data: encoded(quant.F32, values)}
}
