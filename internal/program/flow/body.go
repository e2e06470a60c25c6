package flow

import (
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/bpfsh/bpfsh/internal/assemble"
)

// A machine decodes one architecture's instructions, as far as they bear on where a call goes.
type machine interface {
	// decode reads the instruction that code starts with. It fails on bytes that are more likely data.
	decode(code []byte, address uint64) (instruction, bool)
	// stubSlot returns where the PLT entry that code starts with reads its destination.
	stubSlot(code []byte, address uint64) (uint64, bool)
	isEntryFrame(base frame.DWRule) bool
	// effect describes an instruction that decode has accepted.
	effect(code []byte, address uint64) effect
	// operation is equal for instructions that differ only in their operands.
	operation(code []byte) uint32
	// result is the register in which a function returns an address.
	result() assemble.Words
}

func machineOf(machine elf.Machine) machine {
	switch machine {
	case elf.EM_AARCH64:
		return arm64{}
	case elf.EM_386:
		return amd64{bits: 32}
	}
	return amd64{bits: 64}
}

type kind int

const (
	goesOn kind = iota
	pads
	calls
	stops // as a trap does
	returns
	jumps
	jumpsComputed
	// jumpsByTable is known from its form to be a switch.
	jumpsByTable
	// setsReturnAddress is how a retpoline jumps.
	setsReturnAddress
)

type instruction struct {
	address, size uint64
	kind          kind
	condition     Condition
	// target is a jump's destination. slot is where a computed jump reads it, if that is fixed.
	target, slot uint64
	computed     Computed
	// reads is an address that it loads from, and names one that it only computes.
	reads, names uint64
	// locked marks a prefix that a jump may skip.
	locked bool
	// unprobeable says that the kernel may refuse a breakpoint there.
	unprobeable bool
	// exclusive marks a part of an atomic sequence, which a breakpoint inside it would keep from ever ending.
	exclusive bool
}

func (i instruction) next() uint64 { return i.address + i.size }

func (i instruction) fallsThrough() bool {
	return i.kind < stops || i.kind == setsReturnAddress || i.kind == jumps && i.condition != always
}

// A body is one stretch of a function's code.
type body struct {
	Span
	file *File
	// exits are its returns, and the jumps that are or may be tail calls.
	exits []instruction
	// parts are the addresses in other bodies where the same call goes on.
	parts []uint64
	// targets are the destinations of all its direct jumps.
	targets []uint64
	// skips maps each instruction that cannot take a breakpoint to the one after it.
	skips map[uint64]uint64
	// hidesEpilogues says that the unwind table shows a frame even after it is gone.
	hidesEpilogues bool
	// hasHiddenJumps says that targets may be incomplete.
	hasHiddenJumps bool
	err            error
}

// A routine is a body, and then all those that its calls run on in.
type routine []*body

func (f *File) routineAt(address uint64) (routine, error) {
	var r routine
	for queue := []uint64{address}; len(queue) > 0; queue = queue[1:] {
		span, ok := f.spanAt(queue[0])
		if !ok {
			span, ok = f.unsizedAt(queue[0])
		}
		if !ok {
			return nil, fmt.Errorf("neither a symbol nor an unwind table says where the code at %#x ends", queue[0])
		}
		b := f.bodyAt(span)
		if b.err != nil {
			return nil, b.err
		}
		if !slices.Contains(r, b) {
			r, queue = append(r, b), append(queue, b.parts...)
		}
	}
	return r, nil
}

func (f *File) bodyAt(span Span) *body {
	b, ok := f.bodies[span]
	if !ok {
		b = &body{Span: span, file: f, skips: map[uint64]uint64{}}
		b.err = b.read()
		f.bodies[span] = b
	}
	return b
}

// entryOf returns the first instruction from address that runs once for each arrival and takes a breakpoint.
func (f *File) entryOf(b *body, address uint64) uint64 {
	if symbol, ok := f.symbolAt(address); ok && symbol.Address == address {
		if offset, err := f.Entry(symbol); err == nil {
			address += offset - symbol.Offset
		}
	}
	for b.skips[address] != 0 {
		address = b.skips[address]
	}
	return address
}

func (b *body) loopsTo(entry uint64) bool {
	symbol, _ := b.file.symbolAt(b.Start)
	grows := symbol.Go && entry != b.Start // it goes back to its stack check only before the entry
	return slices.ContainsFunc(b.targets, func(target uint64) bool { return b.Start <= target && target <= entry && !grows })
}

