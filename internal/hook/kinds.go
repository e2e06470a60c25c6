package hook

import "github.com/cilium/ebpf"

// kinds is every kind, in the order of the manual. Each has a provider in internal/kernel/attach.
var kinds = []Kind{
	Kprobe, Kretprobe, Fentry, Fexit,
	Tracepoint, RawTracepoint, BTFTracepoint,
	Uprobe, Uretprobe, USDT,
	Profile, Software, Hardware, Watchpoint,
	Iterator, ModifyReturn, LSM,
	StructOps, XDP, TC, SocketFilter, CgroupSKB,
}

// Kprobe is an instruction of a kernel function.
var Kprobe = Kind{&description{
	name:            "kprobe",
	summary:         "It fires at a kernel function's entry, where `ctx` has its parameters, or at an instruction in it.",
	usage:           "FUNC[+OFFSET]",
	aliases:         []string{"k", "kprobe.multi"},
	syscallSection:  "ksyscall",
	parse:           parseKernelFunction,
	takesOffset:     true,
	searched:        true,
	completion:      "kprobe:",
	program:         ebpf.Kprobe,
	cookie:          true,
	bareContext:     unknownFunctionContext,
	kernelStack:     StackFromHook,
	stackLacksEntry: true,
	trial:           "kprobe:kernel_restart",
	oftenMissing:    true,
}}

// Kretprobe is the return from a kernel function.
var Kretprobe = Kind{&description{
	name:           "kretprobe",
	summary:        "It fires as a kernel function returns, with `ctx.ret`, the call's parameters and `ctx.elapsed`.",
	entry:          entryOfKind(Kprobe),
	usage:          "FUNC",
	aliases:        []string{"kr", "kretprobe.multi"},
	syscallSection: "kretsyscall",
	parse:          parseKernelFunction,
	completion:     "kretprobe:",
	program:        ebpf.Kprobe,
	cookie:         true,
	isReturn:       true,
	bareContext:    unknownFunctionContext,
	kernelStack:    StackFromHook,
	trial:          "kretprobe:kernel_restart",
	oftenMissing:   true,
}}

// Fentry is the entry of a kernel function, reached through a trampoline.
var Fentry = Kind{&description{
	name:            "fentry",
	summary:         "It fires at a kernel function's entry, more cheaply than a kprobe. The function must be in BTF.",
	usage:           "FUNC",
	aliases:         []string{"f", "kfunc"},
	parse:           parseKernelFunction,
	searched:        true,
	completion:      "fentry:",
	program:         ebpf.Tracing,
	attach:          ebpf.AttachTraceFEntry,
	stackLacksEntry: true,
	trial:           "fentry:kernel_restart",
	oftenMissing:    true,
}}

// Fexit is the return from a kernel function, reached through a trampoline.
var Fexit = Kind{&description{
	name:            "fexit",
	summary:         "It fires as a kernel function returns, more cheaply than a kretprobe. The function must be in BTF.",
	entry:           entryOfKind(Fentry),
	usage:           "FUNC",
	aliases:         []string{"fr", "kretfunc"},
	parse:           parseKernelFunction,
	completion:      "fexit:",
	program:         ebpf.Tracing,
	attach:          ebpf.AttachTraceFExit,
	isReturn:        true,
	stackLacksEntry: true,
	trial:           "fexit:kernel_restart",
	oftenMissing:    true,
}}

// Tracepoint is a tracepoint with the fields that tracefs shows.
var Tracepoint = Kind{&description{
	name:          "tracepoint",
	summary:       "It fires at one of the kernel's static events, whose fields are in `ctx`.",
	entry:         syscallEntry,
	usage:         "CATEGORY:NAME",
	aliases:       []string{"t", "tp"},
	parse:         parseScopedName,
	categorized:   true,
	searched:      true,
	completion:    "tracepoint:",
	program:       ebpf.TracePoint,
	cookie:        true,
	neutral:       1, // 0 would hide the event from every perf session on the machine
	packedContext: true,
	trial:         "tracepoint:task:task_rename",
}}

