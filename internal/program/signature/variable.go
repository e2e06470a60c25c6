package signature

import (
	"context"
	"debug/dwarf"
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// VariableType returns the type of the global variable at a linker's address, which has these names.
func (f *File) VariableType(ctx context.Context, address uint64, names []string) (_ btf.Type, err error) {
	defer f.debug.Guard(&err)
	f.types.ctx = ctx
	var declared *entry
	for _, name := range names {
		// DWARF has a name without its namespace, or the number that tells a function's statics apart.
		if short, numbered := strings.CutSuffix(strings.TrimRight(name, "0123456789"), "."); numbered {
			name = short
		}
		for _, u := range f.debug.UnitsNaming(name[strings.LastIndex(name, ":")+1:]) {
			for found := range u.Entries() {
				e := &entry{found, f}
				switch {
				case e.Tag != dwarf.TagVariable:
				case staticAddress(found) == address:
					return f.types.of(e.typ(), 0), nil
				case e.flag(dwarf.AttrExternal) && e.Has(dwarf.AttrDeclaration) && slices.Contains(names, e.name()):
					declared = e // as of a library's variable that the program has a copy of
				}
			}
		}
	}
	if declared == nil {
		return nil, fmt.Errorf("its DWARF does not describe %s", names[0])
	}
	return f.types.of(declared.typ(), 0), nil
}

// staticAddress is a variable's address if that is all there is to its location, and otherwise 0.
func staticAddress(variable objfile.Entry) (address uint64) {
	expression, _ := variable.Val(dwarf.AttrLocation).([]byte)
	if len(expression) == 0 {
		return 0
	}
	c := &objfile.Cursor{Data: expression, Section: "a location expression"}
	switch c.Fixed(1) {
	case opAddr:
		address = c.Fixed(variable.Unit.AddressSize)
	case opAddrx, opGNUAddrIndex:
		address = variable.Unit.Address(c.ULEB())
	}
	if c.More() {
		return 0
	}
	return address
}

// GoTypeNames names a Go program's types, by the offsets of the runtime's descriptors of them.
func (f *File) GoTypeNames() (_ map[uint64]string, err error) {
	const attrGoRuntimeType dwarf.Attr = 0x2904
	defer f.debug.Guard(&err)
	names := map[uint64]string{}
	for _, u := range f.debug.Units() {
		if !u.Uses(dwarf.TagStructType) {
			continue
		}
		for e := range u.Root().Children() {
			if offset, _ := e.Val(attrGoRuntimeType).(uint64); offset != 0 {
				names[offset], _ = e.Val(dwarf.AttrName).(string)
			}
		}
	}
	return names, nil
}
