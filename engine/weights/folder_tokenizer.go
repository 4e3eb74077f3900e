package weights

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const tokenizerName = "tokenizer.json"

// The values of tokenizer.ggml.token_type.
const (
	tokenNormal      = 1
	tokenControl     = 3
	tokenUserDefined = 4
	tokenUnused      = 5
)

// tokenizerFile is tokenizer.json.
type tokenizerFile struct {
	Added         []addedToken `json:"added_tokens"`
	Normaliser    *stage       `json:"normalizer"`
	Splitter      *stage       `json:"pre_tokenizer"`
	PostProcessor *stage       `json:"post_processor"`
	Model         struct {
		Type   string          `json:"type"`
		Vocab  json.RawMessage `json:"vocab"` // a list in other tokenizer types
		Merges json.RawMessage `json:"merges"`
	} `json:"model"`
}

type addedToken struct {
	ID      int    `json:"id"`
	Content string `json:"content"`
	Special bool   `json:"special"`
}

// tokenizerConfig is tokenizer_config.json.
type tokenizerConfig struct {
	Added    map[int]addedToken `json:"added_tokens_decoder"`
	BOS      tokenName          `json:"bos_token"`
	EOS      tokenName          `json:"eos_token"`
	AddBOS   bool               `json:"add_bos_token"`
	Template namedTemplates     `json:"chat_template"`
}

// generationConfig is generation_config.json.
type generationConfig struct {
	EOS               tokenIDs `json:"eos_token_id"`
	Temperature       *float32 `json:"temperature"`
	TopK              *int32   `json:"top_k"`
	TopP              *float32 `json:"top_p"`
	MinP              *float32 `json:"min_p"`
	RepetitionPenalty *float32 `json:"repetition_penalty"`
}

// tokenIDs is one id or a list of them.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int32)(ids))
}

// tokenName is a token's text, alone or in an object.
type tokenName addedToken

func (t *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*addedToken)(t))
	}
	return json.Unmarshal(data, &t.Content)
}

// namedTemplates is a chat template, or the default one of a list.
type namedTemplates string

func (t *namedTemplates) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(data, &list)
	for _, entry := range list {
		if entry.Name == "default" {
			*t = namedTemplates(entry.Template)
		}
	}
	return err
}

// describeTokenizer writes the vocabulary, the chat template and the maker's sampling settings.
func describeTokenizer(f *File, text *textConfig, seesPictures bool) error {
	if !exists(filepath.Join(f.Path, tokenizerName)) {
		return missingPart(filepath.Join(f.Path, tokenizerName))
	}
	var (
		file       tokenizerFile
		config     tokenizerConfig
		generation generationConfig
	)
	if err := cmp.Or(
		readOptionalJSON(f.Path, tokenizerName, &file),
		readOptionalJSON(f.Path, "tokenizer_config.json", &config),
		readOptionalJSON(f.Path, "generation_config.json", &generation),
	); err != nil {
		return err
	}
	if err := file.describeSplitting(f); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(config.Added)) {
		file.Added = append(file.Added, addedToken{id, config.Added[id].Content, config.Added[id].Special})
	}
	tokens, err := file.describeVocabulary(f, text.Vocabulary)
	if err != nil {
		return err
	}

	// The tokenizer's own choice comes first: it is the one that ends a chat turn.
	known := func(name string, more tokenIDs) []int32 {
		ids := append([]int32{int32(slices.Index(tokens, name))}, more...)
		return slices.DeleteFunc(ids, func(id int32) bool { return id < 0 || int(id) >= len(tokens) })
	}
	first, processed := file.PostProcessor.firstToken()
	f.Meta["tokenizer.ggml.add_bos_token"] = first != "" || !processed && config.AddBOS
	if bos := known(cmp.Or(first, config.BOS.Content), text.BOS); len(bos) > 0 {
		f.Meta["tokenizer.ggml.bos_token_id"] = uint32(bos[0])
	}
	if generation.EOS == nil {
		generation.EOS = text.EOS
	}
	if stops := known(config.EOS.Content, generation.EOS); len(stops) > 0 {
		f.Meta["tokenizer.ggml.eos_token_id"] = uint32(stops[0])
		slices.Sort(stops)
		f.Meta["arclight.stop_token_ids"] = slices.Compact(stops)
	}

	setGiven(f.Meta, "general.sampling.temp", generation.Temperature)
	setGiven(f.Meta, "general.sampling.top_k", generation.TopK)
	setGiven(f.Meta, "general.sampling.top_p", generation.TopP)
	setGiven(f.Meta, "general.sampling.min_p", generation.MinP)
	setGiven(f.Meta, "general.sampling.penalty_repeat", generation.RepetitionPenalty)
	return describeTemplate(f, string(config.Template), seesPictures)
}

