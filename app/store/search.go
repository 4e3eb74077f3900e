package store

import (
	"database/sql"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// indexedLength is the shortest word that the index of trigrams can find.
	indexedLength = 3
	// A query is cut to maxWords words of maxWordLength characters, which is far more than it takes to find a chat.
	maxWords, maxWordLength = 32, 200
	// A snippet has this many bytes before and after the start of the word.
	snippetLead, snippetTail = 24, 160
)

// Match is a chat that a search found.
type Match struct {
	Chat
	// Message is the most recently visited message that matches, on any branch, or 0 if only the title does.
	Message int64
	// Snippet is one line of that message, from just before the first word of the query.
	Snippet string
}

// Search finds the chats whose title, or one of whose messages, holds every word of the query, in the order of Chats.
// A word may be part of a longer one, case is ignored, and no character has a special meaning.
func (s *Store) Search(query string) ([]Match, error) {
	words := strings.FieldsFunc(strings.ToValidUTF8(query, " "), func(r rune) bool { return unicode.IsSpace(r) || r == 0 })
	words = words[:min(len(words), maxWords)]
	var patterns []*regexp.Regexp
	for i, word := range words {
		letters := []rune(word)
		words[i] = string(letters[:min(len(letters), maxWordLength)])
		patterns = append(patterns, regexp.MustCompile(`(?i)`+regexp.QuoteMeta(words[i])))
	}
	chats, err := s.Chats()
	if err != nil {
		return nil, err
	}
	found, err := s.searchMessages(words, patterns)
	if err != nil {
		return nil, s.unread(err)
	}
	var matches []Match
	for _, c := range chats {
		m := found[c.ID]
		m.Chat = c
		if m.Message != 0 || !slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return !p.MatchString(c.Title) }) {
			matches = append(matches, m)
		}
	}
	return matches, nil
}

func (s *Store) searchMessages(words []string, patterns []*regexp.Regexp) (map[int64]Match, error) {
	if len(words) == 0 {
		return nil, nil
	}
	var conditions, phrases []string
	var args []any
	for _, word := range words {
		if utf8.RuneCountInString(word) >= indexedLength {
			phrases = append(phrases, `"`+strings.ReplaceAll(word, `"`, `""`)+`"`)
		} else {
			conditions, args = append(conditions, `text GLOB ?`), append(args, glob(word))
		}
	}
	latest := `SELECT (SELECT id FROM messages WHERE chat = chats.id AND ` + strings.Join(conditions, " AND ") + ` ORDER BY visited DESC LIMIT 1) FROM chats`
	if len(phrases) > 0 {
		conditions, args = append(conditions, `id IN (SELECT rowid FROM search WHERE search MATCH ?)`), append(args, strings.Join(phrases, " "))
		latest = `SELECT id FROM (SELECT id, max(visited) FROM messages WHERE ` + strings.Join(conditions, " AND ") + ` GROUP BY chat)`
	}
	found := map[int64]Match{}
	_, err := collect(s.db, func(rows *sql.Rows, m *Match) error {
		var text string
		err := rows.Scan(&m.ID, &m.Message, &text)
		m.Snippet = snippet(text, patterns[0])
		found[m.ID] = *m
		return err
	}, `SELECT chat, id, text FROM messages WHERE id IN (`+latest+`)`, args...)
	return found, err
}

// glob matches a word anywhere, in any case. LIKE would know the cases of ASCII alone.
func glob(word string) string {
	pattern := []rune{'*'}
	for _, r := range word {
		if unicode.SimpleFold(r) == r && !strings.ContainsRune("*?[", r) {
			pattern = append(pattern, r)
			continue
		}
		pattern = append(pattern, '[', r)
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			pattern = append(pattern, other)
		}
		pattern = append(pattern, ']')
	}
	return string(pattern) + "*"
}

func snippet(text string, word *regexp.Regexp) string {
	at := 0
	if span := word.FindStringIndex(text); span != nil {
		at = span[0]
	}
	start, end := max(at-snippetLead, 0), min(at+snippetTail, len(text))
	line := strings.Join(strings.Fields(strings.ToValidUTF8(text[start:end], "")), " ")
	if start > 0 {
		line = "…" + line
	}
	if end < len(text) {
		line += "…"
	}
	return line
}
