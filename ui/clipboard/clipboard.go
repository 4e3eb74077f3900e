// Package clipboard reads what Fyne's clipboard, which holds only text, cannot.
package clipboard

// Content is a copied picture, or copied files, or neither.
type Content struct {
	// Picture is a picture file's bytes.
	Picture []byte
	Paths   []string
}
