package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"arclight/app"
	"arclight/internal/filled"
)

func TestEverythingSurvivesARestartInAnyFolder(t *testing.T) {
	for _, name := range []string{"模型 é", "what?mode=ro #1 100%41"} {
		parent := t.TempDir()
		dir := filepath.Join(parent, name)
		s := open(t, dir)
		options, stats := filled.Value[Options](), filled.Value[Stats]()
		chat := got(s.Create("first", Options{}))
		later, _ := chatOf(s, "later", user(""))
		must(t, errors.Join(s.Rename(chat.ID, "renamed"), s.Pin(chat.ID, true), s.SetOptions(chat.ID, options)))
		must(t, errors.Join(s.SavePreset(Preset{Name: "p"}), s.SavePreset(Preset{"p", options}), s.SavePreset(Preset{Name: "q"}), s.DeletePreset("q")))
		question := got(s.Append(chat.ID, 0, user("a\x00b\xff\r\n", Attachment{Kind: Picture, Name: "a.png", Data: []byte{0, 1}}, Attachment{Kind: TextFile, Name: "empty"})))
		answer := got(got(s.Begin(chat.ID, question.ID, Stats{})).Finish("yes", "hm", app.FinishStop, stats))
		must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if mode := got(entry.Info()).Mode(); mode&0o077 != 0 {
				t.Errorf("%s has mode %v", path, mode)
			}
			return err
		}))
		must(t, s.Close())

		s = open(t, dir)
		same(t, "chats", got(s.Chats()), []Chat{{chat.ID, "renamed", true, answer.Created, options}, got(s.Chat(later))})
		branch := got(s.Branch(chat.ID))
		same(t, "branch", branch, []Message{question, answer})
		kept, _ := branch[1].Stats()
		same(t, "stats", kept, stats)
		same(t, "picture", got(s.File(question.Attachments[0].Hash)), []byte{0, 1})
		same(t, "empty file", len(got(s.File(question.Attachments[1].Hash))), 0)
		same(t, "presets", got(s.Presets()), []Preset{{"p", options}})
		same(t, "folders made", len(got(os.ReadDir(parent))), 1)
	}
}

func TestBranchesRememberTheWayLastTaken(t *testing.T) {
	s := open(t, t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		chat, ids := got(s.Create("", Options{})).ID, []int64{0}
		parents, children, chosen := map[int64]int64{}, map[int64][]int64{}, map[int64]int64{}
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			id := rapid.SampledFrom(ids).Draw(t, "message")
			if id == 0 || rapid.Bool().Draw(t, "append") {
				m := got(s.Append(chat, id, user("")))
				parents[m.ID], children[id], ids = id, append(children[id], m.ID), append(ids, m.ID)
				id = m.ID
			} else if err := s.Select(chat, id); err != nil {
				t.Fatal(err)
			}
			for ; id != 0; id = parents[id] {
				chosen[parents[id]] = id
			}
			for _, m := range got(s.Branch(chat)) {
				if m.ID != chosen[id] || !slices.Equal(m.Siblings, children[id]) {
					t.Fatalf("under %d comes %+v, want %d of %v", id, m, chosen[id], children[id])
				}
				id = m.ID
			}
			if chosen[id] != 0 {
				t.Fatalf("the branch stops at %d", id)
			}
		}
	})
}

func TestAMessageCannotJoinAnotherChat(t *testing.T) {
	s := open(t, t.TempDir())
	_, foreign := chatOf(s, "one", user("a"))
	chat, _ := chatOf(s, "two")
	_, misplaced := s.Append(chat, foreign, user("b"))
	_, fileless := s.Append(chat, 0, user("b", Attachment{Kind: Picture, Hash: "unknown"}))
	for _, err := range []error{misplaced, fileless, s.Select(chat, foreign), s.Rename(99, "")} {
		same(t, "error", err, ErrGone)
	}
	same(t, "messages", texts(s, chat), nil)
}

func TestADeletedChatIsErasedAfterItsUndoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir)
		shared, own := Attachment{Kind: Picture, Data: []byte("shared pixels")}, Attachment{Kind: Picture, Data: []byte("private pixels")}
		kept, _ := chatOf(s, "kept", user("public words", shared))
		doomed, last := chatOf(s, "private title", append(slices.Repeat([]Message{user("")}, 1100), user("秘密话", shared, own))...)
		got(s.Begin(doomed, last, Stats{})).Add("private reply", "")

		must(t, s.Delete(doomed))
		same(t, "chats and matches", len(got(s.Chats()))+len(got(s.Search("private"))), 1)
		time.Sleep(UndoTime)
		must(t, s.Restore(doomed))
		must(t, s.Delete(doomed))
		time.Sleep(UndoTime)
		must(t, s.Restore(doomed))
		time.Sleep(2 * UndoTime)
		same(t, "restored messages", len(texts(s, doomed)), 1102)

		must(t, s.Delete(doomed))
		time.Sleep(2 * UndoTime)
		synctest.Wait()
		same(t, "a late undo", s.Restore(doomed), ErrGone)
		for text, want := range map[string]bool{"private": false, "秘密话": false, "shared pixels": true, "public words": true} {
			same(t, text+" on disk", onDisk(t, dir, text), want)
		}
		same(t, "shared picture", got(s.File(got(s.Branch(kept))[0].Attachments[0].Hash)), shared.Data)
	})
}

func TestAPastedBookIsKeptAndFound(t *testing.T) {
	dir := t.TempDir()
	var book strings.Builder
	for i := 0; book.Len() < 1_200_000; i++ {
		fmt.Fprintf(&book, "line %d 行\n", i)
	}
	book.WriteString("the end")
	s := open(t, dir)
	chat, _ := chatOf(s, "", user(book.String()))
	must(t, s.Close())
	s = open(t, dir)
	if texts(s, chat)[0] != book.String() {
		t.Error("the message has changed")
	}
	if found := got(s.Search("the end")); len(found) != 1 || !strings.HasSuffix(found[0].Snippet, "行 the end") || len(found[0].Snippet) > 200 {
		t.Errorf("found %+v", found)
	}
	same(t, "matches for a pasted page", len(got(s.Search(book.String()))), 1)
}

func longChat(b *testing.B) (s *Store, chat int64) {
	s = open(b, b.TempDir())
	chat, last := chatOf(s, "long")
	for i := range 1000 {
		question := user(fmt.Sprint("What does number ", i, " mean?"))
		if i%50 == 0 {
			question.Attachments = []Attachment{{Kind: Picture, Data: make([]byte, 1<<20+i)}}
		}
		reply := got(s.Begin(chat, got(s.Append(chat, last, question)).ID, Stats{}))
		last = got(reply.Finish(strings.Repeat("It means that a sentence is here. ", 27), "", app.FinishStop, Stats{Model: "model"})).ID
	}
	return s, chat
}

func BenchmarkALongChat(b *testing.B) {
	s, chat := longChat(b)
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			same(b, "messages", len(got(s.Branch(chat))), 2000)
		}
	})
	for _, query := range []string{"sentence", "模型"} {
		b.Run("search "+query, func(b *testing.B) {
			for b.Loop() {
				got(s.Search(query))
			}
		})
	}
	b.Run("save a piece", func(b *testing.B) {
		reply := got(s.Begin(chat, 0, Stats{}))
		for b.Loop() {
			reply.Add("a quarter of a second of text", "")
			reply.save()
		}
	})
}
