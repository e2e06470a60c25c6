// Package flow reads the machine code of a program or library, to find where the calls of a
// function begin and end.
package flow

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// File knows where the functions of a program or library begin and end.
type File struct {
	*elfsym.File
	machine machine
	imports *imports
	// symbols and frames are in order of address.
	symbols []elfsym.Function
	frames  frame.FrameDescriptionEntries
	// nextFrame follows the order of .eh_frame, where a cold part comes right after its function.
	nextFrame map[uint64]*frame.FrameDescriptionEntry
	bodies    map[Span]*body
	pages     map[uint64][]byte
	graphs    map[uint64]*Graph
	// debugFrames are read if frames lack an address.
	debugFrames frame.FrameDescriptionEntries
}

// Open reads a file's unwind table and its imports. Code is read when it is needed.
func Open(symbols *elfsym.File) (_ *File, err error) {
	defer objfile.Guard(symbols.Path, &err)
	file, err := objfile.Open(symbols.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	f := &File{
		File: symbols, machine: machineOf(file.Machine), graphs: map[uint64]*Graph{},
		bodies: map[Span]*body{}, pages: map[uint64][]byte{}, nextFrame: map[uint64]*frame.FrameDescriptionEntry{},
	}
	f.symbols = slices.DeleteFunc(slices.Concat(symbols.Functions, symbols.Cold), func(s elfsym.Function) bool { return s.Size == 0 })
	slices.SortStableFunc(f.symbols, func(a, b elfsym.Function) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Size, b.Size))
	})
	if err := f.readFrames(file); err != nil {
		return nil, fmt.Errorf("%s has a damaged unwind table: %w", symbols.Path, err)
	}
	if f.imports, err = readImports(file); err != nil {
		return nil, fmt.Errorf("%s has damaged relocations: %w", symbols.Path, err)
	}
	return f, nil
}

func (f *File) readFrames(file *objfile.File) error {
	section := file.Section(".eh_frame")
	if section == nil {
		return nil
	}
	data, err := section.Data()
	if err != nil {
		return err
	}
	frames, err := frame.Parse(data, binary.LittleEndian, 0, int(f.Arch().WordSize()), section.Addr)
	for i := 1; i < len(frames); i++ {
		f.nextFrame[frames[i-1].Begin()] = frames[i]
	}
	f.frames = frames.Append(nil)
	return err
}

// symbolAt returns the function or cold part that holds an address.
func (f *File) symbolAt(address uint64) (elfsym.Function, bool) {
	after, _ := slices.BinarySearchFunc(f.symbols, address+1, func(s elfsym.Function, address uint64) int { return cmp.Compare(s.Address, address) })
	if after == 0 {
		return elfsym.Function{}, false
	}
	symbol := f.symbols[after-1]
	return symbol, address-symbol.Address < symbol.Size
}

// spanAt returns the piece of code that holds an address. A stripped file's unwind table still tells.
func (f *File) spanAt(address uint64) (Span, bool) {
	if symbol, ok := f.symbolAt(address); ok {
		return Span{symbol.Address, symbol.Size}, true
	}
	if entry, err := f.frames.FDEForPC(address); err == nil {
		return Span{entry.Begin(), entry.End() - entry.Begin()}, true
	}
	return Span{}, false
}

// unsizedAt returns the most that a function with neither a size nor an unwind table can cover.
func (f *File) unsizedAt(address uint64) (Span, bool) {
	const longest = 1 << 16
	span, found := Span{address, longest}, false
	for _, function := range f.Functions {
		found = found || function.Address == address
		if function.Address > address {
			span.Size = min(span.Size, function.Address-address)
		}
	}
	return span, found
}

// hasFrame reports whether the unwind table shows more than the return address on the stack.
// A jump with such a frame is not a tail call.
func (f *File) hasFrame(address uint64) (framed bool) {
	defer func() { _ = recover() }() // a damaged entry says nothing
	entry, err := f.frames.FDEForPC(address)
	if err != nil {
		return false
	}
	row, err := entry.EstablishFrame(address)
	return err == nil && !f.machine.isEntryFrame(row.CFA)
}

// hasHandlers reports whether an exception may land in the code at an address.
func (f *File) hasHandlers(address uint64) bool {
	entry, err := f.frames.FDEForPC(address)
	return err == nil && strings.Contains(entry.CIE.Augmentation, "L")
}

// isCold reports whether an address is in a part that the compiler moved out of some function.
func (f *File) isCold(address uint64) bool {
	if symbol, ok := f.symbolAt(address); ok {
		return symbol.IsCold()
	}
	// A function starts without a frame. The PLT and a signal's trampoline are not functions.
	entry, err := f.frames.FDEForPC(address)
	return err == nil && f.hasFrame(entry.Begin()) && !f.imports.isStub(address) && !strings.Contains(entry.CIE.Augmentation, "S")
}

// coldPartOf finds a function's cold part without a jump to go by, as only a switch's table may lead there.
func (f *File) coldPartOf(function Span) (Span, bool) {
	if next := f.nextFrame[function.Start]; next != nil && f.isCold(next.Begin()) && !f.isCold(function.Start) {
		return f.spanAt(next.Begin())
	}
	return Span{}, false
}
