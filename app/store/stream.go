package store

import (
	"database/sql"
	"encoding/json"
	"sync"
	"time"

	"arclight/app"
)

// saveDelay is the longest that streamed text waits before it is sent to the disk.
const saveDelay = 250 * time.Millisecond

// Stream saves a reply while it is being written. Each save adds only what is new.
type Stream struct {
	store   *Store
	message Message

	// saving keeps the saves in order.
	saving sync.Mutex

	mu              sync.Mutex
	text, reasoning []byte
	timer           *time.Timer
	finished        bool
}

// Begin appends an empty reply under parent, as Append does. stats should name the model and the settings, which a
// reply then keeps even if it is never finished.
func (s *Store) Begin(chat, parent int64, stats Stats) (*Stream, error) {
	m, err := s.insert(chat, parent, Message{Role: app.RoleAssistant, stats: encodeStats(stats)}, &s.instance)
	if err != nil {
		return nil, err
	}
	stream := &Stream{store: s, message: m}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams[stream] = true
	return stream, nil
}

// encodeStats gives nothing for a rate that is not a number, rather than lose the reply.
func encodeStats(stats Stats) string {
	data, _ := json.Marshal(statsOf(stats))
	return string(data)
}

// Message is the reply as Begin saved it.
func (r *Stream) Message() Message { return r.message }

// Add takes the reply's next pieces. It never waits for the disk, so the engine's goroutine can call it.
func (r *Stream) Add(text, reasoning string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text, r.reasoning = append(r.text, text...), append(r.reasoning, reasoning...)
	if r.timer == nil && len(r.text)+len(r.reasoning) > 0 {
		r.timer = time.AfterFunc(saveDelay, r.save)
	}
}

// save keeps what it fails to write for the next time. If the fault lasts, Finish reports it.
func (r *Stream) save() {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	text, reasoning, finished := string(r.text), string(r.reasoning), r.finished
	r.timer = nil
	r.mu.Unlock()
	if finished || text == "" && reasoning == "" {
		return
	}
	if r.store.transact(func(tx *sql.Tx) error {
		return touch(tx, `INSERT INTO pieces (message, reasoning, text) VALUES (?, ?, ?)`, r.message.ID, reasoning, text)
	}) == nil {
		r.mu.Lock()
		r.text, r.reasoning = r.text[len(text):], r.reasoning[len(reasoning):]
		r.mu.Unlock()
	}
}

// Finish replaces the pieces with the whole reply. It returns the finished message even if that cannot be saved.
func (r *Stream) Finish(text, reasoning string, finish app.Finish, stats Stats) (Message, error) {
	m := r.message
	m.Text, m.Reasoning, m.Finish, m.stats = text, reasoning, finish, encodeStats(stats)
	return m, r.end(`UPDATE messages SET text = ?, reasoning = ?, finish = ?, stats = ?, written_by = NULL WHERE id = ?`,
		text, reasoning, finish, m.stats, m.ID)
}

// Discard removes the reply, in place of Finish, when nothing came of it. One that has been answered stays.
func (r *Stream) Discard() error {
	return r.end(`DELETE FROM messages WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM messages WHERE parent = ?1)`, r.message.ID)
}

func (r *Stream) end(statement string, args ...any) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	r.finished = true
	if r.timer != nil {
		r.timer.Stop()
	}
	r.mu.Unlock()
	r.store.mu.Lock()
	delete(r.store.streams, r)
	r.store.mu.Unlock()
	return r.store.write(func(tx *sql.Tx) error {
		if err := touch(tx, statement, args...); err != nil {
			return err
		}
		_, err := tx.Exec(`DELETE FROM pieces WHERE message = ?`, r.message.ID)
		return err
	})
}

// joinPieces is SQL for what has been saved of one column of a row of messages.
func joinPieces(column string) string {
	return `(SELECT coalesce(group_concat(p.` + column + `, '' ORDER BY p.id), '') FROM pieces p WHERE p.message = messages.id)`
}

// interrupt ends the replies of an instance with what has been saved of them.
func interrupt(tx *sql.Tx, instance string) error {
	if _, err := tx.Exec(`UPDATE messages SET reasoning = `+joinPieces("reasoning")+`, text = `+joinPieces("text")+`,
		finish = ?, written_by = NULL WHERE written_by = ?`, FinishInterrupted, instance); err != nil {
		return err
	}
	_, err := tx.Exec(`DELETE FROM pieces WHERE message NOT IN (SELECT id FROM messages WHERE written_by IS NOT NULL)`)
	return err
}
