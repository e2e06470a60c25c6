// Package signature finds in DWARF the parameters of a program's functions: their names,
// their types, and where they are as a function starts. It also finds the sites at which
// inlined calls and lines begin, and the variables there.
package signature

import (
	"context"
	"debug/dwarf"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// File is a binary's DWARF. Use it from one goroutine.
type File struct {
	arch   hook.Arch
	debug  *objfile.DWARF
	units  map[*objfile.Unit]*unit
	types  types
	source *srcmap.Map
	index  index
	// linkers is the section in which they sign, once it is read.
	linkers []byte
}

// An entry is a piece of DWARF, and the means to follow its references.
type entry struct {
	objfile.Entry
	file *File
}

// Open finds the DWARF of a binary, wherever that is kept.
func Open(path string, arch hook.Arch) (*File, error) {
	debug, err := objfile.OpenDWARF(path)
	if err != nil {
		return nil, err
	}
	debug.Preload(objfile.DebugInfo, objfile.DebugAbbrev, objfile.DebugStr, objfile.DebugLoclists)
	return &File{arch: arch, debug: debug, source: srcmap.New(debug), units: map[*objfile.Unit]*unit{}, types: types{path: path, debug: debug, ctx: context.Background()}}, nil
}

// ForgetTypes drops the types that have been converted, as some are missing after a cancellation.
func (f *File) ForgetTypes() {
	f.types = types{path: f.types.path, debug: f.debug, ctx: context.Background()}
}

// Close releases the files that hold the DWARF.
func (f *File) Close() error { return f.debug.Close() }

// functionAt returns the function that starts at an address, or nil.
func (f *File) functionAt(address uint64, symbol string) (*entry, *unit) {
	var found *entry
	var home *unit
	for _, holder := range f.debug.UnitsAt(address) {
		u := f.unitOf(holder)
		// A linker may fold functions with the same code into one.
		for _, function := range u.functions[address] {
			e := &entry{function, f}
			if e.name() == symbol || e.inherited(dwarf.AttrLinkageName) == symbol {
				return e, u
			}
			if found == nil {
				found, home = e, u
			}
		}
	}
	return found, home
}

func (f *File) entryAt(ref objfile.Ref) *entry { return &entry{f.debug.EntryAt(ref), f} }

func (e *entry) children() (all []*entry) {
	for child := range e.Children() {
		all = append(all, &entry{child, e.file})
	}
	return all
}

// maxDepth bounds every chain of references, which damage could make endless.
const maxDepth = 64

func (e *entry) checkDepth(depth int) {
	if depth > maxDepth {
		e.Failf("an entry refers to itself")
	}
}

func (e *entry) follow(attr dwarf.Attr) *entry {
	if ref := e.Reference(attr); ref != 0 {
		return e.file.entryAt(ref)
	}
	return nil
}

// inherited finds an attribute in e, or in what e is an instance or the definition of.
func (e *entry) inherited(attr dwarf.Attr) any {
	if holder := e.holderOf(attr); holder != nil {
		return holder.Val(attr)
	}
	return nil
}

// holderOf returns the entry that e inherits an attribute from, or nil.
func (e *entry) holderOf(attr dwarf.Attr) *entry {
	for depth := 0; e != nil; depth++ {
		if e.Has(attr) {
			return e
		}
		e.checkDepth(depth)
		if origin := e.follow(dwarf.AttrAbstractOrigin); origin != nil {
			e = origin
		} else {
			e = e.follow(dwarf.AttrSpecification)
		}
	}
	return nil
}

// origin is the entry that e is an instance of, or else e.
func (e *entry) origin() *entry {
	for depth := 0; e.follow(dwarf.AttrAbstractOrigin) != nil; depth++ {
		e.checkDepth(depth)
		e = e.follow(dwarf.AttrAbstractOrigin)
	}
	return e
}

func (e *entry) name() string {
	name, _ := e.inherited(dwarf.AttrName).(string)
	return name
}

func (e *entry) number(attr dwarf.Attr) int64 {
	n, _ := e.inherited(attr).(int64)
	return n
}

func (e *entry) flag(attr dwarf.Attr) bool { return e.inherited(attr) == true }

// typ is nil for void.
func (e *entry) typ() *entry {
	ref, ok := e.inherited(dwarf.AttrType).(objfile.Ref)
	if !ok {
		return nil
	}
	typ := e.file.entryAt(ref)
	if definition := typ.follow(dwarf.AttrSignature); definition != nil { // in a type unit
		return definition
	}
	return typ
}

// underlying sees through typedefs and qualifiers.
func (e *entry) underlying() *entry {
	for depth := 0; e != nil; depth++ {
		switch e.checkDepth(depth); e.Tag {
		case dwarf.TagTypedef, dwarf.TagConstType, dwarf.TagVolatileType, dwarf.TagRestrictType, dwarf.TagAtomicType:
			e = e.typ()
		default:
			return e
		}
	}
	return nil
}
