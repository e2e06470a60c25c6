package symbolize

import (
	"time"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
)

// Site is a frame of a user stack, before it has a name.
type Site struct {
	Address uint64
	// Interrupted is false for a return address.
	Interrupted bool
	// File held the code. It is nil if that is not known.
	File *images.Held
}

// Process names addresses in one image.
type Process struct {
	symbolizer *Symbolizer
	pid        int
	at         images.Time
	image      images.Image
	readAt     time.Time
}

// Process is for what was taken, no later than readAt, of the image that process pid ran at a time.
func (s *Symbolizer) Process(pid int, at, readAt images.Time) *Process {
	p := &Process{symbolizer: s, pid: pid, at: at, readAt: readAt.Wall()}
	if p.isKnown() {
		p.image = s.history.Image(pid, at)
	}
	return p
}

func (p *Process) isKnown() bool { return p.pid != 0 && p.at != 0 }

// Append adds the frames of a site: those of inlined calls, innermost first, and then its function's.
func (p *Process) Append(frames []Frame, site Site) []Frame {
	frame, instruction := Frame{Address: site.Address}, site.Address
	if !site.Interrupted {
		instruction--
	}
	var file *file
	mapping, ok := p.image.Find(instruction, site.File.Inode())
	base := mapping.Start - mapping.Offset
	if ok && (mapping.Inode != 0 || mapping.IsVDSO()) {
		opened := p.symbolizer.open(p.pid, mapping, site.File)
		file, frame.Segment, frame.Module, frame.Offset = opened.file, opened.segment, mapping.Name(), site.Address-base
	}
	if file == nil {
		if name, start, ok := p.generated(instruction); ok {
			frame = Frame{Address: site.Address, Function: name, Offset: site.Address - start, Origin: Generated}
		}
		return append(frames, frame)
	}
	if name, start, ok := file.find(instruction - base); ok {
		frame.Function, frame.Offset = name, site.Address-base-start
	}
	calls := file.callsAt(instruction - base)
	for i, call := range calls {
		if frame.File, frame.Line = call.file, call.line; i < len(calls)-1 {
			inlined := frame
			inlined.Function, inlined.Offset, inlined.Origin = call.function, 0, Inlined
			frames = append(frames, inlined)
		}
	}
	return append(frames, frame)
}

func (p *Process) generated(address uint64) (name string, start uint64, ok bool) {
	if !p.isKnown() {
		return "", 0, false
	}
	names := p.symbolizer.history.PerfMap(p.pid, p.at)
	if names == nil {
		return "", 0, false
	}
	function, ok := names.Find(address, p.readAt)
	return function.Name, function.Start, ok
}

// Symbol returns the name of the function or variable that an address was in, or "".
func (p *Process) Symbol(address uint64) string {
	// Only code is followed. A file's variables lie at a fixed distance from that.
	mappings := p.image.Mappings()
	for i := len(mappings) - 1; i >= 0; i-- {
		m := mappings[i]
		if m.Inode == 0 && !m.IsVDSO() {
			if m.Start <= address && address < m.End {
				break
			}
			continue
		}
		offset, holds := address-(m.Start-m.Offset), m.Start <= address && address < m.End
		if !holds && !p.symbolizer.extentOf(p.pid, m).holds(offset) {
			continue
		}
		file, path := p.symbolizer.locate(p.pid, m, nil)
		if file == nil {
			break
		}
		if name, _, ok := file.find(offset); ok {
			return name
		}
		return file.variableAt(offset, path)
	}
	name, _, _ := p.generated(address)
	return name
}
