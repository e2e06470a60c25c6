// Package srcmap maps a program's code to its source, by DWARF: the line of each
// instruction, and the blocks and inlined calls that it lies in.
//
// It reports damage as package objfile does, so its callers defer DWARF.Guard.
package srcmap

import (
	"debug/dwarf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Map reads each unit when it is first asked about. Use it from one goroutine.
type Map struct {
	debug     *objfile.DWARF
	tables    map[*objfile.Unit]*table
	functions map[*objfile.Unit][]*Scope // without their inner scopes
	read      map[objfile.Ref]*Function
}

// New returns a map that has read nothing yet.
func New(debug *objfile.DWARF) *Map {
	return &Map{debug, map[*objfile.Unit]*table{}, map[*objfile.Unit][]*Scope{}, map[objfile.Ref]*Function{}}
}

// Function is the code of one function, with all that was inlined into it.
type Function struct {
	*Scope
	// Inlined are the inlined calls at every depth, each before those inside it.
	Inlined []*Scope
	// Rows are its part of the line table, in order of address.
	Rows []Row
}

// Start is the address of its first instruction. Compilers list the hot part of a divided function first.
func (f *Function) Start() uint64 { return f.Ranges[0][0] }

// FunctionsIn returns the functions of a unit that hold an address. There are several if a linker has folded them.
func (m *Map) FunctionsIn(u *objfile.Unit, address uint64) (found []*Function) {
	all, known := m.functions[u]
	if !known {
		for e := range u.Entries() {
			if e.Tag == dwarf.TagSubprogram && HasCode(e) {
				all = append(all, &Scope{Entry: e, Ranges: e.Ranges()})
			}
		}
		m.functions[u] = all
	}
	for _, scope := range all {
		if scope.Holds(address) {
			found = append(found, m.Function(scope.Entry))
		}
	}
	return found
}

// HasCode reports whether a function's entry describes code that the linker kept.
func HasCode(function objfile.Entry) bool {
	ranges := function.Ranges()
	return len(ranges) > 0 && isKept(ranges[0][0]) && ranges[0][0] < ranges[0][1]
}

// isKept is false for the addresses that linkers give to code which they discard.
func isKept(address uint64) bool { return address > 1 && int32(address) != -1 && int32(address) != -2 }

// Function reads the function of an entry for which HasCode holds.
func (m *Map) Function(e objfile.Entry) *Function {
	f := m.read[e.Ref]
	if f == nil {
		f = readScopes(e)
		f.Rows = m.tableOf(e.Unit).rowsOf(f)
		m.read[e.Ref] = f
	}
	return f
}

// Scope is a function, an inlined call or a block.
type Scope struct {
	objfile.Entry
	// Ranges may be empty ones, which mark where code was before it was optimised away.
	Ranges   [][2]uint64
	Parent   *Scope
	Children []*Scope
	Depth    int
}

func readScopes(function objfile.Entry) *Function {
	f := &Function{Scope: &Scope{Entry: function, Ranges: function.Ranges()}}
	open := []*Scope{f.Scope} // by depth
	for e, depth := range function.Tree() {
		if depth == 0 || depth > len(open) {
			continue
		}
		if open = open[:depth]; e.Tag != dwarf.TagInlinedSubroutine && e.Tag != dwarf.TagLexDwarfBlock {
			continue
		}
		parent := open[depth-1]
		scope := &Scope{Entry: e, Ranges: e.Ranges(), Parent: parent, Depth: depth}
		parent.Children, open = append(parent.Children, scope), append(open, scope)
		if e.Tag == dwarf.TagInlinedSubroutine {
			f.Inlined = append(f.Inlined, scope)
		}
	}
	return f
}

// Holds reports whether the instruction at an address is the scope's.
func (s *Scope) Holds(address uint64) bool {
	return slices.ContainsFunc(s.Ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] })
}

// Touches is like Holds, and also true just past the scope's code.
func (s *Scope) Touches(address uint64) bool {
	return slices.ContainsFunc(s.Ranges, func(r [2]uint64) bool { return r[0] <= address && address <= r[1] })
}

// Caller returns the inlined call or the function that a scope is directly in. It is nil for the function.
func (s *Scope) Caller() *Scope {
	caller := s.Parent
	for caller != nil && caller.Tag == dwarf.TagLexDwarfBlock {
		caller = caller.Parent
	}
	return caller
}

// CallAt returns the innermost inlined call that holds an address, or else the function's
// own scope. The row at the address is a line of it. DW_AT_call_file and DW_AT_call_line
// give the place of a call in its Caller.
func (f *Function) CallAt(address uint64) *Scope {
	for _, call := range slices.Backward(f.Inlined) {
		if call.Holds(address) {
			return call
		}
	}
	return f.Scope
}
