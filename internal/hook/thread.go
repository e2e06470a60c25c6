package hook

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
)

// registerNames are the members of the kernel's struct pt_regs, in order.
func (a Arch) registerNames() []string {
	if a != ARM64 {
		return []string{
			"r15", "r14", "r13", "r12", "bp", "bx", "r11", "r10", "r9", "r8",
			"ax", "cx", "dx", "si", "di", "orig_ax", "ip", "cs", "flags", "sp", "ss",
		}
	}
	var names []string
	for n := range 31 {
		names = append(names, fmt.Sprint("x", n))
	}
	return append(names, "sp", "pc", "pstate")
}

// threadArguments are ctx.regs and ctx.ip, for a hook whose context is the registers.
func threadArguments(arch Arch, h Hook) map[string]func() Argument {
	return map[string]func() Argument{
		"regs": func() Argument { return registersArgument(arch) },
		"ip":   func() Argument { return Argument{Name: "ip", Type: wordType, Place: instructionPlace(arch, h)} },
	}
}

func registersArgument(arch Arch) Argument {
	registers, place := &btf.Struct{Name: "registers"}, Place{Form: InParts}
	for i, name := range arch.registerNames() {
		at, size := int64(8*i), 8
		if name == "cs" || name == "ss" { // the rest of their words holds other state
			size = 2
		}
		registers.Members = append(registers.Members, btf.Member{Name: name, Type: wordType, Offset: btf.Bits(8 * at)})
		registers.Size, place.Parts = registers.Size+8, append(place.Parts, Part{Register: at, At: at, Size: size})
	}
	return Argument{Name: "regs", Type: registers, Place: place}
}

// instructionPlace is the probed instruction, or at a return the one that is returned to. The
// register alone is not always that: the kernel leaves it past a breakpoint or a patched call.
func instructionPlace(arch Arch, h Hook) Place {
	ip := arch.InstructionPointer()
	switch {
	case h.Kind.IsUser() && h.Kind.IsReturn():
		return Place{Form: ReturnAddress, Size: int(arch.WordSize())}
	case h.Kind.IsUser(), h.Kind.IsReturn():
		return Place{Offset: ip}
	case h.Offset == 0:
		return Place{Form: FunctionAddress}
	case arch == AMD64:
		return Place{Form: Sum, Offset: -1, Terms: []Term{{ip, 1}}}
	}
	return Place{Offset: ip}
}

// MarkerContext describes a USDT marker with these arguments.
func MarkerContext(arch Arch, h Hook, arguments []Argument) Context {
	return Context{Named: arguments, Untyped: "the marker has no arguments", Implicit: threadArguments(arch, h)}
}

// The compiler asks for these among Context.Implicit. No parameter can have such a name.
const (
	// ReturnSizeArgument is a Constant: how far a return from a user function moves the stack pointer.
	ReturnSizeArgument = "the size of a return address"
	// GoroutineIDArgument is the id of the running goroutine.
	GoroutineIDArgument = "the goroutine's id"
	// GoTypesArgument has a Place with GoTypes.
	GoTypesArgument = "the names of Go's types"
)

// SiteArgument names a Constant with the linker's address of the hook, if that is in this file.
func SiteArgument(device, inode uint64) string {
	return fmt.Sprintf("the site in %d:%d", device, inode)
}

// GoTypes names the type descriptors and the method tables of a Go program.
type GoTypes struct {
	Names map[uint64]string
	// Movable says that the keys count from the start of the program's code, and not from 0.
	Movable bool
}
