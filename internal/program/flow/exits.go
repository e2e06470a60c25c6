package flow

import (
	"errors"
	"slices"

	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/program/elfsym"
)

// Exits are the breakpoints that see each return of one function once.
//
// The kernel's own return probe replaces the return address, which breaks exceptions,
// coroutines, setjmp, Go, and any code that looks at its caller. A breakpoint on each
// return instruction changes nothing, but needs the function's code to be read.
//
// A call that ends in a tail call returns from another function's code, and that code has
// other callers too. Such a call is marked as it leaves, by its process and stack pointer,
// and the other function's returns count only for marked calls.
type Exits struct {
	Returns []Return
	// Steps keep the marks. There are none for a function whose returns are all its own.
	Steps []Step
	// OnGoroutine says that the stack can move, so the stack pointer alone does not name a call.
	OnGoroutine bool
}

// Place is an instruction in a file.
type Place struct {
	Path   string
	Offset uint64
}

// Return is an instruction that ends a call.
type Return struct {
	Place
	// Shared says that other functions' calls end here too, so only marked ones count.
	Shared bool
	// ByKernel asks for the kernel's own return probe, which fires just after the return. All the code
	// that runs from here until then is known to call nothing and to ignore its return address.
	ByKernel bool
	// Popped is how far the stack pointer has moved since the function's entry when the probe fires.
	Popped int64
}

// Step is an instruction where a call arrives from a jump, leaves by one, or does both in that order.
type Step struct {
	Place
	Arrival   Arrival
	Departure *Departure
}

// Arrival says what it means for a mark that its stack pointer is at a step.
type Arrival int

const (
	// NoArrival is a step that no followed jump leads to.
	NoArrival Arrival = iota
	// Joins is code that a marked call may also reach without a jump.
	Joins
	// Begins is the start of another function. A mark that was not on its way here is that of a
	// call which an exception or a longjmp ended.
	Begins
	// Enters is the start of the function itself, where each call is marked.
	Enters
)

// Departure is a jump out of a function's code.
type Departure struct {
	// Marks says that every call that takes the jump is one of the probed function.
	Marks bool
	// To is the index of the step where the jump arrives, or Unknown.
	To int
	If Condition
	// Computed is set for a jump through a register or memory, which may stay in the function.
	Computed *Computed
}

// Unknown is the destination of a jump that cannot be followed.
const Unknown = -1

// Condition tells whether a jump is taken. Bit i of an index is set if the register has any bit
// of Masks[i], and the jump is taken if that index's bit is set in Taken.
type Condition struct {
	Register int64 // its offset in a probe's context
	Masks    [5]uint64
	Taken    uint32
}

var always = Condition{Taken: 1}

// Computed describes the destination of a jump as a sum, which is the destination's address if
// InMemory is set.
type Computed struct {
	Terms    [2]hook.Term
	Offset   int64
	InMemory bool
	// Narrow says that addresses have 32 bits.
	Narrow bool
	// Within are the function's own code and its cold part, as distances from the jump.
	Within [2]Span
}

// Span is the Size bytes from Start.
type Span struct{ Start, Size uint64 }

func (s Span) end() uint64               { return s.Start + s.Size }
func (s Span) holds(address uint64) bool { return address-s.Start < s.Size }

// Opener gives the code of a library that another file needs.
type Opener func(name string) (*File, error)

// mostFollowed bounds the functions that one function's tail calls are followed through.
const mostFollowed = 200

// Find reads the code of function, and of the functions that it ends by jumping to.
func (f *File) Find(function elfsym.Function, open Opener) (*Exits, error) {
	own, err := f.routineAt(function.Address)
	if err != nil {
		return nil, err
	}
	if own[0].Start != function.Address {
		return nil, errors.New("no function starts there")
	}
	entry := location{f, f.entryOf(own[0], function.Address)}
	w := &walk{open: open, steps: map[location]int{}, seen: map[*body]bool{}, own: own}
	w.shared = f.isShared(own)
	w.add(own)
	for i := 0; i < len(w.bodies); i++ {
		for _, exit := range w.bodies[i].exits {
			w.leave(w.bodies[i], exit)
		}
	}
	if w.shared {
		w.step(entry).Arrival = Enters
	}
	w.finish(entry)
	w.OnGoroutine = function.OnGoroutine()
	return &w.Exits, nil
}

