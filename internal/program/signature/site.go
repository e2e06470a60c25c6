package signature

import (
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/program/flow"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// Site is an instruction inside a function, at which an inlined call or a line of source begins.
type Site struct {
	Address uint64
	// Rank tells it from the other sites at the address.
	Rank int
	// Unsure says that it only stands in for a place that was not found. It is good for counting what a probe misses.
	Unsure bool
	// IsEntry marks a line that is only the start of a function, so that the function's parameters are what it has.
	IsEntry bool

	host *host
	// call is the inlined call or the function that it belongs to, or nil if DWARF leaves that open.
	call *srcmap.Scope
	view int
	// line is 0 for the start of an inlined call.
	line int
	// described is the address that DWARF speaks of, and changed the registers that are not the same here.
	// They differ if the probe had to go on an instruction next to that one.
	described uint64
	changed   assemble.Words
}

// InGo reports whether the site is in Go code.
func (s Site) InGo() bool { return s.host.definition.unit.byGo() }

// Sites are the places of a line, or of the inlined copies of a function.
type Sites struct {
	List []Site
	// Doubts name the functions in which the code may also run without passing a site.
	Doubts []string
}

// Code opens a binary's machine code, which is read only if there are sites to check.
type Code func() (*flow.File, error)

// A host is a function that is searched for sites.
type host struct {
	*srcmap.Function
	definition *function
	code       *flow.File
	graph      *flow.Graph
	found      *Sites
	// marked says that the line table has a row for each statement of the source, wherever its code has gone.
	marked bool
}

// hostOf returns nil for a function in which no site can be trusted.
func (f *File) hostOf(source *srcmap.Function, open Code, found *Sites) (*host, error) {
	code, err := open()
	if err != nil {
		return nil, err
	}
	if _, loaded := code.OffsetOf(source.Start()); !loaded {
		return nil, nil
	}
	definition := &function{entry: &entry{source.Entry, f}, unit: f.unitOf(source.Unit), address: source.Start()}
	h := &host{Function: source, definition: definition, code: code, found: found}
	if h.graph, _ = code.GraphOf(source.Start()); h.graph == nil || len(f.foldedWith(code.File, source.Start(), definition.entry)) > 0 {
		h.doubt()
		return nil, nil
	}
	h.marked = definition.unit.byGCC() && definition.unit.optimised() && h.hasMarks()
	return h, nil
}

// hasMarks looks for a statement that takes no code. gcc marks them since version 8, but not in the clones that it makes at link time.
func (h *host) hasMarks() bool {
	for i := 1; i < len(h.Rows); i++ {
		mark, next := h.Rows[i-1], h.Rows[i]
		if mark.Statement && !next.Statement && mark.Address == next.Address && (mark.Address != h.Start() || mark.View > 0) {
			return true
		}
	}
	return false
}

func (h *host) entryOf(scope *srcmap.Scope) *entry { return &entry{scope.Entry, h.definition.file} }

func (h *host) doubt() {
	name := h.definition.name()
	if name == "" {
		name = fmt.Sprintf("%#x", h.Start())
	}
	if !slices.Contains(h.found.Doubts, name) {
		h.found.Doubts = append(h.found.Doubts, name)
	}
}

// add puts a site on an instruction, or else on one that runs as often and takes a probe.
func (h *host) add(site Site, at *flow.Node) {
	site.described = at.Address
	node, changed := at, assemble.Words(0)
	for range h.graph.Nodes {
		if node == nil || node.Probeable {
			break
		}
		node, changed = node.Follower(), changed|node.Changes
	}
	if node != nil && node.Probeable {
		h.put(site, node, changed)
	} else if at.Before != nil && at.Before.Follower() == at {
		h.addBefore(site, at)
	} else {
		h.doubt()
	}
}

// addBefore puts a site on what runs on into an instruction.
func (h *host) addBefore(site Site, at *flow.Node) {
	site.described = at.Address
	var changed assemble.Words
	for node := at.Before; node != nil && !node.Branches; node = node.Before {
		if changed |= node.Changes; node.Probeable {
			h.put(site, node, changed)
			return
		} else if len(node.Previous) > 1 {
			break
		}
	}
	h.doubt()
}

func (h *host) put(site Site, at *flow.Node, changed assemble.Words) {
	site.host, site.Address, site.changed = h, at.Address, changed
	if site.moved() { // so that it differs from the sites that belong there
		const mostViews = 1 << 10
		site.Rank += mostViews * int(1+(site.Address-site.described)%61)
	}
	// Each unit that defines an inline function may describe the one copy that the linker kept.
	if !slices.ContainsFunc(h.found.List, func(s Site) bool { return s.Address == site.Address && s.Rank == site.Rank }) {
		h.found.List = append(h.found.List, site)
	}
}

func (s Site) moved() bool { return s.Address != s.described }

// survivesMove reports whether a value is at the site where DWARF puts it for the instruction that was meant.
func (s Site) survivesMove(where location) bool {
	var read assemble.Words
	for _, part := range where.parts {
		read |= assemble.WordAt(part.Register)
	}
	for _, term := range where.terms {
		read |= assemble.WordAt(term.Register)
	}
	return !s.moved() || where.kind != atSum && read&s.changed == 0
}
