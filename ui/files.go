package ui

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"arclight/app"
	"arclight/app/store"
)

const (
	// longestText is several times what the largest context holds.
	longestText = 16 << 20
	// sniffed is how much of a file tells whether it is text.
	sniffed    = 4096
	pastedName = "Pasted text"
)

// pictureExtensions get a damaged picture, or one in another format, an error that says so.
var pictureExtensions = []string{".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".sve1", ".heic", ".avif", ".tif", ".tiff"}

// readAttachment reads a picture, or a text file in any of the encodings that editors save.
func readAttachment(path string) (a store.Attachment, err error) {
	a = store.Attachment{Kind: store.TextFile, Name: filepath.Base(path)}
	if a.Data, err = readStart(path, longestText+1); err != nil {
		return a, err
	}
	if app.IsPicture(a.Data) || slices.Contains(pictureExtensions, strings.ToLower(filepath.Ext(path))) {
		picture, err := app.ReadPicture(path)
		a.Kind, a.Data = store.Picture, picture.Data
		return a, err
	}
	tooLong := len(a.Data) > longestText
	a.Data = []byte(app.PlainLines(app.DecodeText(a.Data)))
	switch {
	case bytes.HasPrefix(a.Data, []byte("%PDF-")) || bytes.IndexByte(a.Data[:min(len(a.Data), sniffed)], 0) >= 0:
		err = fmt.Errorf("%s is neither a picture nor plain text; save it as text, or paste the part that you need", a.Name)
	case tooLong:
		err = textTooLong(a.Name)
	case len(a.Data) == 0:
		err = fmt.Errorf("%s is empty; attach another file", a.Name)
	}
	return a, err
}

func textTooLong(name string) error {
	return fmt.Errorf("%s is over %d MiB, more than any model can read; take a part of it", name, longestText>>20)
}

func readStart(path string, most int64) (data []byte, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; attach pictures and text files one by one", filepath.Base(path))
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close() //nolint:errcheck // it was only read
		data, err = io.ReadAll(io.LimitReader(file, most))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s (%w); check the path and its permissions", path, errors.Unwrap(err))
	}
	return data, nil
}

// quote gives a text attachment as the model reads it: a file is named and fenced.
func quote(name string, text []byte) string {
	if name == pastedName {
		return string(text)
	}
	longest, run := 2, 0
	for _, b := range text {
		if run++; b != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fmt.Sprintf("%s:\n%s\n%s\n%[2]s", name, fence, bytes.TrimRight(text, "\r\n"))
}

// newRequest reads the files of a branch from the store. A model that cannot see gets no pictures.
func newRequest(chats *store.Store, branch []store.Message, o store.Options, sees bool) (app.Request, error) {
	r := app.Request{Think: o.Think, Effort: o.Effort, Sampling: o.Sampling}
	if strings.TrimSpace(o.System) != "" {
		r.Messages = append(r.Messages, app.Message{Role: app.RoleSystem, Text: o.System})
	}
	for _, saved := range branch {
		m := app.Message{Role: saved.Role, Reasoning: saved.Reasoning}
		var parts []string
		for _, a := range saved.Attachments {
			if a.Kind == store.Picture && !sees {
				continue
			}
			data, err := chats.File(a.Hash)
			if err != nil {
				return r, err
			}
			if a.Kind == store.Picture {
				m.Pictures = append(m.Pictures, app.Picture{Name: a.Name, Data: data})
			} else {
				parts = append(parts, quote(a.Name, data))
			}
		}
		if saved.Text != "" {
			parts = append(parts, saved.Text)
		}
		m.Text = strings.Join(parts, "\n\n")
		r.Messages = append(r.Messages, m)
	}
	return r, nil
}
