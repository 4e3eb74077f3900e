package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"arclight/app"
)

// The ends that a reply can have, besides those of app.Finish.
const (
	// FinishInterrupted marks a reply whose program ended before it did.
	FinishInterrupted app.Finish = "interrupted"
	// FinishFailed marks a reply that ended in an error.
	FinishFailed app.Finish = "failed"
)

// Kind says how the model reads an attachment.
type Kind string

// The kinds.
const (
	Picture  Kind = "picture"
	TextFile Kind = "text"
)

// Attachment is a file that came with a message.
type Attachment struct {
	Kind Kind
	Name string
	// Data is given to Append and is nil in all that the store returns; Store.File reads it.
	// An attachment that came from the store can be appended again as it is.
	Data []byte
	// Hash, the SHA-256 in hex, and Size are set by Append.
	Hash string
	Size int
}

// Message is one turn of a chat.
type Message struct {
	// Parent is the message before this one, or 0 for a first message.
	ID, Parent      int64
	Role            app.Role
	Text, Reasoning string
	Attachments     []Attachment
	Created         time.Time
	// Finish is empty for a person's message and for a reply that is still being written.
	Finish app.Finish
	// Siblings are the messages with the same parent, this one among them, the oldest first.
	Siblings []int64

	// stats stays undecoded until it is asked for, which makes a long chat open several times faster.
	stats string
}

// Stats returns what is known of how a reply came about. A person's message has none.
func (m Message) Stats() (s Stats, known bool) {
	var r statsRecord
	known = json.Unmarshal([]byte(m.stats), &r) == nil
	return r.stats(), known
}

// Append saves m's role, text, reasoning, finish and attachments under parent, which is 0 for a first message, and
// makes that the current branch. A parent that has a child already gains a branch. It returns the message as saved.
func (s *Store) Append(chat, parent int64, m Message) (Message, error) {
	m.stats = ""
	return s.insert(chat, parent, m, nil)
}

const nextVisit = `(SELECT coalesce(max(visited), 0) + 1 FROM messages WHERE chat = ?1)`

func (s *Store) insert(chat, parent int64, m Message, writer *string) (Message, error) {
	m.Parent, m.Created, m.Attachments = parent, now(), slices.Clone(m.Attachments)
	err := s.write(func(tx *sql.Tx) (err error) {
		// Writing in a chat that another window has just deleted brings it back.
		if err := touch(tx, `UPDATE chats SET updated = ?3, deleted_by = CASE deleted_by WHEN ?4 THEN ?4 END
			WHERE id = ?1 AND (?2 = 0 OR EXISTS (SELECT 1 FROM messages WHERE id = ?2 AND chat = ?1))`,
			chat, parent, m.Created.UnixMilli(), s.instance); err != nil {
			return err
		}
		if err := tx.QueryRow(`INSERT INTO messages (chat, parent, visited, role, created, finish, written_by, stats, reasoning, text)
			VALUES (?1, ?2, `+nextVisit+`, ?3, ?4, ?5, ?6, ?7, ?8, ?9) RETURNING id`,
			chat, parent, m.Role, m.Created.UnixMilli(), m.Finish, writer, m.stats, m.Reasoning, m.Text).Scan(&m.ID); err != nil {
			return err
		}
		for i := range m.Attachments {
			if err := attach(tx, m.ID, &m.Attachments[i]); err != nil {
				return err
			}
		}
		m.Siblings, err = collect(tx, func(rows *sql.Rows, id *int64) error { return rows.Scan(id) },
			`SELECT id FROM messages INDEXED BY messages_by_parent WHERE parent = ? AND chat = ? ORDER BY id`, parent, chat)
		return err
	})
	return m, err
}

func attach(tx *sql.Tx, message int64, a *Attachment) error {
	if a.Data != nil || a.Hash == "" {
		a.Hash, a.Size = fmt.Sprintf("%x", sha256.Sum256(a.Data)), len(a.Data)
		if _, err := tx.Exec(`INSERT OR IGNORE INTO files (hash, data) VALUES (?, coalesce(?, x''))`, a.Hash, a.Data); err != nil {
			return err
		}
		a.Data = nil
	}
	return touch(tx, `INSERT INTO attachments (message, kind, name, size, hash) SELECT ?, ?, ?, length(data), hash FROM files WHERE hash = ?`,
		message, a.Kind, a.Name, a.Hash)
}

