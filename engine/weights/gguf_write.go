package weights

import (
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

var valueTypes = map[reflect.Kind]uint32{
	reflect.Uint8: valueUint8, reflect.Int8: valueInt8, reflect.Uint16: valueUint16, reflect.Int16: valueInt16,
	reflect.Uint32: valueUint32, reflect.Int32: valueInt32, reflect.Uint64: valueUint64, reflect.Int64: valueInt64,
	reflect.Float32: valueFloat32, reflect.Float64: valueFloat64, reflect.Bool: valueBool, reflect.String: valueString,
}

var le = binary.LittleEndian

// ggufHeader returns all that precedes the first tensor of a version 3 file with the default alignment.
func ggufHeader(meta Metadata, entries []tensorEntry) ([]byte, error) {
	b := le.AppendUint32([]byte(ggufMagic), 3)
	b = le.AppendUint64(le.AppendUint64(b, uint64(len(entries))), uint64(len(meta)))
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		var ok bool
		if b, ok = appendValue(appendString(b, key), meta[key]); !ok {
			return nil, fmt.Errorf("GGUF cannot store the %T under %s", meta[key], key)
		}
	}
	for _, entry := range entries {
		b = le.AppendUint32(appendString(b, entry.name), uint32(len(entry.shape)))
		for _, size := range entry.shape {
			b = le.AppendUint64(b, uint64(size))
		}
		b = le.AppendUint64(le.AppendUint32(b, uint32(entry.kind)), entry.offset)
	}
	return append(b, padding(len(b))...), nil
}

func padding(size int) []byte { return make([]byte, alignUp(size, defaultAlignment)-size) }

func appendString(b []byte, s string) []byte { return append(le.AppendUint64(b, uint64(len(s))), s...) }

func appendValue(b []byte, value any) ([]byte, bool) {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Slice {
		kind, ok := valueTypes[v.Type().Elem().Kind()]
		if !ok {
			return nil, false
		}
		b = le.AppendUint64(le.AppendUint32(le.AppendUint32(b, valueArray), kind), uint64(v.Len()))
	} else {
		b = le.AppendUint32(b, valueTypes[v.Kind()])
	}
	switch value := value.(type) {
	case string:
		return appendString(b, value), true
	case []string:
		for _, s := range value {
			b = appendString(b, s)
		}
		return b, true
	}
	b, err := binary.Append(b, le, value)
	return b, err == nil
}
