package tex

import "strings"

// command sets a command that is not a plain symbol, reading its arguments.
func (p *parser) command(name string, s style) atom {
	if letters, found := alphabets[name]; found {
		s.alphabet = letters
		if name == `\operatorname` {
			limits := p.take("*") && s.display
			return atom{box: p.atom(s).box, class: operator, limits: limits}
		}
		return atom{box: p.atom(s).box}
	}
	if letters, found := texts[name]; found {
		return atom{box: upright(strings.Map(letters.letter, unescape(p.verbatim())), s.size)}
	}
	if reach, found := reaches[strings.TrimRight(name, "lrm")]; found {
		return atom{box: fence(p.delimiter(), reach*s.size, s.size)}
	}
	if r, found := accents[name]; found {
		return atom{box: accented(p.atom(s).box, r, s.size)}
	}
	word := " " + name[1:] + " "
	if limits := strings.Contains(limited, word); limits || strings.Contains(functions, word) {
		return atom{box: upright(name[1:], s.size), class: operator, limits: limits && s.display}
	}
	switch name {
	case `\mod`, `\bmod`:
		return atom{box: upright("mod", s.size), class: binary}
	case `\not`:
		a := p.atom(s)
		a.stroke(a.width*0.3, 0.15*s.size, a.width*0.7, -0.68*s.size)
		return a
	case `\overset`, `\stackrel`, `\underset`:
		note, a := p.atom(s.script()).box, p.atom(s)
		if name == `\underset` {
			a.box = stacked(box{}, a.box, note, 0.12*s.size)
		} else {
			a.box = stacked(note, a.box, box{}, 0.12*s.size)
		}
		return a
	case `\xrightarrow`:
		note := p.atom(s.script()).box
		return atom{box: stacked(note, scaled('⟶', s.size, s.size), box{}, 0.08*s.size), class: relation}
	case `\underbrace`, `\overbrace`:
		return atom{box: braced(p.atom(s).box, name == `\overbrace`, s.size), limits: true}
	}
	return atom{box: p.structure(name, s)}
}

func (p *parser) structure(name string, s style) box {
	switch name {
	case `\frac`, `\dfrac`, `\cfrac`, `\tfrac`, `\binom`, `\dbinom`:
		inner := s.shrunk(0.78)
		if s.display && name != `\tfrac` || name[1] == 'd' || name[1] == 'c' {
			inner = s.shrunk(1)
		}
		ruled := strings.HasSuffix(name, "frac")
		b := fraction(p.atom(inner).box, p.atom(inner).box, inner.size/2+s.size/2, ruled)
		if !ruled {
			return fenced('(', b, ')', s.size)
		}
		return b
	case `\sqrt`:
		var index box
		if p.take("[") {
			index = p.table(s.shrunk(0.6), "]", "")
		}
		return root(index, p.atom(s).box, s.size)
	case `\left`:
		left := p.delimiter()
		inner := p.table(s, `\right`, "")
		return fenced(left, inner, p.delimiter(), s.size)
	case `\middle`:
		return row(space(0.2*s.size), fence(p.delimiter(), 0.7*s.size, s.size), space(0.2*s.size))
	case `\bar`, `\overline`, `\underline`, `\cancel`:
		b := p.atom(s).box
		left, right := -b.ascent-0.13*s.size, -b.ascent-0.13*s.size
		switch name {
		case `\underline`:
			left, right = b.descent+0.13*s.size, b.descent+0.13*s.size
		case `\cancel`:
			left = b.descent
		}
		b.stroke(0.06*s.size, left, b.width, right)
		return b
	case `\boxed`:
		return framed(p.atom(s).box, s.size)
	case `\pmod`:
		return row(upright("  (mod ", s.size), p.atom(s).box, upright(")", s.size))
	case `\tag`:
		return row(space(s.size), upright("("+p.verbatim()+")", s.size))
	case `\substack`:
		return p.atom(s).box
	case `\begin`:
		return p.environment(s)
	}
	start := p.at - len(name)
	for strings.HasPrefix(p.source[p.at:], "{") {
		p.verbatim()
	}
	return upright(strings.Join(strings.Fields(p.source[start:p.at]), " ")+" ", s.size)
}

func (p *parser) environment(s style) box {
	name := p.verbatim()
	e, known := environments[strings.TrimSuffix(name, "*")]
	if name == "array" {
		if columns := strings.NewReplacer("|", "", " ", "").Replace(p.verbatim()); columns != "" {
			e.align = columns
		}
	}
	s.display = s.display && e.align == ""
	inner := p.table(s, `\end`, e.align)
	end := p.verbatim()
	if !known {
		return row(upright(`\begin{`+name+"} ", s.size), inner, upright(` \end{`+end+"}", s.size))
	}
	return fenced(e.left, inner, e.right, s.size)
}

var unescape = strings.NewReplacer(`\%`, "%", `\$`, "$", `\&`, "&", `\#`, "#", `\_`, "_", `\{`, "{", `\}`, "}",
	`\ `, " ", `\,`, " ", "\n", " ", "\t", " ", "\x00", " ").Replace

func accented(base box, r rune, size float32) box {
	v := size
	if r == '→' {
		v *= 0.6
	}
	accent := scaled(r, v, v)
	if base.width > size && r != '˙' && r != '¨' {
		accent = scaled(r, v*min(base.width/accent.width, 3), v)
	}
	b := row(base)
	b.put(accent, (base.width-accent.width)/2+0.06*size, -base.ascent-0.08*size-accent.descent)
	b.width = base.width
	return b
}

func braced(b box, above bool, size float32) box {
	y, step := b.descent+0.12*size, 0.14*size
	if above {
		y, step = -b.ascent-0.12*size, -step
	}
	middle, bend := b.width/2, min(0.14*size, b.width/4)
	for _, side := range []float32{-1, 1} {
		b.stroke(middle+side*middle, y, middle+side*(middle-bend), y+step)
		b.stroke(middle+side*(middle-bend), y+step, middle+side*bend, y+step)
		b.stroke(middle+side*bend, y+step, middle, y+2*step)
	}
	return b
}
