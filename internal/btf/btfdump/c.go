// Package btfdump prints BTF: as C with the same layout, and record by record
// as text or JSON.
package btfdump

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/btfbuilder"
	"github.com/bpfsh/bpfsh/internal/btf/cdecl"
	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/btf/typegraph"
)

// Limits that no compiler's output comes near. A kernel's header has 4 MB.
const (
	maxDepth    = 512
	maxOutput   = 256 << 20
	maxRestarts = 64
)

// C declares the given types after whatever they need. Structs that they only
// point to stay forward declarations. A type that C cannot declare without a
// name, such as a pointer, becomes the typedef unnamed_t.
func C(types ...btf.Type) (string, error) {
	return printC(types, func(p *printer) {
		for _, t := range types {
			p.root(t)
		}
	})
}

// Header defines every struct, union, enum and typedef among types. In a BPF
// program that clang builds, their members are relocated by CO-RE, and it declares the kfuncs.
func Header(types []btf.Type) (string, error) {
	text, err := printC(types, func(p *printer) {
		for _, t := range types {
			switch t.(type) {
			case *btf.Struct, *btf.Union, *btf.Enum, *btf.Typedef:
				if t.TypeName() != "" {
					p.root(t)
				}
			}
		}
		for _, t := range types { // last, as most are written inside their one user
			if _, enum := t.(*btf.Enum); enum {
				p.root(t)
			}
		}
		p.kfuncs(types)
	})
	if err != nil {
		return "", err
	}
	const onBPF = "#if defined(__bpf__) && defined(__clang__) && !defined(BPF_NO_PRESERVE_ACCESS_INDEX)\n#pragma clang attribute %s\n#endif\n"
	push, pop := fmt.Sprintf(onBPF, "push(__attribute__((preserve_access_index)), apply_to = record)"), fmt.Sprintf(onBPF, "pop")
	// libbpf's macros look for this guard, to know by which names the registers go.
	return "#ifndef __VMLINUX_H__\n#define __VMLINUX_H__\n\n" + push + "\n" + text + "\n" + pop + "\n#endif\n", nil
}

// kfuncMacros are spelled as libbpf's headers have them, which may define them again.
const kfuncMacros = `
#if defined(__bpf__) && !defined(BPF_NO_KFUNC_PROTOTYPES)
#ifndef __ksym
#define __ksym __attribute__((section(".ksyms")))
#endif
#ifndef __weak
#define __weak __attribute__((weak))
#endif
#ifndef __bpf_fastcall
#if __has_attribute(bpf_fastcall)
#define __bpf_fastcall __attribute__((bpf_fastcall))
#else
#define __bpf_fastcall
#endif
#endif

`

// kfuncs are weak, so that a program may test for one that its kernel lacks.
func (p *printer) kfuncs(types []btf.Type) {
	var found []*btf.Func
	for _, t := range types {
		if fn, ok := t.(*btf.Func); ok && slices.Contains(fn.Tags, "bpf_kfunc") {
			p.need(fn.Type, mentioned)
			found = append(found, fn)
		}
	}
	if found == nil {
		return
	}
	p.out.WriteString(kfuncMacros)
	p.lastWasBlock = false
	for _, fn := range found {
		head := "extern "
		if slices.Contains(fn.Tags, "bpf_fastcall") {
			head += "__bpf_fastcall "
		}
		p.emit(head + p.declare(fn.Type, p.names.of(fn), cdecl.Style{ParamName: identifier}, 0) + " __weak __ksym")
	}
	p.out.WriteString("#endif\n")
}

// errRestart means that an anonymous struct turned out to need a tag.
var errRestart = errors.New("too many anonymous structs refer to themselves")

// CO-RE moves members to where they are, whatever the size of BPF's pointers.
const needs32Bits = "#ifndef __bpf__\n_Static_assert(sizeof(void *) == 4, \"these types are for a 32-bit target\");\n#endif\n"

func printC(types []btf.Type, declare func(*printer)) (string, error) {
	tagged, narrow := map[btf.Type]bool{}, typegraph.HasNarrowPointers(types) || slices.ContainsFunc(types, foreign.HasNarrowPointer)
	for range maxRestarts {
		p := &printer{
			names: newNames(), tagged: tagged, narrow: narrow, progress: map[goal]progress{},
			enumsWritten: map[*btf.Enum]bool{}, shapes: map[btf.Type]*shape{}, results: map[btf.Type]btf.Type{},
		}
		switch declare(p); {
		case p.err == nil && narrow:
			return needs32Bits + p.names.undefines() + p.out.String(), nil
		case p.err == nil:
			return p.names.undefines() + p.out.String(), nil
		case !errors.Is(p.err, errRestart):
			return "", p.err
		}
	}
	return "", errRestart
}