// RawTracepoint is a tracepoint with the arguments that the kernel passes to it.
var RawTracepoint = Kind{&description{
	name:        "rawtracepoint",
	summary:     "It fires at a static event, with the event's raw arguments, and costs less than a tracepoint.",
	usage:       "NAME",
	aliases:     []string{"rt", "raw_tp", "raw_tracepoint"},
	parse:       parseName,
	searched:    true,
	completion:  "rawtracepoint:",
	program:     ebpf.RawTracepoint,
	result:      ResultCutTo32Bits,
	bareContext: wordsContext,
	trial:       "rawtracepoint:task_rename",
}}

// BTFTracepoint is a raw tracepoint whose argument types the verifier knows.
var BTFTracepoint = Kind{&description{
	name:    "tp_btf",
	summary: "It is a raw tracepoint whose arguments have types that the verifier knows.",
	usage:   "NAME",
	parse:   parseName,
	program: ebpf.Tracing,
	attach:  ebpf.AttachTraceRawTp,
	trial:   "tp_btf:task_rename",
}}

// userTrial serves every kind in a binary, as all are made of uprobes.
const userTrial = "uprobe:/proc/self/exe:runtime.main"

// Uprobe is an instruction of a function in a binary.
var Uprobe = Kind{&description{
	name:           "uprobe",
	summary:        "It fires at a function in a program or library. With DWARF, `ctx` has its parameters by name.",
	usage:          "BINARY:SYMBOL[+OFFSET]",
	aliases:        []string{"u", "uprobe.multi"},
	parse:          parseUserFunction,
	takesOffset:    true,
	completion:     "uprobe:",
	program:        ebpf.Kprobe,
	cookie:         true,
	isUser:         true,
	isUserFunction: true,
	bareContext:    cFunctionContext,
	kernelStack:    StackMayBeEmpty,
	trial:          userTrial,
}}

// Uretprobe is the return from a function in a binary.
var Uretprobe = Kind{&description{
	name:                    "uretprobe",
	summary:                 "It fires as a function in a program or library returns, with `ctx.ret`, the call's parameters and `ctx.elapsed`.",
	entry:                   entryOfKind(Uprobe),
	usage:                   "BINARY:SYMBOL",
	aliases:                 []string{"ur", "uretprobe.multi"},
	parse:                   parseUserFunction,
	completion:              "uretprobe:",
	program:                 ebpf.Kprobe,
	cookie:                  true,
	isReturn:                true,
	isUser:                  true,
	isUserFunction:          true,
	bareContext:             cFunctionContext,
	kernelStack:             StackMayBeEmpty,
	userStackStartsAtCaller: true,
	trial:                   userTrial,
}}

// USDT is a marker that a binary declares.
var USDT = Kind{&description{
	name:        "usdt",
	summary:     "It fires at a marker that a program's author placed, with its arguments as `ctx.arg0` and so on.",
	usage:       "BINARY:PROVIDER:NAME",
	aliases:     []string{"U"},
	parse:       parseMarker,
	completion:  "usdt:",
	program:     ebpf.Kprobe,
	cookie:      true,
	isUser:      true,
	kernelStack: StackMayBeEmpty,
	trial:       userTrial,
}}

// Profile is a timer on each CPU.
var Profile = Kind{&description{
	name:        "profile",
	summary:     "It fires on a timer, on each CPU.",
	usage:       "hz:N",
	aliases:     []string{"p", "perf_event"},
	parse:       parseInterval,
	completion:  "profile:hz:",
	program:     ebpf.PerfEvent,
	cookie:      true,
	bareContext: SampleContext,
	kernelStack: StackMayBeEmpty,
	trial:       "profile:hz:1",
}}

// Software is every so many of an event that the kernel counts.
var Software = Kind{&description{
	name:        "software",
	summary:     "It fires once in PERIOD of an event that the kernel counts, on each CPU.",
	usage:       "EVENT:PERIOD",
	aliases:     []string{"s"},
	parse:       parseEvent,
	searched:    true,
	completion:  "software:",
	program:     ebpf.PerfEvent,
	cookie:      true,
	bareContext: SampleContext,
	kernelStack: StackMayBeEmpty,
	trial:       "software:alignment-faults:1",
}}

