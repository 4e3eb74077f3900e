// Package prompt turns a chat into tokens through the model's own Jinja template, and a reply's tokens back into text.
package prompt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"arclight/engine/tokenizer"
	"arclight/engine/weights"
)

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
)

// placeholders are what templates write for a picture.
var placeholders = []string{"<|vision_start|><|image_pad|><|vision_end|>", "<image>"}

// Message is one turn of a chat.
type Message struct {
	Role, Text, Reasoning string
	// Pictures holds each picture's markup, from the vision layout. They come before the text.
	Pictures []string
	// Calls follow an assistant's text. Each is answered by a message with the role "tool", in their order.
	Calls []Call
}

// Rendered is a prompt, ready for the model.
type Rendered struct {
	Tokens []int32
	// Thinking says that the reply begins inside the reasoning.
	Thinking bool
	// Reasons says that reasoning is on, whether the prompt opens it or leaves that to the model.
	// The maker's sampling settings depend on it.
	Reasons bool
	// ReplyStart counts the tokens before the generation prompt, which the next turn may render otherwise.
	ReplyStart int

	tools    []Tool
	callForm callForm
	// continued says that the prompt holds the start of the answer.
	continued bool
}

// Template renders chats for one model. It is safe for concurrent use.
type Template struct {
	tokenizer *tokenizer.Tokenizer
	source    string
	// unusable says why no chat can be rendered.
	unusable error
	bos, eos string
	// placeholder is empty if the template knows nothing of pictures.
	placeholder string
	// needsParts says that even a message without pictures must be a list of typed parts.
	needsParts bool
	// switchable says that the template has a thinking mode.
	switchable bool
	// namedEfforts may be levels of effort. effort is the one that is set, if any.
	namedEfforts []string
	effort       string
	// callForm is the zero value if the model cannot call tools. tools are those on offer.
	callForm callForm
	tools    []Tool
}

// New reads a model's chat template. If that is missing or unreadable, Render says so, and Raw still works.
func New(meta weights.Metadata, t *tokenizer.Tokenizer) (*Template, error) {
	bos, _ := t.BOS()
	template := &Template{tokenizer: t, bos: string(t.Bytes(bos))}
	if eos, ok := meta.Int("tokenizer.ggml.eos_token_id"); ok {
		template.eos = string(t.Bytes(int32(eos)))
	}
	source, _ := meta.String("tokenizer.chat_template")
	template.unusable = template.compile(source)
	return template, nil
}

func (t *Template) compile(source string) error {
	if strings.TrimSpace(source) == "" {
		return refusal("the model has no chat template; choose its instruct version, or continue plain text with --raw")
	}
	// Jinja2 reads every line ending as a line feed, and drops the last one.
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	t.source = source
	if i := slices.IndexFunc(placeholders, func(p string) bool { return strings.Contains(source, p) }); i >= 0 {
		t.placeholder = placeholders[i]
	}
	t.switchable, t.namedEfforts = strings.Contains(source, "enable_thinking"), namedEfforts(source)
	const probe = "Is this read?"
	text, probeErr := t.execute(t.variables([]Message{{Role: "user", Text: probe}}, nil), true)
	if errors.As(probeErr, new(hopeless)) {
		return probeErr
	}
	t.needsParts = t.placeholder != "" && (probeErr != nil || !strings.Contains(text, probe))
	t.callForm = t.findCallForm()
	return nil
}

// Usable reports whether the model has a chat template that runs.
func (t *Template) Usable() bool { return t.unusable == nil }

// Render gives the prompt for the next reply. think turns reasoning on or off; nil keeps the model's default.
// Whatever a message's text holds, it stays text.
func (t *Template) Render(messages []Message, think *bool) (Rendered, error) {
	if t.unusable != nil {
		return Rendered{}, t.unusable
	}
	if len(messages) == 0 {
		return Rendered{}, errors.New("the chat has no messages; write one first")
	}
	if err := t.checkCalls(messages); err != nil {
		return Rendered{}, err
	}
	variables := t.variables(messages, think)
	text, err := t.execute(variables, true)
	if err != nil {
		return Rendered{}, err
	}
	history, err := t.execute(variables, false)
	if err != nil {
		return Rendered{}, err
	}
	opening := text[commonPrefix(text, history):]
	if text, err = t.placePictures(text, messages); err != nil {
		return Rendered{}, err
	}

	r := Rendered{Tokens: t.tokenizer.EncodeQuoted(text), tools: t.tools, callForm: t.callForm}
	closed := strings.LastIndex(opening, thinkClose)
	r.Thinking = strings.LastIndex(opening, thinkOpen) > closed
	r.Reasons = r.Thinking || t.switchable && closed < 0 && (think == nil || *think)
	r.ReplyStart = len(r.Tokens)
	for covered := 0; covered < len(opening) && r.ReplyStart > 0; {
		r.ReplyStart--
		covered += len(t.tokenizer.Bytes(r.Tokens[r.ReplyStart]))
	}
	return r, nil
}

