package repl

import (
	"strings"

	"github.com/bpfsh/bpfsh/internal/source"
	"github.com/bpfsh/bpfsh/runtime"
)

const inputName = "<stdin>"

// A splitter gathers lines into top-level statements, and gives each up as soon
// as no later line can belong to it. Starlark's own reader of statements ends a
// block at a blank line, and drops an unindented line that follows a def.
type splitter struct {
	lexer
	lines     int // seen so far
	firstLine int // of code, or 0 if nothing is pending
	code      strings.Builder
	keyword   string // that starts the latest unindented line
	inBlock   bool
}

// pending reports whether a statement has begun and not ended.
func (s *splitter) pending() bool { return s.firstLine != 0 }

// add takes one line, without its ending, and returns the statements it completes.
func (s *splitter) add(line string) []runtime.Cell {
	s.lines++
	var cells []runtime.Cell
	if s.quote == "" && isCellMarker(line) {
		return s.flush()
	}
	if !s.continues() {
		text := strings.TrimLeft(line, " \t")
		switch word := leadingWord(line); {
		case text == "" || text[0] == '#':
			if s.pending() {
				s.keep(line)
			}
			return nil
		case text != line: // indented
		case (word == "elif" || word == "else") && (s.keyword == "if" || s.keyword == "elif"):
			s.keyword, s.inBlock = word, false
		default:
			cells = s.flush()
			s.keyword = word
		}
	}
	s.keep(line)
	s.scan(line)
	if s.continues() {
		return cells
	}
	s.inBlock = s.inBlock || s.last == ':'
	if s.inBlock || s.keyword == "if" || s.keyword == "elif" {
		return cells
	}
	return append(cells, s.flush()...)
}

func (s *splitter) keep(line string) {
	if !s.pending() {
		s.firstLine = s.lines
	}
	if s.code.Len() <= source.MaxSize { // beyond that it will be refused whole
		s.code.WriteString(line + "\n")
	}
}

// flush ends the pending statement, if there is one, and returns it.
func (s *splitter) flush() []runtime.Cell {
	var cells []runtime.Cell
	if s.pending() {
		cells = append(cells, runtime.Cell{Name: inputName, Line: s.firstLine, Code: s.code.String()})
	}
	*s = splitter{lines: s.lines}
	return cells
}

func isCellMarker(line string) bool {
	return strings.HasPrefix(line, "# %%") || strings.HasPrefix(line, "#%%")
}

func leadingWord(line string) string {
	return line[:len(line)-len(strings.TrimLeftFunc(line, isNameRune))]
}

// A lexer follows strings, brackets and backslashes from line to line.
type lexer struct {
	quote     string // that will end the open string, or ""
	quoteAt   int    // where that string's text starts, if on the latest line
	depth     int
	backslash bool
	last      byte // the latest character outside strings, comments and spaces
}

// continues reports whether the next line is part of the same logical line.
func (l *lexer) continues() bool { return l.quote != "" || l.depth > 0 || l.backslash }

func (l *lexer) scan(line string) {
	l.scanText(line)
	if len(l.quote) == 1 && !l.backslash {
		// The string was never closed. End the statement, so that it is reported.
		*l = lexer{}
	}
}

func (l *lexer) scanText(text string) {
	l.backslash = false
	for i := 0; i < len(text); i++ {
		switch char := text[i]; {
		case char == '\\':
			i++
			l.backslash = i == len(text)
		case l.quote != "":
			if strings.HasPrefix(text[i:], l.quote) {
				i += len(l.quote) - 1
				l.quote = ""
			}
		case char == '#':
			return
		case char == '"' || char == '\'':
			l.quote, l.last = text[i:i+1], char
			if triple := strings.Repeat(l.quote, 3); strings.HasPrefix(text[i:], triple) {
				l.quote = triple
				i += 2
			}
			l.quoteAt = i + 1
		case char == '(' || char == '[' || char == '{':
			l.depth, l.last = l.depth+1, char
		case char == ')' || char == ']' || char == '}':
			l.depth, l.last = max(l.depth-1, 0), char
		case char != ' ' && char != '\t':
			l.last = char
		}
	}
}
