"""The whole tool beside bpftrace and bpftool. Run it with `make bench-peers`."""

load("common.star", "ATTACHED", "describe_machine", "interrupt", "output", "start_tracer")
load("common.star", "interleave", "milliseconds", "seconds", "target")

options = flags(
    args = ([], "the parts to run: start, count, size, events, lines, fill, read; or else all"),
)
BPFSH = output("readlink", "/proc/%d/exe" % os.pid)
SCRATCH = os.getenv("SCRATCH")
MIB = 1 << 20

def run_ms(argv):
    return milliseconds(lambda: run(argv, capture = True))

TASK_SCRIPT = 'attach("rawtracepoint:task_rename", lambda: current.task.real_parent.pid)'

def start():
    ours, peer, with_task = interleave(
        21,
        lambda: run_ms([BPFSH, "-e", "pass"]),
        lambda: run_ms(["bpftrace", "-e", "BEGIN { exit(); }"]),
        lambda: run_ms([BPFSH, "-e", TASK_SCRIPT]),
    )
    return [
        target("start and exit, ms; bpftrace", ours, peer, at_most = 1 / 30),
        target("a probe on current.task, ms; start", with_task, ours, at_most = 3),
    ]

def usage(argv, expect = ""):
    """Returns a command's `.cpu_ms`, with its children's, and its `.peak_mib` of memory."""
    group = cgroup.create("bpfsh-bench-%d" % os.pid)
    child = run(["time", "-f", "%M"] + argv, cgroup = group, capture = True)
    assert.contains(child.stdout, expect)
    cpu_ms = group.cpu_ns() / 1e6
    group.remove()
    return struct(cpu_ms = cpu_ms, peak_mib = int(child.stderr.split()[-1]) / 1024)

COUNT_SCRIPT = """
n = maps.counter()
child = spawn(%r)
attach(%r, lambda ctx: n.add(1), pid = child.pid)
child.wait()
print(n.total())
"""

def count():
    hook = "tracepoint:syscalls:sys_enter_write"
    command = "/bin/dd if=/dev/zero of=/dev/null count=1000 status=none"
    our_script = COUNT_SCRIPT % (command.split(), hook)
    peer_script = hook + " /pid == cpid/ { @ = count(); }"
    ours, peer = interleave(
        11,
        lambda: usage([BPFSH, "-e", our_script], "1000"),
        lambda: usage(["bpftrace", "-e", peer_script, "-c", command], "@: 100"),
    )

    def wall_ms(argv):
        sleep(0.3)  # so that the kernel is done with the last one's tracepoint
        return run_ms(argv)

    our_wall, peer_wall = interleave(
        11,
        lambda: wall_ms([BPFSH, "-e", our_script]),
        lambda: wall_ms(["bpftrace", "-e", peer_script, "-c", command]),
    )
    rows = [target("count of a command, ms; bpftrace", our_wall, peer_wall, at_most = 1 / 10)]
    for field, unit in {"cpu_ms": "CPU ms", "peak_mib": "peak MiB"}.items():
        rows.append(target(
            "count of a command, %s; bpftrace" % unit,
            [getattr(used, field) for used in ours],
            [getattr(used, field) for used in peer],
            at_most = 1 / 3,
        ))
    return rows

def size_mib(root, files):
    sizes = output("chroot", root, "stat", "-L", "-c", "%s", *files).split()
    return sum([int(size) for size in sizes]) / MIB

def size():
    root = os.getenv("PEERS")
    listed = output("chroot", root, "ldd", "/usr/bin/bpftrace").split()
    files = ["/usr/bin/bpftrace"] + [word for word in listed if word.startswith("/")]
    ours = [size_mib("/", [BPFSH])]
    return [
        target("installed size, MiB; 25", ours, [25], at_most = 1),
        target("installed size, MiB; bpftrace", ours, [size_mib(root, files)], at_most = 0.1),
    ]

def read():
    entries = 1000000
    numbers = maps.hash(key = btf.u64, value = btf.u64, max_entries = entries)
    for key in range(entries):
        numbers[key] = key

    def read_items():
        assert.eq(len(numbers.items()), entries)

    def dump():
        run(["sh", "-c", "exec bpftool map dump id %d >/dev/null" % numbers.id], capture = True)

    ours, peer = interleave(3, lambda: seconds(read_items), lambda: seconds(dump))
    numbers.close()
    return [target("read a million entries, s; bpftool", ours, peer, at_most = 1 / 5)]

# With one event for each call, a slow workload would set the rate, and not the tracer.
EVENTS_PER_CALL = 4

EVENT_SCRIPT = """
events, seen = maps.stream(size = 4 << 20), [0]
def on_event(event):
    if event.at:
        seen[0] += 1
events.on(on_event)
def on_call(ctx):
    for _ in range(%d):
        events.emit(at = nsecs())
attach("tracepoint:syscalls:sys_enter_getuid", on_call, pid = %d)
print(%r)
wait()
print(seen[0])
"""

