//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"arclight/app/library/hub/hubtest"
	"arclight/internal/testmodels"
)

func TestSmolVLMReadsASignAndDescribesAPhoto(t *testing.T) {
	testmodels.SmolVLM(t)
	u := newUser(t)
	model := []string{"--model", "SmolVLM-256M", "--vision-tokens", "64"}
	ask := func(picture, question string) string {
		return u.run(slices.Concat([]string{"run", question, "--image", picture, "--temp", "0", "--max-tokens", "32"}, model)...)
	}
	sign := u.save("a sign, open.png", testmodels.Data("sign.png"))
	answer := ask(sign, "What does the text say?")
	if !mentions(answer, "open daily") || answer != strings.TrimSpace(answer)+"\n" {
		t.Errorf("the sign reads %q", answer)
	}
	if photo := ask(testmodels.Photo(t), "Describe this photo."); !mentions(photo, "rose", "flower") {
		t.Errorf("the photo is described as %q", photo)
	}
	u.run(slices.Concat(model, []string{"encode", sign, "sign.sve1"})...)
	if again := ask("sign.sve1", "What does the text say?"); again != answer {
		t.Errorf("from its rows the sign reads %q, not %q", again, answer)
	}
}

func TestEncodedRowsGiveTheSameTokens(t *testing.T) {
	for _, name := range []string{"qwen35", "idefics3"} {
		model, encoder, reader := testmodels.Tiny(t, name), newUser(t), newUser(t)
		wide, tall := testmodels.DataPath(t, "shapes-wide.png"), testmodels.DataPath(t, "shapes-tall.png")
		rows := encoder.save("rows.sve1", []byte("older"))
		if output := encoder.run("encode", "--model", model, "--device", "cpu", wide, rows); output != "" {
			t.Errorf("encode printed %q", output)
		}
		direct := reader.ask(model, "--image", wide, "--image", tall, "Compare")
		encoded := reader.ask(model, "--image", rows, "--image", tall, "Compare")
		swapped := reader.ask(model, "--image", tall, "--image", wide, "Compare")
		if !slices.Equal(direct.Tokens, encoded.Tokens) || direct.PromptTokens != encoded.PromptTokens || direct.ImageMillis <= 0 {
			t.Errorf("%s: the picture gave %+v and its rows %+v", name, direct, encoded)
		}
		if slices.Equal(direct.LogProbs, swapped.LogProbs) {
			t.Errorf("%s: the order of the pictures makes no difference", name)
		}
	}
}

func TestJSONHasEveryField(t *testing.T) {
	u, model := newUser(t), testmodels.Tiny(t, "qwen35")
	speed := []string{"prompt_tokens", "reused_tokens", "prefill_tok_s", "decode_tok_s", "image_ms", "drafted", "accepted", "expert_hit_rate", "device"}
	check := func(output string, fields []string) report {
		got := decode[map[string]any](t, output)
		if keys := slices.Sorted(maps.Keys(got)); !slices.Equal(keys, slices.Sorted(slices.Values(fields))) {
			t.Errorf("the fields are %q", keys)
		}
		r := decode[report](t, output)
		if r.Device != "cpu" || r.PrefillRate <= 0 || r.DecodeRate <= 0 {
			t.Errorf("got %+v", r)
		}
		return r
	}
	reply := check(u.run(greedy(model, "Hello")...), append(speed, "text", "reasoning", "tokens", "logprobs", "finish"))
	if len(reply.Tokens) != 8 || len(reply.LogProbs) != 8 || reply.Finish != "length" {
		t.Errorf("got %+v", reply)
	}
	bench := []string{"bench", "-m", model, "--device", "cpu", "--prompt", "24", "--gen", "4", "--repeats", "1", "--image", testmodels.DataPath(t, "shapes-wide.png")}
	if r := check(u.run(append(bench, "--json")...), append(speed, "step_launches", "step_waits", "step_bytes")); r.PromptTokens != 24 || r.ImageMillis <= 0 {
		t.Errorf("got %+v", r)
	}
	if table := u.run(bench...); strings.Count(table, "tok/s") != 2 || !strings.Contains(table, " ms\n") {
		t.Errorf("bench printed %q", table)
	}
}