// File returns the bytes of an attachment.
func (s *Store) File(hash string) (data []byte, err error) {
	err = s.db.QueryRow(`SELECT data FROM files WHERE hash = ?`, hash).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrGone
	}
	return data, s.unread(err)
}

// Select makes the branch through a message the current one. Below the message it follows the way last taken.
func (s *Store) Select(chat, message int64) error {
	return s.write(func(tx *sql.Tx) error {
		return touch(tx, `
			WITH RECURSIVE below (id, visited) AS (
				SELECT id, visited FROM messages WHERE id = ?2 AND chat = ?1
				UNION ALL SELECT m.id, m.visited FROM messages m JOIN below ON m.parent = below.id)
			UPDATE messages SET visited = `+nextVisit+` WHERE id = (SELECT id FROM below ORDER BY visited DESC LIMIT 1)`, chat, message)
	})
}

// Branch returns the messages of a chat's current branch, the first first.
func (s *Store) Branch(chat int64) ([]Message, error) {
	t, err := s.tree(chat)
	return t.branch(), err
}

// tree has all the messages of a chat, the oldest first.
type tree struct {
	messages []Message
	// leaf ends the current branch.
	leaf int64
}

func (t tree) find(id int64) *Message {
	i, found := slices.BinarySearchFunc(t.messages, id, func(m Message, id int64) int { return int(m.ID - id) })
	if !found {
		return nil
	}
	return &t.messages[i]
}

func (t tree) branch() []Message {
	branch := make([]Message, 0, len(t.messages))
	for m := t.find(t.leaf); m != nil && len(branch) < len(t.messages); m = t.find(m.Parent) {
		branch = append(branch, *m)
	}
	slices.Reverse(branch)
	return branch
}

func (s *Store) tree(chat int64) (tree, error) {
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return tree{}, s.unread(err)
	}
	defer func() { _ = tx.Rollback() }()
	t, err := readTree(tx, chat)
	return t, s.unread(err)
}

func readTree(tx *sql.Tx, chat int64) (t tree, err error) {
	t.messages, err = collect(tx, func(rows *sql.Rows, m *Message) error {
		var created int64
		err := rows.Scan(&m.ID, &m.Parent, (*string)(&m.Role), &created, (*string)(&m.Finish), &m.stats, &m.Reasoning, &m.Text)
		m.Created, t.leaf = time.UnixMilli(created), m.ID
		return err
	}, `SELECT id, parent, role, created, finish, stats, reasoning, text FROM messages WHERE chat = ? ORDER BY visited`, chat)
	if err != nil {
		return tree{}, err
	}
	slices.SortFunc(t.messages, func(a, b Message) int { return int(a.ID - b.ID) })
	children := make(map[int64][]int64, len(t.messages))
	for _, m := range t.messages {
		children[m.Parent] = append(children[m.Parent], m.ID)
	}
	for i := range t.messages {
		t.messages[i].Siblings = children[t.messages[i].Parent]
	}
	_, err = collect(tx, func(rows *sql.Rows, a *Attachment) error {
		var id int64
		if err := rows.Scan(&id, &a.Kind, &a.Name, &a.Size, &a.Hash); err != nil {
			return err
		}
		m := t.find(id)
		m.Attachments = append(m.Attachments, *a)
		return nil
	}, `SELECT message, kind, name, size, hash FROM attachments a JOIN messages m ON m.id = message WHERE chat = ? ORDER BY a.id`, chat)
	if err != nil {
		return tree{}, err
	}
	_, err = collect(tx, func(rows *sql.Rows, id *int64) error {
		var reasoning, text string
		if err := rows.Scan(id, &reasoning, &text); err != nil {
			return err
		}
		m := t.find(*id)
		m.Reasoning, m.Text = reasoning, text
		return nil
	}, `SELECT id, `+joinPieces("reasoning")+`, `+joinPieces("text")+`
		FROM messages INDEXED BY messages_being_written WHERE written_by IS NOT NULL AND chat = ?`, chat)
	return t, err
}
