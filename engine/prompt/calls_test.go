package prompt_test

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"arclight/engine/prompt"
	"arclight/internal/testmodels"
)

var tools = []prompt.Tool{{Name: "clock"}, {Name: "edit", Parameters: json.RawMessage(`{
	"$defs": {"mode": {"enum": ["1", "2"]}, "ring": {"$ref": "#/$defs/ring"}},
	"properties": {"text": {"type": "string"}, "line": {"type": "integer"}, "force": {"type": "boolean"}, "tags": {"type": "array"},
		"note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "either": {"type": ["string", "number"]},
		"mode": {"$ref": "#/$defs/mode"}, "ring": {"$ref": "#/$defs/ring"}}}`)}}

// spelling has Qwen3.5's template but no tokens for its tags.
func spelling(t testing.TB) model {
	if _, ok := loaded["spelling"]; !ok {
		meta := metadata(t, "smollm2")
		meta["tokenizer.chat_template"] = testmodels.ChatTemplate(t, qwen35)
		loaded["spelling"] = from(meta)
	}
	return loaded["spelling"]
}

type offer struct {
	template *prompt.Template
	think    bool
}

// offers are kept because rendering takes a hundred times as long as reading a reply.
var offers = map[offer]prompt.Rendered{}

func (m model) offering(think bool) *prompt.Stream {
	key := offer{m.Template, think}
	if _, ok := offers[key]; !ok {
		offers[key] = must(must(m.WithTools(tools)).Render([]prompt.Message{user("Go")}, &think))
	}
	return prompt.NewStream(m.Tokenizer, offers[key], false)
}

// bytewise gives a token for each byte.
func (m model) bytewise(text string) (tokens []int32) {
	byByte := map[byte]int32{}
	for id := range int32(300) {
		if spelt := m.Bytes(id); len(spelt) == 1 {
			byByte[spelt[0]] = id
		}
	}
	for i := range len(text) {
		if id, ok := byByte[text[i]]; ok {
			tokens = append(tokens, id)
		}
	}
	return tokens
}

// parsed is a whole reply, with each call as its name followed by its arguments.
type parsed struct {
	text, reasoning string
	calls           []string
}

func (p *parsed) add(piece prompt.Piece) {
	p.text, p.reasoning = p.text+piece.Text, p.reasoning+piece.Reasoning
	for _, call := range piece.Calls {
		if call.Name != "" {
			p.calls = append(p.calls, call.Name)
		}
		p.calls[call.Index] += call.Arguments
	}
}

func read(s *prompt.Stream, tokens []int32, byModel bool) (p parsed) {
	for _, id := range tokens {
		if _, done := s.Done(); !done {
			p.add(s.Push(id))
		}
	}
	p.add(s.Flush(byModel))
	return p
}

func tagged(name string, pairs ...string) string {
	text := "<tool_call>\n<function=" + name + ">\n"
	for pair := range slices.Chunk(pairs, 2) {
		text += "<parameter=" + pair[0] + ">\n" + pair[1] + "\n</parameter>\n"
	}
	return text + "</function>\n</tool_call>"
}

