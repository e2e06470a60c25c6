// Package images remembers which code was where: the files in each process,
// through forks, execs and exits, and the BPF programs in the kernel. Where it
// cannot be sure, it gives no answer.
package images

import (
	"math"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Time is nanoseconds on the kernel's monotonic clock, as probes read it.
type Time uint64

const never Time = math.MaxUint64

// File is a mapped file, or a region such as [vdso].
type File struct {
	Path  string
	Inode uint64
}

// Mapping is a range of executable memory.
type Mapping struct {
	*File
	Start, End, Offset uint64
	// Seen is a time at which the file was mapped there.
	Seen Time
}

func (m Mapping) sameCode(other Mapping) bool {
	return m.Inode == other.Inode && (m.Inode != 0 || m.Path == other.Path) && m.Start-m.Offset == other.Start-other.Offset
}

// birth starts an image: by a fork from parent, or by an exec if that is 0.
type birth struct {
	at     Time
	parent int
}

type span struct{ from, to Time }

// snapshot is /proc/PID/maps at some moment of its span.
type snapshot struct {
	span
	mappings []Mapping
}

// process is all that has happened under one pid, in no order.
type process struct {
	births     []birth
	mappings   []Mapping
	snapshots  []snapshot
	generators []generator
}

// History is what has been seen of processes. Its zero value is not usable.
type History struct {
	mutex     sync.Mutex
	processes map[int]*process
	files     map[File]*File
	programs  []program
	// gaps are when records may have been missed. The last is open while nothing follows them.
	gaps      []span
	overflows int
	records   int // since the last pruning
	pruned    Time
	follower  *follower

	generating map[int]Time // the processes that have just made code
	generators []generator  // those whose perf maps are held
	tidied     Time
}

// NewHistory returns an empty history that follows nothing yet.
func NewHistory() *History {
	return &History{processes: map[int]*process{}, files: map[File]*File{}, gaps: []span{{0, never}}, generating: map[int]Time{}}
}

func (h *History) process(pid int) *process {
	p := h.processes[pid]
	if p == nil {
		p = &process{}
		h.processes[pid] = p
	}
	return p
}

func (h *History) intern(file File) *File {
	if h.files[file] == nil {
		h.files[file] = &file
	}
	return h.files[file]
}

// unbroken reports whether every record between two times was seen.
func (h *History) unbroken(a, b Time) bool {
	return !slices.ContainsFunc(h.gaps, func(gap span) bool { return gap.from < max(a, b) && min(a, b) < gap.to })
}

// imageAt returns the lifetime of the image that ran at a time, and its birth if that was seen.
func (p *process) imageAt(at Time) (life span, born birth) {
	life.to = never
	for _, b := range p.births {
		if b.at > at {
			life.to = min(life.to, b.at)
		} else if b.at > life.from {
			life.from, born = b.at, b
		}
	}
	return life, born
}

// Image is the code of one process between two execs.
type Image struct {
	before []Mapping // oldest first; the last that holds an address is the one
	after  []Mapping // made at some time when the process may already have been seen
}

// Image returns the image that process pid ran at a time.
func (h *History) Image(pid int, at Time) Image {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.drain()
	image, whole := h.image(pid, at)
	if life, _ := h.process(pid).imageAt(at); !whole && life.to == never && h.unbroken(at, Now()) && h.snapshot(pid) {
		h.drain() // it may have exec'd meanwhile
		image, _ = h.image(pid, at)
	}
	return image
}

// image also reports whether it knows what the process started with.
func (h *History) image(pid int, at Time) (image Image, whole bool) {
	p := h.process(pid)
	life, born := p.imageAt(at)
	if born.at != 0 && h.unbroken(born.at, at) {
		if whole = born.parent == 0; !whole {
			var parent Image
			parent, whole = h.image(born.parent, born.at-1)
			image.before = parent.before
		}
	}
	for _, s := range p.snapshots {
		if !whole && life.from < s.from && s.to < life.to && h.unbroken(min(s.from, at), max(s.to, at)) {
			image.before, whole = append(image.before, s.mappings...), true
		}
	}
	var earlier []Mapping
	for _, m := range p.mappings {
		switch {
		case m.Seen < life.from || m.Seen >= life.to || !h.unbroken(m.Seen, at):
		case m.Seen <= at:
			earlier = append(earlier, m)
		default:
			image.after = append(image.after, m)
		}
	}
	slices.SortFunc(earlier, func(a, b Mapping) int { return int(a.Seen - b.Seen) })
	image.before = append(image.before, earlier...)
	return image, whole
}

// Then is the image without what was mapped after the time that it was asked for.
func (i Image) Then() Image { return Image{before: i.before} }

// Mappings lists what had been mapped by that time, oldest first.
func (i Image) Mappings() []Mapping { return i.before }

// Find returns the mapping that holds an address, of the file with an inode unless that
// is 0. It fails if different code may have been there, as after dlclose and dlopen.
func (i Image) Find(address, inode uint64) (found Mapping, ok bool) {
	holds := func(m Mapping) bool {
		return m.Start <= address && address < m.End && (inode == 0 || m.Inode == inode)
	}
	for _, m := range slices.Backward(i.before) {
		if holds(m) {
			found, ok = m, true
			break
		}
	}
	for _, m := range i.after {
		switch {
		case !holds(m):
		case !ok:
			found, ok = m, true
		case !m.sameCode(found):
			return Mapping{}, false
		}
	}
	return found, ok
}

// keptRecords is how many records a dead image is sure to be remembered for.
const keptRecords = 1 << 18

// prune forgets the images that had ended by the previous pruning.
func (h *History) prune() {
	horizon := h.pruned
	h.records, h.pruned = 0, Now()
	clear(h.files)
	h.programs = slices.DeleteFunc(h.programs, func(p program) bool { return p.to < horizon })
	for pid, p := range h.processes {
		life, _ := p.imageAt(horizon)
		if life.to == never && (pid <= 0 || unix.Kill(pid, 0) == unix.ESRCH) && !slices.ContainsFunc(p.mappings, func(m Mapping) bool { return m.Seen > horizon }) {
			delete(h.processes, pid)
			continue
		}
		p.births = slices.DeleteFunc(p.births, func(b birth) bool { return b.at < life.from })
		p.generators = slices.DeleteFunc(p.generators, func(g generator) bool { return g.at < life.from })
		p.snapshots = slices.DeleteFunc(p.snapshots, func(s snapshot) bool { return s.to < life.from })
		p.mappings = slices.DeleteFunc(p.mappings, func(m Mapping) bool {
			return m.Seen < life.from || m.Seen < horizon && m.Path == anonymous // a JIT makes these without end
		})
	}
}

// Overflows is how many times records came faster than they were read.
func (h *History) Overflows() int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.overflows
}
