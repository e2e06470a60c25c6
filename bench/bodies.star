"""The bodies of probes alone, beside clang -O2. Run it with `make bench-probes`.

One body is lost in the cost of the hook, so each probe repeats its body, and the time of a probe
with none is taken off.
"""

load("common.star", "describe_machine", "load_c_probe")

options = flags(rounds = (40, "turns for each probe"))
HOOK = "tracepoint:syscalls:sys_enter_getuid"
COPIES = 32

workload = bench.syscall("getuid")
counts, by_comm, times = maps.counter(), maps.counter(), maps.hist()

def string_test():
    if current.comm == "postgres":
        counts.add(1)

BODIES = {
    "COUNT": lambda: counts.add(1),
    "KEYED": lambda: by_comm[current.comm].add(1),
    "HIST": lambda: times.add(nsecs() & 0xffff),
    "STRING": string_test,
}

def ours(body):
    def probe():
        for _ in range(COPIES):
            body()

    return lambda: attach(HOOK, probe, pid = workload.pid)

def clangs(*macros):
    compiled = load_c_probe("PID=%d" % workload.pid, "COPIES=%d" % COPIES, *macros)
    return lambda: attach(compiled.programs["probe"])

variants = {"ours": ours(lambda: None), "clang": clangs()}
for name, body in BODIES.items():
    variants["ours " + name] = ours(body)
    variants["clang " + name] = clangs(name)
    variants["clang atomic " + name] = clangs(name, "ATOMIC")
result = bench.compare(workload, variants, rounds = options.rounds)
assert.eq(counts.total(), COPIES * result["ours COUNT"].calls)

def body_ns(name, empty):
    return [(a - b) / COPIES for a, b in zip(result[name].samples, result[empty].samples)]

def row(name, peer):
    mine, theirs = body_ns("ours " + name, "ours"), body_ns(peer + " " + name, "clang")
    ratio = bench.estimate([a / b for a, b in zip(mine, theirs)])
    return {
        "body, ns": "%s; %s" % (name.lower(), peer),
        "bpfsh": bench.estimate(mine).median,
        "peer": bench.estimate(theirs).median,
        "ratio": sprintf("%.3f", ratio.median),
        "95% interval": sprintf("%.3f to %.3f", ratio.low, ratio.high),
        "target": "<= 1.1",
        "verdict": "met" if ratio.high <= 1.1 else "MISSED" if ratio.low > 1.1 else "unclear",
    }

describe_machine("clang")
print(table([row(name, peer) for name in BODIES for peer in ["clang", "clang atomic"]]))
