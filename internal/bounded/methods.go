package bounded

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/script/memory"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// A check refuses a call that would exhaust the memory or the stack. It leaves
// wrong arguments for the method itself to report.
type check func(receiver starlark.Value, args starlark.Tuple, kwargs []starlark.Tuple) error

// TakesKey reports whether the method of this name hashes its first argument.
func TakesKey(method string) bool {
	return slices.Contains([]string{"get", "pop", "setdefault", "add", "remove", "discard"}, method)
}

// IsChecked reports whether Methods changes the method of this name.
func IsChecked(method string) bool { return methodCheck(method) != nil }

// methodCheck returns the check for one of Starlark's own methods, or nil.
func methodCheck(name string) check {
	switch name {
	case "join":
		return checkJoin
	case "replace":
		return checkReplace
	case "format":
		return checkFormat
	case "split", "rsplit":
		return checkSplit
	case "splitlines":
		return func(text starlark.Value, _ starlark.Tuple, _ []starlark.Tuple) error {
			return checkSplit(text, starlark.Tuple{starlark.String("\n")}, nil)
		}
	case "update", "union", "intersection", "difference", "symmetric_difference", "issubset", "issuperset":
		return CheckKeys
	}
	if TakesKey(name) {
		return checkKey
	}
	return nil
}

// Methods returns a stand-in for a string, dict or set whose methods are checked, and any other value as it is.
func Methods(x starlark.Value) starlark.Value {
	switch x.(type) {
	case starlark.String, *starlark.Dict, *starlark.Set:
		return receiver{x.(starlark.HasAttrs)}
	}
	return x
}

type receiver struct{ starlark.HasAttrs }

func (r receiver) Attr(name string) (starlark.Value, error) {
	value, err := r.HasAttrs.Attr(name)
	method, ok := value.(*starlark.Builtin)
	check := methodCheck(name)
	if !ok || check == nil {
		return value, err
	}
	return starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if err := check(r.HasAttrs, args, kwargs); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return method.CallInternal(thread, args, kwargs)
	}).BindReceiver(r.HasAttrs), nil
}

func checkKey(_ starlark.Value, args starlark.Tuple, _ []starlark.Tuple) error {
	if len(args) == 0 {
		return nil
	}
	return render.CheckHashable(args[0])
}

// CheckKeys checks the members that a set is to take, or the pairs for a dict.
func CheckKeys(container starlark.Value, args starlark.Tuple, _ []starlark.Tuple) error {
	_, paired := container.(*starlark.Dict)
	for _, arg := range args {
		for i := range listLength(arg) {
			key := arg.(starlark.Indexable).Index(i)
			if paired && listLength(key) > 0 {
				key = key.(starlark.Indexable).Index(0)
			}
			if err := render.CheckHashable(key); err != nil {
				return err
			}
		}
	}
	return nil
}

// listLength is the length of a list or tuple, and 0 for anything else.
func listLength(value starlark.Value) int {
	switch value.(type) {
	case *starlark.List, starlark.Tuple:
		return starlark.Len(value)
	}
	return 0
}

func textOf(value starlark.Value) string {
	text, _ := starlark.AsString(value)
	return text
}

// atMost applies the optional limit at args[i] to a count.
func atMost(count int, args starlark.Tuple, i int) uint64 {
	if most := -1; i < len(args) && starlark.AsInt(args[i], &most) == nil && most >= 0 {
		count = min(count, most)
	}
	return uint64(count)
}

func checkJoin(separator starlark.Value, args starlark.Tuple, _ []starlark.Tuple) error {
	if len(args) != 1 {
		return nil
	}
	size := max(starlark.Len(args[0])-1, 0) * len(textOf(separator))
	for i := range listLength(args[0]) {
		size += len(textOf(args[0].(starlark.Indexable).Index(i)))
	}
	return memory.Check(uint64(size), 1)
}

func checkReplace(text starlark.Value, args starlark.Tuple, _ []starlark.Tuple) error {
	if len(args) < 2 {
		return nil
	}
	old := textOf(args[0])
	growth := len(textOf(args[1])) - len(old)
	if growth <= 0 {
		return nil
	}
	return memory.Check(atMost(strings.Count(textOf(text), old), args, 2), uint64(growth))
}

func checkSplit(receiver starlark.Value, args starlark.Tuple, _ []starlark.Tuple) error {
	const pieceSize = 3 * ValueSize // in Go's list, in Starlark's, and the string itself
	text, pieces := textOf(receiver), 0
	switch {
	case len(text) < memory.Trivial/pieceSize:
	case len(args) > 0 && args[0] != starlark.None:
		pieces = strings.Count(text, textOf(args[0]))
	default:
		for range strings.FieldsFuncSeq(text, unicode.IsSpace) {
			pieces++
		}
	}
	return memory.Check(atMost(pieces, args, 1), pieceSize)
}

func checkFormat(format starlark.Value, args starlark.Tuple, kwargs []starlark.Tuple) error {
	text := formatted{format: textOf(format), spell: func(name string) []string {
		return []string{"{" + name + "}", "{" + name + "!", "{" + name + ":"}
	}}
	for i, arg := range args {
		if err := text.add(strconv.Itoa(i), arg); err != nil {
			return err
		}
	}
	for _, pair := range kwargs {
		if err := text.add(textOf(pair[0]), pair[1]); err != nil {
			return err
		}
	}
	return memory.Check(text.size, 1)
}

func checkInterpolation(format string, argument starlark.Value) error {
	fields, ok := argument.(*starlark.Dict)
	if !ok || !strings.Contains(format, "%(") {
		return render.CheckPrintable(argument)
	}
	text := formatted{format: format, spell: func(name string) []string { return []string{"%(" + name + ")"} }}
	for name, value := range fields.Entries() {
		if err := text.add(textOf(name), value); err != nil {
			return err
		}
	}
	return memory.Check(text.size, 1)
}

// formatted adds up the length of a format's result. A format can use one field any number of times.
type formatted struct {
	format string
	spell  func(name string) []string // the ways in which the format can name a field
	size   uint64
}

func (f *formatted) add(name string, value starlark.Value) error {
	size, err := render.PrintedSize(value)
	uses := 0
	if size*uint64(len(f.format)) > memory.Trivial {
		for _, spelling := range f.spell(name) {
			uses += strings.Count(f.format, spelling)
		}
	}
	f.size += size * uint64(max(uses, 1))
	return err
}
