package app

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// DecodeText reads a file by its byte order mark, which it drops. Without one, what is not UTF-8, give or take
// some damage, is taken for Windows' Western encoding.
func DecodeText(data []byte) string {
	otherwise := unicode.UTF8.NewDecoder()
	if !mostlyUTF8(data) {
		otherwise = charmap.Windows1252.NewDecoder()
	}
	otherwise.Transformer = unicode.BOMOverride(otherwise.Transformer)
	// These decoders replace what they cannot read, and never fail.
	text, _ := otherwise.Bytes(data)
	return string(text)
}

// mostlyUTF8 relies on other encodings hardly ever making a valid sequence of several bytes.
func mostlyUTF8(data []byte) bool {
	lead := 0
	for _, r := range string(data) {
		if r == utf8.RuneError {
			lead--
		} else if r >= utf8.RuneSelf {
			lead++
		}
	}
	return lead >= 0 || utf8.Valid(data)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// PlainLines ends every line with LF, as the texts do that models learn from.
func PlainLines(text string) string { return lineEnds.Replace(text) }
