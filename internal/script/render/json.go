package render

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/memory"
)

const (
	maxJSONDepth = 1000
	maxJSONBytes = 512 << 20
)

// plain is api.Plain, which this layer may not import.
type plain interface {
	Plain() (starlark.Value, error)
}

// JSON encodes a value on one line, with dicts in their own order and null for
// a float that is not finite.
//
// Bytes become a string of hex digits, and a byte of a string that is not UTF-8
// becomes the text \xNN. A key that is not a string becomes its own JSON as
// text; if that name is taken, it gains " (2)". An object shows as its Plain
// value, or else as its attributes.
func JSON(value starlark.Value) ([]byte, error) { return (&jsonEncoder{}).encode(value) }

// StrictJSON is JSON by starlark-go's rules: keys are sorted, and a float that
// is not finite is an error.
func StrictJSON(value starlark.Value) ([]byte, error) {
	return (&jsonEncoder{strict: true}).encode(value)
}

// JSONString is JSON for a Go string.
func JSONString(text string) []byte {
	var e jsonEncoder
	e.quote(ValidUTF8(text))
	return e.out
}

type jsonEncoder struct {
	out     []byte
	strict  bool
	checked int              // the length of out when the limit on memory was last looked at
	path    []starlark.Value // the containers being encoded
}

type jsonMember struct {
	name  string
	value starlark.Value
	exact bool // the name is the key itself
}

func (e *jsonEncoder) encode(value starlark.Value) ([]byte, error) {
	if err := e.value(value); err != nil {
		return nil, err
	}
	return e.out, nil
}

func (e *jsonEncoder) value(value starlark.Value) error {
	if len(e.out) > maxJSONBytes {
		return fmt.Errorf("the JSON is longer than %d MiB", maxJSONBytes>>20)
	}
	if len(e.out) >= e.checked+memory.Trivial {
		// The text is copied as it grows, and once more to become a string.
		e.checked = len(e.out)
		if err := memory.Check(uint64(e.checked), 2); err != nil {
			return err
		}
	}
	switch value := value.(type) {
	case starlark.NoneType:
		e.out = append(e.out, "null"...)
	case starlark.Bool:
		e.out = strconv.AppendBool(e.out, bool(value))
	case starlark.Int:
		e.out = append(e.out, value.String()...)
	case starlark.Float:
		if math.Abs(float64(value)) <= math.MaxFloat64 {
			e.out = append(e.out, value.String()...)
			break
		}
		if e.strict {
			return fmt.Errorf("cannot encode non-finite float %s", value)
		}
		e.out = append(e.out, "null"...)
	case starlark.String:
		e.quote(ValidUTF8(string(value)))
	case starlark.Bytes:
		e.quote(hex.EncodeToString([]byte(value)))
	default:
		if reflect.TypeOf(value).Kind() == reflect.Pointer && slices.Contains(e.path, value) {
			return fmt.Errorf("cycle in JSON structure: a %s contains itself", value.Type())
		}
		if len(e.path) == maxJSONDepth {
			return errors.New("the value is nested too deeply, or contains itself")
		}
		e.path = append(e.path, value)
		defer func() { e.path = e.path[:len(e.path)-1] }()
		return e.container(value)
	}
	return nil
}

func (e *jsonEncoder) container(value starlark.Value) error {
	switch value := value.(type) {
	case plain:
		data, err := value.Plain()
		if err != nil {
			return err
		}
		return e.value(data)
	case starlark.IterableMapping:
		return e.mapping(value.Items())
	case starlark.Iterable:
		e.out = append(e.out, '[')
		separator := ""
		for element := range starlark.Elements(value) {
			e.out = append(e.out, separator...)
			separator = ","
			if err := e.value(element); err != nil {
				return err
			}
		}
		e.out = append(e.out, ']')
		return nil
	case starlark.HasAttrs:
		items, err := dataAttrs(value)
		if err != nil {
			return err
		}
		return e.mapping(items)
	}
	return fmt.Errorf("cannot encode %s as JSON", value.Type())
}

// dataAttrs returns the names and values of the attributes that are not methods.
func dataAttrs(object starlark.HasAttrs) ([]starlark.Tuple, error) {
	var items []starlark.Tuple
	for _, name := range object.AttrNames() {
		value, err := object.Attr(name)
		if err != nil {
			return nil, fmt.Errorf("%s.%s: %w", object.Type(), name, err)
		}
		if _, method := value.(starlark.Callable); value != nil && !method {
			items = append(items, starlark.Tuple{starlark.String(name), value})
		}
	}
	return items, nil
}

func (e *jsonEncoder) mapping(items []starlark.Tuple) error {
	members := make([]jsonMember, len(items))
	for i, item := range items {
		name, err := e.keyName(item[0])
		if err != nil {
			return err
		}
		text, isString := item[0].(starlark.String)
		members[i] = jsonMember{name, item[1], isString && string(text) == name}
	}
	separateNames(members)
	if e.strict {
		slices.SortFunc(members, func(a, b jsonMember) int { return strings.Compare(a.name, b.name) })
	}
	e.out = append(e.out, '{')
	for i, member := range members {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.quote(member.name)
		e.out = append(e.out, ':')
		if err := e.value(member.value); err != nil {
			return err
		}
	}
	e.out = append(e.out, '}')
	return nil
}

func (e *jsonEncoder) keyName(key starlark.Value) (string, error) {
	if text, ok := key.(starlark.String); ok {
		return ValidUTF8(string(text)), nil
	}
	text, err := (&jsonEncoder{strict: e.strict, path: e.path}).encode(key)
	if err != nil {
		return "", err
	}
	if name, err := strconv.Unquote(string(text)); err == nil {
		return name, nil
	}
	return string(text), nil
}

// separateNames renames the members whose different keys gave one name, such
// as 1 and "1", because a reader would keep only the last of them.
func separateNames(members []jsonMember) {
	if !slices.ContainsFunc(members, func(m jsonMember) bool { return !m.exact }) {
		return
	}
	uses := make(map[string]int, len(members))
	for _, member := range members {
		if member.exact {
			uses[member.name] = 1
		}
	}
	for i, member := range members {
		if member.exact {
			continue
		}
		name := member.name
		for uses[name] > 0 {
			uses[member.name]++
			name = fmt.Sprintf("%s (%d)", member.name, uses[member.name])
		}
		uses[name] = 1
		members[i].name = name
	}
}

// quote appends valid UTF-8 as a JSON string that is also inert on a terminal.
func (e *jsonEncoder) quote(text string) {
	e.out = append(e.out, '"')
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\n\r\t", r); {
		case short >= 0:
			e.out = append(e.out, '\\', `"\nrt`[short])
		case isActive(r):
			e.out = fmt.Appendf(e.out, `\u%04x`, r)
		default:
			e.out = utf8.AppendRune(e.out, r)
		}
	}
	e.out = append(e.out, '"')
}
