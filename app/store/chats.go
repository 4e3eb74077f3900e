package store

import (
	"database/sql"
	"errors"
	"time"

	"arclight/app"
)

// UndoTime is how long a deleted chat can be restored.
const UndoTime = 10 * time.Second

// ErrBusy refuses to delete a chat from under another program.
var ErrBusy = errors.New("another Arclight window is writing a reply in this chat; delete it when that has ended")

// Options say how the model answers in a chat. Zero values keep the model's own ways.
type Options struct {
	System   string
	Sampling app.Sampling
	Think    *bool
	Effort   string
}

// Chat is a conversation, without its messages.
type Chat struct {
	// ID is never 0 and never used again.
	ID     int64
	Title  string
	Pinned bool
	// Updated is the time of the last message.
	Updated time.Time
	Options Options
}

// Preset is a named set of options.
type Preset struct {
	Name    string
	Options Options
}

func scanChat(rows *sql.Rows, c *Chat) error {
	var updated int64
	var options []byte
	if err := rows.Scan(&c.ID, &c.Title, &c.Pinned, &updated, &options); err != nil {
		return err
	}
	c.Updated = time.UnixMilli(updated)
	return decodeOptions(options, &c.Options)
}

const selectChats = `SELECT id, title, pinned, updated, options FROM chats WHERE deleted_by IS NULL`

// Chats lists the pinned chats and then the others, the most recent first.
func (s *Store) Chats() ([]Chat, error) {
	chats, err := collect(s.db, scanChat, selectChats+` ORDER BY pinned DESC, updated DESC, id DESC`)
	return chats, s.unread(err)
}

// Chat returns one chat, or ErrGone.
func (s *Store) Chat(id int64) (Chat, error) {
	chats, err := collect(s.db, scanChat, selectChats+` AND id = ?`, id)
	if err != nil {
		return Chat{}, s.unread(err)
	}
	if len(chats) == 0 {
		return Chat{}, ErrGone
	}
	return chats[0], nil
}

// Create starts an empty chat.
func (s *Store) Create(title string, o Options) (Chat, error) {
	c := Chat{Title: title, Updated: now(), Options: o}
	err := s.write(func(tx *sql.Tx) error {
		return tx.QueryRow(`INSERT INTO chats (title, updated, options) VALUES (?, ?, ?) RETURNING id`,
			title, c.Updated.UnixMilli(), asJSON{optionsOf(o)}).Scan(&c.ID)
	})
	return c, err
}

// now is as exact as stored times are.
func now() time.Time { return time.UnixMilli(time.Now().UnixMilli()) }

func (s *Store) set(chat int64, column string, value any) error {
	return s.write(func(tx *sql.Tx) error { return touch(tx, `UPDATE chats SET `+column+` = ? WHERE id = ?`, value, chat) })
}

// Rename gives a chat a new title.
func (s *Store) Rename(chat int64, title string) error { return s.set(chat, "title", title) }

// Pin keeps a chat at the top of the list, or lets it go.
func (s *Store) Pin(chat int64, pinned bool) error { return s.set(chat, "pinned", pinned) }

// SetOptions changes how the model answers in a chat.
func (s *Store) SetOptions(chat int64, o Options) error {
	return s.set(chat, "options", asJSON{optionsOf(o)})
}

// Delete hides a chat at once, and erases it after UndoTime or when the Store closes.
func (s *Store) Delete(chat int64) error {
	err := s.write(func(tx *sql.Tx) error {
		writers, err := collect(tx, func(rows *sql.Rows, name *string) error { return rows.Scan(name) },
			`SELECT written_by FROM messages WHERE written_by IS NOT NULL AND written_by != ? AND chat = ?`, s.instance, chat)
		if err != nil {
			return err
		}
		for _, writer := range writers {
			if s.isAlive(writer) {
				return ErrBusy
			}
		}
		return touch(tx, `UPDATE chats SET deleted_by = coalesce(deleted_by, ?) WHERE id = ?`, s.instance, chat)
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.purges[chat]; earlier != nil {
		earlier.Stop()
	}
	// The grace lets an Undo that was pressed at the last moment through. Close tries again, and reports a failure.
	s.purges[chat] = time.AfterFunc(UndoTime+time.Second, func() { _ = s.purge(`deleted_by = ? AND id = ?`, s.instance, chat) })
	return nil
}

// Restore undoes Delete. It returns ErrGone when it is too late.
func (s *Store) Restore(chat int64) error { return s.set(chat, "deleted_by", nil) }

// purge erases the chats that meet a condition, with the files that only they had, leaving no trace in the database.
func (s *Store) purge(condition string, args ...any) error {
	err := s.transact(func(tx *sql.Tx) error {
		if err := touch(tx, `DELETE FROM chats WHERE `+condition, args...); err != nil {
			return err
		}
		// The index only notes a deletion, and keeps the words until it is merged.
		_, err := tx.Exec(`
			DELETE FROM files WHERE hash NOT IN (SELECT hash FROM attachments);
			INSERT INTO search (search) VALUES ('optimize')`)
		return err
	})
	if errors.Is(err, ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = s.db.Exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	return err
}

// Presets lists the presets by name.
func (s *Store) Presets() ([]Preset, error) {
	presets, err := collect(s.db, func(rows *sql.Rows, p *Preset) error {
		var options []byte
		if err := rows.Scan(&p.Name, &options); err != nil {
			return err
		}
		return decodeOptions(options, &p.Options)
	}, `SELECT name, options FROM presets ORDER BY name COLLATE NOCASE`)
	return presets, s.unread(err)
}

// SavePreset adds a preset, or replaces the one of that name.
func (s *Store) SavePreset(p Preset) error {
	return s.write(func(tx *sql.Tx) error {
		return touch(tx, `REPLACE INTO presets (name, options) VALUES (?, ?)`, p.Name, asJSON{optionsOf(p.Options)})
	})
}

// DeletePreset removes a preset, if it is there.
func (s *Store) DeletePreset(name string) error {
	return s.write(func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM presets WHERE name = ?`, name)
		return err
	})
}
