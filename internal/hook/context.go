package hook

import (
	"fmt"

	"github.com/cilium/ebpf/btf"
)

// Context describes what a probe on one hook can read.
type Context struct {
	// Named are a tracepoint's fields or a function's parameters, in order.
	Named []Argument
	// Raw are arg0, arg1 and so on: untyped machine words, unless the hook
	// itself gives their width and sign.
	Raw []Argument
	// Return is nil where the hook has no return value.
	Return *Argument
	// Goroutine is set for a probe in Go code.
	Goroutine *Argument
	// Implicit are what no listing shows, and what a parameter of the same name hides.
	Implicit map[string]func() Argument
	// Fit says whether a probe has to run here.
	Fit Fit
	// Inside marks an inlined call or a line, which has no frame and no return of its own.
	Inside bool
	// Untyped says why Named is empty, and what to do about it, if it is.
	Untyped string
	// Remark is a line for a listing.
	Remark string
	// Typed, if set, gives the context with names and types, which cost too much
	// to find for a probe that reads only Raw.
	Typed func() Context
}

// Fit says what becomes of a probe at one site of a hook.
type Fit int

const (
	// Required means that the probe runs there, or else is refused.
	Required Fit = iota
	// IfReadable is for a copy of some code. If the probe reads what the copy lacks, its events count as missed.
	IfReadable
	// OnlyCounted means that its events always count as missed.
	OnlyCounted
)

// BareContext describes what every hook of a kind offers.
func BareContext(arch Arch, kind Kind) Context {
	var context Context
	if describe := kind.facts().bareContext; describe != nil {
		context = describe(arch, Hook{Kind: kind})
	}
	if len(context.Named) == 0 {
		context.Untyped = fmt.Sprintf("%q names no one hook; name one, as in %s", kind.String(), kind.Usage())
	}
	return context
}

// GoroutineArgument is the name by which the compiler asks for Context.Goroutine. No parameter can have it.
const GoroutineArgument = "the goroutine"

// AllArguments is the name by which the compiler asks for Context.Fields, as the Items of one argument.
const AllArguments = "all the arguments"

// Argument is one value that a hook offers.
type Argument struct {
	Name  string
	Type  btf.Type
	Place Place
	// Items, if set, make it a tuple of these, and it has no Place of its own.
	Items []Argument
	// Unavailable, if set, says why the value cannot be read on this hook.
	Unavailable string
}

// Place says where an argument is. Start at Offset in the program's context.
// For each entry of Through, read the pointer there, follow it and add the
// entry. A value narrower than a register is in the register's low bytes.
type Place struct {
	Form    Form
	Offset  int64
	Through []int64
	// Size is set if the value at the end of Through, or at a sum, has fewer bytes than its type, as in a 32-bit program.
	Size    int
	Parts   []Part // for InParts
	Terms   []Term // for AtSum and Sum and Sum
	GoTypes *GoTypes
	// AtEntry says that the place is in the context of the call's entry, not of its return.
	AtEntry bool
}

// Part is the low Size bytes of a register, which belong At an offset in a value.
// A register is given by its offset in the context.
type Part struct {
	Register, At int64
	Size         int
}

// Term is a register multiplied by Scale.
type Term struct{ Register, Scale int64 }

// Form says how the bytes at a Place hold an argument.
type Form int

const (
	// Direct bytes are the value.
	Direct Form = iota
	// DataLoc is a tracepoint's __data_loc: a u32 with a length in its high
	// half and an offset from the context's start in its low half. The
	// argument's type is an array of no length.
	DataLoc
	// RelLoc is DataLoc with an offset that counts from the end of the u32.
	RelLoc
	// Constant means that Offset is the value itself.
	Constant
	// InParts means that the value is put together from Parts.
	InParts
	// AtSum means that the value is in the traced process, at the sum of Offset and Terms.
	AtSum
	// Sum means that the value is that sum, or its low Size bytes.
	Sum
	// FunctionAddress is the address of the kernel function that was entered.
	FunctionAddress
	// ReturnAddress is where the user function is returning to.
	ReturnAddress
	// ContextAddress is the address of the context.
	ContextAddress
	// Elapsed is the nanoseconds since the call's entry.
	Elapsed
)

// PIDNamespace identifies the namespace whose process ids bpfsh reports.
type PIDNamespace struct {
	Level int    // 0 is the initial namespace
	Inode uint32 // ns_common.inum
}