// Hardware is every so many of an event that the processor counts.
var Hardware = Kind{&description{
	name:        "hardware",
	summary:     "It fires once in PERIOD of an event that the processor counts, on each CPU.",
	usage:       "EVENT:PERIOD",
	aliases:     []string{"h"},
	parse:       parseEvent,
	searched:    true,
	completion:  "hardware:",
	program:     ebpf.PerfEvent,
	cookie:      true,
	bareContext: SampleContext,
	kernelStack: StackMayBeEmpty,
	trial:       "hardware:cycles:1000000000",
}}

// Watchpoint is an access to some bytes, caught by the processor's debug registers.
// It has no cookie, as a new thread's copy of the event does not inherit one.
var Watchpoint = Kind{&description{
	name:        "watchpoint",
	usage:       "[BINARY:]VARIABLE[+OFFSET]:LENGTH[:MODE]",
	summary:     "It fires when a variable or an address, of the kernel or of the process `pid`, is written. The mode `rw` adds reads.",
	aliases:     []string{"w"},
	parse:       parseWatchpoint,
	takesOffset: true,
	completion:  "watchpoint:",
	program:     ebpf.PerfEvent,
	bareContext: SampleContext,
	kernelStack: StackMayBeEmpty,
}}

// Iterator is each of the kernel's objects of one type.
var Iterator = Kind{&description{
	name:       "iter",
	usage:      "NAME[:MAP_ID]",
	summary:    "It fires for each of the kernel's tasks, open files, mappings or other objects, when the script calls `link.run()`.",
	aliases:    []string{"it", "iter.s"},
	parse:      parseIterator,
	completion: "iter:",
	program:    ebpf.Tracing,
	attach:     ebpf.AttachTraceIter,
}}

// ModifyReturn is the entry of a kernel function that a probe may make fail.
var ModifyReturn = Kind{&description{
	name:            "fmod_ret",
	summary:         "It fires before a kernel function, which fails if the probe returns a negative errno. It needs `pid`, `cgroup` or `whole_machine`.",
	usage:           "FUNC",
	aliases:         []string{"fmod_ret.s"},
	parse:           parseKernelFunction,
	completion:      "fmod_ret:",
	program:         ebpf.Tracing,
	attach:          ebpf.AttachModifyReturn,
	result:          ResultIsErrno,
	stackLacksEntry: true,
	oftenMissing:    true,
}}

// LSM is a question that the kernel puts to its security modules.
var LSM = Kind{&description{
	name:         "lsm",
	summary:      "It fires at a security check, which fails if the probe returns a negative errno. It needs `pid`, `cgroup` or `whole_machine`.",
	usage:        "NAME",
	aliases:      []string{"lsm.s"},
	parse:        parseName,
	completion:   "lsm:",
	program:      ebpf.LSM,
	attach:       ebpf.AttachLSMMac,
	result:       ResultIsErrno,
	oftenMissing: true,
}}

// StructOps is a member of a kernel operations table.
var StructOps = Kind{&description{
	name:       "struct_ops",
	summary:    "It is a member of one of the kernel's tables of operations, which `struct_ops()` registers.",
	usage:      "TYPE:MEMBER",
	parse:      parseScopedName,
	program:    ebpf.StructOps,
	result:     ResultUsed,
	registered: true,
}}

// The kinds that take a packet. The neutral result of each lets the packet through.
var (
	XDP          = packetKind("xdp", ebpf.XDP, 2, xdpContext)
	TC           = packetKind("tc", ebpf.SchedCLS, 0, socketBufferContext, "classifier", "sched_cls")
	SocketFilter = packetKind("socket_filter", ebpf.SocketFilter, -1, socketBufferContext, "socket")
	CgroupSKB    = packetKind("cgroup_skb", ebpf.CGroupSKB, 1, socketBufferContext, "cgroup")
)
