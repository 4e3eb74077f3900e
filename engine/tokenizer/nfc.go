package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// normalisable is what the tokenizers package, and so the models' training, knows how to normalise.
var normalisable = rangetable.Assigned("9.0.0")

// nfc normalises text as that package does: later characters stay where they are.
func nfc(text string) string {
	if norm.NFC.QuickSpanString(text) == len(text) {
		return text
	}
	var normal strings.Builder
	start := 0
	for i, r := range text {
		if !unicode.Is(normalisable, r) {
			normal.WriteString(nfcUnbroken(text[start:i]))
			normal.WriteRune(r)
			start = i + utf8.RuneLen(r)
		}
	}
	return normal.String() + nfcUnbroken(text[start:])
}

// nfcUnbroken takes the long way where the norm package would break a run of over 30 marks with a grapheme joiner.
func nfcUnbroken(text string) string {
	const joiner = "\u034f"
	if normal := norm.NFC.String(text); strings.Count(normal, joiner) == strings.Count(text, joiner) {
		return normal
	}
	return string(compose(decompose(text)))
}

// decompose splits characters into their parts, and orders each run of marks by class.
func decompose(text string) []rune {
	parts := make([]rune, 0, len(text))
	for _, r := range text {
		parts = append(parts, []rune(norm.NFD.String(string(r)))...)
	}
	for start := 0; start < len(parts); start++ {
		end := start
		for end < len(parts) && markClass(parts[end]) != 0 {
			end++
		}
		slices.SortStableFunc(parts[start:end], func(a, b rune) int { return cmp.Compare(markClass(a), markClass(b)) })
		start = end
	}
	return parts
}

// compose joins each part to the last base character, unless a part of the same class or above lies between them.
func compose(parts []rune) []rune {
	joined, base := parts[:0], none
	for _, r := range parts {
		last := len(joined) - 1
		if base != none && (last == base || markClass(joined[last]) < markClass(r)) {
			pair := norm.NFC.String(string([]rune{joined[base], r}))
			if one, size := utf8.DecodeRuneInString(pair); size == len(pair) {
				joined[base] = one
				continue
			}
		}
		if markClass(r) == 0 {
			base = len(joined)
		}
		joined = append(joined, r)
	}
	return joined
}

// markClass is the canonical combining class, 0 for a base character.
func markClass(r rune) uint8 { return norm.NFC.PropertiesString(string(r)).CCC() }
