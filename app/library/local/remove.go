package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"arclight/app/library"
	"arclight/app/library/hub"
)

// Remove deletes the named model from the hub's cache or the quantised copies, except for the files that another model
// uses. Of an unfinished download it deletes only what that brought.
func (s *Scanner) Remove(ctx context.Context, name string, folders []string) error {
	s.removing.Lock()
	defer s.removing.Unlock()
	models, err := s.Scan(ctx, folders)
	i := slices.IndexFunc(models, func(m Model) bool { return m.Name == name })
	if err != nil || i < 0 {
		return err
	}
	m := models[i]
	switch m.Place {
	case InCopies:
		err = os.RemoveAll(m.files[0])
	case InCache:
		files, shared := m.own(slices.Delete(models, i, i+1))
		if shared != nil {
			return shared
		}
		err = removeFromCache(m.Entry, files)
	default:
		return fmt.Errorf("%s lies in %s, where Arclight deletes nothing; remove it there", m.Title, m.Place)
	}
	if err != nil {
		return fmt.Errorf("cannot remove all of %s (%w); close the programs that use it, and check its permissions", m.Title, err)
	}
	return nil
}

// own lists the files that none of the others needs. It fails if the model's very weights are needed.
func (m Model) own(others []Model) ([]string, error) {
	users := map[string]string{}
	for _, other := range others {
		for _, path := range other.files {
			// In the cache each model has links of its own, and bytes stay while any leads to them.
			if other.Place != InCache {
				path = resolved(path)
			}
			users[path] = other.Name
		}
	}
	user := func(path string) string { return max(users[path], users[resolved(path)]) }
	var found []string
	if m.Unfinished {
		found = m.Entry.Found()
	} else if len(m.files) > 0 {
		weights := max(slices.IndexFunc(m.files, isSafetensors), 0)
		if other := user(m.files[weights]); other != "" {
			return nil, fmt.Errorf("%s is kept, because %s uses the same weights; remove that first", m.Title, other)
		}
	}
	return slices.DeleteFunc(slices.Clone(m.files), func(path string) bool { return user(path) != "" || slices.Contains(found, path) }), nil
}

func removeFromCache(e library.Entry, files []string) (err error) {
	if len(e.Repos()) > 0 {
		err = e.Forget()
	}
	cache := hub.New().Cache
	for _, repo := range cache.Repos() {
		if slices.Contains(e.Repos(), repo) || slices.ContainsFunc(cache.Paths(repo), func(path string) bool { return slices.Contains(files, path) }) {
			err = errors.Join(err, cache.Remove(repo, files))
		}
	}
	return err
}
