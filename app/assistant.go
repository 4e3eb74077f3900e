// Package app is what the window and the command line share: it loads a model and answers chats with it.
package app

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"arclight/engine"
	"arclight/engine/compute"
	"arclight/engine/experts"
	"arclight/engine/weights"
	"arclight/vision"
)

// Assistant is a loaded model with one conversation's state. Concurrent calls take turns.
type Assistant struct {
	path    string
	profile atomic.Pointer[profile]
	gauges  atomic.Pointer[Gauges]
	watcher atomic.Pointer[func()]
	routing experts.Trace

	mu       sync.Mutex
	name     string
	settings Settings
	needs    needs
	plan     Plan
	files    *weights.Model
	device   compute.Device
	engine   *engine.Engine
	session  *engine.Session
	sight    *sight
	// blindness says why there is no sight.
	blindness error
	// rankingPath is where the expert cache's ranking is kept.
	rankingPath string
	firstKept   firstKept
	// releases undo what Load did, when run backwards.
	releases []func()
}

// unnamed also matches a commit's hash, which llama.cpp's converter takes for the name of a folder in the hub's cache.
var unnamed = regexp.MustCompile(`^(?i:[0-9a-f]{40})?$`)

// Load opens a GGUF file or a safetensors folder. notify may be nil.
func Load(ctx context.Context, path string, s Settings, notify func(Event)) (*Assistant, error) {
	a := &Assistant{path: path, settings: s}
	if err := a.load(ctx, path, reporter(notify)); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func (a *Assistant) load(ctx context.Context, path string, report reporter) (err error) {
	s := a.settings
	if err := s.check(); err != nil {
		return err
	}
	files, projector, err := a.openFiles(path)
	if err != nil {
		return err
	}
	a.needs.Needs, err = engine.Measure(ctx, files)
	if err != nil && files.Draft != nil && cmp.Or(s.MTP, "auto") == "auto" {
		// A draft layer that nobody asked for must not keep the model from running. Naming it shows its fault.
		files.Draft = nil
		a.needs.Needs, err = engine.Measure(ctx, files)
	}
	if err == nil && projector != nil {
		a.needs.vision, err = vision.Measure(ctx, projector, s.VisionTokens)
	}
	if err != nil {
		return err
	}
	if a.device, a.plan, err = openDevice(ctx, s, a.needs, report); err != nil {
		return err
	}
	a.releases = append(a.releases, a.device.Close)

	// Progress goes by bytes.
	text, sight, routed := float64(a.needs.Weights+a.needs.Draft), float64(a.needs.vision.Weights), 0.0
	for _, l := range a.needs.Experts {
		routed += float64(len(l.Host) * l.Bytes())
	}
	all := text + sight
	if a.plan.Experts > 0 {
		all += routed
	}
	if a.engine, err = engine.Load(ctx, files, a.device, report.span(Loading, 0, text/all)); err != nil {
		return err
	}
	a.releases = append(a.releases, a.engine.Close)
	if err := a.openSession(); err != nil {
		return err
	}
	a.releases = append(a.releases, a.closeSession)
	if projector != nil {
		err = a.loadSight(ctx, projector, s.VisionTokens, report.span(Loading, text/all, (text+sight)/all))
	}
	if err == nil && a.engine.Experts != nil {
		err = a.loadExpertCache(ctx, report.span(Loading, (text+sight)/all, 1))
	} else if err == nil && routed > 0 && fitsInRAM(all+routed) {
		a.releases = append(a.releases, experts.Preload(a.engine.Model.Experts, diskSpeed))
	}
	if err == nil {
		a.publish()
	}
	return err
}

func (a *Assistant) openFiles(path string) (files engine.Files, projector *weights.File, err error) {
	if a.files, err = weights.Open(path); err != nil {
		return files, nil, err
	}
	a.holdFile(a.files)
	if a.name, _ = a.files.Text.Meta.String("general.name"); unnamed.MatchString(a.name) {
		a.name = strings.TrimSuffix(filepath.Base(path), ".gguf")
	}
	files.Text = a.files.Text
	if files.Draft, err = a.openDraft(a.settings); err == nil {
		projector, err = a.openProjector(a.settings.Projector)
	}
	return files, projector, err
}

func (a *Assistant) holdFile(file interface{ Close() error }) {
	// Unmapping a file that was only read loses nothing if it fails.
	a.releases = append(a.releases, func() { _ = file.Close() })
}

// Close waits for the call in progress, then frees the model.
func (a *Assistant) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.release()
}

func (a *Assistant) release() {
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
