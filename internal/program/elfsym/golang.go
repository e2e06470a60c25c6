package elfsym

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// GoTable returns Go's function table, and the address that it counts from.
func GoTable(file *objfile.File) (table []byte, start uint64, ok bool) {
	section := cmp.Or(file.Section(".gopclntab"), file.Section(".data.rel.ro.gopclntab"))
	if section == nil || file.Section(".text") == nil {
		return nil, 0, false
	}
	table, err := section.Data()
	if err != nil {
		return nil, 0, false
	}
	start, ok = goTextStart(file, section.Addr, table)
	return table, start, ok
}

// goTextStart finds the address that Go's function table counts from, which is
// not the start of .text where C code was linked in. The runtime's module
// record holds it: the record starts with the table's address, which is
// followed by six slices, a pointer and then the lowest address of Go code.
func goTextStart(file *objfile.File, tableAddress uint64, table []byte) (uint64, bool) {
	const lowestAddressAt, namesOffsetAt = 8 + 6*24 + 8, 32
	if file.Class != elf.ELFCLASS64 || len(table) < namesOffsetAt+8 {
		return 0, false
	}
	// The first slice is the table's names.
	head := binary.LittleEndian.AppendUint64(nil, tableAddress)
	head = binary.LittleEndian.AppendUint64(head, tableAddress+binary.LittleEndian.Uint64(table[namesOffsetAt:]))
	for _, name := range []string{".go.module", ".noptrdata"} {
		if section := file.Section(name); section != nil {
			data, _ := section.Data()
			if at := bytes.Index(data, head); at >= 0 && at+lowestAddressAt+8 <= len(data) {
				return binary.LittleEndian.Uint64(data[at+lowestAddressAt:]), true
			}
		}
	}
	return 0, false
}

// Entry returns the place in the file that runs once for each call of function,
// with its arguments and stack as at the start. A Go function runs its first
// instructions again after its stack grows or it is preempted, so its entry is
// just past that check.
func (f *File) Entry(function Function) (uint64, error) {
	if !function.Go {
		return function.Offset, nil
	}
	const longestCheck = 32
	code, err := f.CodeAt(function.Address, min(function.Size, longestCheck))
	return function.Offset + uint64(stackCheckLength(f.Machine, code)), err
}

// stackCheckLength is the length of the stack check that code starts with, or 0.
func stackCheckLength(machine elf.Machine, code []byte) int {
	switch machine {
	case elf.EM_X86_64:
		return stackCheckAMD64(code)
	case elf.EM_AARCH64:
		return stackCheckARM64(code)
	}
	return 0
}

// amd64Check lists the instructions of the check by their first bytes.
var amd64Check = []struct {
	start  string
	length int
	last   bool
}{
	{"\x4c\x8d\x64\x24", 5, false}, // lea r12, [rsp-frame]
	{"\x4c\x8d\xa4\x24", 8, false},
	{"\x49\x89\xe4", 3, false}, // mov r12, rsp
	{"\x49\x81\xec", 7, false}, // sub r12, frame
	{"\x72", 2, false},         // jb grow
	{"\x0f\x82", 6, false},
	{"\x49\x3b\x66", 4, false}, // cmp rsp, [r14+guard]
	{"\x4d\x3b\x66", 4, false}, // cmp r12, [r14+guard]
	{"\x76", 2, true},          // jbe grow
	{"\x0f\x86", 6, true},
}

func stackCheckAMD64(code []byte) int {
	for at, before := 0, -1; at != before && at < len(code); {
		before = at
		for _, instruction := range amd64Check {
			if bytes.HasPrefix(code[before:], []byte(instruction.start)) {
				if at += instruction.length; instruction.last {
					return at
				}
			}
		}
	}
	return 0
}

func stackCheckARM64(code []byte) int {
	const loadGuard, branchMask, branchIfLowerOrSame = 0xf9400b90, 0xff00001f, 0x54000009
	if len(code) < 4 || binary.LittleEndian.Uint32(code) != loadGuard {
		return 0
	}
	for at := 4; at+4 <= len(code); at += 4 {
		if binary.LittleEndian.Uint32(code[at:])&branchMask == branchIfLowerOrSame {
			return at + 4
		}
	}
	return 0
}
