package api

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"arclight/app"
)

const maxStops, maxStopBytes = 64, 1024

// efforts are the levels that either API names, the lowest first.
var efforts = []string{"minimal", "low", "medium", "high", "xhigh", "max"}

type parser func(body []byte) (*query, error)

// query is a request of either API in Arclight's terms.
type query struct {
	app.Request
	stream bool
	writer replyWriter
	// strict has the schemas that calls must meet, by tool.
	strict      map[string]*strictSchema
	strictBytes int
	pictures    int
	// system has the texts of the system messages that the chat begins with.
	system []string
	// places gives each call of the last assistant's message its place, by ID. results are the answers so far.
	places  map[string]int
	results []result
}

type result struct {
	place   int
	message app.Message
}

// add appends a message, after the results that came before it.
func (q *query) add(m app.Message) {
	q.addResults()
	switch {
	case m.Role == app.RoleSystem && len(q.Messages) == 0:
		q.system = []string{m.Text}
	case m.Role == app.RoleSystem && len(q.Messages) == 1 && q.system != nil:
		q.system = append(q.system, m.Text)
		return
	case m.Role == app.RoleSystem:
		// Templates take one system message, and adding to it would have the whole chat read again.
		m.Role = app.RoleUser
	case m.Role == app.RoleAssistant:
		q.places = map[string]int{}
		for i, call := range m.Calls {
			q.places[call.ID] = i
		}
	}
	q.Messages = append(q.Messages, m)
}

func (q *query) addResult(id string, m app.Message) error {
	place, known := q.places[id]
	if !known {
		return invalid("messages", "the tool result for %.100q answers no call of the assistant's message before it; send that message too", id)
	}
	q.results = append(q.results, result{place, m})
	return nil
}

// addResults puts them in the order of their calls, as the model sees no IDs.
func (q *query) addResults() {
	slices.SortStableFunc(q.results, func(a, b result) int { return cmp.Compare(a.place, b.place) })
	for _, r := range q.results {
		q.Messages = append(q.Messages, r.message)
	}
	q.results = nil
}

func joinTexts(texts []string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// addPicture takes base64 with or without padding and line breaks.
func (q *query) addPicture(m *app.Message, encoded string) error {
	q.pictures++
	name := fmt.Sprintf("the request's picture %d", q.pictures)
	if m.Role != app.RoleUser && m.Role != app.RoleTool {
		return invalid("messages", "%s is in a message of the %s; put it in a user's message or a tool result", name, m.Role)
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil {
		return invalid("messages", "%s is not valid base64; encode the file again", name)
	}
	m.Pictures = append(m.Pictures, app.Picture{Name: name, Data: data})
	return nil
}

var errLinkedPicture = invalid("messages", "a picture is named by a URL, path or file ID, which this server never reads; send its bytes in base64")

func (q *query) addTool(tool app.Tool, strict bool) error {
	if string(tool.Parameters) == "null" {
		tool.Parameters = nil
	}
	if q.Tools = append(q.Tools, tool); !strict || tool.Parameters == nil {
		return nil
	}
	if q.strictBytes += len(tool.Parameters); q.strictBytes > maxStrictBytes {
		return invalid("tools", "the schemas of the strict tools are over %d MiB together; send fewer, or turn strict off", maxStrictBytes>>20)
	}
	schema, err := newStrictSchema(tool.Parameters)
	if err != nil {
		return invalid("tools", "the schema of the strict tool %.140q cannot be checked (%.200v); correct it, or turn strict off", tool.Name, err)
	}
	if q.strict == nil {
		q.strict = map[string]*strictSchema{}
	}
	q.strict[tool.Name] = schema
	return nil
}

// checkCalls fails a reply that breaks a strict tool's schema. The SDKs then ask again by themselves.
func (q *query) checkCalls(r app.Reply) error {
	for _, call := range r.Calls {
		var arguments any
		if schema := q.strict[call.Name]; schema != nil && json.Unmarshal([]byte(call.Arguments), &arguments) == nil {
			if !schema.affords(arguments) {
				return invalid("tools", "checking a call of the strict tool %s would take over %d steps; simplify its schema's references, or turn strict off", call.Name, maxSchemaSteps)
			}
			if err := schema.Validate(arguments); err != nil {
				return faultf(http.StatusInternalServerError, "the model's call of the strict tool %s breaks its schema (%.300v); try again", call.Name, err)
			}
		}
	}
	return nil
}

// complete checks what both APIs have in common.
func (q *query) complete(maxTokens *int) error {
	q.addResults()
	if q.system != nil {
		q.Messages[0].Text = joinTexts(q.system)
	}
	q.Whole = true
	if maxTokens != nil {
		q.MaxTokens = *maxTokens
	}
	switch {
	case len(q.Messages) == 0:
		return invalid("messages", "the request has no messages; send at least one")
	case maxTokens != nil && q.MaxTokens < 1:
		return invalid("max_tokens", "a reply cannot be limited to %d tokens; allow at least 1", q.MaxTokens)
	case q.Effort != "" && !slices.Contains(efforts, q.Effort):
		return invalid("reasoning_effort", "there is no effort %.40q; choose one of %s", q.Effort, strings.Join(efforts, ", "))
	case len(q.Stops) > maxStops || slices.ContainsFunc(q.Stops, func(stop string) bool { return len(stop) > maxStopBytes }):
		return invalid("stop", "the stop sequences are too many or too long; send up to %d of up to %d bytes", maxStops, maxStopBytes)
	case q.MustCall && len(q.Tools) == 0:
		return invalid("tool_choice", "a tool must be called but there are none; list the tools")
	case q.MustCall && q.Opening != "":
		return invalid("tool_choice", "a tool cannot be forced while an answer is continued; end with a user's message")
	}
	return nil
}

// requestFor takes the model's lowest level of effort that is no less than the one asked for, or else its highest.
func (q *query) requestFor(m Model) app.Request {
	r := q.Request
	if r.Effort = ""; q.Effort != "" {
		for _, r.Effort = range m.Thinking().Efforts {
			if slices.Index(efforts, r.Effort) >= slices.Index(efforts, q.Effort) {
				break
			}
		}
	}
	return r
}
