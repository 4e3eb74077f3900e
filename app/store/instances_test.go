package store

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"arclight/app"
)

func TestStreamedTextIsSavedWithinHalfASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s, other := open(t, dir), open(t, dir)
		chat, question := chatOf(s, "", user("count"))
		reply := got(s.Begin(chat, question, Stats{}))
		reply.Add("", "hm")
		for i := range 40 {
			reply.Add("字", "")
			time.Sleep(100 * time.Millisecond)
			synctest.Wait()
			if saved := texts(other, chat)[1]; len(saved) < len("字")*(i-3) {
				t.Fatalf("after %d pieces the disk has %q", i+1, saved)
			}
		}
		reply.Add(" and the last", "")
		must(t, s.Close())
		m := got(other.Branch(chat))[1]
		same(t, "reply", []string{m.Reasoning, m.Text, string(m.Finish)}, []string{"hm", strings.Repeat("字", 40) + " and the last", "interrupted"})

		must(t, got(other.Begin(chat, question, Stats{})).Discard())
		same(t, "after a discarded reply", got(other.Branch(chat))[1], m)
	})
}

const victimVariable = "ARCLIGHT_TEST_STORE"

// runVictim is a program that is in the middle of a reply and of a deletion.
func runVictim(dir string) {
	s := got(Open(dir))
	deleted, _ := chatOf(s, "deleted", user("look", Attachment{Kind: Picture, Data: []byte("private pixels")}))
	chat, question := chatOf(s, "busy", user("go on"))
	reply := got(s.Begin(chat, question, Stats{Model: "m"}))
	for _, piece := range []string{"half ", "a reply"} {
		reply.Add(piece, "")
		reply.save()
	}
	fmt.Println(chat, deleted, s.Delete(deleted))
	s.purges[deleted].Stop()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimVariable); dir != "" {
		runVictim(dir)
		return
	}
	m.Run()
}

func TestASecondInstanceSparesTheFirstAndTidiesUpAfterAKill(t *testing.T) {
	dir := t.TempDir()
	first := exec.Command(os.Args[0])
	first.Env = append(os.Environ(), victimVariable+"="+dir)
	input, output := got(first.StdinPipe()), got(first.StdoutPipe())
	defer func() { _ = input.Close() }()
	must(t, first.Start())
	var chat, deleted int64
	got(fmt.Sscan(got(bufio.NewReader(output).ReadString('\n')), &chat, &deleted))

	second := open(t, dir)
	own, _ := chatOf(second, "own", user("x"))
	must(t, second.Delete(own))
	same(t, "deleting the first's busy chat", second.Delete(chat), ErrBusy)
	must(t, second.Close())
	second = open(t, dir)
	reply := got(second.Branch(chat))[1]
	same(t, "live reply", reply.Text+"|"+string(reply.Finish), "half a reply|")
	same(t, "undoable picture", string(got(second.File(got(second.Branch(deleted))[0].Attachments[0].Hash))), "private pixels")
	must(t, second.Close())

	must(t, first.Process.Kill())
	_ = first.Wait()
	third := open(t, dir)
	reply = got(third.Branch(chat))[1]
	stats, _ := reply.Stats()
	same(t, "cut reply", []string{reply.Text, string(reply.Finish), stats.Model}, []string{"half a reply", "interrupted", "m"})
	same(t, "matches", len(got(third.Search("half"))), 1)
	same(t, "undo", third.Restore(deleted), ErrGone)
	same(t, "picture on disk", onDisk(t, dir, "private pixels"), false)
	same(t, "lock files", len(got(os.ReadDir(filepath.Join(dir, locksName)))), 1)
}

func TestWritingInAChatUndoesAnotherInstancesDeletion(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir), open(t, dir)
	chat, last := chatOf(first, "", user("a"))
	must(t, second.Delete(chat))
	got(first.Append(chat, last, user("b")))
	must(t, second.Close())
	same(t, "messages", texts(first, chat), []string{"a", "b"})
}

func TestInstancesStartAndWriteAtOnce(t *testing.T) {
	dir := t.TempDir()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			s := open(t, dir)
			for range 5 {
				chat, last := chatOf(s, "", user("question", Attachment{Kind: Picture, Data: []byte("the same")}))
				got(got(s.Begin(chat, last, Stats{})).Finish("answer", "", app.FinishStop, Stats{}))
			}
		})
	}
	all.Wait()
	s := open(t, dir)
	same(t, "answered chats", len(got(s.Search("answer"))), 20)
	var mode string
	must(t, s.db.QueryRow(`PRAGMA journal_mode`).Scan(&mode))
	same(t, "journal", mode, "wal")
}
