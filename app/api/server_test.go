package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"

	"arclight/app"
	"arclight/app/api"
)

func TestOnlyThisMachinesProgramsAreAnswered(t *testing.T) {
	s := serve(t, silent, "")
	for _, host := range []string{"localhost:1", "LOCALHOST", "[::1]:80", "127.0.0.2"} {
		s.send("/v1/models", "", "Host", host).is(t, http.StatusOK, "Scripted")
	}
	for _, host := range []string{"site.example", "localhost.example", "127.0.0.1.example", "192.0.2.1", "pc.local"} {
		s.send("/v1/models", "", "Host", host).is(t, http.StatusForbidden, host)
	}
	for _, origin := range []string{"https://site.example", "null", "http://localhost.example", "http://localhost@site.example"} {
		a := s.send(messages, "{"+hello+"}", "Origin", origin)
		a.is(t, http.StatusForbidden, "permission_error")
		expect(t, "the origin allowed", a.header.Get("Access-Control-Allow-Origin"), "")
	}
	const page = "http://localhost:3000"
	expect(t, "the origin allowed", s.send(completions, "{"+hello+"}", "Origin", page).header.Get("Access-Control-Allow-Origin"), page)
}

func TestAKeyIsDemanded(t *testing.T) {
	for _, host := range []string{"0.0.0.0", "::"} {
		_, err := api.Listen(api.Options{Host: host})
		expect(t, "no key on "+host, errors.Is(err, api.ErrNeedsKey), true)
	}
	s := serve(t, silent, "secret")
	s.send("/v1/models", "").is(t, http.StatusUnauthorized, "invalid_api_key")
	s.send(completions, "{}", "Authorization", "Bearer secre").is(t, http.StatusUnauthorized, "invalid_api_key")
	s.send(messages, "{}", "X-Api-Key", "secrets").is(t, http.StatusUnauthorized, "authentication_error")
	for _, host := range []string{"192.0.2.1:8642", "host.docker.internal"} {
		s.send("/v1/models/any", "", "Authorization", "bearer secret", "Host", host).is(t, http.StatusOK, `"max_model_len":4096`)
	}
	s.send("/v1/models", "", "X-Api-Key", "secret", "Host", "site.example").is(t, http.StatusForbidden)
}

func TestWrongPathsAndNoModel(t *testing.T) {
	s := serve(t, nil, "")
	s.send("/v1/embeddings", "{}").is(t, http.StatusNotFound, "/v1/chat/completions")
	s.send(messages, "").is(t, http.StatusMethodNotAllowed, "POST")
	s.send("/v1/models", "").is(t, http.StatusOK, `"data":[]`)
	s.send(completions, "{"+hello+"}").is(t, http.StatusServiceUnavailable, "No model is ready")
}

// unlistening is a server that is called directly.
func unlistening(t *testing.T, model script) func(ctx context.Context, body io.Reader) *httptest.ResponseRecorder {
	server := must(api.Listen(api.Options{}))(t)
	server.Close()
	server.SetModel(model)
	return func(ctx context.Context, body io.Reader) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		server.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+completions, body))
		return w
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestABodyHasALimit(t *testing.T) {
	expect(t, "the status", unlistening(t, silent)(t.Context(), endless{}).Code, http.StatusRequestEntityTooLarge)
}

func TestRequestsQueueInOrderUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []string
		next := make(chan struct{})
		post := unlistening(t, func(_ context.Context, r app.Request, _ func(app.Event)) (app.Reply, error) {
			order = append(order, r.Messages[0].Text)
			<-next
			return app.Reply{Finish: app.FinishStop}, nil
		})
		ask := func(ctx context.Context, text string) int {
			return post(ctx, strings.NewReader(withPart(`{"type": "text", "text": "`+text+`"}`))).Code
		}
		const letters = "abcdefghijklmnopqrstuvwxyzABCDEF"
		impatient, leave := context.WithCancel(t.Context())
		defer leave()
		var all sync.WaitGroup
		for _, letter := range strings.Split(letters, "") {
			ctx := t.Context()
			if letter == "c" {
				ctx = impatient
			}
			all.Go(func() { ask(ctx, letter) })
			synctest.Wait()
		}
		expect(t, "one too many", ask(t.Context(), "!"), http.StatusTooManyRequests)
		leave()
		synctest.Wait()
		all.Go(func() { expect(t, "in the freed place", ask(t.Context(), "+"), http.StatusOK) })
		synctest.Wait()
		expect(t, "answered at once", order, []string{"a"})
		close(next)
		all.Wait()
		expect(t, "the order", strings.Join(order, ""), strings.Replace(letters, "c", "", 1)+"+")
	})
}

func TestALongPromptKeepsTheStreamAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := unlistening(t, func(_ context.Context, _ app.Request, notify func(app.Event)) (app.Reply, error) {
			for range 12 {
				notify(app.Event{Stage: app.Reading})
				time.Sleep(time.Second)
			}
			return app.Reply{Finish: app.FinishStop}, nil
		})(t.Context(), strings.NewReader(`{"stream": true, `+hello+`}`))
		if text := w.Body.String(); !strings.HasPrefix(text, ": working\n: working\ndata: {") || !strings.HasSuffix(text, "\n\ndata: [DONE]\n\n") {
			t.Errorf("got %q", text)
		}
	})
}

func TestADroppedClientCancelsItsReply(t *testing.T) {
	for _, streamed := range []bool{false, true} {
		ctx, hangUp := context.WithCancel(t.Context())
		cancelled := make(chan struct{})
		s := serve(t, script(func(ctx context.Context, _ app.Request, notify func(app.Event)) (app.Reply, error) {
			notify(app.Event{Stage: app.Writing, Text: "So"})
			hangUp()
			<-ctx.Done()
			close(cancelled)
			return app.Reply{Finish: app.FinishCancelled}, nil
		}), "")
		if client := s.openAI().Chat.Completions; streamed {
			for stream := client.NewStreaming(ctx, chatOf("Hello")); stream.Next(); {
			}
		} else if _, err := client.New(ctx, chatOf("Hello")); err == nil {
			t.Error("the request was answered")
		}
		<-cancelled
	}
}

func TestStreamsJoinUpToTheWholeReply(t *testing.T) {
	speed := app.Speed{PromptTokens: 10, ReusedTokens: 4}
	s := serve(t, playing(app.Reply{
		Finish: app.FinishStop, Reasoning: "Hm, so", Text: "Two\n\ncalls", Tokens: make([]int32, 7), ReasoningTokens: 2, Speed: speed,
		Calls: []app.Call{{Name: "f", Arguments: `{"a":1}`}, {Name: "g", Arguments: "{}"}},
	}, nil,
		app.Event{Speed: speed}, app.Event{Reasoning: "Hm,"}, app.Event{Reasoning: " so", Text: "Two"},
		app.Event{Text: "\n\ncalls", Calls: []app.CallPiece{{Name: "f", Arguments: `{"a"`}}},
		app.Event{Calls: []app.CallPiece{{Arguments: ":1}"}, {Index: 1, Name: "g", Arguments: "{}"}}},
	), "")
	for _, streamed := range []bool{false, true} {
		c := must(s.complete(chatOf("Hello"), streamed))(t)
		said, used := c.Choices[0].Message, c.Usage
		expect(t, "OpenAI's", []any{
			c.Model, said.Role, said.Content, said.ToolCalls[0].Function.Arguments, said.ToolCalls[1].Function.Name, said.ToolCalls[0].ID != said.ToolCalls[1].ID,
			used.PromptTokens, used.CompletionTokens, used.TotalTokens, used.PromptTokensDetails.CachedTokens, used.CompletionTokensDetails.ReasoningTokens,
		}, []any{"Scripted", "assistant", "Two\n\ncalls", `{"a":1}`, "g", true, 10, 7, 17, 4, 2})

		params := messageOf(anthropic.NewTextBlock("Hello"))
		m := must(s.message(params, streamed))(t)
		expect(t, "Anthropic's", []any{blocksOf(m), m.Usage.InputTokens, m.Usage.CacheReadInputTokens, m.Usage.OutputTokens},
			[]any{[]string{"thinking: Hm, so", "text: Two\n\ncalls", `tool_use: f{"a":1}`, "tool_use: g{}"}, 6, 4, 7})
		params.Thinking.OfEnabled = &anthropic.ThinkingConfigEnabledParam{BudgetTokens: 32, Display: "omitted"}
		hidden := must(s.message(params, streamed))(t).Content[0]
		expect(t, "omitted thinking", []string{hidden.Thinking, hidden.Signature}, []string{"", "arclight.SG0sIHNv"})
	}
	s.send(completions, "{"+hello+"}").is(t, http.StatusOK, `"reasoning_content":"Hm, so"`)
}

