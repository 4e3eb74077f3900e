// Package library finds models by name: on disk, in the catalogue, or on Hugging Face.
//
// It imports no other part of the program, because the engine's tests get their models through it.
package library

import (
	"context"

	"arclight/app/library/hub"
)

// Snapshot returns the folder of a safetensors model in the hub's cache. It goes online only if files are missing.
// progress may be nil.
func Snapshot(ctx context.Context, repo string, progress func(done, total int64)) (dir string, err error) {
	client := hub.New()
	if dir, found := client.Complete(repo); found {
		return dir, nil
	}
	return client.Snapshot(ctx, repo, progress)
}
