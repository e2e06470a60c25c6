// Package assemble turns functions of symbolic instructions into a program
// that the kernel can load. Hand assembly, edited objects and the compiler all
// end here. It makes no system calls.
package assemble

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/bpfsh/bpfsh/internal/source"
)

// Map is a map operand. It is asked for its kernel object only at load time.
// Listings show it by its String method, if it has one.
type Map interface {
	Handle() (*ebpf.Map, error)
}

// Instruction is a BPF instruction whose operands may be symbolic, or a label.
type Instruction struct {
	Raw asm.Instruction
	// At is the line that made it. Without one it shares the line before it.
	At source.Location

	// Label makes this a pseudo-instruction that names the next real one.
	Label string
	// Target is the label that a jump goes to.
	Target string
	// Callee is the function that is called, or whose address is loaded.
	Callee *Func
	// Kfunc is the name of the kernel function that is called.
	Kfunc string
	// Map is the map whose address, or whose value's address, is loaded.
	Map Map

	// Begins marks the start of a function in a flat list; see Split.
	Begins *btf.Func
	// Prunable lets Link drop the instruction if nothing reaches it.
	Prunable bool
	// Relocation is what a CO-RE instruction needs from the kernel's types.
	Relocation *Relocation
	// Symbol is the kernel's variable or function that an object's instruction refers to.
	Symbol *Symbol
	// Bound says why the instruction is right only for this kernel or this session.
	Bound string
	// Flaw says why the instruction cannot be linked, where its text left something out.
	Flaw string

	// origin is the function whose start this marks in a flat list.
	origin *Func
}

// Op wraps a plain instruction. A jump's reference becomes its target.
func Op(raw asm.Instruction, at source.Location) Instruction {
	ins := Instruction{Raw: raw, At: at}
	if ins.IsJump() {
		ins.Target = raw.Reference()
	}
	return ins
}

// Label names the next instruction. Several labels may name one.
func Label(name string, at source.Location) Instruction {
	return Instruction{Label: name, At: at}
}

// Call calls the helper of that name, or else the kfunc, which is looked up
// at load time. The prefix "bpf_" is optional.
func Call(name string, at source.Location) Instruction {
	if helper, ok := HelperNamed(name); ok {
		return Op(helper.Number.Call(), at)
	}
	raw := asm.Instruction{OpCode: asm.Call.Op(asm.ImmSource), Src: asm.PseudoKfuncCall}
	return Instruction{Raw: raw, At: at, Kfunc: name}
}

// mostHelpers bounds a helper's number. The library keeps a platform in the bits above it.
const mostHelpers = 1<<28 - 1

// CallNumber calls a helper by its number.
func CallNumber(number int64, at source.Location) (Instruction, error) {
	if number < 1 || number > mostHelpers {
		return Instruction{}, fmt.Errorf("no helper has the number %d; Linux has those from 1 to %d", number, len(helpers))
	}
	return Op(asm.BuiltinFunc(number).Call(), at), nil
}

// CallFunc is a BPF-to-BPF call.
func CallFunc(callee *Func, at source.Location) Instruction {
	raw := asm.Instruction{OpCode: asm.Call.Op(asm.ImmSource), Src: asm.PseudoCall}
	return Instruction{Raw: raw, At: at, Callee: callee}
}

// FuncRef loads the address of a callback.
func FuncRef(dst asm.Register, callee *Func, at source.Location) Instruction {
	return Instruction{Raw: pseudoLoad(dst, asm.PseudoFunc, 0), At: at, Callee: callee}
}

// MapPointer loads a map, as helpers take it.
func MapPointer(dst asm.Register, m Map, at source.Location) Instruction {
	return Instruction{Raw: pseudoLoad(dst, asm.PseudoMapFD, 0), At: at, Map: m}
}

// MapValue loads an address inside the value of an array of one slot.
func MapValue(dst asm.Register, m Map, offset uint32, at source.Location) Instruction {
	return Instruction{Raw: pseudoLoad(dst, asm.PseudoMapValue, int64(offset)<<32), At: at, Map: m}
}

func pseudoLoad(dst, kind asm.Register, constant int64) asm.Instruction {
	return asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: dst, Src: kind, Constant: constant}
}

// IsLabel reports whether this is a label, which takes no room.
func (ins *Instruction) IsLabel() bool { return ins.Label != "" }

// IsJump reports whether it goes to a label, always or on a condition.
func (ins *Instruction) IsJump() bool {
	op := ins.Raw.OpCode.JumpOp()
	return op != asm.InvalidJumpOp && op != asm.Call && op != asm.Exit
}

func (ins *Instruction) isLongJump() bool {
	return ins.Raw.OpCode.JumpOp() == asm.Ja && ins.Raw.OpCode.Class() == asm.Jump32Class
}

func (ins *Instruction) fallsThrough() bool {
	op := ins.Raw.OpCode.JumpOp()
	return op != asm.Ja && op != asm.Exit
}

// slots is how many 8-byte slots it takes.
func (ins *Instruction) slots() int {
	if ins.IsLabel() {
		return 0
	}
	return int(ins.Raw.Width())
}

// setDistance says how many slots a jump or a reference to a function skips. A jump
// that cannot hold it gets 0, and Link splits it.
func (ins *Instruction) setDistance(distance int) {
	switch {
	case ins.Raw.IsLoadOfFunctionPointer():
		ins.Raw.Constant = int64(uint32(distance))
	case ins.isLongJump(), ins.Raw.IsFunctionCall():
		ins.Raw.Offset, ins.Raw.Constant = 0, int64(distance)
	case distance == int(int16(distance)):
		ins.Raw.Offset = int16(distance)
	default:
		ins.Raw.Offset = 0
	}
}
