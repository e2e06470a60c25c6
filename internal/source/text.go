package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"go.starlark.net/syntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits keep Starlark's recursive passes far from the end of the Go stack.
const (
	// MaxSize is the most bytes in one script, module or cell.
	MaxSize = 4 << 20
	// MaxNesting is the deepest syntax tree. Each operator of a chain such as
	// a + b + c, and each elif, is one level.
	MaxNesting = 5000
)

// ErrTooLarge is the refusal of a source beyond MaxSize.
var ErrTooLarge = fmt.Errorf("the source is larger than the limit of %d MiB; keep data in a file of its own and use os.read_file", MaxSize>>20)

// Read reads a script, and no more of an endless one than Parse needs to refuse it.
func Read(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, MaxSize+1))
}

// ReadFile is Read for a file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file)
}

// BOM is the mark that some editors put at the start of UTF-8 text.
const BOM = "\uFEFF"

// normalize undoes what editors add: a byte order mark and carriage returns.
func normalize(text []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return nil, errors.New("the source is UTF-16; save it as UTF-8")
	case bytes.IndexByte(text, 0) >= 0:
		// Starlark's scanner would take a NUL for the end of the file.
		return nil, errors.New("the source holds a NUL byte, so it is not a script in UTF-8")
	case len(text) > MaxSize:
		return nil, ErrTooLarge
	}
	return []byte(UnifyLineEndings(strings.TrimPrefix(string(text), BOM))), nil
}

// UnifyLineEndings turns each CRLF and CR into LF.
func UnifyLineEndings(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// WithoutBOM returns the text that follows a byte order mark, as UTF-8. Text without one is unchanged.
func WithoutBOM(text string) (string, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

// checkUTF8 refuses what Starlark's scanner would read as U+FFFD, whatever the byte.
func checkUTF8(name string, firstLine int, text []byte) error {
	valid := ValidPrefix(text)
	if len(valid) == len(text) {
		return nil
	}
	line := firstLine + bytes.Count(valid, []byte("\n"))
	column := 1 + utf8.RuneCount(valid[bytes.LastIndexByte(valid, '\n')+1:])
	return syntax.Error{
		Pos: syntax.MakePosition(&name, int32(line), int32(column)),
		Msg: fmt.Sprintf("the byte %#x is not UTF-8; save the source as UTF-8", text[len(valid)]),
	}
}

// ValidPrefix returns text up to its first byte that is not UTF-8.
func ValidPrefix(text []byte) []byte {
	for at := 0; at < len(text); {
		char, size := utf8.DecodeRune(text[at:])
		if char == utf8.RuneError && size == 1 {
			return text[:at]
		}
		at += size
	}
	return text
}

func checkNesting(file *syntax.File) error {
	var err error
	for _, stmt := range file.Stmts {
		depth := 0
		syntax.Walk(stmt, func(node syntax.Node) bool {
			switch {
			case err != nil:
			case node == nil:
				depth--
			case depth+clauses(node) >= MaxNesting:
				message := fmt.Sprintf("this statement nests or chains more than %d levels deep; split it up", MaxNesting)
				err = syntax.Error{Pos: syntax.Start(stmt), Msg: message}
			default:
				depth++
				return true
			}
			return false
		})
	}
	return err
}

// clauses counts those of a comprehension, which compile as nested loops.
func clauses(node syntax.Node) int {
	if comprehension, ok := node.(*syntax.Comprehension); ok {
		return len(comprehension.Clauses)
	}
	return 0
}

// Undefined returns the name whose lack of a value caused err. A script's
// globals reach Starlark as predeclared names, which it expects to be set.
func Undefined(err error) (name string, ok bool) {
	_, rest, ok := strings.Cut(err.Error(), "internal error: predeclared variable ")
	if !ok {
		return "", false
	}
	return strings.CutSuffix(rest, " is uninitialized")
}

// Message is the text of an error from Starlark, as a user should read it.
func Message(err error) string {
	if name, ok := Undefined(err); ok {
		return "undefined: " + name
	}
	return strings.Replace(err.Error(), "Starlark stack overflow", "calls are nested more than 100000 deep; does the recursion end?", 1)
}
