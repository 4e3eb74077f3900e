package models

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fyne.io/fyne/v2/container"
	"fyne.io/fyne/v2/test"

	"arclight/app/library"
	"arclight/app/library/hub"
	"arclight/app/library/hub/hubtest"
	"arclight/internal/testmodels"
)

const repo = "owner/Tiny-GGUF"

func TestANewcomerIsOfferedTwoModelsAndNothingIsFetched(t *testing.T) {
	h := newHarness(t)
	h.row("Qwen3.5-2B", "2.0 GB · Apache-2.0")
	h.row("SmolVLM-256M", "513 MB · Apache-2.0")
	h.look("empty")

	test.Tap(h.tabs[1].button)
	h.see("This PC has 50 GB of RAM and 70 GB of free disk")
	h.row("Qwen3.6-35B-A3B Q8_0", "Too large: needs about 52 GB of RAM\n")
	h.row("Flash-Next Coder", "Fits this PC: needs about 32 GB of RAM")
	h.row("Flash-Next IQ2_XS", "Too large: needs 72 GB of disk")
	h.row("Flash-Next UD-Q4_K_XL", "115 GB · Qwen Community 1.0 licence")
	h.look("catalogue")
	h.tab.view.(*container.Scroll).ScrollToOffset(h.row("Qwen3.6-35B-A3B Q8_0", "").Position())
	h.look("catalogue-large")
	h.tap("Qwen3.6-35B-A3B Q8_0", "Download")
	h.look("too-large")
	h.tap("this PC has 50 GB", "Not now")
	if requests := h.server.Requests(); len(requests) > 0 || len(h.downloads) > 0 {
		t.Errorf("asked for %v", requests)
	}
}

func TestARefusalSaysWhyAndOffersTheOtherStarter(t *testing.T) {
	h := newHarness(t)
	h.server.Refuse(http.StatusForbidden)
	h.tap("SmolVLM-256M", "Download")
	h.row("403 Forbidden", "[Use Qwen3.5-2B]")
	h.look("refused")

	h.stall()
	h.tap("SmolVLM-256M", "Download")
	h.row("SmolVLM-256M", "100 kB of")
	h.look("starter-busy")
	h.tap("SmolVLM-256M", "Pause")
	h.server.Intercept(nil)
	h.tap("SmolVLM-256M", "Resume")
	h.until("the model", func() bool { return len(h.loaded) == 1 })
	h.row("SmolVLM-256M", "[In use]")

	h.server.Requests()
	h.launch()
	h.tap("SmolVLM-256M", "Start chatting")
	h.until("the model", func() bool { return len(h.loaded) == 2 })
	if requests := h.server.Requests(); len(requests) > 0 || h.loaded[0] != h.loaded[1] {
		t.Errorf("a downloaded model asked for %v", requests)
	}
}

func TestADownloadPausesOverARestartAndLeavesTheOpenModelAlone(t *testing.T) {
	h := newHarness(t)
	h.SetCurrent("another")
	h.lookUp(" https://huggingface.co/" + repo + "/tree/main ")
	h.row("Tiny-GGUF", "safetensors")
	h.look("repository")
	h.stall()
	h.tap("Tiny-Q4_K", "Download")
	h.row("Tiny-Q4_K", "100 kB of")
	h.tap("Tiny-Q6_K", "Download")
	h.row("Tiny-Q6_K", "Waiting for another download")
	h.look("busy")
	if !strings.HasPrefix(h.activity, "Tiny-Q4_K: 100 kB of") {
		t.Errorf("the window is told %q", h.activity)
	}

	h.launch()
	h.SetCurrent("another")
	h.row("Tiny-Q4_K", "Paused at 100 kB of")
	h.Reopen(repo + ":Q4_K")
	h.see("is no longer on this PC")
	h.server.Refuse(http.StatusNotFound)
	h.tap("Tiny-Q4_K", "Resume")
	h.row("Tiny-Q4_K", "Failed at 100 kB of")
	h.look("failed")
	if h.failures != 2 {
		t.Errorf("the window heard of %d failures", h.failures)
	}

	h.server.Intercept(nil)
	h.server.Requests()
	h.tap("Tiny-Q4_K", "Try again")
	h.row("Tiny-Q4_K", "[Open]")
	if len(h.loaded) > 0 || h.activity != "" || !slices.ContainsFunc(h.server.Requests(), func(r hubtest.Request) bool { return r.Range == "bytes=100000-" }) {
		t.Errorf("it did not resume, or opened %v, or still reports %q", h.loaded, h.activity)
	}
	h.tap("Tiny-Q4_K", "Open")
	h.row("Tiny-Q4_K", "[In use]")
	if filepath.Base(h.loaded[0].Projector) != "mmproj-F16.gguf" {
		t.Errorf("opened %+v", h.loaded)
	}
	h.tap("Tiny-Q4_K", "")
	if h.top() != h.Object() {
		t.Error("the open model can be removed")
	}
}

