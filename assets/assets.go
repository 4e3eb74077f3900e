// Package assets holds the files that are built into the program.
package assets

import _ "embed"

// Icon is the program's icon, as SVG.
//
//go:embed icon.svg
var Icon []byte

// Catalogue lists the models that can be downloaded by name, as JSON.
//
//go:embed catalogue.json
var Catalogue []byte
