package elfsym

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"

	"golang.org/x/arch/x86/x86asm"
)

// CodeAt returns up to limit bytes of code from a linker's address.
func (f *File) CodeAt(address, limit uint64) ([]byte, error) {
	offset, ok := f.OffsetOf(address)
	if !ok {
		return nil, fmt.Errorf("the file has no code at %#x", address)
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, int64(offset), int64(limit)))
}

// CheckOffset fails unless an instruction of function starts at offset. The
// kernel does not check, and a breakpoint elsewhere corrupts the process.
func (f *File) CheckOffset(function Function, offset uint64) error {
	if offset >= function.Size {
		return fmt.Errorf("the offset is past the end of the function, whose known size is %d bytes", function.Size)
	}
	if f.Machine != elf.EM_X86_64 {
		if offset%4 != 0 {
			return fmt.Errorf("the offset is inside the instruction at +%d", offset&^3)
		}
		return nil
	}
	const longestInstruction = 15
	code, err := f.CodeAt(function.Address, offset+longestInstruction)
	if err != nil {
		return err
	}
	return checkOffsetAMD64(code, int(offset))
}

func checkOffsetAMD64(code []byte, offset int) error {
	const endbr64 = "\xf3\x0f\x1e\xfa"
	for at := 0; at < offset; {
		length := len(endbr64)
		if !bytes.HasPrefix(code[at:], []byte(endbr64)) {
			instruction, err := x86asm.Decode(code[at:], 64)
			if err != nil || instruction.Op == 0 {
				return fmt.Errorf("cannot decode the instruction at +%d, so cannot tell that one starts at the offset", at)
			}
			length = instruction.Len
		}
		if at+length > offset {
			return fmt.Errorf("the offset is inside the instruction at +%d; the next is at +%d", at, at+length)
		}
		at += length
	}
	return nil
}
