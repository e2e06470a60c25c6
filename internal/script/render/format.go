package render

import (
	"fmt"
	"hash/maphash"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"go.starlark.net/starlark"
)

const maxWidth = 10000

// Format is a parsed printf format.
type Format struct {
	source     string
	directives []directive
	tail       string
	verbs      []string // the directive, as written, that takes each argument
}

type directive struct {
	before           string // literal text
	text             string
	flags            string
	width, precision int
	length           string // C's length modifier
	letter           byte
}

// Values of a directive's width and precision.
const absent, fromArgument = -1, -2

var directivePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^%([-+ #0']*)(\*|\d*)(\.\*|\.\d*)?(hh|h|ll|l|z|j|t|L)?((?s).?)`)
})

// recentFormats spares a loop or a callback the parsing. A format has one place in it, by its hash.
var recentFormats [64]atomic.Pointer[Format]

var formatSeed = maphash.MakeSeed()

// ParseFormat parses a format in the style of C's printf.
func ParseFormat(format string) (*Format, error) {
	const longestKept = 1024
	slot := &recentFormats[maphash.String(formatSeed, format)%uint64(len(recentFormats))]
	if f := slot.Load(); f != nil && f.source == format {
		return f, nil
	}
	f, err := parseFormat(format)
	if err == nil && len(format) <= longestKept {
		f.source = strings.Clone(format)
		slot.Store(f)
	}
	return f, err
}

func parseFormat(format string) (*Format, error) {
	f := &Format{}
	for {
		start := strings.IndexByte(format, '%')
		if start < 0 {
			f.tail += format
			return f, nil
		}
		f.tail += format[:start]
		match := directivePattern().FindStringSubmatch(format[start:])
		format = format[start+len(match[0]):]
		if match[0] == "%%" {
			f.tail += "%"
		} else if err := f.add(match); err != nil {
			return nil, err
		}
	}
}

func (f *Format) add(match []string) (err error) {
	d := directive{before: f.tail, text: match[0], flags: match[1], length: match[4]}
	switch letter := match[5]; {
	case letter == "":
		return fmt.Errorf("the format ends in an unfinished %q; write %%%% for a percent sign", d.text)
	case !strings.Contains("diuxXobpfFeEgGcsr", letter):
		return fmt.Errorf("unknown verb %q; use one of %%d %%u %%x %%o %%b %%p %%c %%s %%r %%f %%e %%g, or %%%% for a percent sign", d.text)
	}
	d.letter = match[5][0]
	if d.width, err = f.size(d.text, match[2]); err != nil {
		return err
	}
	if d.precision, err = f.size(d.text, match[3]); err != nil {
		return err
	}
	f.directives, f.tail = append(f.directives, d), ""
	f.verbs = append(f.verbs, d.text)
	return nil
}

// size parses a width, or a precision with its dot.
func (f *Format) size(directive, text string) (int, error) {
	if text == "" {
		return absent, nil
	}
	if text = strings.TrimPrefix(text, "."); text == "*" {
		f.verbs = append(f.verbs, directive)
		return fromArgument, nil
	}
	n, err := strconv.Atoi("0" + text)
	if err != nil || n > maxWidth {
		return 0, fmt.Errorf("%s: a width or precision is at most %d", directive, maxWidth)
	}
	return n, nil
}

// CheckCount fails unless the format takes n arguments.
func (f *Format) CheckCount(n int) error {
	switch want := len(f.verbs); {
	case n < want:
		return fmt.Errorf("not enough arguments for the format: got %d, want %d (none for %s)", n, want, f.verbs[n])
	case n > want:
		return fmt.Errorf("too many arguments for the format: got %d, want %d", n, want)
	}
	return nil
}

// Apply formats args. Unless it is nil, escape filters the text of each
// argument: pass Escape or EscapeLines for output. With either, text that has a
// width or a precision is a column, and stays on its line.
func (f *Format) Apply(args []starlark.Value, escape func(string) string) (string, error) {
	if err := f.CheckCount(len(args)); err != nil {
		return "", err
	}
	if err := CheckPrintable(args...); err != nil {
		return "", err
	}
	var out strings.Builder
	out.Grow(len(f.source) + 8*len(args))
	used := 0
	next := func() starlark.Value { used++; return args[used-1] }
	for _, d := range f.directives {
		text, err := d.apply(next, escape)
		if err != nil {
			return "", fmt.Errorf("%s (argument %d) %w", d.text, used, err)
		}
		out.WriteString(d.before)
		out.WriteString(text)
	}
	out.WriteString(f.tail)
	return out.String(), nil
}
