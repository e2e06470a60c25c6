package signature

import (
	"context"
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/btf/foreign"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

const useRaw = "; ctx.arg0, ctx.arg1 and so on give the registers as they are"

// Describe adds the names and types of a function to the context of a uprobe or
// a uretprobe on it. If there are none, the context's Untyped says why. If ctx ends,
// types may be missing from the result and from later ones: call ForgetTypes.
func (f *File) Describe(ctx context.Context, context hook.Context, h hook.Hook, symbol elfsym.Function) hook.Context {
	f.types.ctx = ctx
	named, results, err := f.describe(symbol, h.Kind.IsReturn())
	if err != nil {
		context.Untyped = fmt.Sprintf("%s: %v%s", f.types.path, err, useRaw)
		return context
	}
	for i := range named {
		if h.Kind.IsReturn() {
			named[i].Unavailable = context.Raw[0].Unavailable
		} else if h.Offset != 0 {
			named[i].Unavailable = "parameters are located only at a function's entry, not at an offset" + useRaw
		}
	}
	context.Named, context.Untyped = named, symbol.Name+" has no named parameters"
	if h.Kind.IsReturn() {
		context.Named, context.Return = append(named, results[1:]...), &results[0]
	}
	return context
}

// describe gives as results ctx.ret, and then the other names that a Go function's results have.
func (f *File) describe(symbol elfsym.Function, withResults bool) (named, results []hook.Argument, err error) {
	defer f.debug.Guard(&err)
	e, u := f.functionAt(symbol.Address, symbol.Name)
	if e == nil {
		return nil, nil, fmt.Errorf("its DWARF does not describe %s; build that file with -g", symbol.Name)
	}
	fn := &function{entry: e, unit: u, symbol: symbol, address: symbol.Address}
	fn.readParameters()
	if err := fn.checkDescribed(); err != nil {
		return nil, nil, err
	}
	returned := fn.locate()
	for _, p := range fn.parameters {
		if p.isNamed() {
			where, refusal := fn.decide(p)
			named = append(named, fn.argument(p, where, refusal))
		}
	}
	if !withResults { // whose types may take longer than all the rest
		return named, nil, nil
	}
	if symbol.Go {
		return named, fn.goResults(), nil
	}
	return named, []hook.Argument{fn.argument(&parameter{name: "ret", typ: fn.typ()}, returned, fn.doubtResult(returned))}, nil
}

// argument turns a location into a place in a probe's context.
func (fn *function) argument(p *parameter, where location, refusal string) hook.Argument {
	types := &fn.file.types
	arg := hook.Argument{Name: p.name, Type: types.of(p.typ, 0), Unavailable: refusal}
	s := types.shape(p.typ)
	if fn.file.arch == hook.I386 {
		foreign.NotePointers(foreign.Target{Narrow: true}, arg.Type)
	}
	size, sizeErr := foreign.Sizeof(arg.Type)
	_, narrowPointer := btf.UnderlyingType(arg.Type).(*btf.Pointer)
	narrowPointer = narrowPointer && fn.file.arch == hook.I386
	_, isFloat := btf.UnderlyingType(arg.Type).(*btf.Float)
	switch {
	case isFloat:
		arg.Unavailable = "it is a floating-point number, and a probe sees neither those nor their registers"
	case refusal != "":
	case sizeErr != nil || int64(size) != s.size || size == 0:
		if arg.Unavailable = "its type has no known layout"; types.err != nil {
			arg.Unavailable += ": " + types.err.Error()
		}
	case where.kind == inFloats:
		arg.Unavailable = "part of it is in a floating-point register, which a probe cannot see"
	case where.kind == constant:
		arg.Place = hook.Place{Form: hook.Constant, Offset: where.offset}
	case where.kind == onStack:
		arg.Place = hook.Place{Offset: fn.file.arch.StackPointer(), Through: []int64{where.offset}}
		if narrowPointer {
			arg.Place.Size = size
		}
	case where.kind == isSum:
		arg.Place = hook.Place{Form: hook.Sum, Offset: where.offset, Terms: where.terms, Size: size}
	case where.kind == atSum:
		arg.Place = hook.Place{Form: hook.AtSum, Offset: where.offset, Terms: where.terms}
		if narrowPointer {
			arg.Place.Size = size
		}
	case where.kind == behindPointer:
		arg.Place = hook.Place{Offset: where.parts[0].Register, Through: []int64{where.offset}}
	case !s.aggregate && len(where.parts) == 1:
		arg.Place = hook.Place{Offset: where.parts[0].Register}
	default:
		arg.Place = hook.Place{Form: hook.InParts, Parts: where.parts}
	}
	return arg
}

// A function is one copy of a function's code.
type function struct {
	*entry
	unit       *unit
	symbol     elfsym.Function
	address    uint64
	parameters []*parameter
	// conventional says that the calling convention can be relied on. It is
	// contradicted if DWARF puts some parameter elsewhere.
	conventional, contradicted bool
}

type parameter struct {
	name     string
	typ      *entry
	instance *entry // nil if this copy of the function lacks it
	// stated is DWARF's word, and usual the calling convention's.
	stated, usual location
	exact         bool
	expression    []byte // that stated comes from
	// displaced says that stated may be the place of another parameter.
	displaced bool
	// doubt says why a variable is not to be read where DWARF puts it.
	doubt string
}

// isNamed is false for the names that Go makes up.
func (p *parameter) isNamed() bool {
	return p.name != "" && p.name != "_" && p.name[0] != '~' && p.name[0] != '.'
}

const tagGNUParameterPack dwarf.Tag = 0x4108

func (e *entry) parameterEntries() (all []*entry) {
	for _, child := range e.children() {
		if child.Tag == tagGNUParameterPack {
			all = append(all, child.parameterEntries()...)
		} else if child.Tag == dwarf.TagFormalParameter && !child.flag(dwarf.AttrVarParam) { // which marks Go's results
			all = append(all, child)
		}
	}
	return all
}

// readParameters lists them as they were declared: a copy may omit or reorder them.
func (fn *function) readParameters() {
	instances := fn.parameterEntries()
	declared := instances
	if !fn.symbol.Go { // whose abstract functions lack the unnamed ones
		declared = fn.origin().parameterEntries()
	}
	for _, d := range declared {
		p := &parameter{name: d.name(), typ: d.typ()}
		if i := slices.IndexFunc(instances, func(e *entry) bool { return e.origin().Ref == d.origin().Ref }); i >= 0 {
			p.instance = instances[i]
		}
		// gcc declares these in every constructor and destructor, and few of the variants take them.
		if p.instance == nil && d.flag(dwarf.AttrArtificial) && (p.name == "__in_chrg" || p.name == "__vtt_parm") {
			continue
		}
		// Go describes a parameter that moves to the heap by its address there.
		if name, moved := strings.CutPrefix(p.name, "&"); moved && p.typ.underlying() != nil {
			p = &parameter{name: name, typ: p.typ.underlying().typ()}
		}
		fn.parameters = append(fn.parameters, p)
	}
}

func (fn *function) checkDescribed() error {
	if fn.unit.isAssembly() || fn.symbol.IsGoAssembly() {
		return fmt.Errorf("%s is written in assembly, so DWARF has no parameters for it", fn.symbol.Name)
	}
	if len(fn.parameters) > 0 || fn.typ() != nil || fn.flag(dwarf.AttrPrototyped) || fn.symbol.Go {
		return nil
	}
	hasTypes := func(e *entry) bool { return e.Tag == dwarf.TagBaseType || e.Tag == dwarf.TagImportedUnit }
	if !slices.ContainsFunc(fn.file.entryAt(fn.unit.Ref).children(), hasTypes) {
		return fmt.Errorf("its DWARF has no types for %s; build it with -g, not -g1", fn.symbol.Name)
	}
	return nil
}
