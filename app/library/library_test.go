package library_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"arclight/app/library"
	"arclight/app/library/hub"
	"arclight/app/library/hub/hubtest"
)

func TestTheStartersOfferEachOther(t *testing.T) {
	starters := library.Starters()
	if len(starters) != 2 || starters[0].Name != "qwen3.5-2b" || starters[1].Name != "smolvlm-256m" {
		t.Fatalf("starters = %+v", starters)
	}
	for i, e := range starters {
		if other := e.Alternative(); other.Name != starters[1-i].Name || !e.Pictures {
			t.Errorf("%s offers %s", e.Name, other.Name)
		}
	}
}

func TestEveryCatalogueEntryGetsAsFarAsTheHub(t *testing.T) {
	hubtest.New(t, nil).Refuse(http.StatusForbidden)
	for _, e := range library.Catalogue() {
		source, err := library.Find(strings.ToUpper(e.Name))
		if err != nil || source.Name != e.Name || e.Size() == 0 || e.Licence == "" || e.Downloaded() {
			t.Fatalf("%s: %+v, %v", e.Name, source, err)
		}
		// Gigabytes of free disk are not this test's business.
		source.Files = append([]hub.File(nil), source.Files...)
		for i := range source.Files {
			source.Files[i].Size = 1
		}
		if _, err := source.Get(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "403") {
			t.Errorf("%s: error = %v", e.Name, err)
		}
	}
}

func TestFindPrefersFilesAndKeepsMistypedPathsOffline(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"smolvlm-256m", "models"} {
		if err := os.Mkdir(dir, 0o777); err != nil {
			t.Fatal(err)
		}
	}
	if source, err := library.Find("smolvlm-256m"); err != nil || source.Path != "smolvlm-256m" {
		t.Errorf("a folder gave %+v, %v", source, err)
	}
	if source, err := library.Find("owner/Model-1.5B"); err != nil || source.Repo != "owner/Model-1.5B" {
		t.Errorf("a repository gave %+v, %v", source, err)
	}
	for _, name := range []string{"", "qwen", "models/typo", "other/typo.GGUF", "../x", "/a/b", "a/b/c"} {
		if _, err := library.Find(name); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("no model %q", name)) {
			t.Errorf("%q: error = %v", name, err)
		}
	}
}

func TestPinnedFilesAreFetchedOnceAndRepairedByPull(t *testing.T) {
	files := map[string][]byte{"m.gguf": []byte("the model"), "mmproj.gguf": []byte("the projector")}
	server := hubtest.New(t, files)
	var source library.Source
	for i, name := range []string{"m.gguf", "mmproj.gguf"} {
		source.Files = append(source.Files, hub.File{
			Repo: fmt.Sprint("owner/repo", i), Revision: hubtest.Commit, Name: name,
			Size: int64(len(files[name])), Hash: fmt.Sprintf("%x", sha256.Sum256(files[name])),
		})
	}
	check := func(model library.Model, err error) library.Model {
		t.Helper()
		text, _ := os.ReadFile(model.Path)
		projector, _ := os.ReadFile(model.Projector)
		if err != nil || string(text) != "the model" || string(projector) != "the projector" || !source.Downloaded() {
			t.Fatalf("got %q and %q, %v", text, projector, err)
		}
		return model
	}
	model := check(source.Get(t.Context(), nil))

	// The same bytes under another revision need no download.
	server.Requests()
	source.Files[1].Revision = strings.Repeat("b", 40)
	check(source.Get(t.Context(), nil))
	if requests := server.Requests(); len(requests) > 0 {
		t.Errorf("asked for %v", requests)
	}

	if err := os.WriteFile(model.Path, []byte("the mudel"), 0o666); err != nil {
		t.Fatal(err)
	}
	check(source.Pull(t.Context(), nil))
}

func TestACompleteSnapshotNeedsNoHub(t *testing.T) {
	server := hubtest.New(t, map[string][]byte{
		"config.json": []byte(`{"vision_config":{}}`), "preprocessor_config.json": []byte("{}"),
		"tokenizer.json": []byte("{ }"), "tokenizer_config.json": []byte("{  }"), "model.safetensors": []byte("weights"),
	})
	first, err := library.Snapshot(t.Context(), "owner/model", nil)
	if err != nil {
		t.Fatal(err)
	}
	server.Requests()
	server.Refuse(http.StatusServiceUnavailable)
	if again, err := library.Snapshot(t.Context(), "owner/model", nil); again != first || err != nil || len(server.Requests()) > 0 {
		t.Errorf("again: %q, %v", again, err)
	}
	source := library.Source{Entry: library.Entry{Repo: "owner/model"}}
	if pulled, err := source.Pull(t.Context(), nil); pulled.Path != first || err != nil {
		t.Errorf("pull: %q, %v", pulled.Path, err)
	}
	if err := os.Remove(filepath.Join(first, "preprocessor_config.json")); err != nil || source.Downloaded() {
		t.Errorf("a picture model without its preprocessor counts as downloaded (%v)", err)
	}
}
