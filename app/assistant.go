// Package app is what the window and the command line share: it loads a model and answers chats with it.
package app

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"arclight/engine"
	"arclight/engine/compute"
	"arclight/engine/weights"
)

// Settings choose how a model runs. Zero values are the defaults.
type Settings struct {
	// Device is auto, cpu, sycl or cuda.
	Device string
	// Projector is the model's mmproj file. By default it is looked for beside the model.
	Projector                         string
	Threads, MaxContext, VisionTokens int
}

// Assistant is a loaded model with one conversation's state. Concurrent calls take turns.
type Assistant struct {
	name, deviceName string

	mu      sync.Mutex
	files   *weights.Model
	device  compute.Device
	engine  *engine.Engine
	session *engine.Session
	sight   *sight
	// blindness says why there is no sight.
	blindness error
	// releases undo what Load did, when run backwards.
	releases []func()
}

// Load opens a GGUF file or a safetensors folder. notify may be nil.
func Load(ctx context.Context, path string, s Settings, notify func(Event)) (*Assistant, error) {
	a := &Assistant{}
	if err := a.load(ctx, path, s, reporter(notify)); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func (a *Assistant) load(ctx context.Context, path string, s Settings, report reporter) (err error) {
	if min(s.Threads, s.MaxContext, s.VisionTokens) < 0 {
		return errors.New("threads, context and vision tokens cannot be negative; give a positive number, or 0 for the default")
	}
	if a.files, err = weights.Open(path); err != nil {
		return err
	}
	a.holdFile(a.files)
	if a.name, _ = a.files.Text.Meta.String("general.name"); a.name == "" {
		a.name = strings.TrimSuffix(filepath.Base(path), ".gguf")
	}
	projector, err := a.openProjector(s.Projector)
	if err != nil {
		return err
	}

	if a.device, err = openDevice(s); err != nil {
		return err
	}
	a.deviceName, a.releases = a.device.Name(), append(a.releases, a.device.Close)
	textShare := 1.0
	if projector != nil {
		textShare = 0.7
	}
	if a.engine, err = engine.Load(ctx, a.files.Text, a.device, report.span(Loading, 0, textShare)); err != nil {
		return err
	}
	a.releases = append(a.releases, a.engine.Close)
	if a.session, err = a.engine.NewSession(s.MaxContext); err != nil {
		return err
	}
	a.releases = append(a.releases, a.session.Close)
	if projector != nil {
		return a.loadSight(ctx, projector, s.VisionTokens, report.span(Loading, textShare, 1))
	}
	return nil
}

func (a *Assistant) holdFile(file interface{ Close() error }) {
	// Unmapping a file that was only read loses nothing if it fails.
	a.releases = append(a.releases, func() { _ = file.Close() })
}

// Name is the model's name, for people.
func (a *Assistant) Name() string { return a.name }

// DeviceName is the name of the hardware that the model runs on.
func (a *Assistant) DeviceName() string { return a.deviceName }

// SeesPictures reports whether a projector is loaded.
func (a *Assistant) SeesPictures() bool { return a.sight != nil }

// Close waits for the call in progress, then frees the model.
func (a *Assistant) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := len(a.releases) - 1; i >= 0; i-- {
		a.releases[i]()
	}
	a.releases = nil
}

// withModel runs work alone, unless the model is closed.
func withModel[T any](a *Assistant, work func() (T, error)) (result T, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.releases == nil {
		return result, fmt.Errorf("%s has been closed; open it again", a.name)
	}
	return work()
}

// reporter delivers events, or drops them if it is nil.
type reporter func(Event)

func (r reporter) send(e Event) {
	if r != nil {
		r(e)
	}
}

// span reports the progress of one part of a stage.
func (r reporter) span(stage Stage, from, to float64) func(fraction float64) {
	return func(fraction float64) { r.send(Event{Stage: stage, Fraction: from + fraction*(to-from)}) }
}
