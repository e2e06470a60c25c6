"""Splits a system call with timestamps in an entry and a return probe, and explains the excess."""

options = flags(
    syscall = ("getuid", "the system call to repeat"),
    rounds = (20, "more rounds give steadier figures"),
)

CALLS = 1024  # that are timed one by one in each round
SLOTS = 2 * CALLS  # a timestamp for each of two probes; a power of 2

workload = bench.syscall(options.syscall)
probe_times = maps.array(value = btf.s64, max_entries = SLOTS)
probe_runs = maps.var(0)
spans = {}  # by variant, a dict of nanoseconds for each timed call

def hooks_of(syscall):
    """Returns the hooks at a system call's entry and return."""
    if kernel.has("ksyscall/getuid"):
        return ["ksyscall/" + syscall, "kretsyscall/" + syscall]
    return ["tp/syscalls/sys_enter_" + syscall, "tp/syscalls/sys_exit_" + syscall]

# The probes.

def store(value):
    probe_times[probe_runs.value & (SLOTS - 1)] = value
    probe_runs.value += 1

def do_nothing(ctx):
    pass

def store_zero(ctx):
    store(0)

def store_time(ctx):
    store(nsecs())

# The measurement.

def time_calls():
    """Times single calls from user space, and splits each at its probes' timestamps."""
    probe_runs.value = 0
    calls = workload.timestamps(CALLS)
    stamps = probe_times.values()
    probes_per_call = probe_runs.value // CALLS

    timed = []
    for i in range(1, len(calls)):
        before, after = calls[i]
        _, previous_after = calls[i - 1]
        span = {"clock": before - previous_after, "total": after - before}
        if probes_per_call:
            first = i * probes_per_call
            last = first + probes_per_call - 1
            span["in"] = stamps[first] - before
            span["out"] = after - stamps[last]
        timed.append(span)
    return timed

def variant(name, hooks, probe):
    """Returns a set-up function for bench.compare."""

    def setup():
        if hooks:
            attach(hooks, probe, pid = workload.pid)

        # Single calls are timed in every round, so that they meet the same noise as the loops.
        spans.setdefault(name, []).extend(time_calls())

    return setup

def median(name, part):
    """The median of one part of a variant's calls, or None if they lack that part."""
    if part not in spans[name][0]:
        return None
    values = sorted([span[part] for span in spans[name]])
    return values[len(values) // 2]

# The report.

def print_timestamps(result):
    note = " (emulated times)" if result.emulated else ""
    print("Nanoseconds by timestamps%s, with %s and %s:" % (note, entry_hook, return_hook))

    parts = ["in", "out", "total"]
    rows = []
    for name in ["no probe", "entry probe", "return probe", "both probes"]:
        rows.append([name] + [median(name, part) for part in parts])
    print(table(rows, [""] + parts))

    print("in is user space to the first probe, out the last probe to user space. " +
          "Each holds a share of that probe's own cost,")
    print("so out from a return probe can exceed out from an entry probe, " +
          "though only the latter holds the call's work.\n")

def print_account(result):
    """Takes each known cost off the timestamps' total, and compares the rest with a plain call."""
    naive = median("both probes", "total")
    clock = median("no probe", "clock")
    rows = [
        ("naive total", naive, None, None),
        ("- clock read in user space", clock, None, None),
    ]

    corrected = naive - clock
    previous = "baseline"
    for name in steps:
        step = result.against(previous)[name]
        label = "clock reads in probes" if name == "both probes" else name
        rows.append(("- " + label, step.added_ns, step.low, step.high))
        corrected -= step.added_ns
        previous = name

    unprobed = result["baseline"].ns
    rows.append(("= corrected", corrected, None, None))
    rows.append(("unprobed, in a loop", unprobed, None, None))
    rows.append(("unexplained", corrected - unprobed, None, None))
    print(table(rows, ["", "ns", "low", "high"]))

entry_hook, return_hook = hooks_of(options.syscall)

# Each step adds one cost to the step before it. The first probes a call that is never made.
steps = {
    "tracing path": (hooks_of("sync"), store_time),
    "dispatch": ([entry_hook, return_hook], do_nothing),
    "probe bodies": ([entry_hook, return_hook], store_zero),
    "both probes": ([entry_hook, return_hook], store_time),
}
fewer_probes = {
    "no probe": ([], None),
    "entry probe": ([entry_hook], store_time),
    "return probe": ([return_hook], store_time),
}

variants = {}
for name, (hooks, probe) in (steps | fewer_probes).items():
    variants[name] = variant(name, hooks, probe)

result = bench.compare(workload, variants, rounds = options.rounds)
print_timestamps(result)
print_account(result)
