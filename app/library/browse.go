package library

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"arclight/app/library/hub"
)

var (
	partSuffix   = regexp.MustCompile(`(?i)(?:-\d{5}-of-(\d{5}))?\.gguf$`)
	quantisation = regexp.MustCompile(`(?i)(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d(?:_[A-Z0-9]+)*|BF16|FP?16|FP?32|MXFP4\w*))$`)
	draftName    = regexp.MustCompile(`(?i)^mtp\b`)
	sixteenBits  = regexp.MustCompile(`(?i)f16`)
	// pageAddress is a repository's page, as a browser shows it.
	pageAddress = regexp.MustCompile(`^(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/]+/[^/?#]+)`)
)

// Before a download, only its name says what a file is.
func isProjector(f hub.File) bool {
	return strings.Contains(strings.ToLower(path.Base(f.Name)), "mmproj")
}
func isDraft(f hub.File) bool { return draftName.MatchString(path.Base(f.Name)) }

// Stem is the name of a GGUF file without its extension and its part number, so all the parts of a model share it.
func Stem(name string) string { return partSuffix.ReplaceAllString(name, "") }

// IsGGUFRepo reports whether name is that of a repository that says it holds GGUF files.
func IsGGUFRepo(name string) bool {
	return hub.IsRepo(name) && !looksLikePath(name) && strings.Contains(strings.ToLower(path.Base(name)), "gguf")
}

// Browse returns the models that a repository offers: its safetensors, and then each GGUF quantisation, the smallest
// first. repo is an owner/name, or the address of its page.
func Browse(ctx context.Context, repo string) ([]Entry, error) {
	repo = strings.TrimSpace(repo)
	if address := pageAddress.FindStringSubmatch(repo); address != nil {
		repo = address[1]
	}
	client := hub.New()
	listing, err := client.List(ctx, repo)
	refused, _ := errors.AsType[*hub.RefusedError](err)
	var entries []Entry
	if listing.HasWeights() || refused != nil && refused.Status != 0 && client.ServesConfig(ctx, repo) {
		entries = append(entries, safetensorsEntry(repo, listing))
	} else if err != nil {
		return nil, err
	}
	if entries = append(entries, ggufEntries(repo, listing)...); len(entries) == 0 {
		return nil, fmt.Errorf("%s holds no model in GGUF or safetensors; choose another repository", repo)
	}
	return entries, nil
}

// ForRepo returns the entry of a repository of safetensors: the catalogue's, if it has one.
func ForRepo(repo string) Entry {
	for _, e := range catalogue().Models {
		if e.Repo == repo {
			return e
		}
	}
	return Entry{Name: repo, Title: path.Base(repo), Repo: repo}
}

func safetensorsEntry(repo string, listing hub.Listing) Entry {
	e := ForRepo(repo)
	if e.RepoSize > 0 {
		return e
	}
	e.Licence = listing.Licence
	for _, f := range listing.Files {
		e.Pictures = e.Pictures || f.Name == "preprocessor_config.json"
		if isWeights, _ := path.Match("model*.safetensors", f.Name); isWeights {
			e.RepoSize += f.Size
		}
	}
	return e
}

func ggufEntries(repo string, listing hub.Listing) (entries []Entry) {
	var projectors, drafts []hub.File
	models, labels := map[string][]hub.File{}, map[string]int{}
	for _, f := range listing.Files {
		switch stem := Stem(f.Name); {
		case stem == f.Name || strings.HasPrefix(path.Base(stem), "imatrix") || strings.HasSuffix(stem, "imatrix"):
		case isProjector(f):
			projectors = append(projectors, f)
		case isDraft(f):
			drafts = append(drafts, f)
		default:
			if models[stem] = append(models[stem], f); len(models[stem]) == 1 {
				labels[label(stem)]++
			}
		}
	}
	for stem, files := range models {
		if parts, _ := strconv.Atoi(partSuffix.FindStringSubmatch(files[0].Name)[1]); len(files) != max(parts, 1) {
			continue
		}
		choice := label(stem)
		if choice == "" || labels[choice] > 1 || !IsGGUFRepo(repo) {
			choice = files[0].Name
		}
		projector := companion(projectors)
		entries = append(entries, Entry{
			Name: repo + ":" + choice, Title: path.Base(stem), Licence: listing.Licence, Pictures: projector != nil,
			Files: slices.Concat(files, projector, companion(drafts)),
		})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Size(), b.Size()), cmp.Compare(a.Name, b.Name)) })
	return entries
}

// label is the quantisation that ends a name, or empty.
func label(stem string) string {
	if found := quantisation.FindStringSubmatch(stem); found != nil {
		return strings.ToUpper(found[1])
	}
	return ""
}

// companion picks one of a repository's projectors, of 16 bits if it can, or its smallest MTP file.
func companion(files []hub.File) []hub.File {
	if len(files) == 0 {
		return nil
	}
	rank := func(f hub.File) int {
		if isProjector(f) && sixteenBits.MatchString(f.Name) {
			return 0
		}
		return 1
	}
	return []hub.File{slices.MinFunc(files, func(a, b hub.File) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Size, b.Size)) })}
}
