package quantised

import (
	"context"

	"arclight/app/library"
)

// Resolve returns the model for any name that a person may give, with or without a type, after downloading and
// converting whatever is missing.
func Resolve(ctx context.Context, name string, downloading func(done, total int64), converting func(fraction float64)) (library.Model, error) {
	if plain, t, found := SplitName(name); found {
		c, err := find(plain, t)
		if err != nil {
			return library.Model{}, err
		}
		return c.get(ctx, downloading, converting)
	}
	source, err := library.Find(name)
	if err != nil {
		return library.Model{}, err
	}
	return source.Get(ctx, downloading)
}
