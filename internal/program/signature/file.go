// Package signature finds in DWARF the parameters of a program's functions:
// their names, their types, and where they are as a function starts.
package signature

import (
	"context"
	"debug/dwarf"
	"encoding/binary"
	"errors"
	"fmt"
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
	version, offsetSize int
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

// damage is the panic that carries a failed read up to Open or Describe.
type damage struct{ error }

func must[T any](value T, err error) T {
	if err != nil {
		panic(damage{err})
	}
	return value
}

// catch also contains debug/dwarf, which does not promise to survive bad input.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("its DWARF is damaged (%v)", cause)
	}
}

// Open reads the DWARF of a binary, or of its separate debug file.
func Open(path string, arch hook.Arch) (_ *File, err error) {
	defer catch(&err)
	debug, err := objfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer debug.Close()
	if debug.Section(".gnu_debugaltlink") != nil || debug.Section(".debug_sup") != nil {
		return nil, errors.New("dwz has moved part of its DWARF to a shared file, which is not supported; use a build from before that step")
	}
	f := &File{arch: arch, sections: map[string][]byte{}, entries: map[dwarf.Offset]*entry{}, types: types{path: path, ctx: context.Background()}}
	for _, name := range []string{"abbrev", "info", "str", "ranges", "loc", "loclists", "addr", "line_str", "str_offsets", "rnglists"} {
		f.sections[name] = must(must(debug.DWARFSection(".debug_" + name)).Bytes())
	}
	f.data = must(dwarf.New(f.sections["abbrev"], nil, nil, f.sections["info"], nil, nil, f.sections["ranges"], f.sections["str"]))
	for _, name := range []string{"addr", "line_str", "str_offsets", "rnglists"} {
		must(0, f.data.AddSection(".debug_"+name, f.sections[name]))
	}
	f.listUnits()
	return f, nil
}

// listUnits reads the headers too, since debug/dwarf keeps their versions to itself.
func (f *File) listUnits() {
	headers := &cursor{f.sections["info"]}
	var version, offsetSize int
	for r := f.data.Reader(); ; r.SkipChildren() {
		e := must(r.Next())
		if e == nil {
			return
		}
		for len(f.sections["info"])-len(headers.data) <= int(e.Offset) {
			length := headers.fixed(4)
			if offsetSize = 4; length == 0xffffffff {
				length, offsetSize = headers.fixed(8), 8
			}
			if body := headers.take(length); length >= 2 {
				version = int(binary.LittleEndian.Uint16(body))
			}
		}
		if e.Tag == dwarf.TagCompileUnit {
			f.units = append(f.units, &unit{Entry: e, version: version, offsetSize: offsetSize, ranges: must(f.data.Ranges(e))})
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
	for e := must(r.Next()); e != nil && (e.Offset == u.Offset || e.Tag != dwarf.TagCompileUnit); e = must(r.Next()) {
		const attrGNULocviews dwarf.Attr = 0x2137
		if u.views = u.views || e.AttrField(attrGNULocviews) != nil; e.Tag != dwarf.TagSubprogram {
			continue
		}
		// Compilers list the hot part of a divided function first.
		if ranges := must(f.data.Ranges(e)); len(ranges) > 0 {
			functions[ranges[0][0]] = append(functions[ranges[0][0]], e.Offset)
		}
	}
	return functions
}

func (f *File) entryAt(offset dwarf.Offset) *entry {
	if f.entries[offset] == nil {
		r := f.data.Reader()
		r.Seek(offset)
		e := must(r.Next())
		if e == nil {
			panic(damage{objfile.Damaged(".debug_info", uint64(offset), "no entry is there")})
		}
		f.entries[offset] = &entry{e, f}
	}
	return f.entries[offset]
}

func (e *entry) children() (all []*entry) {
	r := e.file.data.Reader()
	r.Seek(e.Offset)
	if !must(r.Next()).Children {
		return nil
	}
	for child := must(r.Next()); child != nil && child.Tag != 0; child = must(r.Next()) {
		all = append(all, &entry{child, e.file})
		r.SkipChildren()
		if len(all) > 1 && child.Offset <= all[len(all)-2].Offset {
			panic(damage{objfile.Damaged(".debug_info", uint64(child.Offset), "an entry is its own sibling")})
		}
	}
	return all
}

// maxDepth bounds every chain of references, which damage could make endless.
const maxDepth = 64

func (e *entry) checkDepth(depth int) {
	if depth > maxDepth {
		panic(damage{objfile.Damaged(".debug_info", uint64(e.Offset), "an entry refers to itself")})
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

// cursor reads the bytes of an expression or a list.
type cursor struct{ data []byte }

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		panic(damage{errors.New("a unit, a list or an expression is truncated")})
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) fixed(size int) uint64 {
	var word [8]byte
	copy(word[:], c.take(uint64(size)))
	return binary.LittleEndian.Uint64(word[:])
}

func (c *cursor) leb() (value uint64, bits int) {
	for more := true; more; bits += 7 {
		b := c.fixed(1)
		value, more = value|b&0x7f<<bits, b&0x80 != 0
	}
	return value, bits
}

func (c *cursor) uleb() uint64 {
	value, _ := c.leb()
	return value
}

func (c *cursor) sleb() int64 {
	value, bits := c.leb()
	spare := max(64-bits, 0)
	return int64(value) << spare >> spare
}

func (f *File) sectionAt(name string, offset uint64) *cursor {
	c := &cursor{f.sections[name]}
	c.take(offset)
	return c
}
