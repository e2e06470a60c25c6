package signature

import (
	"debug/dwarf"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// An index finds the entries of a function by its key. It reads only the units that may
// have them, until so many functions are asked for that it is cheaper to read all.
type index struct {
	read     map[*objfile.Unit]bool
	searched map[string]bool
	complete bool
	keys     map[objfile.Ref]string // of origins
	// definitions may have code, or be what copies refer to.
	definitions map[string][]*entry
	copies      map[string][]inlinedCall
}

// An inlinedCall is a copy of a function, in the code of another.
type inlinedCall struct {
	*entry
	host objfile.Entry
}

// mostSearches is about how many searches cost as much as reading every unit.
const mostSearches = 8

// key is what a function is called in every unit: its mangled name, or else its plain one.
func (e *entry) key() string {
	const attrMIPSLinkageName dwarf.Attr = 0x2007
	for _, attr := range []dwarf.Attr{dwarf.AttrLinkageName, attrMIPSLinkageName} {
		if name, _ := e.inherited(attr).(string); isMangled(name) {
			return name
		}
	}
	return e.name()
}

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

// search makes the index complete for one key.
func (f *File) search(key string) {
	x := &f.index
	if x.complete || x.searched[key] {
		return
	}
	if len(x.searched) >= mostSearches {
		f.indexAll()
		return
	}
	f.indexUnits(f.debug.UnitsNaming(key))
	// With link-time optimisation, with dwz and in Go, a copy refers to a definition in another unit.
	for asked := 0; asked < len(x.definitions[key]); {
		var origins []objfile.Entry
		for _, e := range x.definitions[key][asked:] {
			if !e.hasAddress() {
				origins = append(origins, e.Entry)
			}
		}
		if asked = len(x.definitions[key]); len(origins) > 0 {
			f.indexUnits(f.debug.UnitsReferringTo(origins...))
		}
	}
	x.searched[key] = true
}

func (e *entry) hasAddress() bool { return e.Has(dwarf.AttrLowpc) || e.Has(dwarf.AttrRanges) }

func (f *File) indexAll() {
	if !f.index.complete {
		f.indexUnits(f.debug.AllUnits())
		f.index.complete = true
	}
}

func (f *File) indexUnits(units []*objfile.Unit) {
	x := &f.index
	if x.read == nil {
		*x = index{
			read: map[*objfile.Unit]bool{}, searched: map[string]bool{}, keys: map[objfile.Ref]string{},
			definitions: map[string][]*entry{}, copies: map[string][]inlinedCall{},
		}
	}
	for _, u := range units {
		if !x.read[u] {
			f.indexUnit(u)
			x.read[u] = true
		}
	}
}

func (f *File) indexUnit(u *objfile.Unit) {
	type openFunction struct {
		objfile.Entry
		depth   int
		hasCode bool
	}
	var open []openFunction
	x, partial := &f.index, u.Root().Tag == dwarf.TagPartialUnit
	for e, depth := range u.Entries() {
		for len(open) > 0 && open[len(open)-1].depth >= depth {
			open = open[:len(open)-1]
		}
		switch {
		case e.Tag == dwarf.TagSubprogram && (partial || !e.Has(dwarf.AttrDeclaration)):
			definition := &entry{e, f}
			key := definition.key()
			x.definitions[key], open = append(x.definitions[key], definition), append(open, openFunction{e, depth, srcmap.HasCode(e)})
		case e.Tag == dwarf.TagInlinedSubroutine && len(open) > 0 && open[len(open)-1].hasCode:
			call, origin := &entry{e, f}, e.Reference(dwarf.AttrAbstractOrigin)
			key, known := x.keys[origin]
			if !known {
				key = call.key()
				x.keys[origin] = key
			}
			x.copies[key] = append(x.copies[key], inlinedCall{call, open[len(open)-1].Entry})
		}
	}
}

// InlinedNames lists the functions that have inlined copies, as symbols would name them.
func (f *File) InlinedNames() (names []string, err error) {
	defer f.debug.Guard(&err)
	f.indexAll()
	for key, copies := range f.index.copies {
		if key != "" && slices.ContainsFunc(copies, func(c inlinedCall) bool { return c.goesBy(key) }) {
			names = append(names, key)
		}
	}
	return names, nil
}

// goesBy reports whether a symbol with the name of its key would be this function. gcc gives a
// local class's methods no mangled names. And the C library's fortified wrappers, which are
// artificial, have the name of the function that they go on to call.
func (e *entry) goesBy(key string) bool {
	return isMangled(key) || !e.flag(dwarf.AttrArtificial) && e.inherited(dwarf.AttrObjectPointer) == nil
}
