package weights

import (
	"encoding/binary"

	"arclight/engine/quant"
)

// The types of GGUF metadata values.
const (
	valueUint8 uint32 = iota
	valueInt8
	valueUint16
	valueInt16
	valueUint32
	valueInt32
	valueFloat32
	valueBool
	valueString
	valueArray
	valueUint64
	valueInt64
	valueFloat64
)

// headerReader reads a GGUF header. After its first error it returns zero values.
type headerReader struct {
	path string
	data []byte
	at   int
	err  error
}

func (r *headerReader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = damaged(r.path, format, args...)
	}
}

// holds reports whether count items of the given size fit in what is left,
// and must be asked before anything is allocated for them.
func (r *headerReader) holds(count uint64, size int) bool {
	switch {
	case r.err != nil:
	case count > uint64((maxHeaderBytes-r.at)/size):
		r.fail("its header claims more than %d MiB", maxHeaderBytes>>20)
	case count > uint64((len(r.data)-r.at)/size):
		r.err = truncatedHeader(r.path, len(r.data))
	}
	return r.err == nil
}

func (r *headerReader) take(count uint64, size int) []byte {
	if !r.holds(count, size) {
		return nil
	}
	start := r.at
	r.at += int(count) * size
	return r.data[start:r.at]
}

func (r *headerReader) uint32() uint32 {
	if b := r.take(1, 4); b != nil {
		return le.Uint32(b)
	}
	return 0
}

func (r *headerReader) uint64() uint64 {
	if b := r.take(1, 8); b != nil {
		return le.Uint64(b)
	}
	return 0
}

func (r *headerReader) string() string { return string(r.take(r.uint64(), 1)) }

// strings cuts all the texts from one copy, as a vocabulary has half a million.
func (r *headerReader) strings(count uint64) []string {
	if !r.holds(count, 8) {
		return nil
	}
	start := r.at
	for range count {
		r.take(r.uint64(), 1)
	}
	if r.err != nil {
		return nil
	}
	all, list := string(r.data[start:r.at]), make([]string, count)
	for i := range list {
		size := int(le.Uint64(r.data[r.at-len(all):]))
		list[i], all = all[8:8+size], all[8+size:]
	}
	return list
}

func readNumbers[T any](r *headerReader, count uint64) []T {
	var zero T
	data := r.take(count, binary.Size(zero))
	if r.err != nil {
		return nil
	}
	list := make([]T, count)
	_, r.err = binary.Decode(data, le, list)
	return list
}

// valueReader adapts a reader of lists to read a list or a single value.
func valueReader[T any](read func(*headerReader, uint64) []T) func(*headerReader, bool) any {
	return func(r *headerReader, isList bool) any {
		if isList {
			return read(r, r.uint64())
		}
		if one := read(r, 1); one != nil {
			return one[0]
		}
		return nil
	}
}

var valueReaders = map[uint32]func(r *headerReader, isList bool) any{
	valueUint8:   valueReader(readNumbers[uint8]),
	valueInt8:    valueReader(readNumbers[int8]),
	valueUint16:  valueReader(readNumbers[uint16]),
	valueInt16:   valueReader(readNumbers[int16]),
	valueUint32:  valueReader(readNumbers[uint32]),
	valueInt32:   valueReader(readNumbers[int32]),
	valueUint64:  valueReader(readNumbers[uint64]),
	valueInt64:   valueReader(readNumbers[int64]),
	valueFloat32: valueReader(readNumbers[float32]),
	valueFloat64: valueReader(readNumbers[float64]),
	valueBool:    valueReader(readNumbers[bool]),
	valueString:  valueReader((*headerReader).strings),
}

func (r *headerReader) metadata(count uint64) Metadata {
	meta := Metadata{}
	for ; count > 0 && r.err == nil; count-- {
		key, kind := r.string(), r.uint32()
		isList := kind == valueArray
		if isList {
			kind = r.uint32()
		}
		switch read := valueReaders[kind]; {
		case read == nil:
			r.fail("the key %.80q has the unknown value type %d", key, kind)
		case meta[key] != nil:
			r.fail("the key %.80q occurs twice", key)
		default:
			meta[key] = read(r, isList)
		}
	}
	return meta
}

func (r *headerReader) tensorEntries(count uint64) []tensorEntry {
	var entries []tensorEntry
	for ; count > 0 && r.err == nil; count-- {
		name, axes := r.string(), r.uint32()
		if axes > maxAxes {
			r.fail("the tensor %.80q has %d axes", name, axes)
		}
		sizes, kind, offset := readNumbers[uint64](r, uint64(axes)), quant.Type(r.uint32()), r.uint64()
		shape, ok := checkedShape(sizes)
		switch {
		case !ok || offset > maxValues:
			r.fail("the tensor %.80q has the shape %v at offset %d", name, sizes, offset)
		case kind.Supported() && shape[0]%kind.BlockValues() != 0:
			r.fail("the tensor %.80q has rows of %d, which are not whole %s blocks", name, shape[0], kind)
		}
		entries = append(entries, tensorEntry{name, kind, shape, offset})
	}
	return entries
}
