package cfi

import (
	"bytes"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// The layout of Go's function table since Go 1.18, from the runtime's pcHeader and _func.
const (
	go118Magic, go120Magic = 0xfffffff0, 0xfffffff1

	goUnitAt, goCountAt, goNamesAt, goValuesAt, goFunctionsAt = 6, 8, 32, 56, 64
	goNameAt, goFrameSizesAt, go118FlagsAt, go120FlagsAt      = 4, 16, 37, 41

	goTopFrame, goWritesSP = 1, 2
)

type goFunction struct {
	name       []byte
	start, end uint64
	flags      uint64
}

// addGo reads the size of each function's frame at each instruction. Frame pointers
// would miss the caller of a function that has no frame, or has not yet made it.
func (b *builder) addGo() {
	data, text, ok := elfsym.GoTable(b.file)
	if !ok {
		return
	}
	c := objfile.Cursor{Data: data, Section: ".gopclntab"}
	read := func(offset uint64, size uint8) uint64 {
		c.Seek(offset)
		return c.Fixed(size)
	}
	flagsAt, known := map[uint64]uint64{go118Magic: go118FlagsAt, go120Magic: go120FlagsAt}[read(0, 4)]
	if b.hasGo = known; !known {
		return
	}
	unit, names, values, functions := read(goUnitAt, 1), read(goNamesAt, 8), read(goValuesAt, 8), read(goFunctionsAt, 8)
	for i := range read(goCountAt, 8) {
		pair := functions + 8*i
		record := functions + read(pair+4, 4)
		f := goFunction{start: text + read(pair, 4), end: text + read(pair+8, 4), flags: read(record+flagsAt, 1)}
		c.Seek(names + read(record+goNameAt, 4))
		f.name, _, _ = bytes.Cut(data[c.Pos:], []byte{0})
		if sizes := read(record+goFrameSizesAt, 4); sizes != 0 { // C has none
			c.Seek(values + sizes)
			b.addGoFunction(f, &c, unit)
		}
	}
}

// addGoFunction reads pairs of a change in the frame's size and a length of code.
func (b *builder) addGoFunction(f goFunction, c *objfile.Cursor, unit uint64) {
	if name := string(f.name); name == "runtime.sigreturn__sigaction" || name == "runtime.sigreturn" {
		// A return address is looked up in the byte before, which is padding of the last function.
		if last := len(b.functions) - 1; last >= 0 && b.functions[last].end == f.start {
			b.functions[last].end--
		}
		b.begin(f.start-1, f.end)
		b.add(f.start-1, Rule{Kind: Signal})
		return
	}
	b.begin(f.start, f.end)
	if string(f.name) == "runtime.clone" && b.addGoClone(f) {
		return
	}
	size, framed := int32(-1), false
	for address := f.start; address < f.end; {
		change := c.ULEB()
		if change == 0 && address != f.start {
			break
		}
		size += int32(change>>1) ^ -int32(change&1)
		next := address + unit*c.ULEB()
		b.add(address, b.goRule(f, size))
		if f.flags&(goWritesSP|goTopFrame) == goWritesSP && size > 0 && !f.leavesGoroutine() {
			// Such a function moves to another stack, where only its frame pointer leads back.
			if !framed {
				address = min(address+b.framePointerSetup(), next)
			}
			b.add(address, b.goSwitchRule(f, size))
			framed = true
		}
		address = next
	}
}

// addGoClone describes the function in which a thread begins. It has no frame, and what
// follows the parent's return is the new thread's.
func (b *builder) addGoClone(f goFunction) bool {
	call, ret := "\x0f\x05", "\xc3"
	if b.Machine == ARM64 {
		call, ret = "\x01\x00\x00\xd4", "\xc0\x03\x5f\xd6"
	}
	const longest = 512
	after := func(from uint64, code string) uint64 {
		for from < min(f.end, f.start+longest) && !b.codeIs(from, code) {
			from++
		}
		return from + uint64(len(code))
	}
	both := after(f.start, call)
	child := after(both, ret)
	if child >= min(f.end, f.start+longest) {
		return false
	}
	b.add(f.start, b.AtEntry(Call, 0))
	b.add(both, b.AtEntry(Clone, 0))
	b.add(child, Rule{Kind: Outermost})
	return true
}

func (f goFunction) leavesGoroutine() bool {
	return string(f.name) == "runtime.morestack" || string(f.name) == "runtime.mcall"
}

func (b *builder) goSwitchRule(f goFunction, size int32) Rule {
	rule := b.ByFramePointer(Call, 8)
	if b.Machine == ARM64 { // whose frame record lies just below the frame
		rule.Offset, rule.PC, rule.FP = size+8, Place{AtCFA, -size}, Place{AtCFA, -size - 8}
		if string(f.name) == "runtime.asmcgocall" {
			rule.Kind = CgoCall
		}
	}
	return rule
}

// framePointerSetup is the size of the code between making a frame and pointing at it.
func (b *builder) framePointerSetup() uint64 {
	if b.Machine == ARM64 {
		return 8
	}
	return 3
}

func (b *builder) goRule(f goFunction, size int32) Rule {
	rule := b.AtEntry(Call, size)
	switch {
	case size <= 0:
	case b.Machine == ARM64:
		rule.PC, rule.FP = Place{AtCFA, -size}, Place{AtCFA, -size - 8}
	default:
		rule.FP = Place{AtCFA, -16}
	}
	rule.Spare.Where = Lost
	switch name := string(f.name); {
	case name == "runtime.sigtramp": // the top for Go, but the interrupted code lies beyond
	case name == "runtime.asyncPreempt", name == "runtime.sigpanic", name == "runtime.sigpanic0":
		rule.Kind = Injected
	case name == "crosscall2" && b.Machine == ARM64 && size > 0: // it has a frame as C's are
		rule.Kind, rule.PC, rule.FP = Guess, Place{AtCFA, -8}, Place{AtCFA, -16}
	case f.leavesGoroutine():
		return b.ByFramePointer(Scheduler, 8)
	case f.flags&goTopFrame != 0:
		return Rule{Kind: Outermost}
	case f.flags&goWritesSP != 0:
		rule.Kind = Guess
	}
	return rule
}
