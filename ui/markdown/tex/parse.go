package tex

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const deepest = 40

type style struct {
	size     float32
	display  bool
	alphabet alphabet
}

func (s style) shrunk(by float32) style {
	return style{size: max(s.size*by, 0.58), alphabet: s.alphabet}
}

func (s style) script() style { return s.shrunk(0.72) }

type atom struct {
	box
	class class
	// limits puts scripts above and below.
	limits bool
	tuck   float32
	end    int
}

// parser sets a formula as it reads it.
type parser struct {
	source    string
	at, depth int
	tooDeep   bool
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// peek skips spaces, and returns the command or character after them.
func (p *parser) peek() string {
	rest := strings.TrimLeftFunc(p.source[p.at:], func(r rune) bool { return r <= ' ' || unicode.IsSpace(r) })
	p.at = len(p.source) - len(rest)
	return firstToken(rest)
}

func firstToken(text string) string {
	_, n := utf8.DecodeRuneInString(text)
	if len(text) > 1 && text[0] == '\\' {
		_, size := utf8.DecodeRuneInString(text[1:])
		for n += size; isLetter(text[1]) && n < len(text) && isLetter(text[n]); {
			n++
		}
	}
	return text[:n]
}

func (p *parser) next() string {
	token := p.peek()
	p.at += len(token)
	return token
}

func (p *parser) take(token string) bool {
	found := p.peek() == token
	if found {
		p.at += len(token)
	}
	return found
}

// list reads up to closer, the end of a cell or the end of the formula.
func (p *parser) list(s style, closer string) (atoms []atom) {
	for {
		switch token := p.peek(); token {
		case "", closer, "&", `\\`:
			return atoms
		case `\displaystyle`, `\textstyle`:
			s.display = p.next() == `\displaystyle`
		default:
			a := p.scripts(s)
			a.end = p.at
			atoms = append(atoms, a)
		}
	}
}

// table reads cells up to closer and past it. One cell is just itself; with no alignment given, more are equations.
func (p *parser) table(s style, closer, align string) box {
	rows := [][]box{nil}
	fallback := "c"
	for {
		last := len(rows) - 1
		atoms := p.list(s, closer)
		if len(rows[last]) > 0 && align == "" {
			atoms, fallback = append([]atom{{}}, atoms...), equations
		}
		addSpaces(atoms, s)
		parts := make([]box, len(atoms))
		for i, a := range atoms {
			parts[i] = a.box
		}
		rows[last] = append(rows[last], row(parts...))
		switch p.next() {
		case "&":
		case `\\`:
			if p.skipLength(); p.peek() != closer && p.peek() != "" {
				rows = append(rows, nil)
			}
		default:
			if len(rows) == 1 && len(rows[0]) == 1 {
				return rows[0][0]
			}
			if align == "" {
				align = fallback
			}
			return grid(rows, align, s.size)
		}
	}
}

// skipLength passes over the extra space that may follow the end of a row, as in \\[4pt].
func (p *parser) skipLength() {
	if rest, found := strings.CutPrefix(p.source[p.at:], "["); found {
		if rest = strings.TrimLeft(rest, "0123456789.-"); len(rest) > 2 && isLetter(rest[0]) && rest[2] == ']' {
			p.at = len(p.source) - len(rest) + 3
		}
	}
}

func addSpaces(atoms []atom, s style) {
	for i := range atoms {
		if a := &atoms[i]; a.class == binary && (i == 0 || atoms[i-1].class != ordinary && atoms[i-1].class != closing) {
			a.class = ordinary
		}
	}
	for i := 1; i < len(atoms); i++ {
		left, right := atoms[i-1].class, atoms[i].class
		var gap float32
		switch {
		case s.size < 0.75, left == relation && right == relation:
		case left == relation || right == relation:
			gap = 0.28
		case left == binary || right == binary:
			gap = 0.22
		case left == punctuation, left == operator && (right == ordinary || right == operator), right == operator && left != opening:
			gap = 0.17
		}
		atoms[i-1].width += gap * s.size
	}
}

// scripts reads an atom with its scripts.
func (p *parser) scripts(s style) atom {
	var a atom
	if token := p.peek(); token != "^" && token != "_" {
		a = p.atom(s)
	}
	var over, under []box
	for {
		switch {
		case p.take("^"):
			over = append(over, p.atom(s.script()).box)
		case p.take("_"):
			under = append(under, p.atom(s.script()).box)
		case p.take(`\limits`):
			a.limits = true
		case p.take(`\nolimits`):
			a.limits = false
		case over == nil && under == nil:
			return a
		case a.limits:
			a.box = stacked(row(over...), a.box, row(under...), 0.16*s.size)
			return a
		default:
			a.box = scripted(a.box, row(over...), row(under...), s.size, a.tuck)
			return a
		}
	}
}

// verbatim reads an argument as typed, without its braces.
func (p *parser) verbatim() string {
	if !p.take("{") {
		return p.next()
	}
	start := p.at
	for depth := 1; p.at < len(p.source); {
		token := firstToken(p.source[p.at:])
		p.at += len(token)
		switch token {
		case "{":
			depth++
		case "}":
			if depth--; depth == 0 {
				return p.source[start : p.at-1]
			}
		}
	}
	return p.source[start:]
}

func (p *parser) delimiter() rune {
	token := p.peek()
	s, known := symbols()[token]
	if !known && token != "." && token != "/" {
		return 0
	}
	p.next()
	if !known {
		return rune(token[0])
	}
	return s.char
}

func (p *parser) atom(s style) atom {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > deepest {
		p.at, p.tooDeep = len(p.source), true
	}
	token := p.next()
	if width, found := spaces[token]; found {
		return atom{box: space(width * s.size)}
	}
	if symbol, found := symbols()[token]; found && token != "{" {
		return symbol.atom(s)
	}
	switch {
	case token == "":
		return atom{}
	case token == "{":
		return atom{box: p.table(s, "}", "")}
	case token[0] == '\\':
		return p.command(token, s)
	}
	r, _ := utf8.DecodeRuneInString(token)
	return symbol{char: r}.atom(s)
}

func (sym symbol) atom(s style) atom {
	if sym.class != operator {
		return atom{box: scaled(s.alphabet.letter(sym.char), s.size, s.size), class: sym.class}
	}
	integral := strings.ContainsRune("∫∬∭∮", sym.char)
	u, v := s.size, s.size
	switch {
	case s.display && integral:
		u, v = 1.3*u, 2*v
	case s.display:
		u, v = 1.35*u, 1.35*v
	}
	a := atom{box: onAxis(scaled(sym.char, u, v), s.size), class: operator, limits: s.display && !integral}
	if integral {
		a.tuck = 0.3 * u
	}
	return a
}
