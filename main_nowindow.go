//go:build !cgo

package main

import (
	"errors"

	"arclight/app"
)

func openWindow(string, app.Settings) error {
	return errors.New("this build has no window, because cgo was off; build it with 'make build', or see 'arclight --help' for the commands")
}
