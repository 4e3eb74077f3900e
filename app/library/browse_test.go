package library_test

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"arclight/app/library"
	"arclight/app/library/hub/hubtest"
)

func TestARepositoryOffersEachWholeQuantisationWithItsCompanions(t *testing.T) {
	files := map[string][]byte{}
	for i, name := range []string{
		"m-UD-IQ2_XS.gguf", "m.q4_k_m.gguf", "a/m-Q8_0.gguf", "b/m-Q8_0.gguf", "odd.gguf", "BF16/m-BF16-00001-of-00002.gguf", "BF16/m-BF16-00002-of-00002.gguf",
		"m-Q6_K-00001-of-00002.gguf", "mmproj-Q8_0.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf", "MTP/mtp-m-Q8_0.gguf", "imatrix.gguf", "config.json", "../m-Q2_0.gguf",
	} {
		files[name] = make([]byte, 1+i)
	}
	hubtest.New(t, files)
	entries, err := library.Browse(t.Context(), "hf.co/o/M-GGUF?show_file_info=x")
	var choices []string
	for _, e := range entries {
		choices = append(choices, strings.TrimPrefix(e.Name, "o/M-GGUF:"))
		if last := e.Files[len(e.Files)-2:]; last[0].Name != "mmproj-F16.gguf" || last[1].Name != "MTP/mtp-m-Q8_0.gguf" || e.Licence != "apache-2.0" {
			t.Errorf("%+v", e)
		}
	}
	if !slices.Equal(choices, []string{"UD-IQ2_XS", "Q4_K_M", "a/m-Q8_0.gguf", "b/m-Q8_0.gguf", "odd.gguf", "BF16"}) || err != nil {
		t.Errorf("the choices are %q, %v", choices, err)
	}
	for _, name := range []string{"o/M-GGUF", "o/M-GGUF:Q3"} {
		source, err := library.Find(name)
		if err == nil {
			_, err = source.Get(t.Context(), nil)
		}
		if err == nil || !strings.Contains(err.Error(), "choose o/M-GGUF:UD-IQ2_XS, or one that ends in :Q4_K_M") {
			t.Errorf("%s: error = %v", name, err)
		}
	}
}

func TestAMirrorWithoutListingsStillOffersSafetensors(t *testing.T) {
	server := hubtest.New(t, map[string][]byte{"config.json": []byte("{}")})
	if _, err := library.Browse(t.Context(), "o/m"); err == nil || !strings.Contains(err.Error(), "holds no model") {
		t.Errorf("error = %v", err)
	}
	for status, body := range map[int]string{
		http.StatusNotFound: "",
		http.StatusOK:       `{"sha": "` + hubtest.Commit + `", "siblings": [{"rfilename": "config.json"}, {"rfilename": "model.safetensors"}]}`,
	} {
		server.Intercept(func(w http.ResponseWriter, r hubtest.Request, _ []byte) bool {
			if r.Name == hubtest.Listing {
				http.Error(w, body, status)
			}
			return r.Name == hubtest.Listing
		})
		if entries, err := library.Browse(t.Context(), "o/m"); err != nil || len(entries) != 1 || entries[0].Repo != "o/m" {
			t.Errorf("after a %d: got %+v, %v", status, entries, err)
		}
	}
}

func TestTheCatalogueIsGroupedAndItsModelsWhole(t *testing.T) {
	var families []string
	for _, e := range library.Catalogue() {
		families = append(families, e.Family)
		parts := 0
		for _, f := range e.Files {
			if library.Stem(f.Name) == library.Stem(e.Files[0].Name) {
				parts++
			}
		}
		if parts > 1 && !strings.HasSuffix(e.Files[0].Name, "-00001-of-0000"+string(rune('0'+parts))+".gguf") ||
			parts > 0 && !strings.HasPrefix(path.Base(e.Files[parts].Name), "mmproj") {
			t.Errorf("%s has %+v", e.Name, e.Files)
		}
	}
	if !slices.EqualFunc(slices.Compact(families), library.Families(), func(name string, f library.Family) bool { return name == f.Name }) {
		t.Errorf("the families are %q", families)
	}
}
