//go:build !cgo

package main

import (
	"errors"

	"arclight/app/config"
)

func openWindow(string, config.Flags) error {
	return errors.New("this build has no window, because cgo was off; build it with 'make build', or see 'arclight --help' for the commands")
}
