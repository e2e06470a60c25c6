package signature

import (
	"context"
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// DescribeSite is like Describe, for the parameters of an inlined call, or those and the local variables at a line.
func (f *File) DescribeSite(ctx context.Context, context hook.Context, s Site) hook.Context {
	f.types.ctx = ctx
	var err error
	if context.Named, err = f.describeSite(s); err != nil {
		context.Untyped = fmt.Sprintf("%s: %v", f.types.path, err)
	} else if s.call == nil {
		context.Untyped = "DWARF does not say which of several inlined calls this code belongs to"
	} else {
		context.Untyped = "DWARF names no parameter or variable there"
	}
	return context
}

func (f *File) describeSite(s Site) (named []hook.Argument, err error) {
	defer f.debug.Guard(&err)
	if s.call == nil {
		return nil, nil
	}
	fn := s.function()
	visible := fn.parameters
	if s.line != 0 {
		visible = s.withLocals(visible)
	}
	for _, p := range visible {
		if p.isNamed() {
			where, refusal := s.decide(p)
			named = append(named, fn.argument(p, where, refusal))
		}
	}
	return named, nil
}

// function is the one whose source the site is in.
func (s Site) function() *function {
	unit := s.host.definition.unit
	fn := &function{entry: s.host.entryOf(s.call), unit: unit, symbol: elfsym.Function{Go: unit.byGo()}}
	fn.readParameters()
	return fn
}

func (s Site) decide(p *parameter) (where location, refusal string) {
	if p.instance != nil {
		where = s.locate(p.instance, s.host.definition.file.types.shape(p.typ))
	}
	switch {
	case p.doubt != "":
		return location{}, p.doubt
	case !s.survivesMove(where):
		return location{}, "the probe cannot go on the instruction for which DWARF places it, and it may differ next to that"
	case where.kind == absent:
		return location{}, "it is optimised away there"
	case where.kind == unclear:
		return location{}, "DWARF gives it no place there that a probe can read"
	}
	return where, ""
}

// withLocals adds the variables that are declared by the site's line. An inner one hides an outer one of its name.
func (s Site) withLocals(visible []*parameter) []*parameter {
	var visit func(scope *srcmap.Scope, covers bool)
	visit = func(scope *srcmap.Scope, covers bool) {
		for _, e := range s.host.entryOf(scope).variables() {
			if e.flag(dwarf.AttrDeclaration) || int(e.number(dwarf.AttrDeclLine)) > s.line {
				continue
			}
			local := s.local(e)
			hidden := slices.IndexFunc(visible, func(p *parameter) bool { return p.name == local.name })
			switch {
			// An optimised line may begin outside its block's code. Then only a place shows that a variable is live.
			case !covers && (!s.host.definition.unit.optimised() || s.fromList(e) == nil):
			case hidden < 0:
				visible = append(visible, local)
			case covers:
				visible[hidden] = local
			default:
				visible[hidden].doubt = "DWARF does not say which of two variables with this name is meant there"
			}
		}
		for _, inner := range []bool{true, false} { // the blocks around the site go first
			for _, block := range scope.Children {
				if block.Tag == dwarf.TagLexDwarfBlock && inner == (covers && (block.Holds(s.described) || len(block.Ranges) == 0)) {
					visit(block, inner)
				}
			}
		}
	}
	visit(s.call, true)
	return visible
}

// variables includes those that only the origin of a scope has, such as its static ones.
func (e *entry) variables() (all []*entry) {
	isOther := func(child *entry) bool { return child.Tag != dwarf.TagVariable }
	all = slices.DeleteFunc(e.children(), isOther)
	for _, declared := range slices.DeleteFunc(e.origin().children(), isOther) {
		if !slices.ContainsFunc(all, func(own *entry) bool { return own.name() == declared.name() }) {
			all = append(all, declared)
		}
	}
	return all
}

func (s Site) local(e *entry) *parameter {
	p := &parameter{name: e.name(), typ: e.typ(), instance: e}
	if name, moved := strings.CutPrefix(p.name, "&"); moved && p.typ.underlying() != nil {
		return &parameter{name: name, typ: p.typ.underlying().typ(), doubt: "Go has moved it to the heap"}
	}
	// A frame slot still holds an old value, if any.
	if slot, _ := e.Val(dwarf.AttrLocation).([]byte); len(slot) > 0 && slot[0] == opFbreg && int(e.number(dwarf.AttrDeclLine)) == s.line {
		p.doubt = "this line declares it, and the probe runs before the line does"
	}
	return p
}

// PlaceRaw gives the raw arguments of an inlined call the places of the parameters that a real call would pass in them.
func (f *File) PlaceRaw(raw []hook.Argument, s Site) (err error) {
	defer f.debug.Guard(&err)
	for i := range raw {
		raw[i].Unavailable = "an inlined call passes nothing in registers; read the parameter by name"
	}
	if s.call == nil {
		return nil
	}
	fn := s.function()
	if !fn.isC() || f.types.shape(fn.typ()).aggregate {
		return nil
	}
	for i, p := range fn.parameters[:min(len(raw), len(fn.parameters))] {
		layout := f.types.shape(p.typ)
		if layout.aggregate || layout.unknown || layout.hasFloat() || layout.size > f.arch.WordSize() {
			break
		}
		if where, refusal := s.decide(p); refusal == "" && where.kind != inFloats {
			raw[i].Place, raw[i].Unavailable = asWord(where, int(layout.size)), ""
		}
	}
	return nil
}

// asWord reads a number into the low bytes of a word, and leaves the others zero.
func asWord(where location, size int) hook.Place {
	switch where.kind {
	case constant:
		return hook.Place{Form: hook.Constant, Offset: where.offset & (1<<(8*size) - 1)}
	case inRegisters:
		return hook.Place{Form: hook.InParts, Parts: where.parts}
	case isSum:
		return hook.Place{Form: hook.Sum, Offset: where.offset, Terms: where.terms, Size: size}
	}
	return hook.Place{Form: hook.AtSum, Offset: where.offset, Terms: where.terms, Size: size}
}
