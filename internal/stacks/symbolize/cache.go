package symbolize

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
)

// A long session keeps the symbols, and the DWARF, of the files that it has used last.
const (
	mostFunctions = 1 << 21
	mostSources   = 64
	mostMappings  = 1 << 16
)

type mappingKey struct {
	file  *images.File
	start uint64
	seen  images.Time
	held  *images.Held
}

// opened is what is known of a mapping. Its file is nil if it cannot be read.
type opened struct {
	file    *file
	segment *Segment
}

func (s *Symbolizer) open(pid int, m images.Mapping, held *images.Held) opened {
	key := mappingKey{m.File, m.Start, m.Seen, held}
	found, ok := s.opened[key]
	if !ok {
		var path string
		found.file, path = s.locate(pid, m, held)
		found.segment = &Segment{Start: m.Start, End: m.End, Offset: m.Offset}
		if found.file != nil {
			found.segment.BuildID = found.file.buildID
			if found.file.openSource(path) {
				s.trim()
			}
		}
		if len(s.opened) == mostMappings {
			clear(s.opened)
		}
		s.opened[key] = found
	}
	if found.file != nil {
		s.clock++
		found.file.used = s.clock
	}
	return found
}

// locate returns the file of a mapping, or nil, and a path to it, or "". It prefers a path through
// the process, which leads to its container's debug files too.
func (s *Symbolizer) locate(pid int, m images.Mapping, held *images.Held) (*file, string) {
	if m.IsVDSO() {
		return s.vdso(), ""
	}
	path, version, ok := m.Locate(pid)
	if held != nil && (!ok || version != held.Version) {
		path, version = held.Path(), held.Version
	} else if !ok {
		return nil, ""
	}
	return s.fileAt(path, version), path
}

func (s *Symbolizer) fileAt(path string, version images.Version) *file {
	f, read := s.files[version]
	if !read && path != "" {
		if f = openFile(path); f != nil {
			s.clock++
			f.used = s.clock
			s.files[version] = f
			s.trim()
		}
	}
	return f
}

// Remember reads the symbols of a file that is about to go out of reach.
func (s *Symbolizer) Remember(held *images.Held) {
	if f := s.fileAt(held.Path(), held.Version); f != nil {
		f.closeSource()
	}
}

func (s *Symbolizer) trim() {
	functions, sources := 0, 0
	latestFirst := func(a, b images.Version) int { return cmp.Compare(s.files[b].used, s.files[a].used) }
	for i, version := range slices.SortedFunc(maps.Keys(s.files), latestFirst) {
		f := s.files[version]
		if functions += len(f.functions); f.source != nil {
			sources++
		}
		forget := i > 0 && functions > mostFunctions
		if forget || f.source != nil && sources > mostSources {
			f.closeSource()
			clear(s.opened) // so that the next use opens it again
		}
		if forget {
			delete(s.files, version)
		}
	}
}

// Close closes every file. Frames can still be named.
func (s *Symbolizer) Close() {
	for _, f := range s.files {
		f.closeSource()
	}
	clear(s.opened)
}
