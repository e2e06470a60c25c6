// Package kmem reads the kernel's memory, with programs that are run and never attached.
package kmem

import (
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/kernel/errno"
)

// Layout looks up members' offsets, and remembers the first failure.
type Layout struct {
	Spec *btf.Spec
	Err  error
}

// Offset returns the offset in bytes of a path such as "task_struct.files".
func (l *Layout) Offset(path string) int32 {
	names := strings.Split(path, ".")
	var outer *btf.Struct
	if err := l.Spec.TypeByName(names[0], &outer); err != nil {
		l.Err = fmt.Errorf("the kernel's BTF has no one struct %s", names[0])
		return 0
	}
	member := btf.Member{Type: outer}
	for _, name := range names[1:] {
		var ok bool
		if member, ok = find(member, name); !ok {
			l.Err = fmt.Errorf("the kernel's BTF has no %s", path)
			return 0
		}
	}
	return int32(member.Offset.Bytes())
}

// find looks inside outer, anonymous members included, and adds up the offsets.
func find(outer btf.Member, name string) (btf.Member, bool) {
	var members []btf.Member
	switch typ := btf.UnderlyingType(outer.Type).(type) {
	case *btf.Struct:
		members = typ.Members
	case *btf.Union:
		members = typ.Members
	}
	for _, member := range members {
		member.Offset += outer.Offset
		if member.Name == name {
			return member, true
		}
		if member.Name == "" {
			if inner, ok := find(member, name); ok {
				return inner, true
			}
		}
	}
	return btf.Member{}, false
}

// FromCurrentTask starts at the calling thread's task_struct and follows the
// pointer at each offset in turn. It returns the 32 bits at the last offset.
func FromCurrentTask(offsets ...int32) (uint32, error) {
	const failed = 1<<32 - 1
	code := asm.Instructions{asm.FnGetCurrentTask.Call()}
	for _, offset := range offsets {
		code = append(code,
			asm.Mov.Reg(asm.R3, asm.R0),
			asm.Add.Imm(asm.R3, offset),
			asm.Mov.Reg(asm.R1, asm.RFP),
			asm.Add.Imm(asm.R1, -8),
			asm.Mov.Imm(asm.R2, 8),
			asm.FnProbeReadKernel.Call(),
			asm.JNE.Imm(asm.R0, 0, "failed"),
			asm.LoadMem(asm.R0, asm.RFP, -8, asm.DWord),
		)
	}
	code = append(code, asm.Return(), asm.Mov.Imm(asm.R0, -1).WithSymbol("failed"), asm.Return())
	program, err := load(code)
	if err != nil {
		return 0, err
	}
	defer program.Close()
	value, err := program.Run(&ebpf.RunOptions{})
	if err == nil && value == failed {
		return 0, fmt.Errorf("the kernel's memory does not match its BTF")
	}
	return value, errno.Explain(err, "run a program")
}

func load(code asm.Instructions) (*ebpf.Program, error) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "bpfsh_read", Type: ebpf.RawTracepoint, Instructions: code, License: "GPL"})
	return program, errno.Explain(err, "load a program")
}
