package attach

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/bpfsh/bpfsh/internal/btf/flat"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
)

// mayReadTasks reports whether the kernel takes a licence as compatible with
// the GPL, which it asks of a program that reads its memory. None means GPL.
func mayReadTasks(licence string) bool {
	return slices.Contains([]string{"", "GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"}, licence)
}

// A reuseFlag is a word that a program of bpfsh's own sets when a new task gets
// a process's number. It serves programs that may not read the task themselves.
type reuseFlag struct {
	word *ebpf.Map
	link link.Link
}

// numberLayout is where a task's id in its own PID namespace is, and that namespace's inode.
type numberLayout struct{ pid, level, id, namespace, inode int32 }

// upidSizeShift multiplies by the size of struct upid: an int and a pointer.
const upidSizeShift = 4

func findNumberLayout(offsets *flat.Offsets) *numberLayout {
	at := offsetsOf(offsets, "task_struct.thread_pid", "pid.level", "pid.numbers", "upid.nr", "upid.ns", "pid_namespace.ns.inum")
	if at == nil {
		return nil
	}
	return &numberLayout{pid: at[0], level: at[1], id: at[2] + at[3], namespace: at[2] + at[4], inode: at[5]}
}

func newReuseFlag(process *pidns.Process, layout *numberLayout) (*reuseFlag, error) {
	word, err := ebpf.NewMap(&ebpf.MapSpec{Name: "bpfsh_reused", Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return nil, errno.Explain(err, "filter by pid")
	}
	flag := &reuseFlag{word: word}
	const done = "done"
	program, err := loadRaw("bpfsh_reused", slices.Concat(jumpUnlessNumbered(process, layout, done), asm.Instructions{
		asm.LoadMapValue(asm.R1, word.FD(), 0),
		asm.StoreImm(asm.R1, 0, 1, asm.Word),
		asm.Mov.Imm(asm.R0, 0).WithSymbol(done),
		asm.Return(),
	}))
	if err == nil {
		defer program.Close()
		flag.link, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: "task_newtask", Program: program})
	}
	if err != nil {
		word.Close()
		return nil, errno.Explain(err, "filter by pid")
	}
	return flag, nil
}

// jumpUnlessNumbered tests whether the event's task has the number by which a filter knows the process.
func jumpUnlessNumbered(process *pidns.Process, layout *numberLayout, other string) asm.Instructions {
	code := slices.Concat(asm.Instructions{asm.LoadMem(asm.R7, asm.R6, 0, asm.DWord)}, readKernel(asm.R7, asm.R7, layout.pid))
	if process.Global {
		return append(slices.Concat(code, readKernel(asm.R8, asm.R7, layout.id)), asm.JNE.Imm32(asm.R8, int32(process.PID), other))
	}
	return slices.Concat(
		code, readKernel(asm.R8, asm.R7, layout.level),
		asm.Instructions{asm.LSh.Imm32(asm.R8, upidSizeShift), asm.Add.Reg(asm.R7, asm.R8)},
		readKernel(asm.R8, asm.R7, layout.id),
		asm.Instructions{asm.JNE.Imm32(asm.R8, int32(process.Inner), other)},
		readKernel(asm.R7, asm.R7, layout.namespace), readKernel(asm.R8, asm.R7, layout.inode),
		asm.Instructions{asm.JNE.Imm32(asm.R8, int32(process.Inode), other)},
	)
}

// readKernel reads 64 bits at an offset from an address, or 0 if it cannot.
func readKernel(to, from asm.Register, offset int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R3, from),
		asm.Add.Imm(asm.R3, offset),
		asm.Mov.Reg(asm.R1, asm.RFP),
		asm.Add.Imm(asm.R1, -8),
		asm.Mov.Imm(asm.R2, 8),
		asm.FnProbeReadKernel.Call(),
		asm.LoadMem(to, asm.RFP, -8, asm.DWord),
	}
}

func (r *reuseFlag) String() string { return "pid_reused" }

func (r *reuseFlag) Handle() (*ebpf.Map, error) {
	if r.word.FD() < 0 {
		return nil, errors.New("the link whose pid filter this program holds is detached")
	}
	return r.word, nil
}

func (r *reuseFlag) Close() error { return errors.Join(r.link.Close(), r.word.Close()) }
