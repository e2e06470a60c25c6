"""Uprobes beside bpftrace's, which stay on the first instruction. `make bench-probes` runs it."""

load("common.star", "describe_machine", "start_tracer", "target")

options = flags(rounds = (10, "turns for each probe"))
CALLS = 50000
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
SCRATCH = os.getenv("SCRATCH")
PROGRAM = SCRATCH + "/uprobes"

def compare(function, binary, at_most):
    """Returns a row with the nanoseconds that each tool's count adds to one call."""
    hook = "uprobe:%s:%s" % (binary, function)
    job, calls = cgroup.create("bench-uprobes-%s-%d" % (function, os.pid)), maps.counter()
    theirs = '%s /comm == "uprobes"/ { @ = count(); }' % hook
    result = bench.compare(bench.command([PROGRAM, function, str(CALLS)], cgroup = job), {
        "bpfsh": lambda: attach(hook, lambda ctx: calls.add(), cgroup = job),
        "bpftrace": lambda: start_tracer(["bpftrace", "-e", theirs], SCRATCH + "/bpftrace.log"),
    }, rounds = options.rounds)
    assert.ge(calls.total(), CALLS * result["bpfsh"].calls)

    def added(name):
        pairs = zip(result[name].samples, result["baseline"].samples)
        return [(probed - bare) / CALLS for probed, bare in pairs]

    name = function + ", ns added; bpftrace"
    return target(name, added("bpfsh"), added("bpftrace"), at_most = at_most)

describe_machine("gcc", "bpftrace")
run(["gcc", "-O2", "-fcf-protection", "bench/uprobes.c", "-o", PROGRAM])
print(table([compare("malloc", LIBC, at_most = 1.05), compare("guarded", PROGRAM, at_most = 0.5)]))