def offer(workload, tracer, rate):
    """Makes events for 1.5 s at a rate, or flat out for None.

    Returns the rates that were made and delivered.
    """
    batch = 20000 // EVENTS_PER_CALL
    log = SCRATCH + "/events.log"
    buffer_size = {"BPFTRACE_PERF_RB_PAGES": "1024"}  # 4 MiB for each tool
    child = start_tracer(tracer.argv, log, env = buffer_size)
    begin, made, spent = time.now(), 0, 0
    while spent < 1.5:
        due = min(int(rate * spent - made) // EVENTS_PER_CALL, batch) if rate else batch
        if due > 0:
            workload.run(due)
            made += due * EVENTS_PER_CALL
        if due < batch:
            sleep(0.002)
        spent = (time.now() - begin).nanoseconds / 1e9
    sleep(0.1)
    interrupt(child)
    return made / spent, tracer.delivered(log) / spent

def lossless_rate(workload, tracer):
    """Lowers the rate from flat out until every event arrives. Returns millions a second."""
    made, delivered = offer(workload, tracer, None)
    while delivered < made:
        assert.gt(delivered, 0)
        made, delivered = offer(workload, tracer, 0.95 * delivered)
    return made / 1e6

PEER_EVENT_SCRIPT = """
tracepoint:syscalls:sys_enter_getuid /pid == %d/ { unroll(%d) { printf("%%llu\\n", nsecs); } }
"""

def events():
    workload = bench.syscall("getuid")
    bpfsh = struct(
        argv = [BPFSH, "-e", EVENT_SCRIPT % (EVENTS_PER_CALL, workload.pid, ATTACHED)],
        delivered = lambda log: int(output("grep", "-x", "[0-9]*", log)),
    )
    bpftrace = struct(
        argv = ["bpftrace", "-e", PEER_EVENT_SCRIPT % (workload.pid, EVENTS_PER_CALL)],
        delivered = lambda log: int(output("grep", "-cx", "[0-9][0-9]*", log)),
    )
    ours, peer = interleave(
        3,
        lambda: lossless_rate(workload, bpfsh),
        lambda: lossless_rate(workload, bpftrace),
    )
    return [
        target("lossless events, million/s; 1", ours, [1] * len(ours), at_least = 2),
        target("lossless events, million/s; bpftrace", ours, peer, at_least = 3),
    ]

TOOL_SCRIPT = """
load("@bpfsh/tool.star", "setup")
tool = setup()
emit = tool.events({"pid": 7, "comm": -15, "call": 0})

def on_call(ctx):
    for _ in range(%d):
        emit(pid = current.pid, comm = current.comm, call = "getuid")

tool.attach("tracepoint:syscalls:sys_enter_getuid", on_call)
tool.on_start(lambda: print(%r))
tool.run()
"""

PEER_TOOL_SCRIPT = """
tracepoint:syscalls:sys_enter_getuid /pid == %d/ {
    unroll(%d) {
        printf("%%s %%7d %%-15s getuid\\n", strftime("%%H:%%M:%%S.%%f", nsecs), pid, comm);
    }
}
"""

def lines():
    workload = bench.syscall("getuid")

    def printing(argv):
        delivered = lambda log: int(output("grep", "-c", "getuid$", log))
        return lambda: lossless_rate(workload, struct(argv = argv, delivered = delivered))

    our_script = TOOL_SCRIPT % (EVENTS_PER_CALL, ATTACHED)
    ours, peer = interleave(
        3,
        printing([BPFSH, "-e", our_script, "--", "--pid", str(workload.pid)]),
        printing(["bpftrace", "-e", PEER_TOOL_SCRIPT % (workload.pid, EVENTS_PER_CALL)]),
    )
    return [target("a tool's lines, million/s; bpftrace", ours, peer, at_least = 5)]

def peak_mib_to_fill(slots):
    script = 'maps.array(value = btf.u32, max_entries = %d).fill("all", 1)' % slots
    return usage([BPFSH, "-e", script]).peak_mib

def fill():
    slots = 300000
    array = maps.array(value = btf.u32, max_entries = slots)

    def fill_all():
        array.fill("all", 1)

    def update_each():
        for slot in range(slots):
            array[slot] = 1

    filled, updated = interleave(
        11,
        lambda: milliseconds(fill_all),
        lambda: milliseconds(update_each),
    )
    large, small = interleave(
        3,
        lambda: peak_mib_to_fill(10 * slots),
        lambda: peak_mib_to_fill(slots),
    )
    return [
        target("fill 300,000 slots, ms; an update each", filled, updated, at_most = 1 / 5),
        target("fill 3,000,000, peak MiB; 300,000", large, small, at_most = 1.1),
    ]

# A large heap slows whatever follows it, so read comes last.
PARTS = dict(start = start, count = count, size = size, events = events, lines = lines)
PARTS |= dict(fill = fill, read = read)

describe_machine("bpftrace", "bpftool")
rows = []
for name in options.args or PARTS:
    rows += PARTS[name]()
print(table(rows))
