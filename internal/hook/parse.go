package hook

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bpfsh/bpfsh/internal/fault"
)

// Parse words these two for the user.
var (
	errShape  = errors.New("wrong shape")
	errOffset = errors.New("unwanted offset")
)

// Parse reads a hook as bpftrace spells it (kprobe:f), as a libbpf section name
// (kprobe/f) or as a bare kind (kprobe).
func Parse(text string) (Hook, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return Hook{}, fmt.Errorf("hook %q holds a control character", text)
	}
	word, rest, separator := text, "", byte(0)
	if i := strings.IndexAny(text, ":/"); i >= 0 {
		word, rest, separator = text[:i], text[i+1:], text[i]
	}
	for _, kind := range kinds {
		if word != "" && word == kind.facts().syscallSection {
			word = kind.String()
			if rest != "" {
				rest = Native().SyscallPrefix() + rest
			}
		}
	}
	kind, ok := KindNamed(word)
	if !ok {
		return Hook{}, unknownKind(text, word)
	}
	h := Hook{Kind: kind}
	if separator == 0 {
		return h, nil
	}
	if separator == '/' && kind.IsCategorized() {
		rest = strings.Replace(rest, "/", ":", 1)
	}
	switch err := kind.facts().parse(&h, rest); {
	case errors.Is(err, errOffset):
		takesOffset := func(k Kind) bool { return k.facts().takesOffset }
		return Hook{}, fmt.Errorf("hook %q: only a %s takes an offset", text, joinKinds(" or a ", takesOffset))
	case errors.Is(err, errShape):
		return Hook{}, fmt.Errorf("hook %q: write it as %s", text, kind.Usage())
	case err != nil:
		return Hook{}, fmt.Errorf("hook %q: %w", text, err)
	}
	return h, nil
}

// doneByTheScript are bpftrace's probe types that need no hook here.
var doneByTheScript = map[string]string{
	"begin":    "; the script's top level runs first",
	"end":      "; put that code after wait()",
	"interval": "; write a loop such as: for _ in every(1):",
	"i":        "; write a loop such as: for _ in every(1):",
}

func unknownKind(text, word string) error {
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.String())
	}
	advice := cmp.Or(doneByTheScript[strings.ToLower(word)], fault.Suggest(word, names))
	if advice == "" {
		advice = "; a hook starts with one of " + strings.Join(names, ", ")
	}
	return fmt.Errorf("hook %q: unknown kind %q%s", text, word, advice)
}

// parseName reads NAME.
func parseName(h *Hook, target string) error { return h.setParts(strings.Split(target, ":"), 1, 1) }

// parseScopedName reads SCOPE:NAME.
func parseScopedName(h *Hook, target string) error {
	return h.setParts(strings.Split(target, ":"), 2, 2)
}

// parseKernelFunction reads [MODULE:]FUNC.
func parseKernelFunction(h *Hook, target string) error {
	return h.setParts(strings.Split(target, ":"), 1, 2)
}

// parseUserFunction reads BINARY:SYMBOL, where both a path and a symbol may hold colons.
// It also reads BINARY@FILE:LINE.
func parseUserFunction(h *Hook, target string) error {
	if at, colon := strings.LastIndexByte(target, '@'), strings.LastIndexByte(target, ':'); 0 <= at && at < colon && isDecimal(target[colon+1:]) {
		return h.setLine(target[:at], target[at+1:colon], target[colon+1:])
	}
	at := endOfBinary(target)
	if at < 0 {
		return errShape
	}
	return h.setParts([]string{target[:at], target[at+1:]}, 2, 2)
}

