package oneliner

import (
	"slices"
	"strings"
	"unicode"

	"github.com/bpfsh/bpfsh/internal/source"
)

// text is generated code, in which each character knows the place that it stands for.
type text []char

type char struct {
	rune
	from *source.Location // nil if the user typed nothing like it
	// quoted marks a character in a string literal, whose lines must not be indented.
	quoted bool
}

func written(code string, from *source.Location) (t text) {
	for _, r := range code {
		t = append(t, char{rune: r, from: from})
	}
	return t
}

func (t text) String() string {
	var out strings.Builder
	for _, c := range t {
		out.WriteRune(c.rune)
	}
	return out.String()
}

// trimmed drops the spaces and the comma that follow an argument.
func (t text) trimmed() text {
	for len(t) > 0 && (unicode.IsSpace(t[len(t)-1].rune) || t[len(t)-1].rune == ',') {
		t = t[:len(t)-1]
	}
	return t
}

func (t text) withoutTrailingSpace() (out text) {
	for _, c := range append(t, char{rune: '\n'}) {
		for c.rune == '\n' && !c.quoted && len(out) > 0 && out[len(out)-1].rune == ' ' {
			out = out[:len(out)-1]
		}
		out = append(out, c)
	}
	return out[:len(out)-1]
}

func (t text) indented() text {
	out := written("    ", nil)
	for _, c := range t {
		if out = append(out, c); c.rune == '\n' && !c.quoted {
			out = append(out, written("    ", nil)...)
		}
	}
	return out
}

func join(parts []text, separator string) (t text) {
	for i, part := range parts {
		if i > 0 {
			t = append(t, written(separator, part[0].from)...)
		}
		t = append(t, part...)
	}
	return t
}

// between wraps t in code that stands for one place.
func (t text) between(before, after string, from *source.Location) text {
	return slices.Concat(written(before, from), t, written(after, from))
}

// offset finds a line and a column, both from 1.
func (t text) offset(line, column int) int {
	at := 0
	for ; line > 1 && at < len(t); at++ {
		if t[at].rune == '\n' {
			line--
		}
	}
	return at + column - 1
}