// level is how much of a type some other declaration needs before it.
type level uint8

const (
	mentioned level = iota // it can be spelled
	complete               // its size is known
	embedded               // its members can be written out in place
)

type goal struct {
	btf.Type
	level
}

type progress uint8

const (
	started progress = iota + 1
	finished
)

type printer struct {
	out          strings.Builder
	lastWasBlock bool
	err          error
	names        *names
	narrow       bool              // pointers have 4 bytes
	tagged       map[btf.Type]bool // anonymous structs that are given a tag
	progress     map[goal]progress
	path         []goal
	enumsWritten map[*btf.Enum]bool
	shapes       map[btf.Type]*shape
	results      map[btf.Type]btf.Type
	work         int // bytes of members written, which sharing can multiply
	pads         int // in this declaration
}

func (p *printer) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// emit writes a declaration, with a blank line on each side if it is a block.
func (p *printer) emit(text string) {
	block := strings.Contains(text, "\n")
	if p.out.Len() > 0 && (block || p.lastWasBlock) {
		p.out.WriteByte('\n')
	}
	p.out.WriteString(text + ";\n")
	p.lastWasBlock, p.pads = block, 0
	p.spend(len(text))
}

func (p *printer) spend(bytes int) {
	if p.work += bytes; p.work > maxOutput {
		p.fail(errors.New("these types are too large to print as C"))
	}
}

func (p *printer) root(t btf.Type) {
	switch t := t.(type) {
	case *btf.Func:
		p.need(t.Type, mentioned)
		p.emit(p.declare(t.Type, p.names.of(t), cdecl.Style{ParamName: identifier}, 0))
	case *btf.Var:
		p.variable(t, "")
	case *btf.Datasec:
		for _, entry := range t.Vars {
			if v, ok := entry.Type.(*btf.Var); ok {
				p.variable(v, fmt.Sprintf(" __attribute__((section(%q)))", t.Name))
			} else {
				p.root(entry.Type)
			}
		}
	case *btf.Enum:
		if p.need(t, complete); len(t.Values) > 0 && !p.enumsWritten[t] {
			p.emit(p.enumBody(t, "", 0))
		}
	default:
		p.need(t, asCompleteAsPossible(t))
		if builtin, _ := p.scalar(t); t.TypeName() == "" || builtin == t.TypeName() {
			p.emit("typedef " + p.declare(t, p.names.unique("unnamed_t"), cdecl.Style{}, 0))
		}
	}
}

func asCompleteAsPossible(t btf.Type) level {
	switch under := btf.UnderlyingType(t); under.(type) {
	case *btf.Void, *btf.Fwd, *btf.FuncProto:
		return mentioned
	default:
		if typegraph.Undefined(under) {
			return mentioned
		}
	}
	return complete
}

func (p *printer) variable(v *btf.Var, attribute string) {
	p.need(v.Type, asCompleteAsPossible(v.Type))
	storage := map[btf.VarLinkage]string{btf.StaticVar: "static ", btf.ExternVar: "extern "}[v.Linkage]
	p.emit(storage + p.declare(v.Type, p.names.of(v), cdecl.Style{}, 0) + attribute)
}

// inline reports whether t is a struct or union that is written out at each use.
func (p *printer) inline(t btf.Type) bool {
	_, composite := typegraph.Members(t)
	return composite && t.TypeName() == "" && !p.tagged[t]
}

// need emits whatever has to come before a use of t.
func (p *printer) need(t btf.Type, want level) {
	switch t.(type) {
	case *btf.Int, *btf.Float, *btf.Enum, *btf.Pointer, *btf.Array:
		want = mentioned // the levels do not differ
	}
	if p.inline(t) {
		want = embedded
	}
	g := goal{t, want}
	switch {
	case p.err != nil, p.progress[g] == finished:
	case p.progress[g] == started && typegraph.Kind(t) != "pointer":
		p.breakCycle(g)
	case len(p.path) >= maxDepth:
		p.fail(fmt.Errorf("%s is nested too deeply to print as C", btfbuilder.Name(p.path[0].Type)))
	default:
		p.progress[g], p.path = started, append(p.path, g)
		p.reach(t, want)
		p.progress[g], p.path = finished, p.path[:len(p.path)-1]
	}
}

