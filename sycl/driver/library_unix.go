//go:build !windows

package driver

import "github.com/ebitengine/purego"

// OpenLibrary loads the system library that goes by these names, and returns a way to find its
// functions, which gives 0 for a missing one.
func OpenLibrary(unixName, _ string) (find func(name string) uintptr, err error) {
	library, err := purego.Dlopen(unixName, purego.RTLD_NOW)
	return func(name string) uintptr {
		address, _ := purego.Dlsym(library, name)
		return address
	}, err
}
