package attach

import (
	"errors"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// The kernel skips the programs of tracepoints and perf events while its per-CPU
// bpf_prog_active says that another is running. It never counts that for perf
// events, and Linux 6.1 does not for tracepoints. A raw tracepoint's program
// is not skipped, so one that fires at the same moment can.

// countNestedEvents adds the skipped events of a tracepoint to the link's Missed.
func (l *Link) countNestedEvents(h hook.Hook) (err error) {
	if l.nestedCounter == nil {
		if l.nestedCounter, err = l.loadNestedCounter(nil); err != nil {
			return err
		}
	}
	return l.attachCompanion(h.Name, l.nestedCounter)
}

// countNestedSamples adds the skipped samples of all the clocks that run a program.
func (l *Link) countNestedSamples(program *ebpf.Program) error {
	if l.nestedSamplesOf == program {
		return nil
	}
	known, err := l.attacher.internals()
	if err != nil || known.timerToProgram == nil {
		return errors.Join(err, errNotCounted)
	}
	info, err := program.Info()
	if err != nil {
		return err
	}
	id, _ := info.ID()
	const readTimer = "read the timer"
	test, err := l.passOverSelf(readTimer)
	if err != nil {
		return err
	}
	// For any other timer, the reads fail or find something else.
	test = append(test, asm.LoadMem(asm.R3, asm.R6, 0, asm.DWord).WithSymbol(readTimer))
	for _, offset := range known.timerToProgram {
		test = append(test, readKernel(asm.R3, asm.R3, offset)...)
	}
	counter, err := l.loadNestedCounter(append(test, asm.JNE.Imm32(asm.R3, int32(id), notNested)))
	if err == nil {
		err = l.attachCompanion("hrtimer_expire_entry", counter)
	}
	if err == nil {
		l.nestedSamplesOf = program
	}
	return err
}

// passOverSelf jumps to notNested in bpfsh's own process, unless the link is for
// one process. Reading a map keeps programs out too, and that is no loss to a profile.
func (l *Link) passOverSelf(other string) (asm.Instructions, error) {
	if l.process != nil {
		return nil, nil
	}
	self, err := pidns.Find(os.Getpid())
	if err != nil {
		return nil, err
	}
	return append((&Filter{process: self}).processTests(other), asm.Ja.Label(notNested)), nil
}

const notNested = "not nested"

// loadNestedCounter counts the events that come inside another program, unless
// test, which has their arguments in R6, jumps to notNested.
func (l *Link) loadNestedCounter(test asm.Instructions) (*ebpf.Program, error) {
	known, err := l.attacher.internals()
	if err != nil || known.programActive == 0 {
		return nil, errors.Join(err, errNotCounted)
	}
	count, err := l.countMiss()
	if err != nil {
		return nil, err
	}
	const pseudoBTFID = 3 // the address of the kernel's variable with this type ID
	return l.loadCompanion("bpfsh_nested", hook.RawTracepoint, ebpf.AttachNone, slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(asm.R6, asm.R1),
			{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R1, Src: pseudoBTFID, Constant: int64(known.programActive)},
			asm.FnThisCpuPtr.Call(),
			asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
			asm.JEq.Imm(asm.R0, 0, notNested),
		},
		test, count,
		asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol(notNested), asm.Return()},
	))
}

func (l *Link) attachCompanion(event string, program *ebpf.Program) error {
	made, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: event, Program: program})
	if err == nil {
		l.hold(made)
	}
	return err
}
