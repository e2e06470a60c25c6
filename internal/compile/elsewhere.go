package compile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/script/api"
)

// Elsewhere is what the compiler asks about a probe that is to run on other kernels, and without bpfsh.
type Elsewhere interface {
	// IsKernelType reports whether another kernel may lay a struct or a union out differently.
	IsKernelType(btf.Type) bool
	// Anchor says how another kernel finds an argument, or why it cannot.
	Anchor(hook.Argument) (Anchor, error)
}

// Anchor ties an argument to the kernel's types. It is empty for one that every kernel has in the same place.
type Anchor struct {
	// Record is the struct that the context is, and Member the argument's name there.
	Record btf.Type
	Member string
	// Present and Absent are types that the other kernel must have, and must not.
	Present, Absent btf.Type
}

// CompileElsewhere is Compile for an object file, unless elsewhere is nil. Whatever Compile
// takes from this kernel or this session becomes a relocation, or is refused.
func CompileElsewhere(fn *starlark.Function, script Script, kernel Kernel, target Target, elsewhere Elsewhere) (*Probe, error) {
	return compile(fn, environment{script, kernel, target, elsewhere}, nil)
}

// bindHere marks the code that Compile makes, so that no object file gets it.
func bindHere(main *assemble.Func) {
	for _, fn := range main.Reachable() {
		for i := range fn.Body {
			fn.Body[i].Bound = "this instruction was compiled for this kernel, so it cannot be saved; save the program of the function itself"
		}
	}
}

// onlyHere refuses something in a probe for other kernels.
func (r *reporter) onlyHere(what, why string) {
	if r.elsewhere != nil {
		r.refuse("%s cannot be saved: %s", what, why)
	}
}

const addressDiffers = "its address differs on every boot"

// checkCaptured refuses the script's values that stand for something of this machine.
func (cs *constants) checkCaptured(v starlark.Value, resource any) {
	switch resource := resource.(type) {
	case *KernelVariable:
		cs.onlyHere("a kernel.var", addressDiffers)
	case KernelPointer, KernelObject:
		cs.onlyHere("a pointer that the script holds", addressDiffers)
	case *UserVariable:
		cs.onlyHere("a user.var", "its address belongs to one build of the file")
	case PerfCounter:
		cs.onlyHere("a perf counter", "bpfsh opens its events")
	case Stream:
		if cs.elsewhere != nil && resource.Recorder() != nil {
			cs.onlyHere("a "+v.Type()+" that overwrites", "bpfsh switches its halves")
		}
	}
}

// checkMember refuses the attributes of constants that are facts about this kernel.
func (cs *constants) checkMember(owner starlark.Value, name string) {
	if cs.elsewhere == nil {
		return
	}
	const why = "it is a fact about this kernel"
	switch owner := owner.(type) {
	case interface{ BTF() btf.Type }:
		if name != "name" && name != "kind" && name != "target" && cs.elsewhere.IsKernelType(owner.BTF()) {
			cs.onlyHere(fmt.Sprintf(".%s of %s", name, typeName(owner.BTF())), why+"; members, address_of and container_of are relocated")
		}
	case api.Namespace:
		if owner.Doc().Name() == "kernel" && name != "var" && name != "path" {
			cs.onlyHere("kernel."+name, why)
		}
	}
	if owner.Type() == "btf.spec" && name == "constant" {
		cs.onlyHere("an enum's constant", why+"; write the number if no kernel changes it")
	}
}

// anchoredArgument reads an argument where the loading kernel has it.
func anchoredArgument(t *typer, arg hook.Argument) value {
	anchor, err := t.elsewhere.Anchor(arg)
	if err != nil {
		t.onlyHere("ctx."+arg.Name, err.Error())
	}
	for is, typ := range []btf.Type{anchor.Absent, anchor.Present} {
		if typ != nil {
			exists := &assemble.Relocation{Fact: assemble.TypeExists, Root: typ, Path: []int{0}}
			t.emit(&assumeOp{ir.Assumption{Fact: exists, Is: int64(is), Otherwise: "this kernel's tracepoint is not declared as the one that the object was saved for"}})
		}
	}
	if anchor.Record == nil {
		return readArgument(t, arg)
	}
	field := (&object{typ: anchor.Record, place: contextPlace(t, 0)}).member(t.memory, anchor.Member)
	typ, size, isScalar := scalarTypeOf(arg.Type)
	switch {
	case arg.Place.Form == hook.DataLoc:
		return fieldAt(t, arg, t.compute(unsigned(32), &contextMemberOp{field.access, 4}))
	case isScalar && arg.Place.Offset%int64(size) == 0:
		t.memory.assumeScalar(field.access)
		return t.ints.narrow(typ, 0, &contextMemberOp{field.access, size})
	}
	return t.memory.load(&object{typ: arg.Type, place: t.memory.pin(field).place}, false)
}

// contextMemberOp is contextFieldOp at a relocated offset.
type contextMemberOp struct {
	Member *assemble.Relocation
	Size   int
}

func (op *contextMemberOp) evaluate(g *generator) ir.Operand { return g.LoadField(op.Member, op.Size) }

// assumeHas makes what hasattr found true wherever the probe loads.
func assumeHas(t *typer, x value, name string, has bool) {
	var owner *object
	switch x := t.container(x).(type) {
	case *context:
		if arg, err := t.target.Argument(name); has && err == nil {
			anchoredArgument(t, arg)
			return
		}
		t.onlyHere("a test for ctx."+name, "this kernel lacks it, and another may not")
	case *scalar:
		if _, isVoid := btf.UnderlyingType(x.pointee).(*btf.Void); x.pointee != nil && !isVoid {
			owner = x.target(t)
		}
	case *object:
		owner = x
	}
	if owner == nil || owner.local || owner.access == nil && !t.elsewhere.IsKernelType(owner.typ) {
		return
	}
	if !has {
		t.onlyHere(fmt.Sprintf("a test for .%s in %s", name, typeName(owner.typ)), "this kernel lacks the member, and another may not")
	}
	if member := owner.member(t.memory, name); member.access != nil {
		t.memory.assume(member.access.About(assemble.FieldExists), "is missing")
	}
}

// follow finds the part that a path such as "a.b[2].c" names. The path has been checked.
func (o *object) follow(m *memory, path string) *object {
	for _, step := range strings.FieldsFunc(path, func(c rune) bool { return c == '.' || c == '[' }) {
		if digits, isIndex := strings.CutSuffix(step, "]"); isIndex {
			index, _ := strconv.ParseInt(digits, 10, 64)
			o = o.part(m, literal(index))
		} else {
			o = o.member(m, step)
		}
	}
	return o
}
