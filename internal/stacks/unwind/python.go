package unwind

import (
	"encoding/binary"
	"strings"
	"sync"
	"time"
)

// pythonCalls is a list of Python frames and their anchors. A postponed stack keeps it
// in the first blocks of memory, which no stack uses.
type pythonCalls struct{ Words [MostFrames + 1]uint64 }

// pythonTally says how much of a pythonCalls is filled.
type pythonTally struct {
	Words, Frames uint16
	IsTaken       bool
}

// pythonFunction is what a probe copies of a code object, which may be gone when a stack is read.
type pythonFunction struct {
	Name, File pythonText
	Line       uint64
}

// pythonText is the end of a string of Size bytes, whose characters each take Width.
type pythonText struct {
	Size, Width uint32
	Words       [textSize / 8]uint64
}

const textSize = 128

func (t pythonText) String() string {
	var text strings.Builder
	if t.Size > textSize {
		text.WriteRune('…')
	}
	for data := bytesOf(&t.Words)[:min(t.Size, textSize)]; t.Width > 0 && len(data) >= int(t.Width); data = data[t.Width:] {
		var character [4]byte
		copy(character[:], data[:t.Width])
		text.WriteRune(rune(binary.LittleEndian.Uint32(character[:])))
	}
	return text.String()
}

// PythonFunction is a function, and the line on which it starts.
type PythonFunction struct {
	Name, File string
	Line       int
}

// pythonNames has the functions that probes have seen. The kernel holds only the newest.
type pythonNames struct {
	mutex  sync.Mutex
	staged *typedMap[uint64, pythonFunction] // nil until there is an interpreter
	known  map[uint64]PythonFunction
	taken  time.Time
}

// mostPythonFunctions bounds the memory for a program that makes functions without end.
const mostPythonFunctions = 1 << 19

func (n *pythonNames) open(staged *typedMap[uint64, pythonFunction]) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.staged = staged
}

func (n *pythonNames) add(id uint64, f pythonFunction) {
	if _, known := n.known[id]; known {
		return
	}
	if n.known == nil || len(n.known) == mostPythonFunctions {
		n.known = map[uint64]PythonFunction{}
	}
	n.known[id] = PythonFunction{f.Name.String(), f.File.String(), int(f.Line)}
}

// take empties the kernel's map, unless that was done within some time.
func (n *pythonNames) take(within time.Duration) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.staged == nil || time.Since(n.taken) < within {
		return nil
	}
	n.taken = time.Now()
	return n.staged.drain(n.add)
}

func (n *pythonNames) close() error {
	defer n.open(nil)
	return n.take(0)
}

// PythonFunction returns the function of a Python frame, or the zero value if it is not known.
func (u *Unwinder) PythonFunction(frame Frame) PythonFunction {
	n, id := &u.tables.python, uint64(frame)&(1<<kindShift-1)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if _, known := n.known[id]; !known && n.staged != nil {
		if f, found, _ := n.staged.get(id); found {
			n.add(id, f)
		}
	}
	return n.known[id]
}
