package weights

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// An expert stored by itself, or a shard of the n-gram table.
	pieceName   = regexp.MustCompile(`^(.*\.(?:mlp\.experts|ngram_embedding))\.(?:shard_)?(\d{1,9})(\.\w+_proj)?\.weight$`)
	expertsName = regexp.MustCompile(`^(.*\.mlp\.experts\.\w+_proj)\.weight$`)
	draftName   = regexp.MustCompile(`^mtp\.(?:layers\.(\d)\.)?(.*)$`)
)

// gatherPieces gives the rules one tensor for each of the converter's, and reads no weights to do so.
// Names lose their wrappers, draft layers follow the trunk's, and numbered pieces are joined.
func (c checkpoint) gatherPieces(dir string, config *textConfig) (checkpoint, error) {
	whole, pieces := checkpoint{}, map[string]map[int]storedTensor{}
	drafts := config.hybrid && c.hasDraft()
	for source, stored := range c {
		name := unwrap(source)
		if parts := draftName.FindStringSubmatch(name); drafts && parts != nil {
			number, _ := strconv.Atoi(parts[1])
			if parts[1] == "" {
				parts[2] = name
			}
			name, config.drafts = fmt.Sprintf("layers.%d.%s", config.Layers+number, parts[2]), max(config.drafts, number+1)
		}
		parts := pieceName.FindStringSubmatch(name)
		if parts == nil {
			whole[expertsName.ReplaceAllString(name, "$1")] = stored
			continue
		}
		switch name = parts[1] + parts[3]; {
		case parts[3] == "":
			name += ".weight"
		case len(stored.shape) == 2:
			stored.shape = []int{stored.shape[0], stored.shape[1], 1}
		default:
			stored.shape = nil // not a matrix, so not joined
		}
		if pieces[name] == nil {
			pieces[name] = map[int]storedTensor{}
		}
		number, _ := strconv.Atoi(parts[2])
		pieces[name][number] = stored
	}
	for _, name := range slices.Sorted(maps.Keys(pieces)) {
		var ok bool
		if whole[name], ok = joinPieces(pieces[name]); !ok {
			return nil, damaged(dir, "the pieces of %.80q are incomplete or do not match", name)
		}
	}
	return whole, whole.joinDraftInputs(dir, config.Layers)
}

// hasDraft goes by the weights, as fine-tunes often drop the draft layer and keep its setting.
func (c checkpoint) hasDraft() bool {
	for source := range c {
		if strings.HasPrefix(unwrap(source), "mtp.fc") {
			return true
		}
	}
	return false
}

func joinPieces(pieces map[int]storedTensor) (joined storedTensor, ok bool) {
	parts := make([]tensor, len(pieces))
	for number := range parts {
		parts[number] = pieces[number].tensor
	}
	joined = pieces[0]
	if _, isFloat := floatTypes[joined.dataType]; !isFloat {
		return joined, joined.dataType != "" // derive names the type
	}
	joined.tensor, ok = joinAlongLastAxis(parts)
	return joined, ok
}

// joinDraftInputs makes Qwen3.5's one matrix of Flash-Next's two, for the embedding and the trunk's state.
func (c checkpoint) joinDraftInputs(dir string, layer int) error {
	prefix := fmt.Sprintf("layers.%d.mtp.fc", layer)
	joined, ok := c[prefix+"_embedding.weight"]
	if !ok {
		return nil
	}
	if joined.tensor, ok = sideBySide(joined.tensor, c[prefix+"_hidden.weight"].tensor); !ok {
		return damaged(dir, "the tensors mtp.fc_embedding.weight and mtp.fc_hidden.weight do not match")
	}
	c[prefix+".weight"] = joined
	return nil
}