func TestCancellingAndRemovingLeaveNothingBehind(t *testing.T) {
	h := newHarness(t)
	h.SetCurrent("another")
	h.lookUp(repo)
	h.tap("Tiny-Q4_K", "Download")
	h.row("Tiny-Q4_K", "On this PC")
	h.stall()
	h.tap("Tiny-Q6_K", "Download")
	h.until("the first bytes", func() bool { return h.download(repo+":Q6_K").fraction > 0 })
	h.tap("Tiny-Q6_K", "Cancel")
	h.row("Tiny-Q6_K", "is here already")

	test.Tap(h.tabs[0].button)
	h.gone("Tiny-Q6_K")
	h.tap("Tiny-Q4_K", "")
	h.look("remove")
	h.tap("will be deleted", "Keep it")
	h.tap("Tiny-Q4_K", "")
	h.tap("will be deleted", "Remove")
	h.gone("Tiny-Q4_K")
	if repos := hub.New().Repos(); len(repos) > 0 {
		t.Errorf("the cache still has %v", repos)
	}
}

func TestAFolderIsSearchedAndUsedInPlace(t *testing.T) {
	h := newHarness(t)
	h.SetCurrent("another")
	model := testmodels.DataPath(t, "qwen35-Q4_K.gguf", "qwen35-Q6_K.gguf", testmodels.Projector)
	dir := filepath.Dir(model)
	must(t, os.WriteFile(filepath.Join(dir, "cut.gguf"), testmodels.Data("qwen35-Q5_K.gguf")[:100_000], 0o666))
	h.addFolder(dir)
	h.row("cut", "truncated")
	h.row("qwen35-Q6_K", "reads pictures")
	h.tap("qwen35-Q4_K", "Open")
	h.row("qwen35-Q4_K", "[In use]")
	h.look("local")
	if want := (library.Model{Path: model, Projector: filepath.Join(dir, testmodels.Projector)}); !slices.Equal(h.loaded, []library.Model{want}) {
		t.Errorf("opened %+v", h.loaded)
	}
	h.tap("", "Stop searching")
	h.gone("qwen35-Q6_K")
}

func TestAnyNameOfTheCommandLineOpens(t *testing.T) {
	h := newHarness(t)
	t.Chdir(filepath.Dir(testmodels.DataPath(t, "qwen35-Q4_K.gguf")))
	here, err := os.Getwd()
	must(t, err)
	for name, want := range map[string]string{
		"qwen35-Q4_K.gguf": filepath.Join(here, "qwen35-Q4_K.gguf"), repo + ":Q6_K": repo + ":Q6_K",
		"SMOLVLM-256M:q8_0": "smolvlm-256m:q8_0", "HuggingFaceTB/SmolVLM-256M-Instruct": "smolvlm-256m",
	} {
		h.Open(name)
		h.until(want, func() bool { return h.current == want })
	}
	h.Open("typo.gguf")
	h.see(`There is no model "typo.gguf"`)
	h.lookUp("no slash")
	h.see("write it as owner/name")
	h.look("bad-name")
}

func TestProgressTellsTheTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s speedometer
		first := s.describe(30e9, 70e9)
		time.Sleep(4 * time.Second)
		if then := s.describe(30e9+40e6, 70e9); first != "30 GB of 70 GB" || then != "30 GB of 70 GB · 10 MB/s · 1 h 6 min left" {
			t.Errorf("it says %q and then %q", first, then)
		}
	})
}
