// Package symbolize names the frames of stacks. A frame keeps its address
// unless its function is known for sure.
package symbolize

import (
	"fmt"
	"path/filepath"
	"sync"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/objfile"
)

// Frame is one call in a stack. Inlined calls share the address of the frame that follows them.
type Frame struct {
	Address uint64
	// Function is "" if it is not known.
	Function string
	// Module is the path of a file, or the name of a kernel module.
	Module string
	// Offset counts from the function, or without one from the start of the file.
	Offset uint64
	// Segment is the mapping of the module, or nil.
	Segment *Segment
	// File and Line are in the source. In Python, the line is the function's first.
	File   string
	Line   int
	Origin Origin
	Kernel bool
	// Broken is the reason in the mark that ends a broken stack, which is no code.
	Broken string
}

// Origin is the kind of code that a frame runs.
type Origin uint8

// The origins.
const (
	Compiled Origin = iota
	Inlined
	Generated
	Python
)

// Segment is the part of a file, from an offset on, that is mapped between two addresses.
type Segment struct {
	Start, End, Offset uint64
	BuildID            string
}

// Mark is the frame that ends a broken stack.
func Mark(reason string) Frame { return Frame{Function: "[broken: " + reason + "]", Broken: reason} }

// Name is the function, or else the most lasting form of the address.
func (f Frame) Name() string {
	switch {
	case f.Function != "":
		return f.Function
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", filepath.Base(f.Module), f.Offset)
	}
	return fmt.Sprintf("%#x", f.Address)
}

// Place is FILE:LINE, or "" if that is not known.
func (f Frame) Place() string {
	if f.File == "" || f.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// String adds the offset, the module and the line to the name.
func (f Frame) String() string {
	text := f.Name()
	switch {
	case f.Function == "", f.Broken != "":
	case f.Origin == Inlined:
		text += " (inlined)"
	case f.Origin == Python:
		text += " (Python)"
	case f.Module == "":
		text += fmt.Sprintf("+%#x", f.Offset)
	default:
		text += fmt.Sprintf("+%#x (%s)", f.Offset, filepath.Base(f.Module))
	}
	if place := f.Place(); place != "" {
		text += " at " + place
	}
	return text
}

// Symbolizer keeps the symbol tables that it has read.
type Symbolizer struct {
	history *images.History
	files   map[images.Version]*file
	opened  map[mappingKey]opened
	extents map[mappingKey]extent
	clock   uint64
	// vdso is bpfsh's copy of the library that the kernel gives every process.
	vdso   func() *file
	kernel kernelCode
}

// New returns a symbolizer for the code that history knows.
func New(history *images.History) *Symbolizer {
	return &Symbolizer{
		history: history, files: map[images.Version]*file{}, opened: map[mappingKey]opened{}, extents: map[mappingKey]extent{},
		vdso: sync.OnceValue(func() *file { return readFile(objfile.Parse(images.VDSO())) }),
	}
}

// callSite is the address to look up for frame i. A return address lies past
// its call, and so in the next function if the call was the last instruction.
func callSite(addresses []uint64, i int) uint64 {
	if i == 0 {
		return addresses[0]
	}
	return addresses[i] - 1
}
