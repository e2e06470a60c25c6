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
	// Broken is the reason in the mark that ends a broken stack, which is no code.
	Broken string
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

// String adds the offset and the module to the name.
func (f Frame) String() string {
	switch {
	case f.Function == "", f.Broken != "":
		return f.Name()
	case f.Module == "":
		return fmt.Sprintf("%s+%#x", f.Function, f.Offset)
	}
	return fmt.Sprintf("%s+%#x (%s)", f.Function, f.Offset, filepath.Base(f.Module))
}

// Symbolizer keeps the symbol tables that it has read.
type Symbolizer struct {
	history *images.History
	tables  map[images.Version]*table
	opened  map[openedMapping]*table
	kernel  kernelCode
}

// New returns a symbolizer for the code that history knows.
func New(history *images.History) *Symbolizer {
	return &Symbolizer{history: history, tables: map[images.Version]*table{}, opened: map[openedMapping]*table{}}
}

// callSite is the address to look up for frame i. A return address lies past
// its call, and so in the next function if the call was the last instruction.
func callSite(addresses []uint64, i int) uint64 {
	if i == 0 {
		return addresses[0]
	}
	return addresses[i] - 1
}

// Site is a frame of a user stack, before it has a name.
type Site struct {
	Address uint64
	// Interrupted is false for a return address.
	Interrupted bool
	// Inode is that of the file that held the code, or 0 if it is not known.
	Inode uint64
}

// User names a stack of the image that process pid ran at a time.
func (s *Symbolizer) User(pid int, at images.Time, sites []Site) []Frame {
	var image images.Image
	if pid != 0 && at != 0 {
		image = s.history.Image(pid, at)
	}
	frames := make([]Frame, len(sites))
	for i, site := range sites {
		frames[i].Address = site.Address
		instruction := site.Address
		if !site.Interrupted {
			instruction--
		}
		mapping, ok := image.Find(instruction, site.Inode)
		if !ok || mapping.Inode == 0 && !mapping.IsVDSO() {
			continue
		}
		base := mapping.Start - mapping.Offset
		frames[i].Module, frames[i].Offset = mapping.Name(), site.Address-base
		if name, start, ok := s.tableOf(pid, mapping).find(instruction - base); ok {
			frames[i].Function, frames[i].Offset = name, site.Address-base-start
		}
	}
	return frames
}
