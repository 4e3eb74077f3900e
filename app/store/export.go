package store

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"arclight/app"
)

const exportVersion = 1

type chatExport struct {
	Format   string          `json:"format"`
	Version  int             `json:"version"`
	Title    string          `json:"title"`
	Options  optionsRecord   `json:"options"`
	Current  int64           `json:"current"`
	Messages []messageExport `json:"messages"`
	// Files has the attachments' bytes by hash.
	Files map[string][]byte `json:"files"`
}

type messageExport struct {
	ID          int64              `json:"id"`
	Parent      int64              `json:"parent"`
	Role        app.Role           `json:"role"`
	Created     time.Time          `json:"created"`
	Text        string             `json:"text"`
	Reasoning   string             `json:"reasoning,omitempty"`
	Finish      app.Finish         `json:"finish,omitempty"`
	Stats       json.RawMessage    `json:"stats,omitempty"`
	Attachments []attachmentExport `json:"attachments,omitempty"`
}

type attachmentExport struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	Hash string `json:"sha256"`
}

// ExportJSON writes all of a chat: every branch, with its files.
func (s *Store) ExportJSON(chat int64, w io.Writer) error {
	c, err := s.Chat(chat)
	if err != nil {
		return err
	}
	t, err := s.tree(chat)
	if err != nil {
		return err
	}
	out := chatExport{"arclight-chat", exportVersion, c.Title, optionsOf(c.Options), t.leaf, []messageExport{}, map[string][]byte{}}
	for _, m := range t.messages {
		e := messageExport{m.ID, m.Parent, m.Role, m.Created.UTC(), m.Text, m.Reasoning, m.Finish, json.RawMessage(m.stats), nil}
		for _, a := range m.Attachments {
			e.Attachments = append(e.Attachments, attachmentExport{a.Kind, a.Name, a.Hash})
			if out.Files[a.Hash], err = s.File(a.Hash); err != nil {
				return err
			}
		}
		out.Messages = append(out.Messages, e)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(out)
}

// ExportMarkdown writes the current branch as one document that holds its pictures and files.
func (s *Store) ExportMarkdown(chat int64, w io.Writer) error {
	c, err := s.Chat(chat)
	if err != nil {
		return err
	}
	branch, err := s.Branch(chat)
	if err != nil {
		return err
	}
	blocks := []string{"# " + plain(c.Title)}
	if c.Options.System != "" {
		blocks = append(blocks, "## System prompt", closed(c.Options.System))
	}
	for _, m := range branch {
		speaker := "You"
		if m.Role == app.RoleAssistant {
			speaker = "Assistant"
		}
		if stats, _ := m.Stats(); stats.Model != "" {
			speaker += " (" + plain(stats.Model) + ")"
		}
		blocks = append(blocks, "## "+speaker)
		for _, a := range m.Attachments {
			data, err := s.File(a.Hash)
			if err != nil {
				return err
			}
			blocks = append(blocks, attachmentBlock(a, data))
		}
		if m.Reasoning != "" {
			blocks = append(blocks, "<details><summary>Thinking</summary>", closed(m.Reasoning), "</details>")
		}
		blocks = append(blocks, closed(m.Text))
	}
	_, err = io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}

var (
	markup    = regexp.MustCompile("[\\\\`*_\\[\\]<>#&~$]")
	backticks = regexp.MustCompile("`+")
	fenceLine = regexp.MustCompile("(?m)^ {0,3}(`{3,}|~{3,})(.*)$")
)

// plain keeps a name on one line and free of markup.
func plain(name string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(name), " "), `\$0`)
}

// closed ends a block of code that text leaves open, as a stopped reply may, so that it does not swallow the rest.
func closed(text string) string {
	open := ""
	for _, line := range fenceLine.FindAllStringSubmatch(text, -1) {
		fence, rest := line[1], line[2]
		if open == "" && (fence[0] == '~' || !strings.Contains(rest, "`")) {
			open = fence
		} else if strings.HasPrefix(fence, open) && strings.TrimSpace(rest) == "" {
			open = ""
		}
	}
	if open != "" {
		return text + "\n" + open
	}
	return text
}

func attachmentBlock(a Attachment, data []byte) string {
	if a.Kind == Picture {
		return fmt.Sprintf("![%s](data:%s;base64,%s)", plain(a.Name), http.DetectContentType(data), base64.StdEncoding.EncodeToString(data))
	}
	fence := "```"
	for _, run := range backticks.FindAll(data, -1) {
		if len(run) >= len(fence) {
			fence = string(run) + "`"
		}
	}
	return fmt.Sprintf("%s:\n\n%s\n%s\n%s", plain(a.Name), fence, strings.TrimSuffix(string(data), "\n"), fence)
}