func (p *printer) breakCycle(g goal) {
	for _, step := range p.path[slices.Index(p.path, g):] {
		if p.inline(step.Type) {
			p.tagged[step.Type] = true
			p.fail(errRestart)
			return
		}
	}
	p.fail(fmt.Errorf("C cannot declare %s, which needs its own size", btfbuilder.Name(g.Type)))
}

func (p *printer) reach(t btf.Type, want level) {
	if want == complete {
		if _, err := btfbuilder.Sizeof(t); err != nil {
			p.fail(err)
			return
		}
	}
	switch t := t.(type) {
	case *btf.Void:
	case *btf.Int, *btf.Float:
		if builtin, suffix := p.scalar(t); builtin != t.TypeName() && p.names.firstOfItsName(t) {
			p.emit("typedef " + builtin + " " + p.names.of(t) + suffix)
		}
	case *btf.Enum:
		if t.Name != "" && len(t.Values) > 0 {
			p.emit(p.enumBody(t, p.names.of(t)+" ", 0))
		}
	case *btf.Pointer:
		p.need(t.Target, mentioned)
	case *btf.Array:
		p.need(t.Type, complete)
	case *btf.FuncProto:
		for _, child := range typegraph.Children(t) {
			p.need(child, mentioned)
		}
		p.need(p.result(t.Return), mentioned)
	case *btf.Typedef:
		if want == complete {
			p.need(t, mentioned)
			p.need(t.Type, complete)
			return
		}
		p.need(t.Type, mentioned)
		p.emit("typedef " + p.declare(t.Type, p.names.of(t), cdecl.Style{}, 0))
	case *btf.Struct, *btf.Union, *btf.Fwd:
		p.reachComposite(t, want)
	default:
		p.need(typegraph.Target(t), want)
	}
}

func (p *printer) reachComposite(t btf.Type, want level) {
	switch want {
	case mentioned:
		if tag := p.tag(t); p.names.firstMention(tag) {
			p.emit(tag)
		}
	case complete:
		tag := p.tag(t)
		p.need(t, embedded)
		p.names.firstMention(tag)
		p.emit(p.body(t, tag, scope{}, 0))
	case embedded:
		members, _ := typegraph.Members(t)
		for _, member := range members {
			if inner, ok := anonymous(member); ok {
				p.need(inner, embedded)
			} else {
				p.need(member.Type, complete)
			}
		}
	}
}

// anonymous returns the struct or union whose members an unnamed member adds.
// It may have a name, which standard C does not allow there.
func anonymous(member btf.Member) (btf.Type, bool) {
	inner := btf.UnderlyingType(member.Type)
	_, composite := typegraph.Members(inner)
	return inner, composite && member.Name == ""
}

func (p *printer) tag(t btf.Type) string { return keyword(t) + " " + p.names.of(t) }

func keyword(t btf.Type) string {
	if fwd, ok := t.(*btf.Fwd); ok {
		return fwd.Kind.String()
	}
	return typegraph.Kind(t)
}

func (p *printer) declare(t btf.Type, name string, style cdecl.Style, indent int) string {
	style.Result = p.result
	style.Base = func(t btf.Type, inPrototype bool) string { return p.base(t, inPrototype, indent) }
	text, ok := style.Declare(t, name)
	if !ok {
		p.fail(fmt.Errorf("the type of %s is nested too deeply to print as C", name))
	}
	return text
}

// result wraps an array in a struct. BTF has one for a vector, a complex number and a pointer to a member.
func (p *printer) result(t btf.Type) btf.Type {
	if _, isArray := btf.UnderlyingType(t).(*btf.Array); !isArray {
		return t
	}
	if p.results[t] == nil {
		p.results[t] = &btf.Struct{Size: uint32(p.sizeBits(t) / 8), Members: []btf.Member{{Name: "value", Type: t}}}
	}
	return p.results[t]
}

func (p *printer) base(t btf.Type, inPrototype bool, indent int) string {
	switch t := t.(type) {
	case *btf.Void:
		return "void"
	case *btf.Int, *btf.Float:
		if builtin, _ := p.scalar(t); builtin == t.TypeName() {
			return builtin
		}
	case *btf.Enum:
		switch {
		case len(t.Values) > 0 && t.Name != "":
			return p.tag(t)
		case len(t.Values) > 0 && !inPrototype && !p.enumsWritten[t]:
			return p.enumBody(t, "", indent)
		}
		return p.enumInt(t) // C has no second way to name it
	case *btf.Struct, *btf.Union, *btf.Fwd:
		if p.inline(t) {
			return p.body(t, keyword(t), scope{}, indent)
		}
		return p.tag(t)
	}
	return p.names.of(t)
}