func (b *body) computed(jump instruction) *Computed {
	c := jump.computed
	cold, _ := b.file.coldPartOf(b.Span)
	c.Within = [2]Span{{b.Start - jump.address, b.Size}, {cold.Start - jump.address, cold.Size}}
	return &c
}

// isShared reports whether other functions' calls can run r's code. Only assembly is written
// so, and such functions lie next to each other.
func (f *File) isShared(r routine) bool {
	if slices.ContainsFunc(r[1:], func(b *body) bool { return !f.isCold(b.Start) }) {
		return true
	}
	own := r[0]
	return slices.ContainsFunc(f.neighbours(own), func(neighbour *body) bool {
		jumpsIn := slices.ContainsFunc(neighbour.targets, func(target uint64) bool { return own.holds(target) && target != own.Start })
		return jumpsIn && !slices.Contains(r, neighbour)
	})
}

// neighbours returns the code around a body that could jump into the middle of it.
func (f *File) neighbours(own *body) (all []*body) {
	const reach, step = 4096, 16
	if symbol, _ := f.symbolAt(own.Start); symbol.OnGoroutine() {
		return nil
	}
	for address := own.Start - min(own.Start, reach); address < own.end()+reach; {
		span, ok := f.spanAt(address)
		if !ok {
			address += step
			continue
		}
		all, address = append(all, f.bodyAt(span)), span.end()
	}
	return all
}

func (b *body) decode() (*decoder, error) {
	code, err := b.file.CodeAt(b.Start, b.Size)
	if err != nil {
		return nil, err
	}
	d := &decoder{body: b, code: code, found: map[uint64]instruction{}, covered: make([]bool, len(code))}
	return d, d.decodeAll()
}

func (b *body) read() error {
	d, err := b.decode()
	if err != nil {
		return err
	}
	b.hidesEpilogues, b.hasHiddenJumps = d.hidesEpilogues(), d.hidden
	var before, last instruction
	for _, address := range slices.Sorted(maps.Keys(d.found)) {
		i := d.found[address]
		if i.kind == returns && before.kind == setsReturnAddress {
			return errors.New("it jumps by changing its return address, as a retpoline does")
		}
		b.note(i)
		if before = i; i.kind != pads {
			last = i
		}
	}
	if cold, ok := b.file.coldPartOf(b.Span); ok {
		b.parts = append(b.parts, cold.Start)
	}
	if last.size != 0 && last.kind != calls && last.fallsThrough() {
		b.runOn()
	}
	return nil
}

// runOn notes the function that assembly falls into.
func (b *body) runOn() {
	const widestAlignment = 64
	code, _ := b.file.CodeAt(b.end(), widestAlignment)
	for at := uint64(0); at < uint64(len(code)); {
		if _, ok := b.file.spanAt(b.end() + at); ok {
			b.parts = append(b.parts, b.end()+at)
			return
		}
		i, ok := b.file.machine.decode(code[at:], b.end()+at)
		if !ok || i.kind != pads {
			return
		}
		at += i.size
	}
}

func (b *body) note(i instruction) {
	f := b.file
	switch i.kind {
	case goesOn:
		if i.unprobeable && !i.exclusive {
			b.skips[i.address] = i.next()
		}
	case returns:
		b.exits = append(b.exits, i)
	case jumpsComputed:
		symbol, _ := f.symbolAt(b.Start)
		goSwitch := symbol.OnGoroutine() && i.computed.Terms[1].Scale == 8
		if (b.hidesEpilogues || !f.hasFrame(i.address)) && !goSwitch {
			b.exits = append(b.exits, i)
		}
	case jumps:
		b.targets = append(b.targets, i.target)
		switch {
		case b.holds(i.target):
		case f.imports.isStub(i.target):
			b.exits = append(b.exits, i)
		case f.hasFrame(i.address), f.isCold(i.target), f.isCold(b.Start) && !f.startsFunction(i.target):
			b.parts = append(b.parts, i.target)
		default:
			b.exits = append(b.exits, i)
		}
	}
}

func (f *File) startsFunction(address uint64) bool {
	span, ok := f.spanAt(address)
	return ok && span.Start == address
}
