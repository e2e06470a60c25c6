package assemble

import "github.com/cilium/ebpf/asm"

// lastHelpers has the last helper of each release of Linux, since the oldest that can load a program with BTF.
var lastHelpers = []struct {
	number  int
	release string
}{
	{115, "5.5 or earlier"}, {118, "5.6"}, {124, "5.7"}, {135, "5.8"}, {141, "5.9"}, {155, "5.10"}, {162, "5.11"}, {163, "5.12"}, {165, "5.13"},
	{168, "5.14"}, {175, "5.15"}, {179, "5.16"}, {185, "5.17"}, {193, "5.18"}, {203, "5.19"}, {207, "6.0"}, {209, "6.1"},
}

// HelperSince returns the release of Linux that added a helper.
func HelperSince(number int) string {
	for _, last := range lastHelpers {
		if number <= last.number {
			return last.release
		}
	}
	return "6.2" // the list of helpers was closed after it
}

// Since returns the release of Linux that added the instruction, if that came after 5.10, and otherwise "".
func (ins *Instruction) Since() string {
	op := ins.Raw.OpCode
	switch op.ALUOp() {
	case asm.SDiv, asm.SMod, asm.MovSX8, asm.MovSX16, asm.MovSX32:
		return "6.6"
	}
	switch {
	case op.Mode() == asm.MemSXMode, ins.isLongJump(), op.ALUOp() == asm.Swap && op.Class() == asm.ALU64Class:
		return "6.6"
	case op.JumpOp() == asm.JCOND:
		return "6.9"
	case op.Mode() == asm.AtomicMode && (op == asm.LoadAcquire(0, 0, op.Size(), 0).OpCode || op == asm.StoreRelease(0, 0, op.Size(), 0).OpCode):
		return "6.15"
	case op.Mode() == asm.AtomicMode && op.AtomicOp() != asm.AddAtomic:
		return "5.12"
	}
	return ""
}
