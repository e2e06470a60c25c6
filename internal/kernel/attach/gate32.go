package attach

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// gates run code on 32-bit system calls. Links share them, so that a 64-bit
// call pays for one short test however many links there are.
type gates struct {
	mutex sync.Mutex // links are closed concurrently
	open  []*gate
}

// A gate is a program on a raw tracepoint that ends at once for a 64-bit call,
// and otherwise starts a chain of tail calls through its members.
type gate struct {
	event   string
	members *ebpf.Map
	link    link.Link
	taken   [mostMembers]bool
}

// mostMembers is within the kernel's limit on tail calls in a row.
const mostMembers = 32

// add runs code for each 32-bit call at event, until the result is closed. The
// code finds the event's arguments in R6, keeps them there, and ends by running
// past its last instruction or by a jump to the label end.
func (gs *gates) add(event string, task *taskLayout, end string, code asm.Instructions) (io.Closer, error) {
	gs.mutex.Lock()
	defer gs.mutex.Unlock()
	g, err := gs.withRoom(event, task)
	if err != nil {
		return nil, errno.Explain(err, "count 32-bit system calls")
	}
	place := &gatePlace{gs, g, uint32(slices.Index(g.taken[:], false))}
	member, err := loadRaw("bpfsh_calls32", slices.Concat(code, g.passOn(end, place.index+1)))
	if err == nil {
		defer member.Close()
		err = g.members.Put(place.index, member)
	}
	if err != nil {
		return nil, errors.Join(errno.Explain(err, "count 32-bit system calls"), gs.closeIfEmpty(g))
	}
	g.taken[place.index] = true
	return place, nil
}

func (gs *gates) withRoom(event string, task *taskLayout) (*gate, error) {
	for _, g := range gs.open {
		if g.event == event && slices.Contains(g.taken[:], false) {
			return g, nil
		}
	}
	members, err := ebpf.NewMap(&ebpf.MapSpec{Name: "bpfsh_gate32", Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: mostMembers})
	if err != nil {
		return nil, err
	}
	g := &gate{event: event, members: members}
	program, err := loadRaw("bpfsh_gate32", slices.Concat(asm.Instructions{
		asm.FnGetCurrentTaskBtf.Call(),
		asm.LoadMem(asm.R0, asm.R0, task.mode, asm.Word),
		asm.And.Imm(asm.R0, task.bit32),
		asm.JNE.Imm(asm.R0, 0, "32-bit"),
		asm.Return(),
	}, g.passOn("32-bit", 0)))
	if err == nil {
		defer program.Close()
		g.link, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: event, Program: program})
	}
	if err != nil {
		members.Close()
		return nil, err
	}
	gs.open = append(gs.open, g)
	return g, nil
}

// passOn goes to the first member at or after an index. A tail call to an empty place returns.
func (g *gate) passOn(label string, index uint32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Imm(asm.R7, int32(index)).WithSymbol(label),
		asm.Mov.Reg(asm.R1, asm.R6).WithSymbol("next member"),
		asm.LoadMapPtr(asm.R2, g.members.FD()),
		asm.Mov.Reg(asm.R3, asm.R7),
		asm.FnTailCall.Call(),
		asm.Add.Imm(asm.R7, 1),
		asm.JLT.Imm(asm.R7, mostMembers, "next member"),
		asm.Mov.Imm(asm.R0, 0),
		asm.Return(),
	}
}

// loadRaw loads code that finds a raw tracepoint's arguments in R6.
func loadRaw(name string, code asm.Instructions) (*ebpf.Program, error) {
	return ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: name, Type: ebpf.RawTracepoint, License: "GPL",
		Instructions: slices.Concat(asm.Instructions{asm.Mov.Reg(asm.R6, asm.R1)}, code),
	})
}

func (gs *gates) closeIfEmpty(g *gate) error {
	if slices.Contains(g.taken[:], true) {
		return nil
	}
	gs.open = slices.DeleteFunc(gs.open, func(other *gate) bool { return other == g })
	return errors.Join(g.link.Close(), g.members.Close())
}

type gatePlace struct {
	gates *gates
	gate  *gate
	index uint32
}

func (p *gatePlace) Close() error {
	p.gates.mutex.Lock()
	defer p.gates.mutex.Unlock()
	p.gate.taken[p.index] = false
	return errors.Join(p.gate.members.Delete(p.index), p.gates.closeIfEmpty(p.gate))
}