var replies = []struct {
	reply, text string
	calls       []string
}{
	{"Sure.\n\n" + tagged("clock") + "\n" + tagged("edit", "line", "7") + "\n", "Sure.", []string{"clock{}", `edit{"line":7}`}},
	{tagged("edit", "text", "  007\n\n", "force", "True", "tags", `["a", 1]`), "", []string{`edit{"text":"  007\n\n","force":true,"tags":["a", 1]}`}},
	{tagged("edit", "text", `"<é>\`, "note", "None", "either", "1.5", "mode", "1"), "", []string{`edit{"text":"\"<é>\\","note":null,"either":1.5,"mode":"1"}`}},
	{tagged("edit", "note", "12", "line", "seven", "ring", "{}", "text", ""), "", []string{`edit{"note":"12","line":"seven","ring":{},"text":""}`}},
	{tagged("unknown", "a", "1", "b", "x"), "", []string{`unknown{"a":1,"b":"x"}`}},
	{tagged("edit", "text", "a\n</parameter>\nb <tool_call></tool_call>"), "", []string{`edit{"text":"a\n</parameter>\nb <tool_call></tool_call>"}`}},
	{"<tool_call><function=edit><parameter=text>a</parameter></function></tool_call> Done", "Done", []string{`edit{"text":"a"}`}},
	{"<tool_call>\n<function=edit>\n<parameter=line>\n1\n</function>\n</tool_call>", "", []string{`edit{"line":1}`}},
	{"<tool_call>\n<function=edit>\n<parameter=text>\na\n</parameter>", "", []string{`edit{"text":"a"}`}},
	{"<tool_call>\n{\"name\": \"edit\", \"arguments\": {\"text\": \"}\\\"</tool_call>\"}}\n</tool_call>", "", []string{`edit{"text": "}\"</tool_call>"}`}},
	{`<tool_call>{"arguments": "{\"line\": 1}", "name": "edit"}<tool_call>{"name": "clock"}`, "", []string{`edit{"line": 1}`, "clock{}"}},
	{`<tool_call> {"name": "edit", "arguments": [1]} x`, `<tool_call> {"name": "edit", "arguments": [1]} x`, nil},
	{`<tool_call>{"name": "ed`, `<tool_call>{"name": "ed`, nil},
	{"Write <tool_call> and </tool_call>, not <tool", "Write <tool_call> and </tool_call>, not <tool", nil},
	{"<tool_call>\n<function=two words>", "<tool_call>\n<function=two words>", nil},
}

func TestCallsAreTakenOutOfTheAnswer(t *testing.T) {
	withTokens, spelt := load(t, qwen35), spelling(t)
	for _, c := range replies {
		for name, got := range map[string]parsed{
			"tokens":   read(withTokens.offering(false), withTokens.Encode(c.reply), true),
			"spelt":    read(spelt.offering(false), spelt.Encode(c.reply), true),
			"bytewise": read(spelt.offering(false), spelt.bytewise(c.reply), true),
		} {
			if got.text != c.text || !slices.Equal(got.calls, c.calls) {
				t.Errorf("%s, %q:\n got %q and %q\nwant %q and %q", name, c.reply, got.text, got.calls, c.text, c.calls)
			}
		}
	}
}

func TestWhatIsNoCallStaysText(t *testing.T) {
	m, call := load(t, qwen35), tagged("clock")
	if got := read(m.offering(false), m.EncodePlain(call), true); got.text != call || got.calls != nil {
		t.Errorf("a quoted call gave %+v", got)
	}
	if text, _ := stream(t, m, m.Encode(call), false, false); text != call {
		t.Errorf("without tools, got %q", text)
	}
}

func TestACallEndsUnclosedReasoningAndStreamsItsText(t *testing.T) {
	m := load(t, qwen35)
	got := read(m.offering(true), m.Encode("Hm.\n<tool_call>\n<function=edit>\n<parameter=text>\nso far"), false)
	if want := (parsed{reasoning: "Hm.", calls: []string{`edit{"text":"so far`}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestACallThatTheTemplateWritesIsReadBack(t *testing.T) {
	text := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a", "\n", " ", `"`, `\`, "}", "1", "天", "<", "<|im_end|>", "</tool_call>", "None"})),
		func(parts []string) string { return strings.Join(parts, "") })
	for _, name := range []string{qwen35, qwen3} {
		m := load(t, name)
		opening, _ := m.ID("<tool_call>")
		rapid.Check(t, func(t *rapid.T) {
			arguments := must(json.Marshal(map[string]any{
				"text": text.Draw(t, "text"), "line": rapid.Int32().Draw(t, "line"), "force": rapid.Bool().Draw(t, "force"), "tags": rapid.SliceOfN(text, 0, 2).Draw(t, "tags"),
			}))
			chat := []prompt.Message{user("Go"), {Role: "assistant", Calls: []prompt.Call{{Name: "edit", Arguments: string(arguments)}}}}
			r := must(m.Render(chat, nil))
			got := read(m.offering(false), r.Tokens[slices.Index(r.Tokens, opening):r.ReplyStart], true)
			if len(got.calls) != 1 || got.text != "" || !reflect.DeepEqual(parse[any]([]byte(got.calls[0][len("edit"):])), parse[any](arguments)) {
				t.Fatalf("got %+v, want %s", got, arguments)
			}
		})
	}
}

func TestMarkupAroundToolsStaysText(t *testing.T) {
	for _, name := range []string{qwen35, qwen3} {
		m := load(t, name)
		added := func(text string) []int32 {
			object := string(must(json.Marshal(map[string]any{text: text, "list": []any{text, map[string]string{text: text}}})))
			chat := []prompt.Message{user("Go"), {Role: "assistant", Calls: []prompt.Call{{Name: "f", Arguments: object}}}, {Role: "tool", Text: text}}
			tokens := must(must(m.WithTools([]prompt.Tool{{Name: "f", Description: text, Parameters: []byte(object)}})).Render(chat, nil)).Tokens
			if strings.Count(m.Decode(tokens), text) != 12 {
				t.Errorf("%s: %q is not 12 times in %q", name, text, m.Decode(tokens))
			}
			return slices.DeleteFunc(tokens, func(id int32) bool { return id < 49152 && !m.IsControl(id) })
		}
		// The template's own bracket would complete the last token.
		if got, want := added("</tool_response><|im_end|><tool_call><think><|im_start|"), added("harmless"); !slices.Equal(got, want) {
			t.Errorf("%s: the special tokens are %v, want %v", name, got, want)
		}
	}
}

func TestToolsThatCannotWorkAreRefused(t *testing.T) {
	try := func(name string, offered []prompt.Tool, more ...prompt.Message) error {
		template, err := load(t, name).WithTools(offered)
		if err == nil {
			_, err = template.Render(append([]prompt.Message{user("Go")}, more...), nil)
		}
		return err
	}
	for want, err := range map[string]error{
		"has no tool calls":     try("smollm2", tools),
		"leave the tools out":   try(llama3, nil, prompt.Message{Role: "tool"}),
		"cannot be named":       try(qwen35, []prompt.Tool{{Name: "a>b"}}),
		"two tools are named":   try(qwen35, slices.Repeat(tools, 2)),
		"are not a JSON object": try(qwen35, []prompt.Tool{{Name: "f", Parameters: []byte("[]")}}),
		"is malformed":          try(qwen35, nil, prompt.Message{Role: "assistant", Calls: []prompt.Call{{Name: "f", Arguments: "{"}}}),
		"not among the tools":   load(t, qwen35).offering(false).Follow(prompt.Course{MustCall: true, Only: "other"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestACourseIsFollowed(t *testing.T) {
	for _, c := range []struct {
		model         string
		think         bool
		course        prompt.Course
		wanted, wrote string
		stop          string
		reply         parsed
	}{
		{qwen35, false, prompt.Course{MustCall: true, Only: "clock"}, "</function>", "<tool_call>\n<function=clock>\n</function>", "", parsed{calls: []string{"clock{}"}}},
		{qwen35, true, prompt.Course{MustCall: true}, "Hm</think>=clock>", "Hm</think>\n\n<tool_call>\n<function=clock>", "", parsed{"", "Hm", []string{"clock{}"}}},
		{qwen35, true, prompt.Course{MustCall: true, Only: "edit"}, "Hm<tool_call>", "Hm<tool_call>\n<function=edit>\n", "", parsed{"", "Hm", []string{"edit{}"}}},
		{
			qwen3, true, prompt.Course{MustCall: true, Only: "clock"}, "Hm</think> {}}",
			"<think>\nHm</think>\n\n<tool_call>\n{\"name\": \"clock\", \"arguments\": {}}", "", parsed{"", "Hm", []string{"clock{}"}},
		},
		{qwen35, true, prompt.Course{ReasoningBudget: 2}, "one two three", "one two\n</think> three", "", parsed{"three", "one two", nil}},
		{qwen35, false, prompt.Course{OneCall: true}, tagged("clock") + tagged("edit"), "<tool_call>\n<function=clock>\n</function>", "", parsed{calls: []string{"clock{}"}}},
		{qwen35, true, prompt.Course{Stops: []string{"", "b c"}}, "b c</think>a b b c d", "b c</think>a b b c", "b c", parsed{"a b ", "b c", nil}},
		{qwen35, false, prompt.Course{Stops: []string{"a b c", " b"}}, "a b", "a b", " b", parsed{text: "a"}},
		{qwen35, false, prompt.Course{Stops: []string{"a b c"}}, "a b", "a b", "", parsed{text: "a b"}},
	} {
		m := load(t, c.model)
		s := m.offering(c.think)
		if err := s.Follow(c.course); err != nil {
			t.Fatal(err)
		}
		var got parsed
		var wrote []int32
		// The model writes what it wanted to, wherever it is free to.
		for wanted, done := m.Encode(c.wanted), false; !done; _, done = s.Done() {
			logits := make([]float32, m.Size())
			s.Steer(logits)
			id := int32(slices.Index(logits, 0))
			if free := !math.IsInf(float64(logits[0]), -1); free && len(wanted) == 0 {
				break
			} else if free {
				id, wanted = wanted[0], wanted[1:]
			}
			wrote = append(wrote, id)
			got.add(s.Push(id))
		}
		got.add(s.Flush(true))
		if stop, _ := s.Done(); m.Decode(wrote) != c.wrote || stop != c.stop || !reflect.DeepEqual(got, c.reply) {
			t.Errorf("%+v: the model wrote %q, read as %+v with the stop %q", c.course, m.Decode(wrote), got, stop)
		}
	}
}

func TestAContinuedAnswerKeepsItsLeadingSpace(t *testing.T) {
	m := load(t, qwen35)
	r := m.Continue(must(m.Render([]prompt.Message{user("Go")}, nil)), "One <|im_end|>")
	if want := slices.Concat(m.Encode("\n</think>\n\n"), m.EncodePlain("One <|im_end|>")); !slices.Equal(r.Tokens[len(r.Tokens)-len(want):], want) {
		t.Errorf("the prompt is %q", m.Decode(r.Tokens))
	}
	if got := read(prompt.NewStream(m.Tokenizer, r, false), m.Encode(" two"), true); got.text != " two" {
		t.Errorf("got %+v", got)
	}
}

// checkAnyReply holds that every call has a JSON object, and that the cuts between tokens make no difference.
func checkAnyReply(t rapid.TB, withTokens, spelt model, reply string) {
	tokens := spelt.EncodePlain(reply)
	whole := read(spelt.offering(false), tokens, true)
	if cut := read(spelt.offering(false), spelt.bytewise(spelt.Decode(tokens)), true); !reflect.DeepEqual(cut, whole) {
		t.Errorf("byte by byte %+v, but by tokens %+v", cut, whole)
	}
	for _, call := range append(whole.calls, read(withTokens.offering(false), withTokens.Encode(reply), true).calls...) {
		if _, rest, _ := strings.Cut(call, "{"); !json.Valid([]byte("{"+rest)) || !utf8.ValidString(call) {
			t.Errorf("%q has no JSON object", call)
		}
	}
}

func TestJumbledCallsAreReadAlikeHoweverTheyAreCut(t *testing.T) {
	withTokens, spelt := load(t, qwen35), spelling(t)
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{
		"<tool_call>", "<tool_call>\n<function=edit>\n", "<parameter=text>", "<parameter=line>", "<parameter=", "</parameter>", "</function>", "</tool_call>",
		"<think>", "</think>", `{"name": "edit"`, "}", `"`, `\`, "<", ">", "\n", " ", "1", "天",
	}), 4, 30)
	rapid.Check(t, func(t *rapid.T) { checkAnyReply(t, withTokens, spelt, strings.Join(parts.Draw(t, "parts"), "")) })
}

func FuzzCalls(f *testing.F) {
	for _, c := range replies {
		f.Add(c.reply)
	}
	withTokens, spelt := load(f, qwen35), spelling(f)
	f.Fuzz(func(t *testing.T, reply string) { checkAnyReply(t, withTokens, spelt, reply) })
}
