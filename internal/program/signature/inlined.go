package signature

import (
	"debug/dwarf"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// Inlined finds where the inlined calls of some functions begin. One that has no code of its own has only a name.
func (f *File) Inlined(functions []elfsym.Function, code Code) (found Sites, err error) {
	defer f.debug.Guard(&err)
	var hosts []objfile.Entry
	wanted, isHost := map[objfile.Ref]bool{}, map[objfile.Ref]bool{}
	for _, function := range functions {
		for _, call := range f.copiesOf(function) {
			if wanted[call.Ref] = !call.isSplitPart(); wanted[call.Ref] && !isHost[call.host.Ref] {
				hosts, isHost[call.host.Ref] = append(hosts, call.host), true
			}
		}
	}
	for _, e := range hosts {
		h, err := f.hostOf(f.source.Function(e), code, &found)
		if err != nil {
			return Sites{}, err
		} else if h != nil {
			h.addCalls(wanted)
		}
	}
	return found, nil
}

func (f *File) copiesOf(function elfsym.Function) (copies []inlinedCall) {
	key := function.Name
	own, _ := f.functionAt(function.Address, function.Name)
	if own != nil { // whose symbol may be an alias
		key = own.key()
	}
	f.search(key)
	for _, call := range f.index.copies[key] {
		sameName := key == function.Name || isMangled(key) || own.flag(dwarf.AttrExternal) && call.flag(dwarf.AttrExternal)
		if sameName && call.goesBy(key) || own != nil && call.origin().Ref == own.origin().Ref {
			copies = append(copies, call)
		}
	}
	return copies
}

// isSplitPart reports whether this is the second half of a function that gcc divided and then
// inlined again. No statement calls it, so its call has the position of the function itself.
func (e *entry) isSplitPart() bool {
	line, column := e.number(dwarf.AttrCallLine), e.number(dwarf.AttrCallColumn)
	declared := e.declaredAt()
	return column != 0 && int(line) == declared.Line && int(column) == declared.Column && e.fileOf(dwarf.AttrCallFile) == declared.File
}

func (e *entry) declaredAt() srcmap.Position {
	return srcmap.Position{File: e.fileOf(dwarf.AttrDeclFile), Line: int(e.number(dwarf.AttrDeclLine)), Column: int(e.number(dwarf.AttrDeclColumn))}
}

func (e *entry) fileOf(attr dwarf.Attr) string {
	if holder := e.holderOf(attr); holder != nil {
		files := e.file.source.Files(holder.Unit)
		if i, _ := holder.Val(attr).(int64); i >= 0 && i < int64(len(files)) {
			return files[i]
		}
	}
	return ""
}

// mark returns the address and the view at which gcc says that an inlined call begins.
func mark(call *srcmap.Scope) (address uint64, view int, ok bool) {
	const attrGNUEntryView dwarf.Attr = 0x2138
	address, ok = call.Val(dwarf.AttrEntrypc).(uint64)
	number, _ := call.Val(attrGNUEntryView).(int64)
	return address, int(number), ok
}

func (h *host) addCalls(wanted map[objfile.Ref]bool) {
	searched := map[srcmap.Position]bool{}
	for _, call := range h.Inlined {
		if !wanted[call.Ref] {
			continue
		}
		own := stretch{h, call.Holds, true}
		address, view, marked := mark(call)
		if !marked && h.marked {
			own.addWithLostMark(Site{call: call, Rank: call.Depth, view: afterAllViews})
			continue
		} else if !marked || !h.definition.unit.byGCC() {
			own.addUnmarked(Site{call: call, Rank: call.Depth, view: afterAllViews})
			continue
		}
		own.addMarked(Site{call: call, Rank: view, view: view}, address)
		declared := h.entryOf(call).declaredAt()
		if !h.marked || !h.marksOnlyEntries(declared, address, view) {
			if own.seemsRepeated(own.nodes()) {
				h.doubt()
			}
		} else if !searched[declared] {
			searched[declared] = true
			h.addRepeats(declared, wanted)
		}
	}
}

// marksOnlyEntries reports whether the line table has a function's own position at the beginning of a call,
// and not for the statement after that, as it has if a macro defines the function.
func (h *host) marksOnlyEntries(declared srcmap.Position, address uint64, view int) bool {
	first := slices.IndexFunc(h.Rows, func(r srcmap.Row) bool { return r.Address == address && r.View == view })
	if first < 0 || h.Rows[first].Position != declared {
		return false
	}
	next := slices.IndexFunc(h.Rows[first+1:], func(r srcmap.Row) bool { return r.Statement })
	return next < 0 || h.Rows[first+1+next].Position != declared
}

// addRepeats adds the other beginnings of calls whose code gcc has duplicated, as by unrolling a loop.
// All the duplicates have one entry, but each has a row with the function's position.
func (h *host) addRepeats(declared srcmap.Position, wanted map[objfile.Ref]bool) {
	calls := h.callsDeclaredAt(declared)
	for _, row := range h.Rows {
		if !row.Statement || row.Position != declared || row.Address == h.Start() && row.View == 0 {
			continue
		}
		if slices.ContainsFunc(calls, func(call *srcmap.Scope) bool {
			address, view, _ := mark(call)
			return address == row.Address && view == row.View
		}) {
			continue
		}
		owners := ownersOf(row, calls)
		site := Site{Rank: row.View, view: row.View}
		if len(owners) == 1 {
			site.call = owners[0]
		}
		holds := func(address uint64) bool {
			return slices.ContainsFunc(owners, func(call *srcmap.Scope) bool { return call.Holds(address) })
		}
		if !slices.ContainsFunc(owners, func(call *srcmap.Scope) bool { return !wanted[call.Ref] }) {
			stretch{h, holds, true}.addMarked(site, row.Address)
		} else if slices.ContainsFunc(owners, func(call *srcmap.Scope) bool { return wanted[call.Ref] }) {
			h.doubt()
		}
	}
}

// callsDeclaredAt includes the calls of every instance of a template.
func (h *host) callsDeclaredAt(declared srcmap.Position) (calls []*srcmap.Scope) {
	for _, call := range h.Inlined {
		if e := h.entryOf(call); int(e.number(dwarf.AttrDeclLine)) == declared.Line && e.declaredAt() == declared {
			calls = append(calls, call)
		}
	}
	return calls
}

// ownersOf returns those of some calls that a row may belong to. A mark takes
// no code, so the instruction at its address may well be another call's.
func ownersOf(row srcmap.Row, calls []*srcmap.Scope) []*srcmap.Scope {
	touching := slices.DeleteFunc(slices.Clone(calls), func(call *srcmap.Scope) bool { return !call.Touches(row.Address) })
	if len(touching) == 0 {
		return calls
	}
	return touching
}
