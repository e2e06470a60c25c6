package render

import (
	"strings"

	"github.com/mattn/go-runewidth"
)

// cells ignores the locale, so that output is the same on every machine.
var cells = &runewidth.Condition{StrictEmojiNeutral: true}

// Width is how many terminal columns text takes.
func Width(text string) int {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return cells.StringWidth(text)
		}
	}
	return len(text)
}

// PadRight adds spaces after text until it takes width columns.
func PadRight(text string, width int) string { return text + spaces(width-Width(text)) }

// PadLeft adds spaces before text until it takes width columns.
func PadLeft(text string, width int) string { return spaces(width-Width(text)) + text }

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }
