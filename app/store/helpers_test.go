package store

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"arclight/app"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// got returns a call's result, and panics at its error.
func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func same[T any](t testing.TB, what string, have, want T) {
	t.Helper()
	if !reflect.DeepEqual(have, want) {
		t.Errorf("%s = %+v, want %+v", what, have, want)
	}
}

func open(t testing.TB, dir string) *Store {
	s := got(Open(dir))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func user(text string, attachments ...Attachment) Message {
	return Message{Role: app.RoleUser, Text: text, Attachments: attachments}
}

// chatOf saves a chat in which each message follows the one before.
func chatOf(s *Store, title string, messages ...Message) (chat, last int64) {
	chat = got(s.Create(title, Options{})).ID
	for _, m := range messages {
		last = got(s.Append(chat, last, m)).ID
	}
	return chat, last
}

func texts(s *Store, chat int64) (all []string) {
	for _, m := range got(s.Branch(chat)) {
		all = append(all, m.Text)
	}
	return all
}

func onDisk(t testing.TB, dir, secret string) (found bool) {
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		// Closing the shared-memory file would drop this process's locks on it.
		if name := filepath.Base(path); name == fileName || name == fileName+"-wal" {
			found = found || bytes.Contains(got(os.ReadFile(path)), []byte(secret))
		}
		return err
	}))
	return found
}
