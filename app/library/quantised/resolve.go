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

// Present reports whether Resolve can do without the network.
func Present(name string) bool {
	plain, t, converted := SplitName(name)
	if source, err := library.Find(plain); err == nil && source.Present() {
		return true
	}
	if !converted {
		return false
	}
	c, err := find(plain, t)
	_, _, whole := c.made()
	return err == nil && whole
}
