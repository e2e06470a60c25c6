#!/usr/bin/env bpfsh
"""Compares count_cgroups with the classic per-cgroup events of perf stat --for-each-cgroup."""

load("@bpfsh/cgroups.star", "count_cgroups")

options = flags(
    sizes = ([10, 100, 1000], "numbers of cgroups, each at least 2"),
    events = (["cpu-clock", "context-switches", "page-faults"], "perf's names for them"),
    rounds = (10, "rounds in which to time a switch, at least 6"),
)
if not options.sizes or min(options.sizes) < 2:
    fail("--sizes: a switch needs at least 2 cgroups")

COLUMNS = [
    "cgroups",
    "method",
    "descriptors",
    "set-up ms",
    "read ms",
    "added ns/switch",
    "95% interval",
]

parent = cgroup.create("bpfsh-scaling-%d" % os.pid)
groups = [cgroup.create(str(i), parent = parent) for i in range(max(options.sizes))]
workload = bench.pingpong(cgroups = groups[:2])

def classic(events, watched):
    """Opens a counter for each cgroup and event, as perf does."""
    counters = []
    for group in watched:
        for event in events:
            counters.append(perf.open(event, cgroup = group))

    def read():
        return [counter.read() for counter in counters]

    def close():
        for counter in counters:
            counter.close()

    return struct(read = read, close = close)

def count_descriptors():
    listing = run(["ls", "-l", "/proc/%d/fd" % os.pid], capture = True, check = False)
    return listing.stdout.count("anon_inode:")

def timed(fn):
    """Returns the result of fn(), and the milliseconds that it took."""
    start = time.now()
    result = fn()
    return result, (time.now() - start).nanoseconds / 1e6

def fixed_costs(setup):
    """Returns the descriptors that a method holds, and the times to set it up and to read it."""
    before = count_descriptors()
    counters, setup_ms = timed(setup)
    read_ms = min([timed(counters.read)[1] for _ in range(3)])
    descriptors = count_descriptors() - before
    counters.close()
    return [descriptors, setup_ms, read_ms]

def switch_cost(trip):
    """Returns what a method adds to a switch, and its interval. A round trip is two switches."""
    interval = sprintf("%.0f to %.0f", trip.low / 2, trip.high / 2)
    return [int(trip.added_ns / 2), interval]

rows = []
for size in options.sizes:
    setups = {
        "classic": lambda: classic(options.events, groups[:size]),
        "count_cgroups": lambda: count_cgroups(options.events, groups[:size]),
    }
    trips = bench.compare(workload, setups, rounds = options.rounds)
    for name, setup in setups.items():
        rows.append([size, name] + fixed_costs(setup) + switch_cost(trips[name]))

print(table(rows, columns = COLUMNS))
if trips.emulated:
    print("These times are emulated, and say nothing of a real CPU.")
