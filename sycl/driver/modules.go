package driver

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"path"
	"strings"
)

// Modules is the folder of compressed kernels that tools/kernels/build.sh writes.
type Modules struct {
	Files  fs.FS
	Folder string
}

// Kernels lists the kernels' names.
func (m Modules) Kernels() ([]string, error) {
	names, err := fs.Glob(m.Files, m.Folder+"/*.spv.gz")
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".spv.gz")
	}
	return names, err
}

// SPIRV returns the module of one kernel.
func (m Modules) SPIRV(kernel string) ([]byte, error) { return m.read(kernel + ".spv.gz") }

// PTX returns the module of all the kernels.
func (m Modules) PTX() ([]byte, error) { return m.read("all.ptx.gz") }

func (m Modules) read(name string) ([]byte, error) {
	file, err := fs.ReadFile(m.Files, path.Join(m.Folder, name))
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
