package attach

import (
	"errors"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/fault"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/cgroup"
	"github.com/bpfsh/bpfsh/internal/kernel/errno"
	"github.com/bpfsh/bpfsh/internal/kernel/pidns"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Filter restricts programs to one process, one cgroup and its descendants, or both.
type Filter struct {
	process *pidns.Process
	cgroup  *cgroupSlot
	// With a task layout, the process is told from later ones by foundAt, the
	// kernel's time at which it was running.
	task    *taskLayout
	foundAt uint64
	// reused does that for code that may not read the task. It is made on first use.
	reused  *reuseFlag
	numbers *numberLayout
}

// cgroupSlot is a map that holds one cgroup, for bpf_current_task_under_cgroup.
type cgroupSlot struct {
	array *ebpf.Map
	path  string
}

func (s *cgroupSlot) String() string { return "cgroup " + s.path }

func (s *cgroupSlot) Handle() (*ebpf.Map, error) {
	if s.array.FD() < 0 {
		return nil, errors.New("the link whose cgroup filter this program holds is detached")
	}
	return s.array, nil
}

// NewFilter makes a filter. Either argument may be nil.
func (a *Attacher) NewFilter(process *pidns.Process, group *cgroup.Cgroup) (_ *Filter, err error) {
	f := &Filter{process: process}
	if process != nil {
		age := time.Since(process.Found) // first, so that a delay cannot put foundAt before the start
		f.foundAt = kernelTime() - uint64(age)
		known, err := a.internals()
		if err != nil {
			return nil, err
		}
		f.task, f.numbers = known.task, known.numbers
	}
	if group != nil {
		f.cgroup, err = newCgroupSlot(group)
	}
	return f, err
}

func newCgroupSlot(group *cgroup.Cgroup) (*cgroupSlot, error) {
	if !group.V2 {
		return nil, fault.Unsupportedf("cgroup= needs cgroup v2, and %s is in a v1 hierarchy", group.Dir)
	}
	folder, err := group.File()
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	array, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: "bpfsh_cgroup", Type: ebpf.CGroupArray, KeySize: 4, ValueSize: 4, MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: uint32(folder.Fd())}},
	})
	if err != nil {
		return nil, errno.Explain(err, "filter by cgroup "+group.Path)
	}
	return &cgroupSlot{array, group.Path}, nil
}

// Close comes after the link's.
func (f *Filter) Close() (err error) {
	if f.reused != nil {
		err, f.reused = f.reused.Close(), nil
	}
	if f.cgroup != nil {
		err = errors.Join(err, f.cgroup.array.Close())
	}
	return err
}

// Guard puts the filter before code, in a form that the code's licence allows.
func (f *Filter) Guard(code *assemble.Func, kind hook.Kind, at source.Location) (_ *assemble.Func, err error) {
	if kind.IsIterator() { // its current task is bpfsh, so its provider applies the scope
		return code, nil
	}
	if f.process == nil || mayReadTasks(code.License) {
		return code.WithPrefix(f.Prefix(kind, at)), nil
	}
	if f.reused == nil && f.numbers != nil {
		if f.reused, err = newReuseFlag(f.process, f.numbers); err != nil {
			return nil, err
		}
	}
	byNumber := Filter{process: f.process, cgroup: f.cgroup, reused: f.reused}
	return code.WithPrefix(byNumber.Prefix(kind, at)), nil
}

// Prefix returns instructions that end the program for other tasks, and fall
// through with R1 intact for the chosen ones. With no restriction there are none.
func (f *Filter) Prefix(kind hook.Kind, at source.Location) []assemble.Instruction {
	tests := f.tests("other")
	if len(tests) == 0 {
		return nil
	}
	code := slices.Concat(
		ops(asm.Mov.Reg(asm.R6, asm.R1)), tests, ops(asm.Ja.Label("chosen")),
		[]assemble.Instruction{assemble.Label("other", at)}, ops(asm.Mov.Imm(asm.R0, kind.NeutralResult()), asm.Return()),
		[]assemble.Instruction{assemble.Label("chosen", at)}, ops(asm.Mov.Reg(asm.R1, asm.R6)),
	)
	for i := range code {
		code[i].At, code[i].Bound = at, "a link's filter on a pid or a cgroup cannot be saved; save a program from program()"
	}
	return code
}

// tests jump to the label other unless the task is a chosen one. They keep R6 to R9.
func (f *Filter) tests(other string) (code []assemble.Instruction) {
	if f.process != nil {
		code = ops(f.processTests(other)...)
	}
	if f.reused != nil {
		code = append(code, assemble.MapValue(asm.R1, f.reused, 0, source.Location{}))
		code = append(code, ops(asm.LoadMem(asm.R0, asm.R1, 0, asm.Word), asm.JNE.Imm(asm.R0, 0, other))...)
	}
	if f.cgroup != nil {
		code = append(code, assemble.MapPointer(asm.R1, f.cgroup, source.Location{}))
		code = append(code, ops(asm.Mov.Imm(asm.R2, 0), asm.FnCurrentTaskUnderCgroup.Call(), asm.JNE.Imm(asm.R0, 1, other))...)
	}
	return code
}

func (f *Filter) processTests(other string) asm.Instructions {
	p, task := f.process, f.task
	var code asm.Instructions
	switch {
	case p.Global && task != nil:
		code = asm.Instructions{
			asm.FnGetCurrentTaskBtf.Call(),
			asm.LoadMem(asm.R1, asm.R0, task.tgid, asm.Word),
			asm.JNE.Imm(asm.R1, int32(p.PID), other),
		}
	case p.Global:
		code = asm.Instructions{asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32), asm.JNE.Imm(asm.R0, int32(p.PID), other)}
	default:
		// The helper zeroes its result for a task of another namespace.
		code = asm.Instructions{
			asm.LoadImm(asm.R1, int64(p.Device), asm.DWord),
			asm.LoadImm(asm.R2, int64(p.Inode), asm.DWord),
			asm.Mov.Reg(asm.R3, asm.RFP),
			asm.Add.Imm(asm.R3, -8),
			asm.Mov.Imm(asm.R4, 8),
			asm.FnGetNsCurrentPidTgid.Call(),
			asm.LoadMem(asm.R0, asm.RFP, -4, asm.Word),
			asm.JNE.Imm(asm.R0, int32(p.Inner), other),
		}
	}
	if task == nil {
		return code
	}
	if !p.Global {
		code = append(code, asm.FnGetCurrentTaskBtf.Call())
	}
	// A later process with the number started after this one was found. A thread
	// that execs takes over the main thread's start time along with its place.
	return append(code,
		asm.LoadMem(asm.R0, asm.R0, task.leader, asm.DWord),
		asm.LoadMem(asm.R0, asm.R0, task.startTime, asm.DWord),
		asm.LoadImm(asm.R1, int64(f.foundAt), asm.DWord),
		asm.JGT.Reg(asm.R0, asm.R1, other),
	)
}

func ops(raw ...asm.Instruction) (code []assemble.Instruction) {
	for _, instruction := range raw {
		code = append(code, assemble.Op(instruction, source.Location{}))
	}
	return code
}
