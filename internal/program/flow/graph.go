package flow

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Graph is the instructions of a function and its cold part, and the ways from one to another.
type Graph struct {
	// Nodes are in order of address.
	Nodes []*Node
	Entry *Node
}

// Node is one instruction.
type Node struct {
	Address uint64
	// Operation is equal for instructions that differ only in their operands.
	Operation uint32
	// Changes are the registers that it may write.
	Changes assemble.Words
	// Next of a computed jump is all the code that nothing else leads to.
	Next, Previous []*Node
	// Before is the instruction that runs on into this one without a jump, if one does.
	Before *Node
	// Pads marks a no-op, Branches a conditional jump and Switches a computed one.
	Pads, Calls, Branches, Switches bool
	Probeable                       bool
}

// GraphOf reads the function that starts at an address.
func (f *File) GraphOf(address uint64) (*Graph, error) {
	if known := f.graphs[address]; known != nil {
		return known, nil
	}
	parts, err := f.routineAt(address)
	if err != nil {
		return nil, err
	}
	g, decoded := &Graph{}, map[uint64]instruction{}
	for _, b := range parts {
		d, err := b.decode()
		if err != nil {
			return nil, err
		}
		for at, i := range d.found {
			decoded[at] = i
			g.Nodes = append(g.Nodes, &Node{
				Address: at, Operation: f.machine.operation(d.code[at-b.Start:]), Probeable: !i.unprobeable && !i.exclusive,
				Changes: f.machine.effect(d.code[at-b.Start:], at).changes,
				Pads:    i.kind == pads, Calls: i.kind == calls, Branches: i.kind == jumps && i.condition != always,
				Switches: i.kind == jumpsByTable || i.kind == jumpsComputed && i.slot == 0,
			})
		}
	}
	slices.SortFunc(g.Nodes, func(a, b *Node) int { return cmp.Compare(a.Address, b.Address) })
	if g.Entry = g.At(address); g.Entry == nil {
		return nil, fmt.Errorf("no instruction starts at %#x", address)
	}
	g.connect(decoded)
	f.graphs[address] = g
	return g, nil
}

func (g *Graph) connect(decoded map[uint64]instruction) {
	join := func(from, to *Node) { from.Next, to.Previous = append(from.Next, to), append(to.Previous, from) }
	for _, s := range g.Nodes {
		if i := decoded[s.Address]; i.kind == jumps && g.At(i.target) != nil {
			join(s, g.At(i.target))
		}
	}
	var orphans []*Node
	for _, s := range g.Nodes {
		if len(s.Previous) == 0 && s != g.Entry {
			if s.Pads { // which never runs
				continue
			}
			orphans = append(orphans, s)
		}
		if i := decoded[s.Address]; i.fallsThrough() {
			if next := g.At(i.next()); next != nil {
				next.Before = s
				join(s, next)
			}
		}
	}
	for _, s := range g.Nodes {
		if s.Switches {
			for _, orphan := range orphans {
				join(s, orphan)
			}
		}
	}
}

// At returns the instruction that starts at an address, or nil.
func (g *Graph) At(address uint64) *Node {
	i, found := slices.BinarySearchFunc(g.Nodes, address, func(s *Node, address uint64) int { return cmp.Compare(s.Address, address) })
	if !found {
		return nil
	}
	return g.Nodes[i]
}

// Follower returns the instruction that runs exactly as often as s, and right after it, or nil.
func (s *Node) Follower() *Node {
	if len(s.Next) == 1 && !s.Branches && !s.Switches && len(s.Next[0].Previous) == 1 {
		return s.Next[0]
	}
	return nil
}

// Walk visits once each instruction that can be reached from some, and goes past those for which visit returns true.
func Walk(from []*Node, visit func(*Node) bool) {
	seen := map[*Node]bool{}
	for pending := slices.Clone(from); len(pending) > 0; {
		s := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[s] {
			continue
		}
		if seen[s] = true; visit(s) {
			pending = append(pending, s.Next...)
		}
	}
}

// FrameAt gives the canonical frame address at an instruction, as a register's DWARF number and an offset.
func (f *File) FrameAt(address uint64) (register uint64, offset int64, ok bool) {
	defer func() { _ = recover() }() // a damaged entry says nothing
	entry, err := f.frames.FDEForPC(address)
	if err != nil {
		if f.debugFrames == nil {
			f.debugFrames = f.readDebugFrames()
		}
		if entry, err = f.debugFrames.FDEForPC(address); err != nil {
			return 0, 0, false
		}
	}
	row, err := entry.EstablishFrame(address)
	if err != nil {
		return 0, 0, false
	}
	return row.CFA.Reg, row.CFA.Offset, row.CFA.Rule == frame.RuleCFA
}

// readDebugFrames reads the unwind table that Go writes in place of .eh_frame.
func (f *File) readDebugFrames() frame.FrameDescriptionEntries {
	none := frame.FrameDescriptionEntries{}
	file, err := objfile.Open(f.Path)
	if err != nil {
		return none
	}
	defer file.Close()
	section := file.Section(".debug_frame")
	if section == nil {
		return none
	}
	data, err := section.Data()
	if err != nil {
		return none
	}
	frames, _ := frame.Parse(data, binary.LittleEndian, 0, int(f.Arch().WordSize()), 0)
	return none.Append(frames)
}