// describeVocabulary writes size tokens, padding the ids that the tokenizer leaves out, and the merges.
func (t *tokenizerFile) describeVocabulary(f *File, size int) ([]string, error) {
	ids := make(map[string]int, size)
	merges, err := parseMerges(t.Model.Merges)
	if err != nil || json.Unmarshal(t.Model.Vocab, &ids) != nil {
		return nil, damaged(filepath.Join(f.Path, tokenizerName), "its vocabulary or merges are invalid")
	}
	tokens, kinds := make([]string, size), make([]int32, size)
	set := func(id int, token string, kind int32) {
		if id < 0 || id >= size {
			err = fmt.Errorf("the tokenizer in %s has the token id %d, but the model has only %d tokens: download both again from one release", f.Path, id, size)
			return
		}
		tokens[id], kinds[id] = token, kind
	}
	for token, id := range ids {
		set(id, token, tokenNormal)
	}
	for _, added := range t.Added {
		kind := int32(tokenUserDefined)
		if added.Special || strings.HasPrefix(added.Content, "<|") && strings.HasSuffix(added.Content, "|>") {
			kind = tokenControl
		}
		set(added.ID, added.Content, kind)
	}
	for id, token := range tokens {
		if token == "" {
			set(id, fmt.Sprintf("[PAD%d]", id), tokenUnused)
		}
	}
	f.Meta["tokenizer.ggml.tokens"], f.Meta["tokenizer.ggml.token_type"], f.Meta["tokenizer.ggml.merges"] = tokens, kinds, merges
	return tokens, err
}

// parseMerges reads both spellings of a merge, "a b" and ["a", "b"].
func parseMerges(data []byte) (merges []string, err error) {
	if !bytes.HasPrefix(bytes.TrimSpace(bytes.TrimPrefix(data, []byte("["))), []byte("[")) {
		err = json.Unmarshal(data, &merges)
		return merges, err
	}
	var pairs [][2]string
	err = json.Unmarshal(data, &pairs)
	merges = make([]string, len(pairs))
	for i, pair := range pairs {
		merges[i] = pair[0] + " " + pair[1]
	}
	return merges, err
}

// describeTemplate follows transformers: a processor takes chat_template.json
// first, a tokenizer takes chat_template.jinja, and both end at tokenizer_config.json.
func describeTemplate(f *File, fromTokenizer string, seesPictures bool) error {
	var processor struct {
		Template string `json:"chat_template"`
	}
	jinja, err := readText(f.Path, "chat_template.jinja")
	if err = cmp.Or(err, readOptionalJSON(f.Path, "chat_template.json", &processor)); err != nil {
		return err
	}
	fromFile := strings.ReplaceAll(string(jinja), "\r\n", "\n") // as Python reads a text file
	template := cmp.Or(fromFile, fromTokenizer, processor.Template)
	if seesPictures {
		template = cmp.Or(processor.Template, template)
	}
	if template != "" {
		f.Meta["tokenizer.chat_template"] = template
	}
	return nil
}
