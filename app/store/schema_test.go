package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"arclight/app"
)

// version1 returns a folder that holds the fixture, after some more statements.
func version1(t *testing.T, more string) (dir string) {
	dir = t.TempDir()
	db := got(sql.Open("sqlite", filepath.Join(dir, fileName)))
	got(db.Exec("BEGIN;" + string(got(os.ReadFile("testdata/version1.sql"))) + "COMMIT;" + more))
	must(t, db.Close())
	return dir
}

func checkVersion1(t *testing.T, s *Store) {
	options := Options{System: "Be brief.", Think: new(true), Effort: "low", Sampling: app.Sampling{
		Temperature: new(0.5), TopK: new(20), TopP: new(0.9), MinP: new(0.05),
		PresencePenalty: new(1.5), FrequencyPenalty: new(0.25), RepetitionPenalty: new(1.1), Seed: new(uint64(1<<64 - 1)),
	}}
	same(t, "chats", got(s.Chats()), []Chat{{1, "A sign, 招牌", true, time.UnixMilli(1798761600000), options}})
	same(t, "presets", got(s.Presets()), []Preset{{"Brief", options}})
	same(t, "texts", texts(s, 1), []string{"What does it say?", "It says 每日营业.\n```go\nopen(", "Thanks"})
	branch := got(s.Branch(1))
	same(t, "picture", string(got(s.File(branch[0].Attachments[0].Hash))), "GIF89a")
	stats, _ := branch[1].Stats()
	same(t, "stats", stats, Stats{
		Model: "Tiny", Card: "Arc", Options: Options{Effort: "low"}, Tokens: 1, Dropped: 2, Thinking: 3 * time.Second,
		Speed: app.Speed{
			PromptTokens: 4, ReusedTokens: 5, PrefillRate: 6.5, DecodeRate: 7.5, PictureTime: 8 * time.Millisecond, FirstToken: 9 * time.Millisecond,
			Drafted: 11, Accepted: 10, ExpertHitRate: 0.75, Device: "sycl",
		},
		Settings: app.Settings{
			Device: "sycl", Projector: "p.gguf", MTP: "off", Threads: 1, MaxContext: 2, VisionTokens: 3, Int8KV: true, Drafts: new(4), HoldDrafts: true,
			ExpertCache: app.CacheSize{Fixed: true, Slots: 5, Bytes: 6}, VRAMLimit: 7, VRAMReserve: new(8), GRF: 256,
		},
	})
	same(t, "matches", len(got(s.Search("每日营业"))), 1)
	must(t, s.Select(1, branch[1].Siblings[1]))
	cut := got(s.Branch(1))[1]
	same(t, "cut reply", []string{cut.Reasoning, cut.Text, string(cut.Finish)}, []string{"Hm.", "Open dai", "interrupted"})
}

func TestVersion1OpensWhole(t *testing.T) { checkVersion1(t, open(t, version1(t, ""))) }

func TestAMigrationRunsOnceAndWhollyOrNotAtAll(t *testing.T) {
	released, dir := migrations, version1(t, "")
	defer func() { migrations = released }()
	const step = `ALTER TABLE chats ADD COLUMN colour TEXT`
	migrations = slices.Concat(released, []string{step, `not SQL`})
	if _, err := Open(dir); err == nil {
		t.Fatal("a failed migration opened")
	}
	migrations = slices.Concat(released, []string{step})
	must(t, got(Open(dir)).Close())
	checkVersion1(t, open(t, dir))
}

func TestANewerOrForeignFileIsRefusedUntouched(t *testing.T) {
	foreign := t.TempDir()
	must(t, os.WriteFile(filepath.Join(foreign, fileName), []byte(strings.Repeat("not a database", 100)), 0o600))
	for dir, want := range map[string]string{
		version1(t, `PRAGMA user_version = 99`): "newer Arclight (schema 99", foreign: "move it away",
		version1(t, `PRAGMA journal_mode = WAL; PRAGMA user_version = 98`): "schema 98",
	} {
		path := filepath.Join(dir, fileName)
		before := got(os.ReadFile(path))
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("error = %v", err)
		}
		same(t, "untouched", bytes.Equal(got(os.ReadFile(path)), before), true)
	}
}

func TestAFullDiskIsReportedAndLosesNoStreamedText(t *testing.T) {
	s := open(t, t.TempDir())
	s.db.SetMaxOpenConns(1)
	chat, last := chatOf(s, "", user("kept"))
	reply, long := got(s.Begin(chat, last, Stats{})), strings.Repeat("x", 50_000)
	got(s.db.Exec(`PRAGMA max_page_count = 1`))
	if _, err := s.Append(chat, last, user(long)); err == nil || errors.Is(err, ErrGone) || !strings.Contains(err.Error(), "disk has room") {
		t.Errorf("error = %v", err)
	}
	reply.Add(long, "")
	reply.save()
	got(s.db.Exec(`PRAGMA max_page_count = 100000`))
	reply.Add("!", "")
	reply.save()
	same(t, "whole", slices.Equal(texts(s, chat), []string{"kept", long + "!"}), true)
}

func TestExports(t *testing.T) {
	s := open(t, version1(t, ""))
	var markdown, data bytes.Buffer
	must(t, errors.Join(s.ExportMarkdown(1, &markdown), s.ExportJSON(1, &data)))
	same(t, "Markdown", markdown.String(), strings.Join([]string{
		"# A sign, 招牌", "## System prompt", "Be brief.",
		"## You", "![sign.gif](data:image/gif;base64,R0lGODlh)", `notes\_\[1\].md:`, "````\n```go\nx\n```\n````", "What does it say?",
		"## Assistant (Tiny)", "<details><summary>Thinking</summary>", "Read it.", "</details>", "It says 每日营业.\n```go\nopen(\n```",
		"## You", "Thanks\n",
	}, "\n\n"))

	var chat struct {
		Version, Current int
		Options          map[string]any
		Messages         []struct {
			Parent      int
			Text        string
			Stats       map[string]any
			Attachments []map[string]string
		}
		Files map[string][]byte
	}
	must(t, json.Unmarshal(data.Bytes(), &chat))
	m := chat.Messages
	same(t, "JSON",
		[]any{chat.Version, chat.Current, chat.Options["system"], len(m), m[1].Stats["decode_tok_s"], m[2].Parent, m[2].Text, string(chat.Files[m[0].Attachments[0]["sha256"]])},
		[]any{1, 4, "Be brief.", 4, 7.5, 1, "Open dai", "GIF89a"})
	same(t, "a deleted chat", s.ExportJSON(2, &data), ErrGone)
}
