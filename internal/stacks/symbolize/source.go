package symbolize

import (
	"cmp"
	"debug/dwarf"

	"github.com/bpfsh/bpfsh/internal/objfile"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
	"github.com/bpfsh/bpfsh/internal/program/srcmap"
)

// source is a file's DWARF.
type source struct {
	debug *objfile.DWARF
	*srcmap.Map
}

// call is the line that a function has reached. Only an inlined one has its name here.
type call struct {
	function, file string
	line           int
}

// openSource reports whether it has opened the file's DWARF.
func (f *file) openSource(path string) bool {
	if f.source != nil || f.lacksSource || path == "" {
		return false
	}
	debug, err := objfile.OpenDWARF(path)
	if f.lacksSource = err != nil; err == nil {
		f.source = &source{debug, srcmap.New(debug)}
	}
	return err == nil
}

func (f *file) closeSource() {
	if f.source != nil {
		f.source.debug.Close()
		f.source = nil
	}
}

// callsAt returns the calls in progress at an offset in the file, innermost first. The last is
// the function that holds the code. There are none without DWARF, or if that is damaged.
func (f *file) callsAt(offset uint64) []call {
	calls, known := f.calls[offset]
	if !known && f.source != nil {
		calls, _ = f.source.callsAt(offset + f.extent.codeShift)
		f.calls[offset] = calls
	}
	return calls
}

func (s *source) callsAt(address uint64) (_ []call, err error) {
	defer s.debug.Guard(&err)
	var functions []*srcmap.Function
	for _, unit := range s.debug.UnitsAt(address) {
		functions = append(functions, s.FunctionsIn(unit, address)...)
	}
	if len(functions) != 1 { // a linker has folded several, and any may be running
		return nil, nil
	}
	var calls []call
	at := functions[0].PositionOf(address)
	for scope := functions[0].CallAt(address); scope.Parent != nil; scope = scope.Parent {
		if scope.Tag == dwarf.TagInlinedSubroutine {
			calls = append(calls, call{nameOf(scope.Entry), at.File, at.Line})
			at = s.callerOf(scope.Entry)
		}
	}
	return append(calls, call{"", at.File, at.Line}), nil
}

func (s *source) callerOf(inlined objfile.Entry) (at srcmap.Position) {
	line, _ := inlined.Val(dwarf.AttrCallLine).(int64)
	file, ok := inlined.Val(dwarf.AttrCallFile).(int64)
	if files := s.Files(inlined.Unit); ok && uint64(file) < uint64(len(files)) {
		at.File, at.Line = files[file], int(line)
	}
	return at
}

// nameOf spells an inlined function as its symbol would be printed.
func nameOf(e objfile.Entry) (name string) {
	const longestChain = 8
	for range longestChain {
		if symbol, _ := e.Val(dwarf.AttrLinkageName).(string); elfsym.IsMangled(symbol) {
			return elfsym.Function{Name: symbol}.Printed()
		}
		plain, _ := e.Val(dwarf.AttrName).(string)
		name = cmp.Or(name, plain)
		next, ok := e.Follow(dwarf.AttrAbstractOrigin)
		if !ok {
			if next, ok = e.Follow(dwarf.AttrSpecification); !ok {
				break
			}
		}
		e = next
	}
	return cmp.Or(name, "[unnamed]")
}
