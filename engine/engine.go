// Package engine runs a text model: Engine is the loaded model, and Session one conversation's state.
package engine

import (
	"cmp"
	"context"
	"fmt"

	"arclight/engine/compute"
	"arclight/engine/model"
	"arclight/engine/prompt"
	"arclight/engine/tokenizer"
	"arclight/engine/weights"
)

// Engine is a model on a device, with its tokenizer and chat template.
type Engine struct {
	Model     *model.Model
	Tokenizer *tokenizer.Tokenizer
	Template  *prompt.Template
	// unused lists the logits that no text stands behind.
	unused []int32
}

// Load puts a model on a device. The file and the device must outlive the engine.
func Load(ctx context.Context, file *weights.File, device compute.Device, progress func(fraction float64)) (*Engine, error) {
	e := &Engine{}
	textErr := make(chan error)
	go func() { textErr <- e.loadText(file) }()
	var err error
	e.Model, err = model.Load(ctx, file, device, progress)
	if err = cmp.Or(err, <-textErr); err == nil && e.Tokenizer.Size() > e.Model.Vocabulary {
		err = fmt.Errorf("%s has %d tokens but weights for only %d; download it again", file.Path, e.Tokenizer.Size(), e.Model.Vocabulary)
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	e.unused = append(e.unused, e.Tokenizer.Unused()...)
	for id := e.Tokenizer.Size(); id < e.Model.Vocabulary; id++ {
		e.unused = append(e.unused, int32(id))
	}
	return e, nil
}

func (e *Engine) loadText(file *weights.File) (err error) {
	if e.Tokenizer, err = tokenizer.New(file.Meta); err == nil {
		e.Template, err = prompt.New(file.Meta, e.Tokenizer)
	}
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", file.Path, err)
	}
	return nil
}

// Close frees the model. Close its sessions first.
func (e *Engine) Close() {
	if e.Model != nil {
		e.Model.Free()
	}
}
