package compile

import (
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/globals"
)

// UserVariable is a global variable of a program or library. A probe reads the current process's.
type UserVariable struct {
	globals.Variable
	Type btf.Type
	// Device and Inode identify its file.
	Device, Inode uint64
	// Loaded, if set, finds where one process has that file.
	Loaded func() (Mapping, error)
}

// Mapping is where a process has a file, and what tells its address space from another.
type Mapping struct{ Base, StartCode, StartStack uint64 }

type userVariable struct{ *UserVariable }

func (*userVariable) describe() string { return "a user.var() (read it as .value)" }

func (v *userVariable) attribute(t *typer, name string) value {
	return variableAttribute(t, name, v.Type, func() place {
		if v.Slot == 0 {
			return place{base: v.base(t), offset: int64(v.Address)}
		}
		slot := &object{place: place{base: v.base(t), offset: int64(v.Slot)}}
		return place{base: t.memory.loadScalar(slot, unsigned64, 8)}
	})
}

// base is what the loader added to the file's addresses in the current process.
func (v *userVariable) base(t *typer) *scalar {
	minus := func(x *scalar, n uint64) *scalar { return t.ints.alu(unsigned64, asm.Sub, x, literal(int64(n))) }
	require := func(x *scalar, want uint64, reason string) {
		t.emit(&requireEqualOp{X: x, Want: want, Reason: reason})
	}
	site, err := t.target.Argument(hook.SiteArgument(v.Device, v.Inode))
	if inSameFile := err == nil; inSameFile && !v.Layout.Movable {
		return literal(0)
	} else if inSameFile && !v.Layout.IsProgram {
		// The breakpoint may be a few instructions past the site, and a base is whole pages.
		const page, furthestMove = 4096, 256
		moved := minus(contextWord(t, t.target.Arch().InstructionPointer(), unsigned64, true), uint64(site.Place.Offset))
		require(t.ints.alu(unsigned64, asm.And, moved, literal(page-furthestMove)), 0, "the library's place in memory was not found")
		return t.ints.alu(unsigned64, asm.And, moved, literal(-page))
	}
	memory := t.follow(currentTask(t), "mm")
	field := func(name string) *scalar { return t.follow(memory, name).(*scalar) }
	start := field("start_code")
	if v.Layout.IsProgram {
		const other = "a program's variable was read in a process that runs another program"
		require(t.ints.alu(unsigned64, asm.Sub, field("end_code"), start), v.Layout.EndCode-v.Layout.StartCode, other)
		require(t.ints.alu(unsigned64, asm.Sub, field("end_data"), start), v.Layout.EndData-v.Layout.StartCode, other)
		return minus(start, v.Layout.StartCode)
	}
	if v.Loaded == nil {
		t.refuse("a library's variable can be read on a uprobe or a marker in that library; elsewhere, give user.var the pid= of a process that has loaded it")
	}
	mapping, err := v.Loaded()
	t.check(err)
	const other = "a library's variable was read in a process other than that of its pid=, or after an exec"
	require(start, mapping.StartCode, other)
	require(field("start_stack"), mapping.StartStack, other)
	return literal(int64(mapping.Base))
}

// requireEqualOp ends the run of the probe unless a value is as it should be.
type requireEqualOp struct {
	X      *scalar
	Want   uint64
	Reason string
}

func (op *requireEqualOp) generate(g *generator) {
	g.require(g.op(asm.Xor, op.X.operand, int64(op.Want)), asm.JEq, ir.Imm(0), op.Reason)
}
