package markdown

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// withoutBareMarks holds back a last line that has nothing but marks so far, since what follows decides its meaning.
func withoutBareMarks(text string) string {
	start := strings.LastIndexByte(text, '\n') + 1
	last := text[start:]
	if len(last) > 400 {
		return text
	}
	opened := strings.TrimLeft(last, " \t>")
	if strings.Trim(last, " \t>#*+-=_`~|:$\\.)[]0123456789") == "" || strings.HasPrefix(opened, "```") ||
		strings.HasSuffix(last, " [x") || strings.HasSuffix(last, " [x]") {
		return text[:start]
	}
	return text
}

// closeMarks finishes what is open at the end of a paragraph that is still being written, so that it already looks as it will.
func closeMarks(source string) string {
	text := []byte(source)
	var open []string
	finish := func(kept []byte, closer string) string {
		if closer == "" {
			kept = bytes.TrimRight(kept, " \n")
		}
		slices.Reverse(open)
		return string(kept) + closer + strings.Join(open, "")
	}
	label := -1
	for i := 0; i < len(text); {
		rest, step := text[i:], 1
		switch rest[0] {
		case '`':
			inside := bytes.TrimLeft(rest, "`")
			ticks := rest[:len(rest)-len(inside)]
			end := bytes.Index(inside, ticks)
			if len(inside) == 0 {
				return closeMarks(source[:i])
			} else if end < 0 {
				return finish(bytes.TrimRight(text, "`"), string(ticks))
			}
			step = end + 2*len(ticks)
		case '$', '\\':
			if length := mathsLength(rest); length > 0 {
				step = length
			} else if inside, closer, is := openMaths(rest); is && len(inside) == 0 {
				return closeMarks(source[:i])
			} else if is {
				return finish(text[:i+len(strings.TrimSpace(closer))+len(inside)], closer)
			} else if rest[0] == '\\' {
				step = 2
			}
		case '[':
			label = i
		case ']':
			if label >= 0 && bytes.HasPrefix(rest, []byte("](")) && !bytes.ContainsAny(rest, ") \n") {
				return finish(slices.Concat(bytes.TrimSuffix(text[:label], []byte("!")), text[label+1:i]), "")
			}
		case '*', '_', '~':
			before, _ := utf8.DecodeLastRune(text[:i])
			if i == 0 {
				before = ' '
			}
			length, opens, closes := delimiterRun(before, rest)
			marks, last := string(rest[:length]), len(open)-1
			switch step = length; {
			case length == len(rest):
				return finish(text[:i], "")
			case closes && last >= 0 && open[last][0] == marks[0]:
				for len(open) > 0 && open[len(open)-1][0] == marks[0] && length > 0 {
					last = len(open) - 1
					used := min(length, len(open[last]))
					if length, open[last] = length-used, open[last][used:]; open[last] == "" {
						open = open[:last]
					}
				}
			case opens && marks[0] != '_' && rest[length] != '.':
				open = append(open, marks)
			}
		case '\n':
			open = nil
		}
		i += step
	}
	return finish(text, "")
}

// openMaths reports whether text is a formula that is not closed yet, and gives as much of it as can be set.
func openMaths(text []byte) (inside []byte, closer string, is bool) {
	mark, display := mathsCloser(text)
	if mark == nil {
		return nil, "", len(text) == 1
	}
	inside = text[len(mark):]
	if bytes.Contains(inside, mark) || !display && bytes.Contains(inside, []byte("\n")) {
		return nil, "", false
	}
	if len(mark) == 1 && !bytes.ContainsAny(inside, `\^=`) {
		// It may be a price or a variable. Anything but a price waits a little.
		return nil, "", len(inside) == 0 || len(inside) < 12 && (inside[0] < '0' || inside[0] > '9')
	}
	inside = bytes.TrimSuffix(inside, []byte("$"))
	for _, named := range []string{`\begin`, `\end`} {
		if at := bytes.LastIndex(inside, []byte(named)); at >= 0 && !bytes.Contains(inside[at:], []byte("}")) {
			inside = inside[:at]
		}
	}
	if stem := bytes.TrimRight(inside, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"); bytes.HasSuffix(stem, []byte(`\`)) {
		inside = stem
	}
	if inside = bytes.TrimRight(inside, "\\ \n(/"); len(mark) == 1 && bytes.HasPrefix(inside, []byte(" ")) {
		return inside, " $", true
	}
	return inside, string(mark), true
}
