package hook

// amd64Registers are the offsets in struct pt_regs of rax, rdx, rcx, rbx, rsi,
// rdi, rbp, rsp and r8 to r15.
var amd64Registers = [...]int64{80, 96, 88, 40, 104, 112, 32, 152, 72, 64, 56, 48, 24, 16, 8, 0}

// Register returns where a uprobe's context has the general register with this
// DWARF number. It has no floating-point or vector registers.
func (a Arch) Register(number uint64) (offset int64, ok bool) {
	if a == ARM64 {
		return 8 * int64(number), number <= 31
	}
	if a == I386 {
		asOnAMD64 := [...]uint64{0, 2, 1, 3, 7, 6, 4, 5}
		if number >= uint64(len(asOnAMD64)) {
			return 0, false
		}
		number = asOnAMD64[number]
	}
	if number >= uint64(len(amd64Registers)) {
		return 0, false
	}
	return amd64Registers[number], true
}

// StackPointer returns where a uprobe's context has that register.
func (a Arch) StackPointer() int64 { return a.convention().stack }

// InstructionPointer returns where a uprobe's context has the probe's address.
func (a Arch) InstructionPointer() int64 { return a.convention().ip }

// Flags returns where a uprobe's context has the condition flags.
func (a Arch) Flags() int64 { return a.convention().flags }

// Goroutine returns where a uprobe's context has the register in which Go code keeps its goroutine.
func (a Arch) Goroutine() int64 { return a.convention().goroutine }

// GoStackTop is where Go's record of a goroutine has the top of its stack.
const GoStackTop = 8

// ReturnAddressSize is how far a return moves the stack pointer.
func (a Arch) ReturnAddressSize() int64 { return a.convention().firstOnStack }

// LinkRegister returns where a uprobe's context has the return address, if that is in a register.
func (a Arch) LinkRegister() (offset int64, ok bool) {
	const x30 = 8 * 30
	return x30, a == ARM64
}

// Breakpoint returns the instruction that the kernel writes for a uprobe, and its size.
func (a Arch) Breakpoint() (instruction int64, size int) {
	if a == ARM64 {
		return 0xd42000a0, 4
	}
	return 0xcc, 1
}
