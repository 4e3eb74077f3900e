package app

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/adrg/xdg"

	"arclight/internal/testmodels"
)

// TestMain gives the row cache a folder of its own, so that every run really encodes its pictures.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rows")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a leftover temporary folder is harmless
	// Built kernels stay where they are, as they take minutes.
	own, kernels := filepath.Join(dir, "arclight"), filepath.Join(xdg.CacheHome, "arclight", "kernels")
	if err := errors.Join(os.MkdirAll(kernels, 0o700), os.Mkdir(own, 0o700), os.Symlink(kernels, filepath.Join(own, "kernels"))); err != nil {
		panic(err)
	}
	xdg.CacheHome = dir
	m.Run()
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func load(t testing.TB, path string, s Settings) *Assistant {
	t.Helper()
	s.Device = cmp.Or(s.Device, "cpu")
	a := must(Load(t.Context(), path, s, nil))(t)
	t.Cleanup(a.Close)
	return a
}

func picture(t testing.TB, name string) Picture {
	return Picture{Name: name, Data: testmodels.Picture(t, name)}
}

// greedy asks for the likeliest tokens.
func greedy(maxTokens int, messages ...Message) Request {
	return Request{Messages: messages, MaxTokens: maxTokens, Sampling: Sampling{Temperature: new(0.0)}}
}

func user(text string, pictures ...Picture) Message {
	return Message{Role: RoleUser, Text: text, Pictures: pictures}
}

func checkSameReply(t *testing.T, got, want Reply) {
	t.Helper()
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= logProbTolerance }
	if len(got.Tokens) == 0 || !slices.Equal(got.Tokens, want.Tokens) || !slices.EqualFunc(got.LogProbs, want.LogProbs, near) {
		t.Errorf("got %v with %v, want %v with %v", got.Tokens, got.LogProbs, want.Tokens, want.LogProbs)
	}
}