func TestAReplyThatFailsIsNeverTakenForWhole(t *testing.T) {
	for words, model := range map[string]script{
		"The card is lost": playing(app.Reply{}, errors.New("the card is lost"), app.Event{Text: "So"}),
		"was stopped":      playing(app.Reply{Finish: app.FinishCancelled}, nil, app.Event{Text: "So"}),
	} {
		s := serve(t, model, "")
		for _, streamed := range []bool{false, true} {
			_, first := s.complete(chatOf("Hello"), streamed)
			if refusal, is := errors.AsType[*openai.Error](first); is {
				first = errors.New(refusal.Message)
			}
			_, second := s.message(messageOf(anthropic.NewTextBlock("Hello")), streamed)
			if first == nil || second == nil || !strings.Contains(first.Error(), words) || !strings.Contains(second.Error(), words) {
				t.Errorf("got %v and %v, want %q", first, second, words)
			}
		}
	}
}

func TestAStrictToolGetsNoCallThatBreaksItsSchema(t *testing.T) {
	s := serve(t, playing(app.Reply{Finish: app.FinishStop, Calls: []app.Call{{Name: "f", Arguments: "{}"}}}, nil), "")
	body := `{"tools": [{"name": "f", "strict": true, "input_schema": {"required": ["city"]}}], ` + hello + `}`
	s.send(messages, body).is(t, http.StatusInternalServerError, "breaks its schema", "city")
	s.send(messages, strings.Replace(body, "true", "false", 1)).is(t, http.StatusOK, "tool_use")
}

func TestAStrictSchemaCannotTakeForEver(t *testing.T) {
	nested := strings.Repeat(`{"a": `, 40) + "1" + strings.Repeat("}", 40)
	s := serve(t, playing(app.Reply{Finish: app.FinishStop, Calls: []app.Call{{Name: "f", Arguments: nested}}}, nil), "")
	send := func(schema string, status int, words string) {
		t.Helper()
		s.send(messages, `{"tools": [{"name": "f", "strict": true, "input_schema": `+schema+`}], `+hello+`}`).is(t, status, words)
	}
	doubling := func(levels int) string {
		defs := `"a/0": {}`
		for i := range levels {
			defs += fmt.Sprintf(`, "a/%d": {"allOf": [{"$ref": "#/$defs/a~1%d"}, {"$ref": "#/%%24defs/a~1%[2]d"}]}`, i+1, i)
		}
		return fmt.Sprintf(`{"$defs": {%s}, "$ref": "#/$defs/a~1%d"}`, defs, levels)
	}
	const tree = `{"properties": {"a": {"$ref": "#"}}}`
	send(doubling(10), http.StatusOK, "tool_use")
	send(tree, http.StatusOK, "tool_use")
	send(doubling(60), http.StatusBadRequest, "over 200000 steps")
	send(`{"anyOf": [`+tree+`, {"$ref": "#/anyOf/0"}]}`, http.StatusBadRequest, "over 200000 steps")
	send(`{"$ref": "#"}`, http.StatusBadRequest, "references")
	send(`{"$defs": {"a": {"$anchor": "a"}}, "$ref": "#a"}`, http.StatusBadRequest, "paths from its root")
	send(strings.Repeat(`{"not": `, 5000)+"{}"+strings.Repeat("}", 5000), http.StatusBadRequest, "64 levels")
	send(`{"description": "`+strings.Repeat("a", 1<<20)+`"}`, http.StatusBadRequest, "over 1 MiB")
}

// BenchmarkStreamedToken times all that the API adds to a token, a client on loopback included.
func BenchmarkStreamedToken(b *testing.B) {
	serve(b, script(func(_ context.Context, _ app.Request, notify func(app.Event)) (app.Reply, error) {
		for range b.N {
			notify(app.Event{Stage: app.Writing, Text: " word"})
		}
		return app.Reply{Finish: app.FinishStop}, nil
	}), "").send(completions, `{"stream": true, `+hello+`}`).is(b, http.StatusOK, "[DONE]")
}
