package attach

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"

	"github.com/bpfsh/bpfsh/internal/hook"
)

// The kernel skips a tracepoint's programs while its per-CPU bpf_prog_active
// says that another is running, and older kernels do not count that. A raw
// tracepoint's program is not skipped, so one on the same event can.

// countNested adds the skipped events of a tracepoint to the link's Missed.
func (l *Link) countNested(h hook.Hook) error {
	if l.nestedCounter == nil {
		program, err := l.loadNestedCounter()
		if err != nil {
			return err
		}
		l.nestedCounter = program
	}
	made, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: h.Name, Program: l.nestedCounter})
	if err == nil {
		l.hold(made)
	}
	return err
}

func (l *Link) loadNestedCounter() (*ebpf.Program, error) {
	spec, err := l.attacher.types.Running()
	if err != nil {
		return nil, err
	}
	var active *btf.Var
	if err := spec.Graph().TypeByName("bpf_prog_active", &active); err != nil {
		return nil, err
	}
	id, idErr := spec.Graph().TypeID(active)
	count, err := l.countMiss()
	if err = errors.Join(idErr, err); err != nil {
		return nil, err
	}
	const pseudoBTFID = 3 // the address of the kernel's variable with this type id
	return l.loadCompanion("bpfsh_nested", hook.RawTracepoint, ebpf.AttachNone, slices.Concat(
		asm.Instructions{
			{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R1, Src: pseudoBTFID, Constant: int64(id)},
			asm.FnThisCpuPtr.Call(),
			asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
			asm.JEq.Imm(asm.R0, 0, "done"),
		},
		count,
		asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol("done"), asm.Return()},
	))
}
