package vision

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	cacheMemoryBytes = 256 << 20
	cacheDiskBytes   = 1 << 30
	cacheExtension   = ".rows"
	// cacheVersion rises whenever the same picture, projector and settings come to give other rows.
	cacheVersion = 1
)

// Key identifies the rows of one picture, from one projector, under one set of settings.
type Key [32]byte

// NewKey hashes a picture's file with what identifies the projector and with the layout's Key.
func NewKey(picture []byte, projector, settings string) Key {
	return sha256.Sum256(fmt.Appendf(nil, "%d %x %q %q", cacheVersion, sha256.Sum256(picture), projector, settings))
}

// Cache keeps rows on disk, and the latest in memory too. When either is full, what was used longest
// ago goes. A damaged or unwritable folder only costs time. A Cache is safe for concurrent use.
type Cache struct {
	dir                    string
	memoryBytes, diskBytes int64

	mu     sync.Mutex
	recent []cacheEntry // newest first
}

type cacheEntry struct {
	key  Key
	rows Rows
}

// NewCache keeps its files in dir, which it creates when needed. With no dir it uses memory alone.
func NewCache(dir string) *Cache {
	return &Cache{dir: dir, memoryBytes: cacheMemoryBytes, diskBytes: cacheDiskBytes}
}

// Rows returns the rows kept under key, or else calls encode and keeps its result.
// The caller must not change their values.
func (c *Cache) Rows(key Key, encode func() (Rows, error)) (Rows, error) {
	rows, found := c.recall(key)
	if !found {
		rows, found = c.load(key)
	}
	if !found {
		var err error
		if rows, err = encode(); err != nil {
			return Rows{}, err
		}
		c.store(key, rows)
	}
	c.remember(key, rows)
	return rows, nil
}

func (c *Cache) recall(key Key) (Rows, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.recent {
		if entry.key == key {
			return entry.rows, true
		}
	}
	return Rows{}, false
}

func (c *Cache) remember(key Key, rows Rows) {
	c.mu.Lock()
	defer c.mu.Unlock()
	others := slices.DeleteFunc(c.recent, func(entry cacheEntry) bool { return entry.key == key })
	var total int64
	c.recent = slices.DeleteFunc(slices.Insert(others, 0, cacheEntry{key, rows}), func(entry cacheEntry) bool {
		total += 4 * int64(len(entry.rows.Values))
		return total > c.memoryBytes && entry.key != key
	})
}

func (c *Cache) path(key Key) string {
	return filepath.Join(c.dir, hex.EncodeToString(key[:])+cacheExtension)
}

// load reads a file of the cache: an SVE1 record and its CRC-32, which also exposes a write cut short.
func (c *Cache) load(key Key) (Rows, bool) {
	if c.dir == "" {
		return Rows{}, false
	}
	path := c.path(key)
	data, err := os.ReadFile(path)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return Rows{}, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // at worst the file is dropped sooner
	rows, err := ReadSVE1(path, data[:end])
	return rows, err == nil
}

func (c *Cache) store(key Key, rows Rows) {
	var record bytes.Buffer
	if _, err := rows.WriteTo(&record); err != nil || os.MkdirAll(c.dir, 0o700) != nil {
		return
	}
	data := binary.LittleEndian.AppendUint32(record.Bytes(), crc32.ChecksumIEEE(record.Bytes()))
	c.makeRoom(int64(len(data)))
	_ = os.WriteFile(c.path(key), data, 0o600) // at worst the picture is encoded again
}

// makeRoom removes the oldest files until needed more bytes fit.
func (c *Cache) makeRoom(needed int64) {
	entries, _ := os.ReadDir(c.dir) // what it could list is still worth trimming
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == cacheExtension {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		if needed += file.Size(); needed > c.diskBytes {
			_ = os.Remove(filepath.Join(c.dir, file.Name())) // another process may have been first
		}
	}
}
