// Quantise writes a model as GGUF files, so that the oracles can give
// llama.cpp the very bytes that Arclight's import makes.
//
//	quantise TYPE MODEL TEXT.gguf PROJECTOR.gguf
package main

import (
	"context"
	"log"
	"os"
	"slices"

	"arclight/engine/quant"
	"arclight/engine/weights"
)

func main() {
	log.SetFlags(0)
	chosen := slices.IndexFunc(quant.Encodable, func(t quant.Type) bool { return len(os.Args) == 5 && t.String() == os.Args[1] })
	if chosen < 0 {
		log.Fatalf("usage: quantise TYPE MODEL TEXT.gguf PROJECTOR.gguf, with a TYPE of %v", quant.Encodable)
	}
	model, err := weights.Open(os.Args[2])
	if err == nil {
		err = weights.Quantise(context.Background(), model, quant.Encodable[chosen], os.Args[3], os.Args[4], nil)
	}
	if err != nil {
		log.Fatal(err)
	}
}
