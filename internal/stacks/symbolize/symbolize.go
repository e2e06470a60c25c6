// Package symbolize names the frames of stacks. A frame keeps its address
// unless its function is known for sure.
package symbolize

import (
	"fmt"
	"path/filepath"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
)

// Frame is one address of a stack.
type Frame struct {
	Address uint64
	// Function is "" if it is not known.
	Function string
	// Module is the path of a file, or the name of a kernel module.
	Module string
	// Offset counts from the function, or without one from the start of the file.
	Offset uint64
	Kernel bool
}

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

// String adds the offset and the module to the name.
func (f Frame) String() string {
	switch {
	case f.Function == "":
		return f.Name()
	case f.Module == "":
		return fmt.Sprintf("%s+%#x", f.Function, f.Offset)
	}
	return fmt.Sprintf("%s+%#x (%s)", f.Function, f.Offset, filepath.Base(f.Module))
}

// Symbolizer keeps the symbol tables that it has read.
type Symbolizer struct {
	history *images.History
	tables  map[fileVersion]*table
	opened  map[openedMapping]*table
	kernel  kernelCode
}

// New returns a symbolizer for the code that history knows.
func New(history *images.History) *Symbolizer {
	return &Symbolizer{history: history, tables: map[fileVersion]*table{}, opened: map[openedMapping]*table{}}
}

// callSite is the address to look up for frame i. A return address lies past
// its call, and so in the next function if the call was the last instruction.
func callSite(addresses []uint64, i int) uint64 {
	if i == 0 {
		return addresses[0]
	}
	return addresses[i] - 1
}

// User names a stack of the image that process pid ran at a time.
func (s *Symbolizer) User(pid int, at images.Time, addresses []uint64) []Frame {
	var image images.Image
	if pid != 0 && at != 0 {
		image = s.history.Image(pid, at)
	}
	frames := make([]Frame, len(addresses))
	for i, address := range addresses {
		frames[i].Address = address
		site := callSite(addresses, i)
		mapping, ok := image.Find(site)
		if !ok || mapping.Inode == 0 && mapping.Path != vdso {
			continue
		}
		base := mapping.Start - mapping.Offset
		frames[i].Module, frames[i].Offset = pathOf(mapping), address-base
		if name, start, ok := s.tableOf(pid, mapping).find(site - base); ok {
			frames[i].Function, frames[i].Offset = name, address-base-start
		}
	}
	return frames
}
