package vision

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"
)

// encodes asks the cache for picture n, checks the rows, and reports whether they had to be encoded.
func encodes(t *testing.T, c *Cache, n byte) (encoded bool) {
	t.Helper()
	want := Rows{Columns: 2, Lines: 1, Width: 2, Values: []float32{float32(n), 1, 2, 3}}
	got, err := c.Rows(Key{n}, func() (Rows, error) {
		encoded = true
		return want, nil
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("picture %d: got %+v, %v", n, got, err)
	}
	return encoded
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCachedRowsOutliveTheProcess(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "模型 é", "rows")
	if !encodes(t, NewCache(dir), 1) || encodes(t, NewCache(dir), 1) || !encodes(t, NewCache(dir), 2) {
		t.Error("each picture should be encoded exactly once")
	}
}

func TestKeysTellPictureProjectorAndSettingsApart(t *testing.T) {
	keys := map[Key]bool{}
	for _, parts := range [][3]string{{"a", "b", "c"}, {"x", "b", "c"}, {"a", "x", "c"}, {"a", "b", "x"}, {"a", "bc", ""}, {"a", "b", "c"}} {
		keys[NewKey([]byte(parts[0]), parts[1], parts[2])] = true
	}
	if len(keys) != 5 {
		t.Errorf("five inputs gave %d keys", len(keys))
	}
}

func TestADamagedCacheFileIsReplaced(t *testing.T) {
	dir := t.TempDir()
	path := NewCache(dir).path(Key{1})
	encodes(t, NewCache(dir), 1)
	data, err := os.ReadFile(path)
	succeed(t, err)
	data[sve1HeaderSize] ^= 1
	for _, damaged := range [][]byte{data, data[:30], nil} {
		succeed(t, os.WriteFile(path, damaged, 0o600))
		if !encodes(t, NewCache(dir), 1) || encodes(t, NewCache(dir), 1) {
			t.Errorf("a damaged file of %d bytes was not replaced", len(damaged))
		}
	}
}

func TestWithoutAUsableFolderMemoryServes(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	succeed(t, os.WriteFile(file, nil, 0o600))
	for _, dir := range []string{"", file} {
		if c := NewCache(dir); !encodes(t, c, 1) || encodes(t, c, 1) {
			t.Errorf("folder %q: the picture should be encoded exactly once", dir)
		}
	}
}

func TestFailuresAreNotCached(t *testing.T) {
	c, failure := NewCache(t.TempDir()), errors.New("stopped")
	if _, err := c.Rows(Key{1}, func() (Rows, error) { return Rows{}, failure }); !errors.Is(err, failure) || !encodes(t, c, 1) {
		t.Errorf("got %v, or the failure was kept", err)
	}
}

func TestTheLeastRecentlyUsedRowsGo(t *testing.T) {
	const valueBytes, fileBytes = 16, 40
	dir := t.TempDir()
	foreign := filepath.Join(dir, "notes.txt")
	succeed(t, os.WriteFile(foreign, make([]byte, 1000), 0o600))
	for name, c := range map[string]*Cache{"memory": {memoryBytes: 2 * valueBytes}, "disk": {dir: dir, diskBytes: 2 * fileBytes}} {
		for n := range byte(2) {
			encodes(t, c, n)
			if c.dir != "" { // file times can be coarser than this test is long
				succeed(t, os.Chtimes(c.path(Key{n}), time.Time{}, time.Unix(int64(n), 0)))
			}
		}
		if encodes(t, c, 0) || !encodes(t, c, 2) || encodes(t, c, 0) || !encodes(t, c, 1) {
			t.Errorf("%s: picture 2 should have displaced picture 1 alone", name)
		}
	}
	_, err := os.Stat(foreign)
	succeed(t, err)
}

func TestTheCacheServesManyAtOnce(t *testing.T) {
	c := &Cache{dir: t.TempDir(), memoryBytes: 40, diskBytes: 100}
	var users sync.WaitGroup
	for n := range byte(40) {
		users.Go(func() { encodes(t, c, n%5) })
	}
	users.Wait()
}
