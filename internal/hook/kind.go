// Package hook describes hooks as data: their spelling, their program type and
// their typed arguments. It makes no system calls.
//
// All that is known of a kind of hook is its description in kinds.go. Other
// packages ask a Kind for facts and do not compare it with a particular kind,
// except the provider that attaches that kind.
package hook

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
)

// Kind is a way for a program to be called. Kinds are comparable, and the zero Kind is none.
type Kind struct{ description *description }

// A description holds the facts of one kind. The methods of Kind explain those
// that have no comment here.
type description struct {
	name, usage, summary string
	// aliases are bpftrace's short forms and libbpf's section names.
	aliases []string
	// syscallSection is libbpf's section name for this kind on a system call's wrapper.
	syscallSection string
	// parse reads what follows the kind's name into h.
	parse       func(h *Hook, target string) error
	takesOffset bool
	categorized bool
	// searched says that a search that names no kind covers this one. Kinds that
	// would repeat another's names are left out.
	searched   bool
	completion string

	program ebpf.ProgramType
	attach  ebpf.AttachType
	cookie  bool
	result  Result
	neutral int32

	isReturn, isUser, isUserFunction bool
	// entry, if set, finds where the calls that return at a hook begin.
	entry func(Hook) (Hook, bool)
	// bareContext, if set, gives what every hook of the kind offers.
	bareContext   func(Arch, Hook) Context
	packedContext bool

	kernelStack                              KernelStack
	stackLacksEntry, userStackStartsAtCaller bool

	trial        string
	oftenMissing bool
	registered   bool
	takesPacket  bool
}

// Result says what becomes of the value that a program returns.
type Result int

const (
	// ResultIgnored means that the kernel ignores it, or insists on NeutralResult.
	ResultIgnored Result = iota
	// ResultUsed means that the kernel acts on it.
	ResultUsed
	// ResultCutTo32Bits means that a test run hands its low 32 bits to the caller.
	ResultCutTo32Bits
	// ResultIsErrno means that a negative errno makes the hooked call fail, and 0 lets it go on.
	ResultIsErrno
)

// KernelStack says where the kernel starts the walk for bpf_get_stack.
type KernelStack int

const (
	// StackFromProgram starts in the program, so the first frames are the probe's own.
	StackFromProgram KernelStack = iota
	// StackFromHook starts at the registers of the probed code.
	StackFromHook
	// StackMayBeEmpty is StackFromHook where that code may be in user mode.
	StackMayBeEmpty
)

var noKind description

func (k Kind) facts() *description { return cmp.Or(k.description, &noKind) }

// Kinds returns every kind, in the order of the manual.
func Kinds() []Kind { return slices.Clone(kinds) }

// KindNamed returns the kind with this name or alias.
func KindNamed(word string) (Kind, bool) {
	for _, kind := range kinds {
		if word == kind.String() || slices.Contains(kind.facts().aliases, word) {
			return kind, true
		}
	}
	return Kind{}, false
}

// joinKinds lists for a message the names of the kinds that have some property.
func joinKinds(separator string, has func(Kind) bool) string {
	var names []string
	for _, kind := range kinds {
		if has(kind) {
			names = append(names, kind.String())
		}
	}
	return strings.Join(names, separator)
}

func (k Kind) String() string { return k.facts().name }

// Usage shows how a hook of this kind is spelled.
func (k Kind) Usage() string { return strings.TrimSuffix(k.String()+":"+k.facts().usage, ":") }

// Summary says, for help, when such a hook fires.
func (k Kind) Summary() string { return k.facts().summary }

// Aliases are the kind's other names.
func (k Kind) Aliases() []string { return slices.Clone(k.facts().aliases) }

// Completion is what the REPL offers as the start of such a hook, or "" for nothing.
func (k Kind) Completion() string { return k.facts().completion }

// IsCategorized reports whether a hook's Scope is a category, which a search may leave out.
func (k Kind) IsCategorized() bool { return k.facts().categorized }

// ProgramType is the type of the programs that this kind runs.
func (k Kind) ProgramType() ebpf.ProgramType { return k.facts().program }

// AttachType is the attach type to load a program with, short of a multi link.
func (k Kind) AttachType() ebpf.AttachType { return k.facts().attach }

// Targeted reports whether a program is loaded for one hook of this kind alone.
func (k Kind) Targeted() bool {
	return k.ProgramType() == ebpf.Tracing || k.ProgramType() == ebpf.LSM || k.ProgramType() == ebpf.StructOps
}

// HasCookie reports whether a program of this kind may call
// bpf_get_attach_cookie on every supported kernel. The cookie is the hook's
// index among those that share the program.
func (k Kind) HasCookie() bool { return k.facts().cookie }

// Result says what becomes of the value that a program returns.
func (k Kind) Result() Result { return k.facts().result }

// ChangesKernel reports whether a probe of this kind can change what the kernel does.
func (k Kind) ChangesKernel() bool { return k.Result() == ResultIsErrno }

// IsIterator reports whether a probe runs for each of some objects, when the script asks for a pass.
func (k Kind) IsIterator() bool { return k.AttachType() == ebpf.AttachTraceIter }

// TakesPacket reports whether its programs are only loaded, and test-run on a packet.
func (k Kind) TakesPacket() bool { return k.facts().takesPacket }

// NeutralResult is what a program returns to leave everything else as it was.
func (k Kind) NeutralResult() int32 { return k.facts().neutral }

// IsReturn reports whether the hook fires as a function returns.
func (k Kind) IsReturn() bool { return k.facts().isReturn }

// IsUser reports whether the hook is in a user-space binary, which its Scope names.
func (k Kind) IsUser() bool { return k.facts().isUser }

// IsUserFunction reports whether the hook is at the entry or the return of a function in a binary.
func (k Kind) IsUserFunction() bool { return k.facts().isUserFunction }

// HasPackedContext reports whether the context is a record whose fields are
// each loaded at their own size. Other contexts are loaded in 64-bit words.
func (k Kind) HasPackedContext() bool { return k.facts().packedContext }

// KernelStack says where the walk of the kernel's stack starts.
func (k Kind) KernelStack() KernelStack { return k.facts().kernelStack }

// StackLacksEntry reports whether the first frame of a kernel stack may be a few
// bytes into the probed function, and is to be replaced by the function's address.
func (k Kind) StackLacksEntry() bool { return k.facts().stackLacksEntry }

// UserStackStartsAtCaller reports whether a user stack has to be made to start
// in the caller of the probed function.
func (k Kind) UserStackStartsAtCaller() bool { return k.facts().userStackStartsAtCaller }

// Trial spells a hook that seldom fires, and that can be attached wherever this kind can.
// It is "" for a kind that is checked without attaching anything.
func (k Kind) Trial() string { return k.facts().trial }

// IsOftenMissing reports whether many kernels are built without this kind, or refuse it.
func (k Kind) IsOftenMissing() bool { return k.facts().oftenMissing }

// IsAttachable reports whether a program is attached to such a hook. If not, it
// is registered with others as a member of a table, or takes a packet.
func (k Kind) IsAttachable() bool { return !k.facts().registered && !k.TakesPacket() }
