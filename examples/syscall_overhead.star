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
spans = {}  # by variant and part, the mean nanoseconds of each round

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

def mean(times):
    """Leaves out the calls that lost the CPU, as a loop's CPU time does."""
    typical = sorted(times)[len(times) // 2]
    kept = [ns for ns in times if ns <= 20 * typical]
    return sum(kept) / len(kept)

def minus(left, right):
    """Subtracts round by round, which removes the drift that both share."""
    return [a - b for a, b in zip(left, right)]

def time_calls():
    """Times a loop and then single calls, and splits those at their probes' timestamps."""
    workload.run(4 * CALLS)  # to warm up
    loop = workload.run(CALLS)
    probe_runs.value = 0
    calls = workload.timestamps(CALLS)
    befores = [before for before, _ in calls]
    afters = [after for _, after in calls]
    parts = {
        "loop": loop,
        "clock": mean(minus(befores[1:], afters)),
        "total": mean(minus(afters, befores)),
    }

    probes_per_call = probe_runs.value // CALLS
    stamps = probe_times.values()
    if probes_per_call and stamps[0]:
        parts["in"] = mean(minus(stamps[::probes_per_call], befores))
        parts["out"] = mean(minus(afters, stamps[probes_per_call - 1::probes_per_call]))
    return parts

def variant(name, hooks, probe):
    """Returns a set-up function for bench.compare."""
    spans[name] = {}

    def setup():
        if hooks:
            attach(hooks, probe, pid = workload.pid)

        # A loop and its single calls are timed together, so that they meet the same noise.
        for part, ns in time_calls().items():
            spans[name].setdefault(part, []).append(ns)

    return setup

# The report. Every figure is the median, over the rounds, of a round's mean.

def with_interval(rounds):
    ns = bench.estimate(rounds)
    return sprintf("%.0f (%.0f to %.0f)", ns.median, ns.low, ns.high)

def print_timestamps(result):
    note = " (emulated times)" if result.emulated else ""
    print("Nanoseconds by timestamps%s, with %s and %s:" % (note, entry_hook, return_hook))

    parts = ["in", "out", "total"]
    rows = []
    for name in ["no probe", "entry probe", "return probe", "both probes"]:
        cells = {part: with_interval(rounds) for part, rounds in spans[name].items()}
        rows.append([name] + [cells.get(part) for part in parts])
    print(table(rows, [""] + parts))

    print("in is user space to the first probe, out the last probe to user space. " +
          "Each holds a share of that probe's own cost,")
    print("so out from a return probe can exceed out from an entry probe, " +
          "though only the latter holds the call's work.\n")

def measure_costs():
    """Returns, for each cost of the measurement, its nanoseconds in each round."""
    clock = spans["no probe"]["clock"]
    alone = minus(spans["no probe"]["total"], clock)
    costs = {
        "clock read in user space": clock,
        "leaving the loop": minus(alone, spans["no probe"]["loop"]),
    }

    previous = "no probe"
    for name in steps:
        label = "clock reads in probes" if name == "both probes" else name
        costs[label] = minus(spans[name]["loop"], spans[previous]["loop"])
        previous = name
    return costs

def print_account():
    """Takes each known cost off the timestamps' total, and compares the rest with a plain call."""
    corrected = spans["both probes"]["total"]
    account = {"naive total": corrected}
    for label, cost in measure_costs().items():
        account["- " + label] = cost
        corrected = minus(corrected, cost)

    unprobed = spans["no probe"]["loop"]
    account["= corrected"] = corrected
    account["unprobed, in a loop"] = unprobed
    account["unexplained"] = minus(corrected, unprobed)

    rows = []
    for label, rounds in account.items():
        ns = bench.estimate(rounds)
        rows.append((label, ns.median, ns.low, ns.high))
    print(table(rows, ["", "ns", "low", "high"]))

    rest = bench.estimate(account["unexplained"])
    share = 100 * abs(rest.median) / bench.estimate(unprobed).median
    verdict = "significant" if rest.significant else "within noise"
    printf("Low to high is a 95%% interval. The unexplained is %.0f%% of an unprobed call, ", share)
    printf("and is %s.\n", verdict)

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

# The comparison only takes the variants in turn. They time themselves.
result = bench.compare(workload, variants, rounds = options.rounds, calls = 1)
print_timestamps(result)
print_account()