func TestAPromptIsTheSameHoweverItComes(t *testing.T) {
	u, model := newUser(t), testmodels.Tiny(t, "llama")
	want := u.ask(model, "hi\nthere")
	for _, stdin := range []string{"hi\nthere", "\ufeffhi\r\nthere\r\n", "hi\rthere\r", "\xff\xfeh\x00i\x00\n\x00t\x00h\x00e\x00r\x00e\x00"} {
		if got := decode[report](t, u.succeeded(u.pipe(stdin, greedy(model)...))); !slices.Equal(got.LogProbs, want.LogProbs) {
			t.Errorf("%q on stdin gave %+v, want %+v", stdin, got, want)
		}
	}
	raw := u.ask(model, "--raw", " hi \n")
	if got := decode[report](t, u.succeeded(u.pipe("\ufeff hi \n", greedy(model, "--raw")...))); !slices.Equal(got.LogProbs, raw.LogProbs) {
		t.Errorf("raw on stdin gave %+v, want %+v", got, raw)
	}
	if trimmed := u.ask(model, "--raw", "hi"); trimmed.PromptTokens >= raw.PromptTokens {
		t.Errorf("a raw prompt has %d tokens with its spaces and %d without", raw.PromptTokens, trimmed.PromptTokens)
	}
	if r := u.ask(model, "help"); len(r.Tokens) == 0 {
		t.Errorf("the prompt 'help' gave %+v", r)
	}
}

func TestRunFlagsTakeEffect(t *testing.T) {
	u, model := newUser(t), testmodels.Tiny(t, "qwen35")
	sampled := func(flags ...string) []int32 {
		return u.ask(model, append([]string{"Hello", "--temp", "5", "--top-k", "0", "--top-p", "1", "--presence-penalty", "0", "--seed", "1"}, flags...)...).Tokens
	}
	plain, hot := u.ask(model, "Hello"), sampled()
	if !slices.Equal(hot, sampled()) || slices.Equal(hot, sampled("--seed", "2")) || slices.Equal(hot, plain.Tokens) {
		t.Error("the seed does not decide the sample")
	}
	for _, flags := range [][]string{{"--top-k", "1"}, {"--top-p", "0.000001"}, {"--min-p", "1"}} {
		if got := sampled(flags...); !slices.Equal(got, plain.Tokens) {
			t.Errorf("%q gave %v, want the likeliest tokens %v", flags, got, plain.Tokens)
		}
	}
	for _, flags := range [][]string{{"--presence-penalty", "-100"}, {"--frequency-penalty", "-100"}, {"--repetition-penalty", "0.01"}} {
		if slices.Equal(sampled(flags...), hot) {
			t.Errorf("%q changed nothing", flags)
		}
	}
	if r := u.ask(model, "Hello", "--system", "Be brief."); r.PromptTokens <= plain.PromptTokens {
		t.Errorf("a system prompt left %d tokens", r.PromptTokens)
	}
	if on, off := u.ask(model, "Hello", "--think", "on"), u.ask(model, "Hello", "--think", "off"); on.Reasoning == "" || off.Reasoning != "" {
		t.Errorf("thinking on gave %+v, and off %+v", on, off)
	}
}

// giganticPNG claims 40,000 pixels a side.
func giganticPNG() []byte {
	data := bytes.Clone(testmodels.Data("sign.png"))
	binary.BigEndian.PutUint32(data[16:], 40_000)
	binary.BigEndian.PutUint32(data[20:], 40_000)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}

