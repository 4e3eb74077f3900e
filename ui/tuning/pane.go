// Package tuning is the meter and the tuning pane.
package tuning

import (
	"context"

	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"

	"arclight/app"
)

// Host is the window around the pane. Its methods are called on Fyne's goroutine.
type Host interface {
	// Exclusive stops any reply, then runs work off Fyne's goroutine. No reply starts until work returns.
	// The host ends ctx when it needs the model back, to close it or open another.
	Exclusive(work func(ctx context.Context))
	// Applied says that the assistant now runs with these settings, which are to be saved for its model and card.
	Applied(a *app.Assistant, s app.Settings)
}

// Pane shows and changes how the model runs. Its methods belong on Fyne's goroutine.
type Pane struct {
	// Post runs a function on Fyne's goroutine. It is fyne.Do unless a test replaces it.
	Post func(func())
	view *fyne.Container
}

// NewPane starts hidden, with no model.
func NewPane(_ fyne.Window, _ Host) *Pane { return &Pane{Post: fyne.Do, view: container.NewStack()} }

// Object is 380 wide, and scrolls.
func (p *Pane) Object() fyne.CanvasObject { return p.view }

// SetAssistant takes nil when no model is open.
func (p *Pane) SetAssistant(*app.Assistant) {}

// SetVisible shows or hides the pane. A hidden one does no work.
func (p *Pane) SetVisible(bool) {}
