package flow

import (
	"errors"
	"fmt"

	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// longestInstruction is in bytes.
const longestInstruction = 15

// CheckOffset fails unless a probe can go at an offset into a function. The kernel does not
// check that an instruction starts there, and a breakpoint elsewhere corrupts the process.
func CheckOffset(symbols *elfsym.File, function elfsym.Function, offset uint64) error {
	if offset >= max(function.Size, 1) {
		return fmt.Errorf("the offset is past the end of the function, whose known size is %d bytes", function.Size)
	}
	code, err := symbols.CodeAt(function.Address, offset+longestInstruction)
	if err != nil {
		return err
	}
	if err := checkBoundary(machineOf(symbols.Machine), code, offset); err != nil {
		return err
	}
	if !Probeable(symbols, function.Address+offset) {
		return errors.New("the kernel cannot put a probe on that instruction")
	}
	return nil
}

func checkBoundary(m machine, code []byte, offset uint64) error {
	for at := uint64(0); at < offset; {
		i, ok := m.decode(code[min(at, uint64(len(code))):], at)
		if !ok {
			return fmt.Errorf("cannot decode the instruction at +%d, so cannot tell that one starts at the offset", at)
		}
		if i.next() > offset {
			return fmt.Errorf("the offset is inside the instruction at +%d; the next is at +%d", at, i.next())
		}
		at = i.next()
	}
	return nil
}

// Probeable reports whether the kernel takes a breakpoint on the instruction at a linker's address.
// The kernel itself says so only if some process has the file mapped already.
func Probeable(symbols *elfsym.File, address uint64) bool {
	code, _ := symbols.CodeAt(address, longestInstruction)
	i, _ := machineOf(symbols.Machine).decode(code, address)
	return !i.unprobeable
}
