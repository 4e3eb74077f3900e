package driver

import "golang.org/x/sys/windows"

// OpenLibrary loads the system library that goes by these names, and returns a way to find its
// functions, which gives 0 for a missing one.
func OpenLibrary(_, windowsName string) (find func(name string) uintptr, err error) {
	library, err := windows.LoadLibraryEx(windowsName, 0, windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	return func(name string) uintptr {
		address, _ := windows.GetProcAddress(library, name)
		return address
	}, err
}
