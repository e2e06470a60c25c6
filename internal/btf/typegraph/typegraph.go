// Package typegraph walks and compares BTF types. Nothing here recurses, so
// neither cycles nor depth can exhaust the stack.
package typegraph

import (
	"iter"
	"slices"

	"github.com/cilium/ebpf/btf"
)

// Kind names the kind of t as the constructors of the btf module do.
func Kind(t btf.Type) string {
	switch t.(type) {
	case *btf.Void:
		return "void"
	case *btf.Int:
		return "int"
	case *btf.Float:
		return "float"
	case *btf.Pointer:
		return "pointer"
	case *btf.Array:
		return "array"
	case *btf.Struct:
		return "struct"
	case *btf.Union:
		return "union"
	case *btf.Enum:
		return "enum"
	case *btf.Fwd:
		return "fwd"
	case *btf.Typedef:
		return "typedef"
	case *btf.Const:
		return "const"
	case *btf.Volatile:
		return "volatile"
	case *btf.Restrict:
		return "restrict"
	case *btf.TypeTag:
		return "type_tag"
	case *btf.Func:
		return "func"
	case *btf.FuncProto:
		return "proto"
	case *btf.Var:
		return "var"
	case *btf.Datasec:
		return "datasec"
	}
	return "unknown"
}

// Target returns the one type that t points to, repeats, renames or qualifies,
// or nil.
func Target(t btf.Type) btf.Type {
	switch t := t.(type) {
	case *btf.Pointer:
		return t.Target
	case *btf.Array:
		return t.Type
	case *btf.Typedef:
		return t.Type
	case *btf.Const:
		return t.Type
	case *btf.Volatile:
		return t.Type
	case *btf.Restrict:
		return t.Type
	case *btf.TypeTag:
		return t.Type
	case *btf.Func:
		return t.Type
	case *btf.Var:
		return t.Type
	}
	return nil
}

// Members returns the members that a struct or union declares itself.
func Members(t btf.Type) (members []btf.Member, composite bool) {
	switch t := t.(type) {
	case *btf.Struct:
		return t.Members, true
	case *btf.Union:
		return t.Members, true
	}
	return nil, false
}

// Undefined reports whether t is a struct or union that still awaits its members.
func Undefined(t btf.Type) bool {
	switch t := t.(type) {
	case *btf.Struct:
		return t.Members == nil && t.Size == 0
	case *btf.Union:
		return t.Members == nil && t.Size == 0
	}
	return false
}

// Tags returns the declaration tags on t itself.
func Tags(t btf.Type) []string {
	switch t := t.(type) {
	case *btf.Struct:
		return t.Tags
	case *btf.Union:
		return t.Tags
	case *btf.Typedef:
		return t.Tags
	case *btf.Func:
		return t.Tags
	case *btf.Var:
		return t.Tags
	}
	return nil
}

// Children returns the types that t refers to, less an array's index type.
func Children(t btf.Type) []btf.Type {
	if target := Target(t); target != nil {
		return []btf.Type{target}
	}
	var children []btf.Type
	members, _ := Members(t)
	for _, member := range members {
		children = append(children, member.Type)
	}
	switch t := t.(type) {
	case *btf.FuncProto:
		children = append(children, t.Return)
		for _, param := range t.Params {
			children = append(children, param.Type)
		}
	case *btf.Datasec:
		for _, v := range t.Vars {
			children = append(children, v.Type)
		}
	}
	return children
}

// Reachable yields the roots and all that they refer to, each once.
func Reachable(roots ...btf.Type) iter.Seq[btf.Type] {
	return func(yield func(btf.Type) bool) {
		seen := map[btf.Type]bool{}
		for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
			if t := queue[0]; !seen[t] {
				if seen[t] = true; !yield(t) {
					return
				}
				queue = append(queue, Children(t)...)
			}
		}
	}
}

// Equal reports whether a and b have the same names and layout throughout.
func Equal(a, b btf.Type) bool {
	type pair struct{ a, b btf.Type }
	seen := map[pair]bool{}
	for queue := []pair{{a, b}}; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if p.a == p.b || seen[p] {
			continue
		}
		if seen[p] = true; !alike(p.a, p.b) {
			return false
		}
		others := Children(p.b)
		for i, child := range Children(p.a) {
			queue = append(queue, pair{child, others[i]})
		}
	}
	return true
}

// alike compares two types apart from their children.
func alike(a, b btf.Type) bool {
	if Kind(a) != Kind(b) || a.TypeName() != b.TypeName() || !slices.Equal(Tags(a), Tags(b)) {
		return false
	}
	switch a := a.(type) {
	case *btf.Int:
		return *a == *b.(*btf.Int)
	case *btf.Float:
		return *a == *b.(*btf.Float)
	case *btf.Fwd:
		return *a == *b.(*btf.Fwd)
	case *btf.Array:
		return a.Nelems == b.(*btf.Array).Nelems
	case *btf.TypeTag:
		return a.Value == b.(*btf.TypeTag).Value
	case *btf.Func:
		return a.Linkage == b.(*btf.Func).Linkage
	case *btf.Var:
		return a.Linkage == b.(*btf.Var).Linkage
	case *btf.Struct:
		b := b.(*btf.Struct)
		return a.Size == b.Size && slices.EqualFunc(a.Members, b.Members, membersAlike)
	case *btf.Union:
		b := b.(*btf.Union)
		return a.Size == b.Size && slices.EqualFunc(a.Members, b.Members, membersAlike)
	case *btf.Enum:
		b := b.(*btf.Enum)
		return a.Size == b.Size && a.Signed == b.Signed && slices.Equal(a.Values, b.Values)
	case *btf.FuncProto:
		return slices.EqualFunc(a.Params, b.(*btf.FuncProto).Params, func(x, y btf.FuncParam) bool { return x.Name == y.Name })
	case *btf.Datasec:
		b := b.(*btf.Datasec)
		return a.Size == b.Size && slices.EqualFunc(a.Vars, b.Vars, func(x, y btf.VarSecinfo) bool {
			return x.Offset == y.Offset && x.Size == y.Size
		})
	}
	return true
}

func membersAlike(a, b btf.Member) bool {
	return a.Name == b.Name && a.Offset == b.Offset && a.BitfieldSize == b.BitfieldSize && slices.Equal(a.Tags, b.Tags)
}

// Holds reports whether t, or a part of its value, passes a test.
func Holds(t btf.Type, test func(btf.Type) bool) bool {
	seen := map[btf.Type]bool{t: true}
	for queue := []btf.Type{t}; len(queue) > 0; queue = queue[1:] {
		if test(queue[0]) {
			return true
		}
		if _, isPointer := queue[0].(*btf.Pointer); isPointer {
			continue
		}
		for _, part := range Children(queue[0]) {
			if !seen[part] {
				seen[part], queue = true, append(queue, part)
			}
		}
	}
	return false
}
