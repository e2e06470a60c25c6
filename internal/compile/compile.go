// Package compile turns a Starlark function into BPF. It makes no system calls.
//
// Typing comes first. The walker goes over the syntax tree, works out whatever is
// constant, inlines calls and gives every other value a type. It leaves typed code,
// a list of operations in SSA form, and changes nothing else, so it can run again
// when a later line widens the type of a map or of a loop's variable.
//
// Generation then has each operation write IR, and package ir optimizes that,
// allocates registers and emits instructions. List prints the typed code and the
// IR; testdata/listings has examples.
//
// What a probe can call is the table in builtins.go. How it updates each kind of
// aggregation is the table in emitters.go.
package compile

import (
	"time"

	"github.com/cilium/ebpf/btf"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile/ir"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/kmem"
	"github.com/bpfsh/bpfsh/internal/source"
)

// Script is the session that defined a probe.
type Script interface {
	Thread() *starlark.Thread
	Locate(syntax.Position) source.Location
	Tree(*starlark.Function) (*resolve.Function, bool)
	// Predeclared finds a name that is not a global of fn's module.
	Predeclared(fn *starlark.Function, name string) (starlark.Value, bool)
	// Resource returns the Map, Aggregation, Stream, Variable, PerfCounter or
	// Namespace that a value stands for, or nil. One value gives equal results.
	Resource(starlark.Value) any
	// Printer registers a print statement. Its records are tuples of the given
	// type: the returned id, in 8 bytes, and then the arguments.
	Printer(record btf.Type, print Print) (id int64, out Stream, err error)
	// CgroupVersion is 1 or 2, for the hierarchy whose ids the script knows cgroups by.
	CgroupVersion() (int, error)
	// WallTime is the time of day at which nsecs() gave a value.
	WallTime(nsecs uint64) time.Time
	// Pointees remembers, for the whole session, what the forward declarations
	// in the types of maps stand for.
	Pointees() Pointees
}

// Print carries out a print statement in the script, given its run-time arguments.
type Print func(thread *starlark.Thread, arguments starlark.Tuple) error

// Kernel is what the compiler asks of the running kernel.
type Kernel interface {
	// Lookup finds a type by a name such as "struct file" or "func vfs_read".
	Lookup(name string) (btf.Type, error)
	// Task is struct task_struct, found faster. It may be a copy of what Lookup gives, in
	// which the structs that it points to are only declared. Define gives those, or else nil.
	Task() (btf.Type, error)
	Define(*btf.Fwd) (btf.Type, error)
	PIDNamespace() (hook.PIDNamespace, error)
	// Paths is what kernel.path needs to know.
	Paths() (*kmem.Paths, error)
	StackKernel
	// ReadsPerfTimes reports whether bpf_perf_event_read_value is allowed.
	ReadsPerfTimes() bool

	// Counters, Scratch and Table describe maps private to the program.
	Counters(words int) assemble.Map
	Scratch(size, slots int) assemble.Map
	Table(rows [][]byte) assemble.Map
	// Dictionary is a Table whose keys are any words.
	Dictionary(rows map[uint64][]byte) assemble.Map
	// Calls keeps a record for each call under way. Unpaired is one word, which counts the returns that found none.
	Calls(keySize, size int) assemble.Map
	Unpaired() assemble.Map
	// HidesMemory reports whether lockdown forbids reading the kernel's memory.
	HidesMemory() bool
	// Exits is one word, which counts the calls of exit.
	Exits() assemble.Map
	// WideResult is two words, for a result beyond the 32 bits that the kernel hands back.
	WideResult() assemble.Map
}

// Target is the hook, or the hooks of one kind, that a probe is compiled for.
type Target interface {
	Kind() hook.Kind
	Arch() hook.Arch
	// Argument finds ctx.NAME.
	Argument(name string) (hook.Argument, error)
	// Names are the values of current.hook, indexed by the attach cookie.
	Names() []string
	// Entry is where the calls begin that return at these hooks.
	Entry() Target
}

// Probe is a compiled function.
type Probe struct {
	Main *assemble.Func
	// Entry, if set, must run at the entry of each call that Main runs at the return of.
	Entry *assemble.Func
	// Faults says what each word of the Counters map counts.
	Faults []Fault
}

// Fault is something that can go wrong at one place while a probe runs.
type Fault struct {
	At     source.Location
	Reason string
}

// maxTypingRuns is a guard: types only ever widen, and a few runs settle them.
const maxTypingRuns = 16

// Compile compiles fn, which takes the context or nothing.
func Compile(fn *starlark.Function, script Script, kernel Kernel, target Target) (*Probe, error) {
	return compile(fn, environment{script, kernel, target, nil}, nil)
}

// Listings are a probe as each pass leaves it.
type Listings struct{ Typed, IR, Optimized string }

// List is Compile for someone who wants to see the passes at work.
func List(fn *starlark.Function, script Script, kernel Kernel, target Target) (*Probe, Listings, error) {
	var listings Listings
	probe, err := compile(fn, environment{script, kernel, target, nil}, &listings)
	return probe, listings, err
}

// compile fills in listings unless that is nil.
func compile(fn *starlark.Function, env environment, listings *Listings) (probe *Probe, err error) {
	t, err := typeProbe(fn, env)
	if err != nil {
		return nil, err
	}
	names := new(ir.Names)
	if listings != nil {
		listings.Typed = listSteps(*t.steps, names)
	}
	err = t.attempt(func() {
		t.types.define()
		g := newGenerator(env, env.script.Locate(fn.Position()))
		var entry *assemble.Func
		if t.call.used {
			entry = t.call.generateEntry(g, fn.Name())
		}
		g.program(*t.steps)
		if listings != nil {
			listings.IR = g.Listing(names)
		}
		probe = g.finish(fn.Name())
		probe.Entry = entry
		if env.elsewhere == nil {
			bindHere(probe.Main)
		}
		if listings != nil {
			listings.Optimized = g.Listing(names)
		}
	})
	return probe, err
}

// typeProbe runs the typing pass until no inferred type widens.
func typeProbe(fn *starlark.Function, env environment) (*typer, error) {
	types := &inference{pointees: env.script.Pointees}
	for run := 1; ; run++ {
		t := newTyper(env, types)
		err := t.attempt(func() {
			newWalker(t).probe(fn)
			if t.call.used {
				t.call.beginWithTaking(t)
			}
			if types.widened && run == maxTypingRuns {
				t.refuse("the types of this probe's maps do not settle; give them key= and value=")
			}
		})
		// A refusal may come of a type that has widened since, so it is not final either.
		if !types.widened || run == maxTypingRuns {
			return t, err
		}
	}
}
