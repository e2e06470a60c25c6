package unwind

import (
	"embed"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"go.starlark.net/starlark"

	"github.com/bpfsh/bpfsh/internal/assemble"
	"github.com/bpfsh/bpfsh/internal/compile"
	"github.com/bpfsh/bpfsh/internal/hook"
	"github.com/bpfsh/bpfsh/internal/kernel/bpfmap"
	"github.com/bpfsh/bpfsh/internal/program/cfi"
	"github.com/bpfsh/bpfsh/internal/source"
)

//go:embed *.star
var sources embed.FS

// Each file sees the names of those before it.
var sourceNames = []string{"store.star", "machine.star", "process.star", "walk.star", "python.star", "user.star"}

// resource is a map or a type, as a Starlark value.
type resource struct{ object any }

func (r resource) String() string        { return "<part of the unwinder>" }
func (r resource) Type() string          { return "resource" }
func (r resource) Freeze()               {}
func (r resource) Truth() starlark.Bool  { return true }
func (r resource) Hash() (uint32, error) { return 0, errors.New("unhashable") }

// Kernel gives the compiler a map.
func (r resource) Kernel() any { return r.object }

type recordType struct {
	resource
	typ btf.Type
}

func (t recordType) BTF() btf.Type { return t.typ }

func machine() cfi.Machine {
	if hook.Native() == hook.ARM64 {
		return cfi.ARM64
	}
	return cfi.AMD64
}

// predeclared is what the Starlark shares with Go.
func (m *kernelMaps) predeclared() starlark.StringDict {
	names := starlark.StringDict{"ARM64": starlark.Bool(hook.Native() == hook.ARM64)}
	for _, each := range slices.Concat(m.storing.maps, m.walking.maps) {
		names[each.spec.Name] = each.forScript()
	}
	for name, typ := range map[string]btf.Type{
		"PIECE": typeOf[piece](), "WALK": typeOf[walk](), "IDENTITY": typeOf[identity](),
		"BLOCK": typeOf[block](), "BLOCK_KEY": typeOf[blockKey](),
		"PYTHON_CALLS": typeOf[pythonCalls](), "PYTHON_FUNCTION": typeOf[pythonFunction](),
	} {
		names[name] = recordType{typ: typ}
	}
	r := machine()
	for name, n := range map[string]uint64{
		"PC": uint64(r.PC), "SP": uint64(r.SP), "FP": uint64(r.FP), "SPARE": uint64(r.Spare), "LINK": uint64(r.Link),

		"GUESS": uint64(cfi.Guess), "SCHEDULER": uint64(cfi.Scheduler), "CGO_CALL": uint64(cfi.CgoCall),
		"INJECTED": uint64(cfi.Injected), "CLONE": uint64(cfi.Clone),
		"SIGNAL": uint64(cfi.Signal), "OUTERMOST": uint64(cfi.Outermost), "UNSUPPORTED": uint64(cfi.Unsupported),
		"UNCHANGED": uint64(cfi.Unchanged), "AT_CFA": uint64(cfi.AtCFA), "IN_REGISTER": uint64(cfi.InRegister), "LOST": uint64(cfi.Lost),

		"RETURN": returnAddress, "INTERRUPTED": interrupted, "INTERPRETED": interpreted, "BROKEN": broken, "KIND_SHIFT": kindShift, "FILE_SHIFT": fileShift,
		"GO_STACK_TOP": hook.GoStackTop,
		"STORED":       storedBit, "TICKET": ticketBit, "POSTPONED": isPostponed,

		"MOST_FRAMES": MostFrames, "PIECE_FRAMES": pieceFrames, "NODE_ROWS": nodeRows, "CACHED_RULES": cachedRules,
		"BLOCK_SIZE": blockSize, "BLOCK_WORDS": blockSize / 8, "TEXT_SIZE": textSize, "PAGE_SIZE": uint64(os.Getpagesize()),
		"URETPROBES_BLOCK": uretprobesBlock,
	} {
		names[name] = starlark.MakeUint64(n)
	}
	for number, reason := range reasons[1:] {
		names[reason.constant] = starlark.MakeInt(1 + number)
	}
	for number, fixed := range fixedRules() {
		names[fixed.constant] = starlark.MakeInt(number)
	}
	return names
}

// Library runs the Starlark once, and returns what the compiler inlines.
func (u *Unwinder) Library(thread *starlark.Thread, set *source.Set, builtins starlark.StringDict) (compile.StackLibrary, error) {
	if u.library == nil {
		names := maps.Clone(builtins)
		maps.Copy(names, u.maps.predeclared())
		for _, name := range sourceNames {
			globals, err := run(thread, set, name, names)
			if err != nil {
				return compile.StackLibrary{}, err
			}
			maps.Copy(names, globals)
		}
		u.library = names
	}
	library := compile.StackLibrary{
		KernelStack: u.library["kernel_stack"].(*starlark.Function), UserStack: u.library["user_stack"].(*starlark.Function),
		MostFrames: MostFrames,
	}
	for reason := range Reason(len(reasons)) {
		library.Faults = append(library.Faults, reason.Fault())
	}
	return library, nil
}

func run(thread *starlark.Thread, set *source.Set, name string, predeclared starlark.StringDict) (starlark.StringDict, error) {
	text, err := sources.ReadFile(name)
	if err != nil {
		return nil, err
	}
	file, err := set.Parse("@bpfsh/unwind/"+name, text)
	if err != nil {
		return nil, err
	}
	program, err := starlark.FileProgram(file, predeclared.Has)
	if err != nil {
		return nil, err
	}
	set.KeepWhile(file, program)
	return program.Init(thread, predeclared)
}

// CompileHelpers compiles the two programs that the script runs for user stacks,
// with what compiled a probe. They are loaded when they are first needed.
func (u *Unwinder) CompileHelpers(script compile.Script, kernel compile.Kernel) error {
	for name, h := range map[string]*helper{"resume": &u.resume, "identify_mapped_file": &u.identify} {
		if h.code != nil {
			continue
		}
		probe, err := compile.Compile(u.library[name].(*starlark.Function), script, helperKernel{kernel, h}, helperTarget{})
		if err != nil {
			return err
		}
		h.code = probe.Main
	}
	return nil
}

// helper is a program that the script runs, and its private maps.
type helper struct {
	code    *assemble.Func
	private group
	loaded  *ebpf.Program
}

type helperKernel struct {
	compile.Kernel
	helper *helper
}

func (k helperKernel) array(kind ebpf.MapType, name string, words, slots int) assemble.Map {
	k.helper.private.opened = func() error { return nil }
	return k.helper.private.add(bpfmap.Spec{Type: kind, Name: name, Value: bpfmap.Words(words), MaxEntries: uint32(slots)})
}

func (k helperKernel) Counters(words int) assemble.Map {
	return k.array(ebpf.Array, "probe_errors", words, 1)
}

func (k helperKernel) Scratch(size, slots int) assemble.Map {
	return k.array(ebpf.PerCPUArray, "probe_scratch", size/8, slots)
}

type helperTarget struct{}

func (helperTarget) Kind() hook.Kind { return hook.RawTracepoint }
func (helperTarget) Arch() hook.Arch { return hook.Native() }
func (helperTarget) Names() []string { return nil }

func (helperTarget) Entry() compile.Target { return nil }

func (helperTarget) Argument(string) (hook.Argument, error) {
	return hook.Argument{}, errors.ErrUnsupported
}
