package tuning

import (
	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"

	"arclight/app"
)

// Meter is a strip of the engine's counters.
type Meter struct {
	// Post runs a function on Fyne's goroutine. It is fyne.Do unless a test replaces it.
	Post func(func())
	view *fyne.Container
}

// NewMeter starts with no model.
func NewMeter() *Meter { return &Meter{Post: fyne.Do, view: container.NewStack()} }

// Object is the strip.
func (m *Meter) Object() fyne.CanvasObject { return m.view }

// SetAssistant belongs on Fyne's goroutine. It takes nil when no model is open. Call it again after Host.Applied.
func (m *Meter) SetAssistant(*app.Assistant) {}

// Event may be called on any goroutine, for every event. The meter paces its own drawing.
func (m *Meter) Event(app.Event) {}

// Finish may be called on any goroutine, also with the Reply of a request that failed.
func (m *Meter) Finish(app.Reply) {}
