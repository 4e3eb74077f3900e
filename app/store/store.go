// Package store keeps chats in SQLite, each as a tree of messages. docs/storage.md gives the format.
//
// A Store is safe for concurrent use, and several programs may have the same folder open. Reading never waits for
// writing. Writing takes about a millisecond, but longer with a large message or file, or while another write runs.
package store

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/adrg/xdg"
	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the driver
)

const (
	fileName  = "chats.db"
	locksName = "locks"
	// connection makes writers queue instead of failing, and overwrites what is deleted.
	connection = "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=foreign_keys(1)&_pragma=synchronous(NORMAL)&_pragma=secure_delete(1)"
)

// ErrGone is returned for a chat, a message or a file that is not in the store.
var ErrGone = errors.New("this chat has been deleted; start a new one")

// Store is an open folder of chats.
type Store struct {
	db   *sql.DB
	path string
	// instance marks the replies and the deletions that this Store has yet to finish. Others know that it is alive
	// by the lock on the file of that name.
	instance string
	alive    *flock.Flock

	// writing spares this program's writers SQLite's polling.
	writing sync.Mutex

	mu sync.Mutex
	// purges has the timer of each deletion that can still be undone.
	purges  map[int64]*time.Timer
	streams map[*Stream]bool
}

// Dir is the user's folder for chats.
func Dir() string { return filepath.Join(xdg.DataHome, "arclight", "chats") }

// Open opens the chats in dir, which it creates if need be, and finishes what a program that died left undone.
func Open(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, fileName), instance: rand.Text(), purges: map[int64]*time.Timer{}, streams: map[*Stream]bool{}}
	s.alive = flock.New(s.lockPath(s.instance))
	err := s.open()
	if err == nil {
		return s, nil
	}
	if s.db != nil {
		_ = s.release()
	}
	if errors.As(err, new(newerError)) {
		return nil, err
	}
	return nil, fmt.Errorf("cannot open the chats in %s (%w); check its permissions and the free space, or move it away to start afresh", s.path, err)
}

func (s *Store) lockPath(name string) string {
	return filepath.Join(filepath.Dir(s.path), locksName, name)
}

func (s *Store) open() error {
	absolute, err := filepath.Abs(s.path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.lockPath(""), 0o700); err != nil {
		return err
	}
	// One program opens at a time, so that none takes a lock file that is being made for one that was left behind.
	opening := flock.New(s.path + ".lock")
	if err := opening.Lock(); err != nil {
		return err
	}
	defer func() { _ = opening.Close() }()
	// SQLite would let everybody read a new file, and gives its journals the file's mode.
	if file, err := os.OpenFile(s.path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = file.Close()
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"), RawQuery: connection}
	if s.db, err = sql.Open("sqlite", address.String()); err != nil {
		return err
	}
	if err := s.migrate(); err != nil {
		return err
	}
	if err := s.alive.Lock(); err != nil {
		return err
	}
	return s.recover()
}

// recover ends the replies and the deletions of every instance that is no longer alive.
func (s *Store) recover() error {
	owners, err := collect(s.db, func(rows *sql.Rows, owner *string) error { return rows.Scan(owner) },
		`SELECT written_by FROM messages WHERE written_by IS NOT NULL UNION SELECT deleted_by FROM chats WHERE deleted_by IS NOT NULL`)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if !s.isAlive(owner) {
			// On a full disk this can wait for the next start, and the chats can be read meanwhile.
			_ = s.settle(owner)
		}
	}
	locks, err := os.ReadDir(s.lockPath(""))
	for _, lock := range locks {
		if !s.isAlive(lock.Name()) {
			_ = os.Remove(s.lockPath(lock.Name()))
		}
	}
	return err
}

func (s *Store) isAlive(instance string) bool {
	lock := flock.New(s.lockPath(filepath.Base(instance)), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryRLock()
	return !free && !errors.Is(err, os.ErrNotExist)
}

// settle keeps the unfinished replies of an instance as they stand, and makes its deletions final.
func (s *Store) settle(instance string) error {
	if err := s.transact(func(tx *sql.Tx) error { return interrupt(tx, instance) }); err != nil {
		return err
	}
	return s.purge(`deleted_by = ?`, instance)
}

// Close saves the replies that are still being written, and makes this Store's deletions final.
func (s *Store) Close() error {
	s.mu.Lock()
	for _, timer := range s.purges {
		timer.Stop()
	}
	streams := s.streams
	s.streams = map[*Stream]bool{}
	s.mu.Unlock()
	for stream := range streams {
		stream.save()
	}
	return s.unsaved(errors.Join(s.settle(s.instance), s.release()))
}

func (s *Store) release() error {
	err := errors.Join(s.db.Close(), s.alive.Close())
	_ = os.Remove(s.alive.Path())
	return err
}

func (s *Store) transact(do func(*sql.Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	tx, err := s.db.Begin()
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// write is transact with an error for people.
func (s *Store) write(do func(*sql.Tx) error) error { return s.unsaved(s.transact(do)) }

func (s *Store) unsaved(err error) error {
	if err == nil || errors.Is(err, ErrGone) || errors.Is(err, ErrBusy) {
		return err
	}
	return fmt.Errorf("cannot save to %s (%w); check that its disk has room", s.path, err)
}

func (s *Store) unread(err error) error {
	if err == nil || errors.Is(err, ErrGone) {
		return err
	}
	return fmt.Errorf("cannot read %s (%w); restore it from a backup, or move it away to start afresh", s.path, err)
}

// touch runs a statement that must find a row.
func touch(tx *sql.Tx, statement string, args ...any) error {
	result, err := tx.Exec(statement, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return ErrGone
}

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

func collect[T any](q querier, scan func(*sql.Rows, *T) error, query string, args ...any) (all []T, err error) {
	rows, err := q.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		all = append(all, *new(T))
		if err := scan(rows, &all[len(all)-1]); err != nil {
			return nil, err
		}
	}
	return all, rows.Err()
}
