// Package filled makes values for tests that a conversion must keep whole.
package filled

import (
	"fmt"
	"reflect"
)

// Value returns a T whose every field, however deep, is set, each number and string to a value of its own.
func Value[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem(), new(int))
	return value
}

func fill(v reflect.Value, count *int) {
	*count++
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), count)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), count)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), count)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(fmt.Sprintf("模型 \"é\"\\\n%d", *count))
	default:
		v.Set(reflect.ValueOf(*count).Convert(v.Type()))
	}
}
