package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
)

// maxListing has room for some hundred thousand files.
const maxListing = 64 << 20

// Listing is what a repository holds at its newest commit.
type Listing struct {
	// Licence is what the model's card says, if anything.
	Licence string
	// Files are sorted by name.
	Files []File
}

// List asks the hub for a repository's files. Some mirrors serve only the files themselves.
func (c *Client) List(ctx context.Context, repo string) (Listing, error) {
	if err := checkRepo(repo); err != nil {
		return Listing{}, err
	}
	watched, _, stop := c.watch(ctx)
	defer stop()
	response, err := c.request(watched, http.MethodGet, repo, "/api/models/"+repo+"/revision/"+Branch+"?blobs=true", "", nil)
	if err != nil {
		return Listing{}, cmp.Or(ctx.Err(), err)
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Commit string `json:"sha"`
		// A card may give a list of licences, or anything else.
		Card     map[string]any `json:"cardData"`
		Siblings []struct {
			Name    string `json:"rfilename"`
			Size    int64  `json:"size"`
			GitHash string `json:"blobId"`
			Large   struct {
				Hash string `json:"sha256"`
			} `json:"lfs"`
		} `json:"siblings"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxListing)).Decode(&answer)
	licence, _ := answer.Card["license"].(string)
	ownLicence, _ := answer.Card["license_name"].(string)
	listing := Listing{Licence: cmp.Or(ownLicence, licence)}
	for _, s := range answer.Siblings {
		if f := (File{repo, answer.Commit, s.Name, s.Size, cmp.Or(s.Large.Hash, s.GitHash)}); f.valid() {
			listing.Files = append(listing.Files, f)
		}
	}
	// Some mirrors list names without checksums, which is as good as no list. Every repository has a file.
	if err != nil || len(listing.Files) == 0 {
		return Listing{}, cmp.Or[error](ctx.Err(), &RefusedError{repo, response.StatusCode,
			fmt.Sprintf("%s gave no usable list of its files (check HF_ENDPOINT and the proxy settings)", c.host())})
	}
	slices.SortFunc(listing.Files, func(a, b File) int { return cmp.Compare(a.Name, b.Name) })
	return listing, nil
}

func checkRepo(repo string) error {
	if !IsRepo(repo) {
		return fmt.Errorf("%q is not the name of a repository; write it as owner/name", repo)
	}
	return nil
}

// HasWeights reports whether the repository holds a safetensors model at its top.
func (l Listing) HasWeights() bool {
	has := func(name string) bool {
		return slices.ContainsFunc(l.Files, func(f File) bool { return f.Name == name })
	}
	return has(configFile) && (has(weightsFile) || has(indexFile))
}

// ServesConfig reports whether a repository has the first file of a safetensors model. It needs no listing.
func (c *Client) ServesConfig(ctx context.Context, repo string) bool {
	_, err := c.Describe(ctx, repo, Branch, configFile)
	return err == nil
}
