//go:build cgo

package ui

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"fyne.io/fyne/v2"
	fyneapp "fyne.io/fyne/v2/app"
	"github.com/go-gl/glfw/v3.3/glfw"

	"arclight/app"
	"arclight/ui/hush"
)

// About names the program to the desktop.
type About struct{ Name, ID, Version string }

// Run shows the window until it is closed. model is a model to open at once, or empty.
// It must be called on the main goroutine.
func Run(about About, model string, settings app.Settings) error {
	if !displayAnswers() {
		return errors.New("there is no display to open the window on; start it from a desktop (check DISPLAY), or use 'arclight run'")
	}
	hush.End()
	fyneapp.SetMetadata(fyne.AppMetadata{
		ID: about.ID, Name: about.Name, Version: about.Version, Icon: icon, Migrations: map[string]bool{"fyneDo": true},
	})
	desktop := fyneapp.NewWithID(about.ID)
	desktop.Settings().SetTheme(palette{})
	frame := desktop.NewWindow(about.Name)

	// Fyne quits on these signals by itself; the work has to stop with it.
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	frame.SetOnClosed(cancel)
	w := newWindow(ctx, frame, settings, loadAssistant, fyne.Do)
	if model != "" {
		w.open(model)
	}
	frame.ShowAndRun()
	cancel()
	w.close()
	return nil
}

func loadAssistant(ctx context.Context, path string, settings app.Settings, notify func(app.Event)) (assistant, error) {
	loaded, err := app.Load(ctx, path, settings, notify)
	if err != nil {
		return nil, err
	}
	return loaded, nil
}

// displayAnswers asks before Fyne does, because without a display GLFW only logs, and panics at the next call.
func displayAnswers() (answers bool) {
	defer func() { _ = recover() }()
	if glfw.Init() != nil {
		return false
	}
	glfw.GetMonitors()
	return true
}
