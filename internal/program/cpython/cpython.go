// Package cpython recognises a CPython interpreter, and says where it keeps its frames.
package cpython

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Layout has the offsets of the members that lead from the runtime to the names of a thread's functions.
type Layout struct {
	// Runtime and CodeType are _PyRuntime and PyCode_Type. They count from the address at
	// which the file would start, if all of it were mapped as its code is.
	Runtime, CodeType uint64

	FirstInterpreter, NextInterpreter uint32
	FirstThread, NextThread, ThreadID uint32
	// ThreadFrame leads to the innermost frame, or before 3.13 to a _PyCFrame that has it.
	ThreadFrame, CframeFrame, OuterCframe uint32
	FrameCode, OuterFrame                 uint32
	// FrameEntry tells where C called the interpreter. It is is_entry in 3.11, and later owner.
	FrameEntry                   uint32
	CodeName, CodeFile, CodeLine uint32
	// ASCIIText is where the characters of an ASCII string start, and OtherText those of any other.
	ASCIIText, OtherText uint32
	Minor                uint32
}

// Before 3.13 an interpreter does not describe itself. These hold for 64-bit builds.
var fixedLayouts = map[uint32]Layout{
	11: {
		FirstInterpreter: 40, FirstThread: 16, NextThread: 8, ThreadID: 152, ThreadFrame: 56, CframeFrame: 8, OuterCframe: 16,
		FrameCode: 32, OuterFrame: 48, FrameEntry: 68, CodeName: 128, CodeFile: 112, CodeLine: 72, ASCIIText: 48, OtherText: 72,
	},
	12: {
		FirstInterpreter: 40, FirstThread: 72, NextThread: 8, ThreadID: 136, ThreadFrame: 56, OuterCframe: 8,
		OuterFrame: 8, FrameEntry: 70, CodeName: 128, CodeFile: 112, CodeLine: 68, ASCIIText: 40, OtherText: 56,
	},
}

// debugOffsetsSize covers what is needed of the _Py_DebugOffsets that start 3.13's _PyRuntime.
const debugOffsetsSize = 568

func fromDebugOffsets(data []byte) (Layout, bool) {
	if len(data) < debugOffsetsSize || !bytes.HasPrefix(data, []byte("xdebugpy")) {
		return Layout{}, false
	}
	at := func(offset int) uint32 { return binary.LittleEndian.Uint32(data[offset:]) }
	const freeThreaded = 16 // which lays out every object in another way
	return Layout{
		FirstInterpreter: at(40), NextInterpreter: at(64), FirstThread: at(72), NextThread: at(168), ThreadID: at(192),
		ThreadFrame: at(184), OuterFrame: at(232), FrameCode: at(240), FrameEntry: at(264),
		CodeFile: at(280), CodeName: at(296), CodeLine: at(312), ASCIIText: at(560), OtherText: at(560) + 16,
	}, at(freeThreaded) == 0
}

// Read returns the layout of a program or library that holds CPython 3.11, 3.12 or 3.13, and nil for any other file.
func Read(file *objfile.File) (_ *Layout, err error) {
	defer objfile.Guard(file.Path, &err)
	if names, _ := file.Contents(".dynstr"); file.Class != elf.ELFCLASS64 || !bytes.Contains(names, []byte("_PyRuntime\x00")) {
		return nil, nil
	}
	symbols, err := file.DynamicSymbols()
	addressOf := func(name string) uint64 {
		if i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF }); i >= 0 {
			return symbols[i].Value
		}
		return 0
	}
	runtime, codeType, version := addressOf("_PyRuntime"), addressOf("PyCode_Type"), contents(file, addressOf("Py_Version"), 4)
	code := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 })
	if runtime == 0 || codeType == 0 || code < 0 || version == nil || version[3] != 3 {
		return nil, err
	}
	minor := uint32(version[2])
	layout, known := fixedLayouts[minor]
	if minor == 13 {
		layout, known = fromDebugOffsets(contents(file, runtime, debugOffsetsSize))
	}
	if !known {
		return nil, nil
	}
	start := file.Progs[code].Vaddr - file.Progs[code].Off
	layout.Minor, layout.Runtime, layout.CodeType = minor, runtime-start, codeType-start
	return &layout, nil
}

// contents returns what a file has at a linker's address, or nil.
func contents(file *objfile.File, address uint64, size int) []byte {
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && address != 0 && address-segment.Vaddr < segment.Filesz {
			data := make([]byte, size)
			if _, err := segment.ReadAt(data, int64(address-segment.Vaddr)); err == nil {
				return data
			}
		}
	}
	return nil
}
