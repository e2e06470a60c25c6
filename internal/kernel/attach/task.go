package attach

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
)

// taskLayout is where a program finds things in what bpf_get_current_task_btf gives.
type taskLayout struct {
	tgid, leader, startTime int16
	// The 32 bits at mode hold bit32 while the task is in a 32-bit system call.
	mode  int16
	bit32 int32
}

// findTaskLayout gives nil on a kernel whose programs cannot read the task directly.
func (a *Attacher) findTaskLayout() (*taskLayout, error) {
	spec, err := a.types.Running()
	if err != nil {
		return nil, onlyExhaustion(err)
	}
	const statusCompat, flag32Bit = 1 << 1, 1 << 22 // TS_COMPAT and _TIF_32BIT
	mode, bit32 := "task_struct.thread_info.status", int32(statusCompat)
	if hook.Native() == hook.ARM64 {
		mode, bit32 = "task_struct.thread_info.flags", flag32Bit
	}
	layout := kmem.Layout{Spec: spec.Graph()}
	at := func(path string) int16 { return int16(layout.Offset(path)) }
	task := &taskLayout{at("task_struct.tgid"), at("task_struct.group_leader"), at("task_struct.start_time"), at(mode), bit32}
	trial, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "bpfsh_check", Type: ebpf.RawTracepoint, License: "GPL",
		Instructions: asm.Instructions{asm.FnGetCurrentTaskBtf.Call(), asm.LoadMem(asm.R0, asm.R0, task.tgid, asm.Word), asm.Return()},
	})
	if err = errors.Join(layout.Err, err, trial.Close()); err != nil {
		return nil, onlyExhaustion(err)
	}
	return task, nil
}

// onlyExhaustion drops an error that says what the kernel lacks, and keeps one that is no answer.
func onlyExhaustion(err error) error {
	if errno.IsExhaustion(err) {
		return errno.Explain(err, "ask what the kernel offers")
	}
	return nil
}

// kernelTime is the kernel's monotonic clock, in nanoseconds.
func kernelTime() uint64 { return uint64(images.Now()) }
