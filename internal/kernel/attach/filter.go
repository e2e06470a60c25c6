package attach

import (
	"errors"
	"slices"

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
func NewFilter(process *pidns.Process, group *cgroup.Cgroup) (*Filter, error) {
	if group == nil {
		return &Filter{process: process}, nil
	}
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
	return &Filter{process, &cgroupSlot{array, group.Path}}, nil
}

// Close does not affect programs that are already loaded.
func (f *Filter) Close() error {
	if f.cgroup == nil {
		return nil
	}
	return f.cgroup.array.Close()
}

// Prefix returns instructions that end the program for other tasks, and fall
// through with R1 intact for the chosen ones. With no restriction there are none.
func (f *Filter) Prefix(kind hook.Kind, at source.Location) []assemble.Instruction {
	if f.process == nil && f.cgroup == nil {
		return nil
	}
	ops := func(raw ...asm.Instruction) (code []assemble.Instruction) {
		for _, instruction := range raw {
			code = append(code, assemble.Op(instruction, at))
		}
		return code
	}
	// Each test leaves in R0 a value that has to be want.
	code := ops(asm.Mov.Reg(asm.R6, asm.R1))
	var want int32
	switch p := f.process; {
	case p == nil:
	case p.Global:
		code, want = append(code, ops(asm.FnGetCurrentPidTgid.Call(), asm.RSh.Imm(asm.R0, 32))...), int32(p.PID)
	default:
		// The helper zeroes its result for a task of another namespace.
		code, want = append(code, ops(
			asm.LoadImm(asm.R1, int64(p.Device), asm.DWord),
			asm.LoadImm(asm.R2, int64(p.Inode), asm.DWord),
			asm.Mov.Reg(asm.R3, asm.RFP),
			asm.Add.Imm(asm.R3, -8),
			asm.Mov.Imm(asm.R4, 8),
			asm.FnGetNsCurrentPidTgid.Call(),
			asm.LoadMem(asm.R0, asm.RFP, -4, asm.Word),
		)...), int32(p.Inner)
	}
	if f.cgroup != nil {
		if f.process != nil {
			code = append(code, ops(asm.JNE.Imm(asm.R0, want, "other"))...)
		}
		code = append(code, assemble.MapPointer(asm.R1, f.cgroup, at))
		code, want = append(code, ops(asm.Mov.Imm(asm.R2, 0), asm.FnCurrentTaskUnderCgroup.Call())...), 1
	}
	return slices.Concat(
		code, ops(asm.JEq.Imm(asm.R0, want, "chosen")),
		[]assemble.Instruction{assemble.Label("other", at)}, ops(asm.Mov.Imm(asm.R0, kind.NeutralResult()), asm.Return()),
		[]assemble.Instruction{assemble.Label("chosen", at)}, ops(asm.Mov.Reg(asm.R1, asm.R6)),
	)
}

// before puts the prefix before plain instructions.
func (f *Filter) before(kind hook.Kind, code asm.Instructions) (asm.Instructions, error) {
	const unique = "filter: " // keeps its labels apart from the code's
	var prefix asm.Instructions
	label := ""
	for _, ins := range f.Prefix(kind, source.Location{}) {
		raw := ins.Raw
		switch {
		case ins.IsLabel():
			label = unique + ins.Label
			continue
		case ins.Target != "":
			raw = raw.WithReference(unique + ins.Target)
			raw.Offset = -1
		case ins.Map != nil:
			handle, err := ins.Map.Handle()
			if err == nil {
				err = raw.AssociateMap(handle)
			}
			if err != nil {
				return nil, err
			}
		}
		prefix, label = append(prefix, raw.WithSymbol(label)), ""
	}
	return append(prefix, code...), nil
}
