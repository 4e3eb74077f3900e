// Package weights reads models from GGUF files and Hugging Face safetensors
// folders, and presents both in GGUF terms: the same metadata keys, tensor
// names and layouts.
package weights

import (
	"math"
	"reflect"
)

// Metadata holds a model's settings under their GGUF keys. A value is a
// number, bool or string, or a slice of one of those. Each getter reports
// false when the key is absent or holds another kind of value.
type Metadata map[string]any

// Int returns a whole number, whatever number type stores it.
func (m Metadata) Int(key string) (int, bool) { return asInt(reflect.ValueOf(m[key])) }

// Float returns a number, whatever number type stores it.
func (m Metadata) Float(key string) (float64, bool) { return asFloat(reflect.ValueOf(m[key])) }

// Bool returns a flag.
func (m Metadata) Bool(key string) (bool, bool) {
	value, ok := m[key].(bool)
	return value, ok
}

// String returns a text.
func (m Metadata) String(key string) (string, bool) {
	value, ok := m[key].(string)
	return value, ok
}

// Ints returns a list of whole numbers.
func (m Metadata) Ints(key string) ([]int, bool) { return asList(m[key], asInt) }

// Uints returns a list of whole numbers that are not negative, exactly: none passes through a float.
func (m Metadata) Uints(key string) ([]uint64, bool) { return asList(m[key], asUint) }

// Floats returns a list of numbers.
func (m Metadata) Floats(key string) ([]float64, bool) { return asList(m[key], asFloat) }

// Bools returns a list of flags. The caller must not change it.
func (m Metadata) Bools(key string) ([]bool, bool) {
	value, ok := m[key].([]bool)
	return value, ok
}

// Strings returns a list of texts. The caller must not change it.
func (m Metadata) Strings(key string) ([]string, bool) {
	value, ok := m[key].([]string)
	return value, ok
}

func asInt(v reflect.Value) (int, bool) {
	switch {
	case v.CanInt():
		return int(v.Int()), true
	case v.CanUint() && v.Uint() <= math.MaxInt:
		return int(v.Uint()), true
	case v.CanFloat() && v.Float() == math.Trunc(v.Float()) && math.Abs(v.Float()) <= 1<<53:
		return int(v.Float()), true
	}
	return 0, false
}

func asUint(v reflect.Value) (uint64, bool) {
	switch {
	case v.CanUint():
		return v.Uint(), true
	case v.CanInt() && v.Int() >= 0:
		return uint64(v.Int()), true
	}
	return 0, false
}

func asFloat(v reflect.Value) (float64, bool) {
	switch {
	case v.CanFloat():
		return v.Float(), true
	case v.CanInt():
		return float64(v.Int()), true
	case v.CanUint():
		return float64(v.Uint()), true
	}
	return 0, false
}

func asList[T any](value any, convert func(reflect.Value) (T, bool)) ([]T, bool) {
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Slice {
		return nil, false
	}
	list := make([]T, v.Len())
	for i := range list {
		var ok bool
		if list[i], ok = convert(v.Index(i)); !ok {
			return nil, false
		}
	}
	return list, true
}
