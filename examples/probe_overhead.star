"""Measures what each kind of hook adds to a system call, with an empty probe and with a body."""

options = flags(
    syscall = ("getuid", "the system call to repeat"),
    hist = (False, "make the body a histogram of timestamps instead of a count"),
    rounds = (20, "more rounds give narrower intervals"),
)
workload = bench.syscall(options.syscall)
counts = maps.counter()
times = maps.hist()

def empty(ctx):
    pass

def body(ctx):
    if options.hist:
        times.add(nsecs())
    else:
        counts.add(1)

wrapper = "__*64_sys_" + options.syscall  # __x64_ or __arm64_
hooks = {
    "tracepoint": "tracepoint:syscalls:sys_enter_" + options.syscall,
    "rawtracepoint": "rawtracepoint:sys_enter",
    "tp_btf": "tp_btf:sys_enter",
    "kprobe": "kprobe:" + wrapper,
    "kretprobe": "kretprobe:" + wrapper,
    "fentry": "fentry:" + wrapper,
    "fexit": "fexit:" + wrapper,
    "uprobe": workload.uprobe,
}

def setup(hook, probe):
    return lambda: attach(hook, probe, pid = workload.pid)

variants = {}
for kind, hook in hooks.items():
    variants[kind] = setup(hook, empty)
    variants[kind + " + body"] = setup(hook, body)
result = bench.compare(workload, variants, rounds = options.rounds)
print(result)

# The hook costs what an empty probe adds. The body costs what it adds to that.
rows = []
for kind in hooks:
    if result[kind].unsupported:
        continue
    own = result.against(kind)[kind + " + body"]
    rows.append((kind, result[kind].added_ns, own.added_ns, own.low, own.high))
print()
print(table(rows, ["hook", "mechanism", "body", "body low", "body high"]))
