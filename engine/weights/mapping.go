package weights

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

// mapping is a whole file in memory. The file stays open for the reads of a Table.
type mapping struct {
	data mmap.MMap
	file *os.File
}

// mapFile maps a whole file for as long as f is open.
func (f *File) mapFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, unreadable(path, err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not an ordinary file: choose the model's file itself", path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty: download it again", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, errors.Join(unreadable(path, err), file.Close())
	}
	f.mappings = append(f.mappings, mapping{data, file})
	return data, checkPlaceholder(path, data)
}

// checkPlaceholder recognises what a failed download leaves in a file's place.
func checkPlaceholder(path string, data []byte) error {
	start := strings.ToLower(strings.TrimSpace(string(data[:min(len(data), 64)])))
	switch {
	case strings.HasPrefix(start, "version https://git-lfs"):
		return fmt.Errorf("%s is a Git LFS pointer, not the file itself: run \"git lfs pull\" in its folder or download the file", path)
	case strings.HasPrefix(start, "<!doctype html"), strings.HasPrefix(start, "<html"):
		return fmt.Errorf("%s is a web page, not a model file: download it again with the page's download link", path)
	}
	return nil
}

// locate finds the file that data is mapped from, and its offset there.
func (f *File) locate(data []byte) (in mapping, offset int, ok bool) {
	address := func(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
	for _, m := range f.mappings {
		if offset := address(data) - address(m.data); offset < uintptr(len(m.data)) {
			return m, int(offset), true
		}
	}
	return mapping{}, 0, false
}

// Evict drops the mapped pages within data from the process, for use once they have been copied elsewhere.
// Reading them again brings them back. Memory that is not f's is left alone.
func (f *File) Evict(data []byte) {
	m, offset, ok := f.locate(data)
	page := os.Getpagesize()
	if from, to := alignUp(offset, page), (offset+len(data))/page*page; ok && from < to {
		dropPages(m.data[from:to])
	}
}
