package flow

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// Entries are the instructions that a function starts with, as far as each runs exactly once in a call.
// The first is the function's entry.
type Entries []entry

type entry struct {
	offset uint64
	// changed are the registers that no longer hold what they did at the function's entry.
	changed assemble.Words
	// stored says that memory which the caller can see may have changed.
	stored    bool
	probeable bool
	// cheap says that the kernel emulates it, and that no call can end before it.
	cheap bool
}

// longestRun is the most bytes of a function's start that are searched.
const longestRun = 128

// EntriesOf reads the start of a function. It calls open only if it has to see more than that.
func EntriesOf(symbols *elfsym.File, function elfsym.Function, open func() (*File, error)) (Entries, error) {
	offset, err := symbols.Entry(function)
	if err != nil {
		return nil, err
	}
	start := function.Address + offset - function.Offset
	code, err := symbols.CodeAt(start, longestRun)
	if err != nil {
		return nil, err
	}
	run, last := readRun(machineOf(symbols.Machine), code, start, offset)
	if len(run) == 1 && last.pushes {
		return run, nil // no loop can start with a push
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	own, err := file.routineAt(function.Address)
	if err != nil { // without its jumps, only the first instruction is sure
		return run[:1], nil //nolint:nilerr
	}
	if slices.ContainsFunc(own, func(b *body) bool { return slices.Contains(b.targets, start) }) {
		return nil, fmt.Errorf("its first instruction begins a loop, so a probe there would fire on each iteration; "+
			"to count those, attach to its address, %#x", function.Address)
	}
	if !last.pushes && slices.ContainsFunc(own, func(b *body) bool { return b.hasHiddenJumps }) {
		run[len(run)-1].cheap = false
	}
	if len(run) == 1 {
		return run, nil
	}
	for _, b := range slices.Concat(own, file.neighbours(own[0])) {
		for _, target := range b.targets {
			run = slices.DeleteFunc(run, func(e entry) bool { return start < target && target <= start+e.offset-offset })
		}
	}
	return run, nil
}

// readRun decodes up to the first instruction that is emulated or may not go on to the next, and gives its effect too.
func readRun(m machine, code []byte, address, offset uint64) (run Entries, last effect) {
	now, harmless, reserved := entry{offset: offset}, true, int64(0)
	for at := uint64(0); at < uint64(len(code)); {
		i, ok := m.decode(code[at:], address+at)
		if !ok {
			break
		}
		last = m.effect(code[at:], address+at)
		now.offset, now.probeable = offset+at, !i.unprobeable
		now.cheap = now.probeable && harmless && last.emulated
		run = append(run, now)
		if last.emulated || i.kind > pads || i.exclusive || !last.harmless && now.probeable {
			break
		}
		now.changed |= last.changes
		now.stored = now.stored || last.stores && (!last.onStack || last.top > reserved)
		harmless, reserved, at = harmless && last.harmless, reserved+last.reserves, at+i.size
	}
	if len(run) == 0 { // the kernel's decoder may know it
		run = Entries{{offset: offset, probeable: true}}
	}
	return run, last
}

// Choose returns the place in the file for a probe that reads this much. It is the cheapest
// where the probe sees what it would at the entry.
func (run Entries) Choose(use assemble.ContextUse, arch hook.Arch) (uint64, error) {
	ip := assemble.WordAt(arch.InstructionPointer())
	seesTheSame := func(e entry) bool { return e.changed&use.Words == 0 && (!e.stored || !use.Memory) }
	if last := run[len(run)-1]; last.cheap && seesTheSame(last) && use.Words&ip == 0 {
		return last.offset, nil
	}
	use.Words &^= assemble.WordAt(arch.Flags()) // no call passes them
	first := slices.IndexFunc(run, func(e entry) bool { return e.probeable })
	switch {
	case first < 0:
		return 0, errors.New("the kernel cannot put a probe on its first instruction")
	case !seesTheSame(run[first]):
		return 0, fmt.Errorf("the kernel cannot put a probe on its first instruction, which may change what this probe reads; "+
			"to read the state after it, attach at +%d", run[first].offset-run[0].offset)
	}
	return run[first].offset, nil
}

// IsCheap reports whether the kernel emulates the instruction at one of their places in the file.
func (run Entries) IsCheap(offset uint64) bool {
	last := run[len(run)-1]
	return last.cheap && last.offset == offset
}