// Continue has the answer go on from a text, with no reasoning.
func (t *Template) Continue(r Rendered, text string) Rendered {
	if r.Thinking {
		r.Tokens = slices.Concat(r.Tokens, t.tokenizer.Encode("\n"+thinkClose+"\n\n"))
	}
	r.Tokens = slices.Concat(r.Tokens, t.tokenizer.EncodePlain(text))
	r.Thinking, r.Reasons, r.continued = false, false, true
	return r
}

// Raw gives the pictures' markup and then the text as it stands, with special tokens parsed,
// after a BOS if the model wants one.
func (t *Template) Raw(m Message) Rendered {
	tokens := t.tokenizer.Encode(strings.Join(m.Pictures, "") + m.Text)
	if bos, added := t.tokenizer.BOS(); added && (len(tokens) == 0 || tokens[0] != bos) {
		tokens = slices.Insert(tokens, 0, bos)
	}
	return Rendered{Tokens: tokens, ReplyStart: len(tokens)}
}

// variables are those that transformers gives a template.
func (t *Template) variables(messages []Message, think *bool) map[string]any {
	turns := make([]jinja.Value, len(messages))
	for i, m := range messages {
		turn := map[string]any{"role": t.tokenizer.Quote(m.Role), "content": t.content(m)}
		if m.Reasoning != "" {
			turn["reasoning_content"] = t.tokenizer.Quote(m.Reasoning)
		}
		if turns[i] = jinja.FromGoValue(turn); len(m.Calls) > 0 {
			turns[i].AsDict().Set("tool_calls", t.callList(m.Calls))
		}
	}
	variables := map[string]any{"messages": turns, "bos_token": t.bos, "eos_token": t.eos, "documents": nil}
	if think != nil {
		variables["enable_thinking"] = *think
	}
	if t.effort != "" {
		variables[effortVariable] = t.effort
	}
	return variables
}

func (t *Template) content(m Message) any {
	text := t.tokenizer.Quote(m.Text)
	if t.placeholder == "" || len(m.Pictures) == 0 && !t.needsParts {
		return strings.Join(m.Pictures, "") + text
	}
	var parts []any
	for range m.Pictures {
		parts = append(parts, map[string]any{"type": "image"})
	}
	return append(parts, map[string]any{"type": "text", "text": text})
}

func (t *Template) execute(variables map[string]any, generationPrompt bool) (string, error) {
	values := jinja.FromGoValue(variables)
	values.AsDict().Set("add_generation_prompt", jinja.NewBool(generationPrompt))
	values.AsDict().Set("tools", t.toolList())
	text, err := run(t.source, values)
	if err != nil && !errors.As(err, new(refusal)) {
		err = fmt.Errorf("the model's chat template does not run (%w); choose another copy of the model, or write the prompt yourself with --raw", err)
	}
	return text, err
}

// placePictures puts each picture's markup in place of its placeholder.
func (t *Template) placePictures(text string, messages []Message) (string, error) {
	var pictures []string
	for _, m := range messages {
		pictures = append(pictures, m.Pictures...)
	}
	if t.placeholder == "" || len(pictures) == 0 {
		return text, nil
	}
	between := strings.Split(text, t.placeholder)
	if len(between) != len(pictures)+1 {
		return "", fmt.Errorf("the model's chat template has places for %d of the chat's %d pictures; attach pictures to your own messages only",
			len(between)-1, len(pictures))
	}
	for i, markup := range pictures {
		between[i] += markup
	}
	return strings.Join(between, ""), nil
}

func commonPrefix(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// refusal is an error that is already a whole sentence for the user.
type refusal string

func (r refusal) Error() string { return string(r) }
