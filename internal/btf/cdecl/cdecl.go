// Package cdecl spells C declarators, the part of a declaration that reads
// inside out, and the names that they declare.
package cdecl

import (
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"
)

// maxSteps bounds the work on one declaration, whose prototypes may share or
// even contain one another.
const maxSteps = 4096

// Style decides what a declarator leaves open.
type Style struct {
	// Base spells the type at which a declarator ends, such as a struct.
	Base func(t btf.Type, inPrototype bool) string
	// ParamName spells the name of a parameter. If it is nil they are left out.
	ParamName func(name string) string
	// Result, if set, replaces the type that a function returns.
	Result func(btf.Type) btf.Type
}

// Declare returns the declaration of name, which may be empty, as a t. If t is
// absurdly deep, "..." stands for the rest and ok is false.
func (s Style) Declare(t btf.Type, name string) (text string, ok bool) {
	w := walk{Style: s}
	return w.declare(t, name, false), w.steps <= maxSteps
}

type walk struct {
	Style
	steps int
}

func (w *walk) declare(t btf.Type, inner string, inPrototype bool) string {
	var isConst, isVolatile, isRestrict, afterPointer bool
	qualifiers := func() string {
		text := when(isConst, "const ") + when(isVolatile, "volatile ") + when(isRestrict, "restrict ")
		isConst, isVolatile, isRestrict = false, false, false
		return text
	}
	bind := func() {
		if afterPointer {
			inner, afterPointer = "("+inner+")", false
		}
	}
	for w.steps++; w.steps <= maxSteps; w.steps++ {
		switch v := t.(type) {
		case *btf.Const:
			isConst, t = true, v.Type
		case *btf.Volatile:
			isVolatile, t = true, v.Type
		case *btf.Restrict:
			isRestrict, t = true, v.Type
		case *btf.TypeTag:
			t = v.Type
		case *btf.Pointer:
			inner, afterPointer, t = strings.TrimSpace("*"+qualifiers()+inner), true, v.Target
		case *btf.Array: // its qualifiers belong to its elements
			bind()
			inner, t = inner+"["+strconv.FormatUint(uint64(v.Nelems), 10)+"]", v.Type
		case *btf.FuncProto:
			bind()
			qualifiers()
			inner, t = inner+"("+w.params(v)+")", v.Return
			if w.Result != nil {
				t = w.Result(t)
			}
		default:
			return qualifiers() + w.Base(t, inPrototype) + when(inner != "" && inner[0] != '[', " ") + inner
		}
	}
	return "..."
}

func (w *walk) params(proto *btf.FuncProto) string {
	var params []string
	for _, param := range proto.Params {
		if _, variadic := param.Type.(*btf.Void); variadic || w.steps > maxSteps {
			if len(params) == 0 {
				return "" // declared without a prototype
			}
			return strings.Join(params, ", ") + ", ..."
		}
		name := ""
		if w.ParamName != nil && param.Name != "" {
			name = w.ParamName(param.Name)
		}
		params = append(params, w.declare(param.Type, name, true))
	}
	if len(params) == 0 {
		return "void"
	}
	return strings.Join(params, ", ")
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
