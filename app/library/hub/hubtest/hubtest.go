// Package hubtest serves repositories on loopback as Hugging Face does, for tests.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Commit is the head of every repository.
const Commit = "0123456789abcdef0123456789abcdef01234567"

// Listing is the Name of a request for a repository's list of files.
const Listing = "(listing)"

// Hub answers for small files itself, and redirects large ones to a second server that stands for the storage.
type Hub struct {
	// Home is the HF_HOME of the test.
	Home string

	files   map[string][]byte
	storage *httptest.Server

	mu        sync.Mutex
	requests  []Request
	intercept Interceptor
}

// Request is what a server saw.
type Request struct {
	Method, Name, Range, Authorization string
	// Storage is set when the second server was asked.
	Storage bool
}

// Interceptor may answer in a server's place, and reports whether it did.
type Interceptor func(w http.ResponseWriter, r Request, content []byte) bool

// New serves the files as every repository's, and points the environment at itself and at an empty cache.
func New(t *testing.T, files map[string][]byte) *Hub {
	h := &Hub{Home: filepath.Join(t.TempDir(), "模型 é"), files: files}
	h.storage = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, true) }))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, false) }))
	t.Cleanup(h.storage.Close)
	t.Cleanup(front.Close)
	for _, name := range []string{
		"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
		"HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("HF_HOME", h.Home)
	t.Setenv("HF_ENDPOINT", front.URL+"/")
	return h
}

// Intercept installs an interceptor, or with nil removes it.
func (h *Hub) Intercept(i Interceptor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = i
}

// Refuse answers every request with the status.
func (h *Hub) Refuse(status int) {
	h.Intercept(func(w http.ResponseWriter, _ Request, _ []byte) bool {
		w.WriteHeader(status)
		return true
	})
}

// Requests returns the requests since the last call.
func (h *Hub) Requests() []Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

func (h *Hub) serve(w http.ResponseWriter, r *http.Request, storage bool) {
	// The path is /owner/repository/resolve/revision/name.
	parts := strings.SplitN(r.URL.Path, "/", 6)
	name := parts[len(parts)-1]
	if strings.HasPrefix(r.URL.Path, "/api/models/") {
		name = Listing
	}
	request := Request{r.Method, name, r.Header.Get("Range"), r.Header.Get("Authorization"), storage}
	h.mu.Lock()
	h.requests = append(h.requests, request)
	intercept := h.intercept
	h.mu.Unlock()

	content, found := h.files[name]
	switch {
	case intercept != nil && intercept(w, request, content):
	case name == Listing:
		h.list(w)
	case !found:
		http.NotFound(w, r)
	case storage:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	case filepath.Ext(name) == ".json":
		w.Header().Set("X-Repo-Commit", Commit)
		w.Header().Set("Etag", `W/"`+gitHash(content)+`"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	default:
		w.Header().Set("X-Repo-Commit", Commit)
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, h.storage.URL+r.URL.EscapedPath(), http.StatusFound)
	}
}

func gitHash(content []byte) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

func (h *Hub) list(w http.ResponseWriter) {
	var siblings []map[string]any
	for name, content := range h.files {
		sibling := map[string]any{"rfilename": name, "size": len(content), "blobId": gitHash(content)}
		if filepath.Ext(name) != ".json" {
			sibling["blobId"] = gitHash([]byte("a pointer"))
			sibling["lfs"] = map[string]any{"sha256": fmt.Sprintf("%x", sha256.Sum256(content)), "size": len(content)}
		}
		siblings = append(siblings, sibling)
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"sha": Commit, "cardData": map[string]any{"license": "apache-2.0"}, "siblings": siblings})
}
