package prompt_test

import (
	"reflect"
	"strings"
	"testing"

	"arclight/engine/prompt"
	"arclight/engine/tokenizer"
)

// effortTemplate treats effort as Flash-Next's does, in the copy that also takes "high".
const effortTemplate = `
{%- set effort = reasoning_effort | default('xhigh') -%}
{%- if effort == 'high' -%}{%- set effort = 'xhigh' -%}{%- endif -%}
{%- if effort == 'max' or effort not in ['xhigh', 'medium', 'low'] -%}{{ raise_exception('Unknown effort') }}{%- endif -%}
{%- set thinks = enable_thinking is not defined or enable_thinking -%}
{%- if thinks and effort != 'medium' -%}Effort is {{ effort }}. {% endif -%}
{%- for m in messages -%}{{ m.content }}{%- endfor -%}
{%- if add_generation_prompt -%}<think>{%- if not thinks -%}</think>{%- endif -%}{%- endif -%}`

func TestThinkingOffersWhatTheTemplateAccepts(t *testing.T) {
	for name, want := range map[string]prompt.Thinking{"smollm2": {}, qwen3: {Switchable: true, Default: true}, qwen35: {Switchable: true, Default: true}} {
		meta := metadata(t, name)
		template := must(prompt.New(meta, must(tokenizer.New(meta))))
		if got := template.Thinking(); !reflect.DeepEqual(got, want) || must(template.WithEffort("low")) != template {
			t.Errorf("%s offers %+v", name, got)
		}
	}
}

func TestEffortReachesThePrompt(t *testing.T) {
	meta := metadata(t, qwen35)
	meta["tokenizer.chat_template"] = effortTemplate
	words := must(tokenizer.New(meta))
	template := must(prompt.New(meta, words))
	want := prompt.Thinking{Switchable: true, Default: true, Efforts: []string{"low", "medium", "xhigh"}, DefaultEffort: "xhigh"}
	if got := template.Thinking(); !reflect.DeepEqual(got, want) {
		t.Errorf("it offers %+v", got)
	}
	for level, want := range map[string]string{"": "Effort is xhigh. Hi<think>", "low": "Effort is low. Hi<think>", "medium": "Hi<think>"} {
		if got := words.Decode(must(must(template.WithEffort(level)).Render([]prompt.Message{user("Hi")}, nil)).Tokens); got != want {
			t.Errorf("%q gives %q", level, got)
		}
	}
	if _, err := template.WithEffort("max"); err == nil || !strings.Contains(err.Error(), "low, medium, xhigh") {
		t.Errorf("got %v", err)
	}
}
