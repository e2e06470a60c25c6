package signature

import (
	"cmp"
	"debug/dwarf"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bpfsh/bpfsh/internal/program/flow"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// Line finds where a line of source begins, in each copy of its code. The file is given by the end of its path.
func (f *File) Line(file string, line int, code Code) (found Sites, err error) {
	defer f.debug.Guard(&err)
	at, functions, err := f.findLine(path.Clean(file), line)
	if err != nil {
		return Sites{}, err
	}
	for _, function := range functions {
		h, err := f.hostOf(function, code, &found)
		if err != nil {
			return Sites{}, err
		} else if h != nil {
			h.addLine(at)
		}
	}
	return found, nil
}

// findLine returns the whole name of the file, and the functions that have code of the line.
func (f *File) findLine(file string, line int) (at srcmap.Position, functions []*srcmap.Function, err error) {
	matches := func(name string) bool { return name == file || strings.HasSuffix(name, "/"+file) }
	files, known, next := map[string]bool{}, false, 0
	for _, u := range f.debug.Units() {
		if !slices.ContainsFunc(f.source.Files(u), matches) {
			continue
		}
		known = true
		note := func(name string, address uint64) {
			for _, function := range f.source.FunctionsIn(u.Full(), address) {
				if files[name] = true; !slices.Contains(functions, function) {
					functions = append(functions, function)
				}
			}
		}
		for _, row := range f.source.Rows(u) {
			switch {
			case row.Line < line || !row.Statement || !matches(row.File):
			case row.Line > line:
				next = min(cmp.Or(next, row.Line), row.Line)
			default:
				note(row.File, row.Address)
			}
		}
		// All that is left of a line may be a call that was inlined.
		for e := range u.Full().Entries() {
			if e.Tag == dwarf.TagInlinedSubroutine && e.Val(dwarf.AttrCallLine) == int64(line) {
				if name, ranges := (&entry{e, f}).fileOf(dwarf.AttrCallFile), e.Ranges(); matches(name) && len(ranges) > 0 {
					note(name, ranges[0][0])
				}
			}
		}
	}
	names := slices.Sorted(maps.Keys(files))
	switch {
	case len(names) == 1:
		return srcmap.Position{File: names[0], Line: line}, functions, nil
	case len(names) > 1:
		return at, nil, fmt.Errorf("%s may be %s; give more of its path", file, strings.Join(names, " or "))
	case !known:
		return at, nil, fmt.Errorf("its DWARF names no source file whose path ends in %s", file)
	case next == 0:
		return at, nil, fmt.Errorf("%s has no code at or after line %d", file, line)
	}
	return at, nil, fmt.Errorf("line %d of %s has no code; the next that has is %d", line, file, next)
}

func onLine(p, line srcmap.Position) bool { return p.Line == line.Line && p.File == line.File }

func (h *host) addLine(line srcmap.Position) {
	var rows []srcmap.Row
	isEntry := false
	for _, row := range h.Rows {
		switch {
		case !row.Statement || !onLine(row.Position, line):
		case row.Address < h.bodyStart() && row.Address >= h.Start() && (row.View == 0 || !h.marked):
			isEntry = true
		default:
			rows = append(rows, row)
		}
	}
	switch {
	// The line of a function's head may also have code that ends it, or that grows Go's stack.
	case isEntry && !h.marked && !h.bodyStartsOn(line), isEntry && len(rows) == 0:
		h.found.List = append(h.found.List, Site{Address: h.Start(), IsEntry: true})
	case h.marked && len(rows) > 0:
		h.addMarkedLine(line, rows)
	default:
		h.addUnmarkedLine(line, rows)
	}
}

// bodyStart is the address after the prologue, as far as the line table tells.
func (h *host) bodyStart() uint64 {
	for _, row := range h.Rows {
		if row.Address >= h.Start() && row.PrologueEnd {
			return row.Address
		}
	}
	if !h.definition.unit.optimised() {
		for _, row := range h.Rows {
			if row.Address > h.Start() {
				return row.Address
			}
		}
	}
	return h.Start() + 1
}

// bodyStartsOn is false in Go, whose prologue is said to end before the frame is made.
func (h *host) bodyStartsOn(line srcmap.Position) bool {
	return onLine(h.PositionOf(h.bodyStart()), line) && !h.definition.unit.byGo()
}

func (h *host) addUnmarkedLine(line srcmap.Position, rows []srcmap.Row) {
	var calls []*srcmap.Scope
	made := map[*srcmap.Scope][]*srcmap.Scope{} // the inlined calls that the line makes, by their caller
	for _, row := range rows {
		if call := h.CallAt(row.Address); !slices.Contains(calls, call) {
			calls = append(calls, call)
		}
	}
	for _, inner := range h.Inlined {
		if inner.Val(dwarf.AttrCallLine) == int64(line.Line) && h.entryOf(inner).fileOf(dwarf.AttrCallFile) == line.File {
			call := inner.Caller()
			if made[call] = append(made[call], inner); !slices.Contains(calls, call) {
				calls = append(calls, call)
			}
		}
	}
	body := h.bodyStart()
	for _, call := range calls {
		if slices.Contains(made[call.Caller()], call) { // a lambda on the line, which is part of it
			continue
		}
		holds := func(address uint64) bool {
			inPrologue := h.Start() <= address && address < body
			inCall := slices.ContainsFunc(made[call], func(inner *srcmap.Scope) bool { return inner.Holds(address) })
			return !inPrologue && (inCall || onLine(h.PositionOf(address), line) && h.CallAt(address) == call)
		}
		stretch{h, holds, false}.addUnmarked(Site{call: call, Rank: call.Depth, view: afterAllViews, line: line.Line})
	}
}

// addMarkedLine adds a site wherever gcc marks the line's first statement.
func (h *host) addMarkedLine(line srcmap.Position, rows []srcmap.Row) {
	calls := h.callsAround(line, rows)
	declared := h.entryOf(calls[0]).declaredAt()
	// The beginning of an inlined call has the function's position, which comes before any statement.
	if statements := slices.DeleteFunc(slices.Clone(rows), func(r srcmap.Row) bool { return r.Position == declared }); len(statements) > 0 {
		rows = statements
	}
	column := slices.MinFunc(rows, func(a, b srcmap.Row) int { return a.Column - b.Column }).Column
	rows = slices.DeleteFunc(rows, func(r srcmap.Row) bool { return r.Column != column })
	own := stretch{h, func(address uint64) bool { return onLine(h.PositionOf(address), line) }, false}
	for _, row := range h.withoutSequels(rows, declared) {
		site := Site{Rank: row.View, view: row.View, line: line.Line}
		if owners := ownersOf(row, calls); len(owners) == 1 {
			site.call = owners[0]
		} else {
			site.call = lastBegun(row, owners)
		}
		own.addMarked(site, row.Address)
	}
}

// callsAround returns the inlined calls of the function that a line is in, or the host if it is that function.
// It is the last one that is declared before the line, but for a lambda, which may have ended.
func (h *host) callsAround(line srcmap.Position, rows []srcmap.Row) []*srcmap.Scope {
	calls, latest := []*srcmap.Scope{h.Scope}, 0
	for _, call := range slices.Concat([]*srcmap.Scope{h.Scope}, h.Inlined) {
		e := h.entryOf(call)
		declared := int(e.number(dwarf.AttrDeclLine))
		if declared > line.Line || declared < latest || e.fileOf(dwarf.AttrDeclFile) != line.File {
			continue
		}
		if e.name() == "operator()" && !slices.ContainsFunc(rows, func(r srcmap.Row) bool { return call.Holds(r.Address) }) {
			continue
		}
		if declared > latest {
			calls, latest = nil, declared
		}
		calls = append(calls, call)
	}
	return calls
}

// lastBegun returns the one of some calls that began last at a row's own address, or nil.
func lastBegun(row srcmap.Row, calls []*srcmap.Scope) (last *srcmap.Scope) {
	latest := -1
	for _, call := range calls {
		if address, view, _ := mark(call); address == row.Address && latest < view && view <= row.View {
			last, latest = call, view
		}
	}
	return last
}

// withoutSequels drops the marks that follow another with no other line of the function between.
// All the statements of a macro have one position.
func (h *host) withoutSequels(marks []srcmap.Row, declared srcmap.Position) []srcmap.Row {
	sequels := map[srcmap.Row]bool{}
	for _, first := range marks {
		staysOnLine := func(rows []srcmap.Row) bool {
			for _, row := range rows {
				if row.Statement && row.File == first.File && (row.Line >= declared.Line && row.Line != first.Line || row.Position == declared) {
					return false
				}
				if row.Statement && row.Position == first.Position && (row.Address > first.Address || row.Address == first.Address && row.View > first.View) {
					sequels[row] = true
				}
			}
			return true
		}
		here := h.RowsAt(first.Address)
		if at := h.graph.At(first.Address); at != nil && staysOnLine(here[slices.Index(here, first)+1:]) {
			flow.Walk(at.Next, func(node *flow.Node) bool { return staysOnLine(h.RowsAt(node.Address)) })
		}
	}
	return slices.DeleteFunc(marks, func(row srcmap.Row) bool { return sequels[row] })
}
