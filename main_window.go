//go:build cgo

package main

import (
	"arclight/app"
	"arclight/ui"
)

func openWindow(model string, settings app.Settings) error {
	return ui.Run(ui.About(about.Details), model, settings)
}