// A location is an address as a file's linker gave it.
type location struct {
	file    *File
	address uint64
}

func (l location) place() Place {
	offset, _ := l.file.OffsetOf(l.address)
	return Place{l.file.Path, offset}
}

// A walk gathers the exits of one function.
type walk struct {
	Exits
	open Opener
	own  routine
	// shared says that the function's own code can be reached from other functions.
	shared  bool
	bodies  []*body
	seen    map[*body]bool
	steps   map[location]int
	returns []foundReturn
}

type foundReturn struct {
	location
	own, intoLeaf bool
}

func (w *walk) add(r routine) {
	for _, b := range r {
		if !w.seen[b] {
			w.seen[b], w.bodies = true, append(w.bodies, b)
		}
	}
}

// step returns the step at a location. The result is valid until the next call.
func (w *walk) step(at location) *Step {
	i, ok := w.steps[at]
	if !ok {
		i, w.Steps = len(w.Steps), append(w.Steps, Step{Place: at.place()})
		w.steps[at] = i
	}
	return &w.Steps[i]
}

func (w *walk) leave(from *body, exit instruction) {
	at, own := location{from.file, exit.address}, slices.Contains(w.own, from)
	if exit.kind == returns {
		w.returns = append(w.returns, foundReturn{at, own, false})
		return
	}
	departure := &Departure{Marks: own, To: Unknown, If: exit.condition}
	switch target := from.file.targetOf(exit, w.open); {
	case target.leaf && exit.condition == always:
		w.returns = append(w.returns, foundReturn{at, own, true})
		return
	case target.file != nil:
		var returns bool
		if departure.To, returns = w.follow(target.location); !returns {
			return
		}
	case exit.kind == jumpsComputed:
		departure.Computed = from.computed(exit)
	}
	w.step(at).Departure = departure
}

// follow adds the code at the end of a tail call, and gives the step there.
func (w *walk) follow(target location) (step int, mayReturn bool) {
	r, err := target.file.routineAt(target.address)
	if err != nil || !w.seen[r[0]] && len(w.bodies) >= mostFollowed {
		return Unknown, true
	}
	if !slices.ContainsFunc(r, func(b *body) bool { return len(b.exits) > 0 }) {
		return Unknown, false
	}
	w.shared = w.shared || slices.ContainsFunc(r, func(b *body) bool { return slices.Contains(w.own, b) })
	at := location{target.file, target.file.entryOf(r[0], target.address)}
	if !Probeable(target.file.File, at.address) {
		return Unknown, true
	}
	w.add(r)
	arrival := w.step(at)
	arrival.Arrival = max(arrival.Arrival, Joins)
	if target.address == r[0].Start && !r[0].loopsTo(at.address) {
		arrival.Arrival = max(arrival.Arrival, Begins)
	}
	return w.steps[at], true
}

func (w *walk) finish(entry location) {
	for _, b := range w.bodies {
		for _, address := range b.parts {
			if at, ok := w.steps[location{b.file, address}]; ok && w.Steps[at].Arrival == Begins {
				w.Steps[at].Arrival = Joins
			}
		}
	}
	for _, step := range w.Steps {
		if step.Departure != nil && w.shared {
			step.Departure.Marks = false
		}
	}
	for _, r := range w.returns {
		// Probes on one instruction run in no set order, and an entry's must come before a return's.
		_, hasStep := w.steps[r.location]
		found := Return{Place: r.place(), Shared: w.shared || !r.own, ByKernel: r.intoLeaf || hasStep || r.location == entry}
		if found.ByKernel {
			found.Popped = r.file.Arch().ReturnAddressSize()
		}
		w.Returns = append(w.Returns, found)
	}
}
