package btfdump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
)

// names gives out identifiers. BTF may use a name many times; in C the second
// use becomes NAME___2, which CO-RE still matches to NAME.
type names struct {
	given     map[any]string
	uses      map[string]int  // by namespace and identifier
	forward   map[string]bool // tags that a definition may still take
	mentioned map[string]bool
	macros    []string
}

func newNames() *names {
	return &names{given: map[any]string{}, uses: map[string]int{}, forward: map[string]bool{}, mentioned: map[string]bool{}}
}

const keywords = " _Alignas _Alignof _Atomic _Bool _Complex _Float16 _Float32 _Float64 _Float128 _Float32x _Float64x _Generic _Noreturn" +
	" _Accum _BitInt _Decimal32 _Decimal64 _Decimal128 _ExtInt _Float128x _Fract _Imaginary _Sat __bf16 __float128 __fp16 __ibm128" +
	" _Static_assert _Thread_local __int8 __int16 __int32 __int64 __int128 __int128_t __uint128_t asm auto break case char const continue default do double else enum extern float for goto if" +
	" inline int long register restrict return short signed sizeof static struct switch typedef typeof union unsigned void volatile while "

// identifier makes a name of any language fit for C.
func identifier(name string) string {
	name = cdecl.Identifier(name)
	if strings.HasPrefix(name, "__builtin_") || strings.Contains(keywords, " "+name+" ") {
		return name + "_"
	}
	return name
}

func (n *names) member(name string) string {
	if (name == "linux" || name == "unix") && !slices.Contains(n.macros, name) {
		n.macros = append(n.macros, name)
	}
	return identifier(name)
}

// scope counts the uses of member names in a struct and its anonymous members.
// A C++ class may repeat those of its bases.
type scope map[string]int

func (s scope) unique(name string) string {
	candidate := name
	for s[candidate] > 0 {
		s[name]++
		candidate = fmt.Sprint(name, "___", s[name])
	}
	s[candidate] = 1
	return candidate
}

// undefines frees the names that GNU C predefines as macros.
func (n *names) undefines() (text string) {
	for _, name := range n.macros {
		text += "#undef " + name + "\n"
	}
	return text
}

// unique returns an unused name for a typedef, constant, function or variable.
func (n *names) unique(name string) string { return n.uniqueIn("", name) }

func (n *names) uniqueIn(namespace, name string) string {
	name = n.member(name)
	for candidate := name; ; candidate = fmt.Sprint(name, "___", n.uses[namespace+name]) {
		if n.uses[namespace+candidate] == 0 {
			n.uses[namespace+candidate] = 1
			return candidate
		}
		n.uses[namespace+name]++
	}
}

// key lets equal scalars, and all forward declarations of a tag, share a name.
func key(t btf.Type) any {
	switch t := t.(type) {
	case *btf.Int:
		return *t
	case *btf.Float:
		return *t
	case *btf.Fwd:
		return keyword(t) + " " + t.Name
	}
	return t
}

func (n *names) firstOfItsName(t btf.Type) bool { return n.given[key(t)] == "" }

func (n *names) of(t btf.Type) string {
	if name, ok := n.given[key(t)]; ok {
		return name
	}
	var name string
	switch tag := keyword(t) + " " + t.TypeName(); t.(type) {
	case *btf.Fwd:
		name, n.forward[tag] = n.uniqueIn("tag ", t.TypeName()), true
	case *btf.Struct, *btf.Union, *btf.Enum:
		if name = n.given[tag]; !n.forward[tag] {
			name = n.uniqueIn("tag ", cmp.Or(t.TypeName(), "unnamed"))
		}
		n.given[tag], n.forward[tag] = cmp.Or(n.given[tag], name), false
	default:
		name = n.unique(t.TypeName())
	}
	n.given[key(t)] = name
	return name
}

func (n *names) firstMention(tag string) bool {
	first := !n.mentioned[tag]
	n.mentioned[tag] = true
	return first
}

func cInt(size uint32, signed bool) (string, bool) {
	name, ok := map[uint32]string{1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}[size]
	switch {
	case !signed:
		name = "unsigned " + name
	case size == 1:
		name = "signed char"
	}
	return name, ok
}

// scalar returns C's own spelling of an int or float, which is t's name if
// that fits. Where C has no such type, it is an array's element and length.
func (p *printer) scalar(t btf.Type) (builtin, array string) {
	var size uint32
	switch t := t.(type) {
	case *btf.Int:
		signed := t.Encoding&btf.Signed != 0
		if t.Encoding&btf.Bool != 0 && t.Size == 1 {
			return "_Bool", ""
		}
		if spellsInt(t.Name, t.Size, signed) {
			return t.Name, ""
		}
		if name, ok := cInt(t.Size, signed); ok {
			return name, ""
		}
		size = t.Size
	case *btf.Float:
		if name, ok := map[uint32]string{2: "_Float16", 4: "float", 8: "double", 16: "long double"}[t.Size]; ok && (t.Size < 16 || !p.narrow) {
			return name, ""
		}
		size = t.Size
	}
	return "unsigned char", fmt.Sprintf("[%d]", size)
}

// spellsInt reports whether name, such as "long unsigned int", is a way to
// write this integer in C.
func spellsInt(name string, size uint32, signed bool) bool {
	if name == "char" {
		return size == 1
	}
	words := strings.Split(name, " ")
	remove := func(word string) bool {
		i := slices.Index(words, word)
		if i >= 0 {
			words = slices.Delete(words, i, i+1)
		}
		return i >= 0
	}
	if remove("unsigned") == signed {
		return false
	}
	if signed {
		remove("signed")
	}
	if size != 1 && size != 16 {
		remove("int")
	}
	named, ok := map[string]uint32{"char": 1, "short": 2, "long": 8, "long long": 8, "__int128": 16}[strings.Join(words, " ")]
	return ok && named == size || len(words) == 0 && size == 4
}