func isDecimal(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func (h *Hook) setLine(binary, file, line string) error {
	number, err := strconv.ParseUint(line, 10, 31)
	switch {
	case h.Kind.IsReturn():
		return errors.New("a line has no return; use a uprobe")
	case binary == "" || file == "" || IsPattern(file):
		return errors.New("write a line as uprobe:BINARY@FILE:LINE, with no wildcard in FILE")
	case err != nil || number == 0:
		return fmt.Errorf("no file has a line %s", line)
	}
	h.Scope, h.Source, h.Name = binary, file, strconv.FormatUint(number, 10)
	return nil
}

// endOfBinary finds the colon before a symbol. After a path it is the last one that no
// language's names explain: C++ has a::b and f[abi:cxx11], and Go has type:.eq.T.
func endOfBinary(target string) int {
	first := strings.IndexByte(target, ':')
	if first < 0 || !strings.Contains(target[:first], "/") {
		return first
	}
	for _, generated := range []string{":type:", ":go:"} {
		if at := strings.Index(target, generated); at >= 0 {
			return at
		}
	}
	depth := 0
	for at := len(target) - 1; at > first; at-- {
		switch c := target[at]; {
		case c == ']' || c == '}':
			depth++
		case c == '[' || c == '{':
			depth--
		case c == ':' && depth == 0 && target[at-1] != ':' && !strings.HasPrefix(target[at+1:], ":"):
			return at
		}
	}
	return first
}

// parseMarker reads BINARY:[PROVIDER:]NAME. Colons that cannot be those two belong to a path.
func parseMarker(h *Hook, target string) error {
	parts := strings.Split(target, ":")
	for len(parts) > 2 && strings.Contains(parts[0], "/") && (len(parts) > 3 || strings.Contains(parts[1], "/")) {
		parts = slices.Replace(parts, 0, 2, parts[0]+":"+parts[1])
	}
	return h.setParts(parts, 2, 3)
}

// setParts takes the last part for the name, and any before it for the scope and the provider.
func (h *Hook) setParts(parts []string, fewest, most int) error {
	if len(parts) < fewest || len(parts) > most || slices.Contains(parts, "") {
		return errShape
	}
	h.Name = parts[len(parts)-1]
	if len(parts) > 1 {
		h.Scope = parts[0]
	}
	if len(parts) > 2 {
		h.Provider = parts[1]
	}
	return h.parseOffset()
}

func (h *Hook) parseOffset() error {
	name, number, found := strings.Cut(h.Name, "+")
	if !found || h.Kind.IsUser() && (number == "" || !unicode.IsDigit(rune(number[0]))) {
		return nil // as in operator+
	}
	offset, err := parseNumber(number)
	switch {
	case name == "":
		return errShape
	case !h.Kind.facts().takesOffset:
		return errOffset
	case err != nil:
		return fmt.Errorf("the offset %q is not a number of bytes", number)
	}
	h.Name, h.Offset = name, offset
	return nil
}

// parseEvent reads EVENT[:PERIOD].
func parseEvent(h *Hook, rest string) error {
	h.Name = rest
	// An event's own name may hold a colon, as in cycles:u.
	if i := strings.LastIndexByte(rest, ':'); i >= 0 && (i+1 == len(rest) || !unicode.IsLetter(rune(rest[i+1]))) {
		period, err := parseNumber(rest[i+1:])
		if err != nil || period == 0 {
			return fmt.Errorf("%q is not a positive whole number; write it as %s", rest[i+1:], h.Kind.Usage())
		}
		h.Name, h.Period = rest[:i], period
	}
	if h.Name == "" {
		return errShape
	}
	return nil
}

// parseInterval reads UNIT[:N].
func parseInterval(h *Hook, target string) error {
	if err := parseEvent(h, target); err != nil || IsPattern(h.Name) {
		return err
	}
	unit, timed := profileUnits[h.Name]
	switch {
	case !timed && h.Name != "hz":
		return errors.New("write it as profile:hz:N, profile:s:N, profile:ms:N or profile:us:N")
	case timed && h.Period > uint64(math.MaxInt64/unit):
		return errors.New("the interval is too long")
	}
	return nil
}

// parseNumber reads decimal, or hexadecimal after 0x. A leading zero is not octal.
func parseNumber(text string) (uint64, error) {
	if digits, ok := strings.CutPrefix(text, "0x"); ok {
		return strconv.ParseUint(digits, 16, 63)
	}
	return strconv.ParseUint(text, 10, 63)
}
