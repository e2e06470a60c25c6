package signature

import (
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"
)

func (fn *function) isRust() bool {
	const rust = 0x1c
	return fn.unit.Val(dwarf.AttrLanguage) == int64(rust)
}

// isRustDebugBuild reports whether each plain parameter gets a frame slot. An optimiser
// cannot then have dropped or split any. A closure has parameters that DWARF does not list.
func (fn *function) isRustDebugBuild() bool {
	return !strings.HasPrefix(fn.name(), "{") && !fn.unusualCalls() && !fn.unit.optimised() && !slices.ContainsFunc(fn.parameters, func(p *parameter) bool {
		inSlot := !p.exact && len(p.expression) > 0 && p.expression[0] == opFbreg
		return !inSlot && !fn.file.types.shape(p.typ).aggregate
	})
}

// rustParameter is a type as rustc passes it. Numbers and pointers go as in C, and so does a
// slice while there are registers for it. Rust promises nothing of the rest, and has changed it.
func (fn *function) rustParameter(typ *entry, registersLeft int) shape {
	s := fn.file.types.shape(typ)
	if s.aggregate {
		members := typ.underlying().children()
		isSlice := len(members) == 2 && members[0].name() == "data_ptr" && members[1].name() == "length"
		s.unknown = !isSlice || registersLeft < 2
	}
	s.unknown = s.unknown || !s.aggregate && s.size > 8
	return s
}

// rustResult is a type that takes a parameter's register if this one does, for the address to return it at.
func (fn *function) rustResult() shape {
	const firstToReturnTwoWords = 85
	s := fn.file.types.shape(fn.typ())
	if !s.aggregate {
		return s
	}
	var minor int
	_, version, _ := strings.Cut(fn.producer(), "rustc version 1.")
	_, _ = fmt.Sscanf(version, "%d", &minor)
	switch {
	case s.size <= 8, s.size <= largestInRegisters && minor >= firstToReturnTwoWords:
		return shape{align: 1}
	case s.size > largestInRegisters && s.align <= 8:
		return shape{size: s.size, align: 8, aggregate: true, leaves: []leaf{{size: 8}}}
	}
	return shape{unknown: true}
}
