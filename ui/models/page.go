// Package models is the page that finds, downloads and chooses models.
package models

import (
	"fyne.io/fyne/v2"
	"fyne.io/fyne/v2/container"

	"arclight/app/config"
	"arclight/app/library"
)

// Host is the window around the page. It is called on Fyne's goroutine.
type Host interface {
	Config() *config.Config
	// Load opens a model whose files are all on disk. name is what the config knows it by, and what Open takes.
	Load(name string, model library.Model)
}

// Page lists the models on this PC and those that can be downloaded. Its methods belong on Fyne's goroutine.
type Page struct {
	// Post runs a function on Fyne's goroutine. It is fyne.Do unless a test replaces it.
	Post func(func())
	// OnActivity, if set, is told of downloads for showing elsewhere in the window. The text is empty when none runs.
	OnActivity func(text string, fraction float64)
	view       *fyne.Container
}

// NewPage does no work until Refresh or Open.
func NewPage(_ fyne.Window, _ Host) *Page { return &Page{Post: fyne.Do, view: container.NewStack()} }

// Object is the page, with its own title. It needs a width of 560.
func (p *Page) Object() fyne.CanvasObject { return p.view }

// Refresh looks at the disk again, in the background. Call it whenever the page comes into view.
func (p *Page) Refresh() {}

// Open gives the named model to the host, after downloading or converting whatever is missing.
// The name is anything that --model takes. Progress and errors show on the page.
func (p *Page) Open(string) {}

// Reopen is Open for the model of the last run: it downloads nothing.
func (p *Page) Reopen(string) {}

// SetCurrent names the model that is open or loading, or none. That one is marked, and cannot be removed.
func (p *Page) SetCurrent(string) {}

// ShowError shows an error, such as why a model did not load, at the top of the page.
func (p *Page) ShowError(error) {}

// Close pauses the downloads and waits for the page's work to end.
func (p *Page) Close() {}
