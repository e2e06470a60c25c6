// Package render turns values into text for people and programs: formats,
// tables and JSON. Text from a traced process stays inert in each of them.
package render

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape makes text inert on a terminal and keeps it on one line. Control
// characters, invalid UTF-8 and bidirectional controls become escapes such as
// \n, \x1b and \u202e.
func Escape(text string) string { return escape(text, isActive) }

// EscapeLines is Escape for text that may keep its newlines and tabs.
func EscapeLines(text string) string {
	return escape(text, func(r rune) bool { return r != '\n' && r != '\t' && isActive(r) })
}

// ValidUTF8 spells each byte that is not UTF-8 as \xNN, and keeps the rest.
func ValidUTF8(text string) string { return escape(text, func(rune) bool { return false }) }

// isActive reports whether a terminal may do more with r than draw it.
func isActive(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text string, needed func(rune) bool) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if invalid := r == utf8.RuneError && size == 1; invalid || needed(r) {
			out.WriteString(text[copied:i])
			switch {
			case r == '\n':
				out.WriteString(`\n`)
			case r == '\t':
				out.WriteString(`\t`)
			case r == '\r':
				out.WriteString(`\r`)
			case size == 1:
				fmt.Fprintf(&out, `\x%02x`, text[i])
			default:
				fmt.Fprintf(&out, `\u%04x`, r)
			}
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}
