package assertlib

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/builtins/internal/structlib"
	"github.com/bpfsh/bpfsh/internal/script/codec"
	"github.com/bpfsh/bpfsh/internal/script/render"
)

// firstDifference says where two unequal values differ, unless that is plain to see.
func firstDifference(got, want starlark.Value) string {
	path := ""
	for range assertDepth {
		step, found := differingPart(got, want)
		if !found {
			break
		}
		path += step.path
		if got, want = step.got, step.want; got == nil || want == nil {
			break
		}
	}
	if path == "" {
		return textDifference(got, want)
	}
	return fmt.Sprintf("\nthe first difference is at %s: got %s, want %s%s", path, showPart(got), showPart(want), textDifference(got, want))
}

// A part is what two containers hold at one place. Either may hold nothing, which is nil.
type part struct {
	path      string
	got, want starlark.Value
}

func (p part) differs() bool {
	if p.got == nil || p.want == nil {
		return true
	}
	equal, _ := starlark.EqualDepth(p.got, p.want, assertDepth)
	return !equal
}

func showPart(value starlark.Value) string {
	if value == nil {
		return "nothing"
	}
	return render.Brief(value)
}

// differingPart pairs the parts by key, field or index, so the order of keys plays no role.
func differingPart(got, want starlark.Value) (part, bool) {
	if got.Type() != want.Type() {
		return part{}, false
	}
	switch got.(type) {
	case *starlark.Dict:
		return differingEntry(got, want, "[%s]", func(dict, key starlark.Value) starlark.Value {
			if mapping, ok := dict.(starlark.Mapping); ok {
				if value, found, _ := mapping.Get(key); found {
					return value
				}
			}
			return nil
		})
	case *starlark.Set:
		return differingEntry(got, want, "{%s}", func(set, member starlark.Value) starlark.Value {
			if found, _ := set.(starlark.Container).Has(member); found {
				return member
			}
			return nil
		})
	case *starlark.List, starlark.Tuple:
		return differingElement(got.(starlark.Indexable), want.(starlark.Indexable))
	}
	if hasFields(got) && hasFields(want) {
		return differingField(got.(starlark.HasAttrs), want.(starlark.HasAttrs))
	}
	return part{}, false
}

func hasFields(value starlark.Value) bool {
	_, isStruct := structlib.Unwrap(value)
	_, isRecord := value.(*codec.Record)
	return isStruct || isRecord
}

func differingEntry(got, want starlark.Value, format string, at func(container, key starlark.Value) starlark.Value) (part, bool) {
	for _, container := range []starlark.Value{want, got} {
		for key := range starlark.Elements(container.(starlark.Iterable)) {
			if p := (part{"", at(got, key), at(want, key)}); p.differs() {
				p.path = fmt.Sprintf(format, render.Brief(key))
				return p, true
			}
		}
	}
	return part{}, false
}

func differingElement(got, want starlark.Indexable) (part, bool) {
	at := func(sequence starlark.Indexable, i int) starlark.Value {
		if i < sequence.Len() {
			return sequence.Index(i)
		}
		return nil
	}
	for i := range max(got.Len(), want.Len()) {
		if p := (part{"", at(got, i), at(want, i)}); p.differs() {
			p.path = fmt.Sprintf("[%d]", i)
			return p, true
		}
	}
	return part{}, false
}

func differingField(got, want starlark.HasAttrs) (part, bool) {
	at := func(structure starlark.HasAttrs, name string) starlark.Value {
		value, _ := structure.Attr(name)
		return value
	}
	for _, name := range slices.Concat(want.AttrNames(), got.AttrNames()) {
		if p := (part{"." + name, at(got, name), at(want, name)}); p.differs() {
			return p, true
		}
	}
	return part{}, false
}

// textDifference helps where two unequal values are long, or print alike.
func textDifference(got, want starlark.Value) string {
	const around = 30
	if got == nil || want == nil || render.CheckPrintable(got, want) != nil {
		return ""
	}
	a, b := got.String(), want.String()
	switch {
	case a == b:
		return fmt.Sprintf("; they print alike, but are a %s and a different %s", got.Type(), want.Type())
	case min(len(a), len(b)) <= 2*around || got.Type() != want.Type():
		return ""
	}
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	excerpt := func(text string) string {
		return strings.ToValidUTF8(text[max(same-around, 0):min(same+around, len(text))], "")
	}
	return "\nthe first difference:\n   got ... " + excerpt(a) + "\n  want ... " + excerpt(b)
}
