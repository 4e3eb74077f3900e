package driver

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Function is a C function whose arguments and result are all integers or pointers.
type Function struct {
	Name    string
	address uintptr
}

// Call calls f. An argument written as uintptr(unsafe.Pointer(p)) stays in place during the call.
// To call without allocating, pass a slice that is already on the heap.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, args...)
	return result
}

// Bind fills a struct of Functions. Each is looked up by prefix and its field's name, with the
// field's `suffix` tag if it has one.
func Bind(functions any, prefix string, find func(name string) uintptr) error {
	for field, value := range reflect.ValueOf(functions).Elem().Fields() {
		name := prefix + field.Name + field.Tag.Get("suffix")
		address := find(name)
		if address == 0 {
			return fmt.Errorf("%w: the graphics driver lacks %s, so update it", ErrNoDevice, name)
		}
		value.Set(reflect.ValueOf(Function{name, address}))
	}
	return nil
}

// HostBytes views memory that a driver allocated.
func HostBytes(address uintptr, bytes int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), bytes)
}

// CString returns s with a closing zero.
func CString(s string) *byte { return unsafe.StringData(s + "\x00") }
