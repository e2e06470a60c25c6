// Package signature finds in DWARF the parameters of a program's functions:
// their names, their types, and where they are as a function starts.
package signature

import (
	"context"
	"debug/dwarf"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// File is a binary's DWARF. Use it from one goroutine.
type File struct {
	arch     hook.Arch
	data     *dwarf.Data
	sections map[string][]byte
	units    []*unit
	entries  map[dwarf.Offset]*entry
	types    types
}

// A unit is what one run of a compiler made.
type unit struct {
	*dwarf.Entry
	version, offsetSize uint8
	ranges              [][2]uint64
	functions           map[uint64][]dwarf.Offset // by the address of their entry; read on first use
	// views says that gcc kept the places which hold for no instruction. It is set with functions.
	views bool
}

// An entry is a piece of DWARF, and the means to follow its references.
type entry struct {
	*dwarf.Entry
	file *File
}

// ownDWARF is what errors call the DWARF, after they have named the binary.
const ownDWARF = "its DWARF"

// Open reads the DWARF of a binary, or of its separate debug file.
func Open(path string, arch hook.Arch) (_ *File, err error) {
	defer objfile.Guard(ownDWARF, &err)
	debug, err := objfile.OpenDWARF(path)
	if err != nil {
		return nil, err
	}
	defer debug.Close()
	if debug.UsesSupplement() {
		return nil, errors.New("dwz has moved part of its DWARF to a shared file, which is not supported; use a build from before that step")
	}
	f := &File{arch: arch, sections: map[string][]byte{}, entries: map[dwarf.Offset]*entry{}, types: types{path: path, ctx: context.Background()}}
	for _, name := range []string{"abbrev", "info", "str", "ranges", "loc", "loclists", "addr", "line_str", "str_offsets", "rnglists"} {
		f.sections[name] = objfile.Must(objfile.Must(debug.DWARFSection(".debug_" + name)).Bytes())
	}
	f.data = objfile.Must(dwarf.New(f.sections["abbrev"], nil, nil, f.sections["info"], nil, nil, f.sections["ranges"], f.sections["str"]))
	for _, name := range []string{"addr", "line_str", "str_offsets", "rnglists"} {
		objfile.Must(0, f.data.AddSection(".debug_"+name, f.sections[name]))
	}
	f.listUnits()
	return f, nil
}

// listUnits reads the headers too, since debug/dwarf keeps their versions to itself.
func (f *File) listUnits() {
	headers := f.sectionAt("info", 0)
	var version, offsetSize uint8
	for r := f.data.Reader(); ; r.SkipChildren() {
		e := objfile.Must(r.Next())
		if e == nil {
			return
		}
		for headers.Pos <= int(e.Offset) {
			var length uint64
			length, offsetSize = headers.InitialLength()
			if body := headers.Take(length); length >= 2 {
				version = uint8(binary.LittleEndian.Uint16(body))
			}
		}
		if e.Tag == dwarf.TagCompileUnit {
			f.units = append(f.units, &unit{Entry: e, version: version, offsetSize: offsetSize, ranges: objfile.Must(f.data.Ranges(e))})
		}
	}
}

// functionAt returns the function that starts at an address, or nil.
func (f *File) functionAt(address uint64, symbol string) (*entry, *unit) {
	var found *entry
	var home *unit
	for _, u := range f.units {
		if !slices.ContainsFunc(u.ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] }) {
			continue
		}
		if u.functions == nil {
			u.functions = f.listFunctions(u)
		}
		// A linker may fold functions with the same code into one.
		for _, offset := range u.functions[address] {
			e := f.entryAt(offset)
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

func (f *File) listFunctions(u *unit) map[uint64][]dwarf.Offset {
	functions := map[uint64][]dwarf.Offset{}
	r := f.data.Reader()
	r.Seek(u.Offset)
	for e := objfile.Must(r.Next()); e != nil && (e.Offset == u.Offset || e.Tag != dwarf.TagCompileUnit); e = objfile.Must(r.Next()) {
		const attrGNULocviews dwarf.Attr = 0x2137
		if u.views = u.views || e.AttrField(attrGNULocviews) != nil; e.Tag != dwarf.TagSubprogram {
			continue
		}
		// Compilers list the hot part of a divided function first.
		if ranges := objfile.Must(f.data.Ranges(e)); len(ranges) > 0 {
			functions[ranges[0][0]] = append(functions[ranges[0][0]], e.Offset)
		}
	}
	return functions
}

func (f *File) entryAt(offset dwarf.Offset) *entry {
	if f.entries[offset] == nil {
		r := f.data.Reader()
		r.Seek(offset)
		e := objfile.Must(r.Next())
		if e == nil {
			objfile.Fail(objfile.Damaged(".debug_info", uint64(offset), "no entry is there"))
		}
		f.entries[offset] = &entry{e, f}
	}
	return f.entries[offset]
}

func (e *entry) children() (all []*entry) {
	r := e.file.data.Reader()
	r.Seek(e.Offset)
	if !objfile.Must(r.Next()).Children {
		return nil
	}
	for child := objfile.Must(r.Next()); child != nil && child.Tag != 0; child = objfile.Must(r.Next()) {
		all = append(all, &entry{child, e.file})
		r.SkipChildren()
		if len(all) > 1 && child.Offset <= all[len(all)-2].Offset {
			objfile.Fail(objfile.Damaged(".debug_info", uint64(child.Offset), "an entry is its own sibling"))
		}
	}
	return all
}

// maxDepth bounds every chain of references, which damage could make endless.
const maxDepth = 64

func (e *entry) checkDepth(depth int) {
	if depth > maxDepth {
		objfile.Fail(objfile.Damaged(".debug_info", uint64(e.Offset), "an entry refers to itself"))
	}
}

func (e *entry) follow(attr dwarf.Attr) *entry {
	if offset, ok := e.Val(attr).(dwarf.Offset); ok {
		return e.file.entryAt(offset)
	}
	return nil
}

// inherited finds an attribute in e, or in what e is an instance or the definition of.
func (e *entry) inherited(attr dwarf.Attr) any {
	for depth := 0; e != nil; depth++ {
		if value := e.Val(attr); value != nil {
			return value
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

// typ is nil for void. A type that is kept in a type unit has no tag.
func (e *entry) typ() *entry {
	switch reference := e.inherited(dwarf.AttrType).(type) {
	case nil:
		return nil
	case dwarf.Offset:
		return e.file.entryAt(reference)
	}
	return &entry{&dwarf.Entry{}, e.file}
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

func (f *File) sectionAt(name string, offset uint64) *objfile.Cursor {
	c := &objfile.Cursor{Data: f.sections[name], Section: ".debug_" + name}
	c.Seek(offset)
	return c
}
