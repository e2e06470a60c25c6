"""Checks bench.compare: what its loop costs, and how often it finds an effect that is not there."""

load("common.star", "describe_machine", "interleave", "target")

options = flags(
    c_loop = (".cache/loop", "the program built from loop.c"),
    runs = (100, "comparisons of nothing with nothing"),
    disturbed = (8, "the same with a tracepoint as a third variant"),
)
CALLS = 100000
workload = bench.syscall("getuid")
describe_machine("gcc")

def our_loop():
    workload.run(CALLS // 2)
    return workload.run(CALLS)

def c_loop():
    child = run([options.c_loop, CALLS], cpu = kernel.cpus[-1], capture = True)
    return float(child.stdout.strip())

def nothing():
    pass

def tracepoint():
    """Attaching and detaching patch the kernel and idle the CPU, which the next turn might feel."""
    return attach("tracepoint:syscalls:sys_enter_getuid", lambda ctx: None, pid = workload.pid)

def false_alarms(name, runs, other_variants):
    alarms = 0
    for _ in range(runs):
        result = bench.compare(workload, {"nothing": nothing} | other_variants)
        if result["nothing"].significant:
            alarms += 1
    return {
        "nothing against nothing": name,
        "runs": runs,
        "significant": alarms,
        "1 in 20 would be": runs / 20,
    }

ours, peer = interleave(51, our_loop, c_loop)
print(table([target("getuid in a loop, ns; C", ours, peer, at_most = 1.02)]))
print()
print(table([
    false_alarms("alone", options.runs, {}),
    false_alarms("beside a tracepoint", options.disturbed, {"tracepoint": tracepoint}),
]))
