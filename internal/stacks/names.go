package stacks

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bpfsh/bpfsh/internal/kernel/images"
	"github.com/bpfsh/bpfsh/internal/script"
	"github.com/bpfsh/bpfsh/internal/stacks/symbolize"
	"github.com/bpfsh/bpfsh/internal/stacks/unwind"
)

func (s *Stack) userFrames(words []unwind.Frame) []symbolize.Frame {
	process, unwinder := s.session.symbolizer.Process(s.pid, s.image, s.readAt), s.session.unwinder
	frames := make([]symbolize.Frame, 0, len(words))
	for i, word := range words {
		switch {
		case s.inline != nil:
			frames = process.Append(frames, symbolize.Site{Address: uint64(word), Interrupted: i == 0})
		case word == unwind.PythonMissing:
			frames = markMissingPython(frames)
		case word.Python():
			frames = append(frames, pythonFrame(unwinder.PythonFunction(word)))
		default:
			frames = process.Append(frames, symbolize.Site{Address: word.Address(), Interrupted: word.Interrupted(), File: unwinder.File(word.File())})
		}
	}
	return frames
}

func pythonFrame(f unwind.PythonFunction) symbolize.Frame {
	if f.Name == "<module>" {
		f.Name = "<module " + path.Base(f.File) + ">"
	}
	return symbolize.Frame{Function: cmp.Or(f.Name, "[unknown Python function]"), File: f.File, Line: f.Line, Origin: symbolize.Python}
}

// markMissingPython puts a mark where the outermost Python frames would be, if any Python was running.
func markMissingPython(frames []symbolize.Frame) []symbolize.Frame {
	for i, frame := range slices.Backward(frames) {
		if strings.HasPrefix(frame.Function, "_PyEval_EvalFrameDefault") {
			return slices.Insert(frames, i+1, symbolize.Frame{Function: "[Python frames not read]", Origin: symbolize.Python})
		}
	}
	return frames
}

// tidyInterval is how long a deleted file, or an ended container's, may keep its space on the disk.
const tidyInterval = time.Minute

// releaseGoneFiles keeps only the symbols of files that have gone.
func (s *Session) releaseGoneFiles() {
	if time.Since(s.tidied) < tidyInterval {
		return
	}
	s.tidied = time.Now()
	s.unwinder.ReleaseFiles(func(file *images.Held) bool {
		gone := file.Gone()
		if gone {
			s.symbolizer.Remember(file)
		}
		return gone
	})
}

// naming returns a session's stacks if it needs to know what processes map, and else nil.
// A script that has user.symbol in it may ask about any process after its end.
func naming(state *script.State) *Session {
	if s := walking(state); s != nil || !state.Sources.NamesUserAddresses() {
		return s
	}
	return following(state)
}

func following(state *script.State) *Session {
	s := Of(state)
	s.own()
	s.warn(s.history.Follow(true))
	return s
}

// Symbol returns the name of the function or variable that was at an address of a process at a time, or "".
// The time 0 is now.
func Symbol(state *script.State, pid int, at images.Time, address uint64) string {
	s := following(state)
	if at == 0 {
		at = images.Now()
	}
	return s.symbolizer.Process(pid, at, at).Symbol(address)
}