func TestBadInputGetsOneSentence(t *testing.T) {
	u, model := newUser(t), testmodels.Tiny(t, "qwen35")
	gguf, sign := testmodels.Data("qwen35-Q4_K.gguf"), testmodels.Data("sign.png")
	u.save("cut.gguf", gguf[:len(gguf)*6/10])
	u.save("alien.gguf", bytes.ReplaceAll(gguf, []byte("qwen35"), []byte("zorg99")))
	u.save("narrow.gguf", testmodels.Data("mmproj-qwen35.gguf"))
	u.save("cut.png", sign[:len(sign)/2])
	u.save("huge.png", giganticPNG())
	u.save("sign.png", sign)
	u.save("\x1b[2J.png", []byte("words"))
	for _, c := range []struct{ args, words []string }{
		{greedy("cut.gguf", "hi"), []string{"cut.gguf"}},
		{greedy("alien.gguf", "hi"), []string{"zorg99"}},
		{greedy(testmodels.SmolLM2(t), "--mmproj", "narrow.gguf", "hi"), []string{"narrow.gguf", "576"}},
		{greedy(model, "--image", "cut.png", "hi"), []string{"cut.png"}},
		{greedy(model, "--image", "huge.png", "hi"), []string{"huge.png", "40000"}},
		{greedy(model, "--image", "gone.png", "hi"), []string{"gone.png"}},
		{greedy(model, "--image", "\x1b[2J.png", "hi"), []string{`\u001b[2J.png`}},
		{greedy(testmodels.Tiny(t, "llama"), "--image", "sign.png", "hi"), []string{"pictures"}},
		{greedy("gone.gguf", "hi"), []string{"gone.gguf", "arclight list"}},
		{greedy(model, "--max-context", "16", strings.Repeat("many words ", 50)), []string{"16"}},
		{[]string{"encode", "-m", model, "cut.png", "out.sve1"}, []string{"cut.png"}},
		{[]string{"encode", "-m", model, "sign.png", "nowhere/out.sve1"}, []string{"no folder nowhere"}},
		{[]string{"encode", "-m", model, "sign.png", "sign.png"}, []string{"would be lost"}},
		{[]string{"pull", "qwen3.5-2b", "--quantise", "q8_0"}, []string{"already quantised"}},
		{[]string{"pull", "cut.gguf", "--quantise", "q8_0"}, []string{"cut.gguf", "safetensors"}},
		{[]string{"--threads", "1"}, []string{"no display"}},
	} {
		u.refused(u.pipe("", c.args...), 1, c.words...)
	}
	if _, err := os.Stat(filepath.Join(u.home, "out.sve1")); err == nil {
		t.Error("a failed encode left a file")
	}
	u.refused(u.pipe(strings.Repeat("a", 17<<20), greedy(model)...), 1, "16 MiB")
}

func TestMisuseExitsWithTwo(t *testing.T) {
	u := newUser(t)
	for line, word := range map[string]string{
		"fly":                            `"fly"`,
		"help fly":                       "fly",
		"run hi":                         "--model",
		"run -m x":                       "prompt is empty",
		"run -m x hi --colour":           "no flag named colour",
		"run -m x hi --device tpu":       "auto, cpu, sycl, cuda",
		"run -m x hi --threads -1":       "--threads",
		"run -m x hi --max-tokens lots":  "--max-tokens",
		"run -m x hi --temp NaN":         "emperature",
		"run -m x hi --think maybe":      "on, off",
		"run -m x hi --raw --system y":   "--raw",
		"run -m x hi --seed":             "--seed",
		"encode -m x a.png":              "file to write",
		"pull":                           "one model",
		"pull x --quantise q3":           "q8_0",
		"bench -m x --prompt 0 --gen 0":  "nothing to measure",
		"list --vision-tokens many more": "--vision-tokens",
	} {
		u.refused(u.pipe("", strings.Fields(line)...), 2, word)
	}
}

func TestWithoutCgoThereIsNoWindow(t *testing.T) {
	path, err := build("headless", "CGO_ENABLED=0", "GOFLAGS=-race=false")
	must(t, err)
	u := newUser(t)
	command := u.command()
	command.Path = path
	u.refused(u.finish(command), 1, "no window", "cgo")
	command = u.command(greedy(testmodels.Tiny(t, "llama"), "hi")...)
	command.Path = path
	if r := decode[report](t, u.succeeded(u.finish(command))); len(r.Tokens) == 0 {
		t.Errorf("got %+v", r)
	}
}

