"""Compiled probes beside clang -O2 and bpftrace, on one hook and one workload.

Run it with `make bench-probes`.
"""

load("common.star", "describe_machine", "interrupt", "load_c_probe", "start_tracer")
load("common.star", "interleave", "milliseconds", "target")

options = flags(rounds = (20, "turns for each probe"))
HOOK = "tracepoint:syscalls:sys_enter_getuid"
SCRATCH = os.getenv("SCRATCH")

workload = bench.syscall("getuid")
counts = maps.counter()
by_comm = maps.counter()
times = maps.hist()

def count(ctx):
    counts.add(1)

def keyed_count(ctx):
    by_comm[current.comm] += 1

def histogram(ctx):
    times.add(nsecs() & 0xffff)

# Each case has our probe, what it has counted, the macro for probes.bpf.c, and bpftrace's action.
CASES = {
    "count": struct(
        probe = count,
        counted = counts.total,
        macro = "COUNT",
        action = "@ = count();",
    ),
    "keyed count": struct(
        probe = keyed_count,
        counted = by_comm.total,
        macro = "KEYED",
        action = "@[comm] = count();",
    ),
    "histogram": struct(
        probe = histogram,
        counted = lambda: times.total().count,
        macro = "HIST",
        action = "@ = hist(nsecs & 0xffff);",
    ),
}

def clang(macro):
    return load_c_probe(macro, "PID=%d" % workload.pid)

def bpftrace(action):
    script = "%s /pid == %d/ { %s }" % (HOOK, workload.pid, action)
    return start_tracer(["bpftrace", "-e", script], SCRATCH + "/bpftrace.log")

def check_that_bpftrace_sees_the_workload():
    tracer = bpftrace("@ = count();")
    workload.run(1234)
    interrupt(tracer)
    assert.contains(os.read_file(SCRATCH + "/bpftrace.log"), "@: 1234")

def variants_of(name, case, compiled):
    return {
        name + ", bpfsh": lambda: attach(HOOK, case.probe, pid = workload.pid),
        name + ", clang": lambda: attach(compiled.programs["probe"]),
        name + ", bpftrace": lambda: bpftrace(case.action),
    }

def counted_by_clang(case, compiled):
    cell = compiled.maps["cells"].totals().values()[0]
    return cell.count if case.macro == "HIST" else cell

def run_times():
    variants, objects = {}, {}
    for name, case in CASES.items():
        objects[name] = clang(case.macro)
        variants |= variants_of(name, case, objects[name])
    result = bench.compare(workload, variants, rounds = options.rounds)
    print(result)

    rows = []
    for name, case in CASES.items():
        ours = result[name + ", bpfsh"]
        assert.eq(case.counted(), ours.calls)
        assert.eq(counted_by_clang(case, objects[name]), result[name + ", clang"].calls)
        for peer, limit in {"clang": 1.05, "bpftrace": 1}.items():
            theirs = result[name + ", " + peer]
            measure = "%s, ns a call; %s" % (name, peer)
            rows.append(target(measure, ours.samples, theirs.samples, at_most = limit))
    return rows

def compile_time():
    pid = workload.pid
    btf.kernel["task_struct"]  # so that reading the kernel's types is not timed

    def compile_ours():
        fresh = maps.hist()

        def probe(ctx):
            if current.pid == pid:
                fresh.add(nsecs() & 0xffff)

        program(probe, HOOK)

    def compile_with_clang():
        clang("HIST")

    ours, peer = interleave(
        21,
        lambda: milliseconds(compile_ours),
        lambda: milliseconds(compile_with_clang),
    )
    return target("compile and load, ms; clang", ours, peer, at_most = 0.1)

describe_machine("clang", "bpftrace")
check_that_bpftrace_sees_the_workload()
rows = run_times() + [compile_time()]
print()
print(table(rows))