// serveTiny makes a tiny model the content of every repository on a hub of the test's own.
func serveTiny(t *testing.T, name string) *hubtest.Hub {
	dir, files := testmodels.Tiny(t, name), map[string][]byte{}
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
	}
	return hubtest.New(t, files)
}

func listed(u *user, name string) (row []string) {
	for line := range strings.Lines(u.run("list")) {
		if strings.HasPrefix(line, name+" ") {
			row = strings.Fields(line)
		}
	}
	return row
}

func TestANamedModelIsDownloadedOnce(t *testing.T) {
	server := serveTiny(t, "llama")
	u := newUser(t)
	if row := listed(u, "smollm2-135m"); !slices.Equal(row[3:], []string{"no", "Apache-2.0", "no"}) {
		t.Errorf("listed as %q", row)
	}
	first := u.pipe("", greedy("smollm2-135m", "hi")...)
	if r := decode[report](t, u.succeeded(first)); len(r.Tokens) == 0 || !strings.Contains(first.stderr, "Downloading smollm2-135m: 100%") {
		t.Errorf("got %+v", first)
	}
	server.Refuse(http.StatusForbidden)
	if again := u.pipe("", greedy("smollm2-135m", "hi")...); again.code != 0 || again.stderr != "" || listed(u, "smollm2-135m")[5] != "yes" {
		t.Errorf("got %+v", again)
	}
	u.ask(strings.TrimSpace(u.run("pull", "smollm2-135m")), "hi")
	u.refused(u.pipe("", "pull", "smolvlm-256m"), 1, "403", "try qwen3.5-2b")
	u.refused(u.pipe("", greedy("qwen3.5-2b", "hi")...), 1, "403", "try smolvlm-256m")
}

func TestAQuantisedCopyIsMadeOnceAndOutlivesItsSource(t *testing.T) {
	server := serveTiny(t, "qwen35")
	u, folder, picture := newUser(t), testmodels.Tiny(t, "qwen35"), testmodels.DataPath(t, "shapes-wide.png")
	for source, storage := range map[string]string{folder: folder, "owner/model": server.Home} {
		path := strings.TrimSpace(u.run("pull", source, "--quantise", "Q8_0"))
		if !strings.HasPrefix(path, filepath.Join(u.home, ".data", "arclight")) || listed(u, source+":q8_0") == nil {
			t.Errorf("%s is at %s, and the list is\n%s", source, path, u.run("list"))
		}
		if again := u.pipe("", "pull", source+":q8_0"); again.stdout != path+"\n" || again.stderr != "" {
			t.Errorf("pulling %s again gave %+v", source, again)
		}
		plain, byPath := u.ask(source, "--image", picture, "hi"), u.ask(path, "--image", picture, "hi")
		must(t, os.RemoveAll(storage))
		server.Requests()
		byName := u.ask(source+":q8_0", "--image", picture, "hi")
		if !slices.Equal(byName.LogProbs, byPath.LogProbs) || slices.Equal(byName.LogProbs, plain.LogProbs) || len(server.Requests()) > 0 {
			t.Errorf("%s: by name %v, by path %v, unquantised %v", source, byName.LogProbs, byPath.LogProbs, plain.LogProbs)
		}
	}
}

func TestAStaleOrDamagedCopyIsMadeAgain(t *testing.T) {
	u, folder := newUser(t), testmodels.Tiny(t, "llama")
	path := strings.TrimSpace(u.run("pull", folder+":q6_k"))
	for _, spoil := range []func() error{
		func() error { return os.Truncate(path, 100) },
		func() error {
			return os.WriteFile(filepath.Join(folder, "generation_config.json"), []byte("{}"), 0o666)
		},
	} {
		must(t, spoil())
		if o := u.pipe("", greedy(folder+":q6_k", "hi")...); o.code != 0 || !strings.Contains(o.stderr, "Quantising") {
			t.Errorf("got %+v", o)
		}
	}
}
