"""Counts waits for the kernel's locks and their time, by the function that asked for the lock.

A lock that is free costs nothing, and is not counted. For a program's own locks, use offcputime.
"""

load("@bpfsh/task.star", "task_key")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(frames = (1, "tell callers apart by this many frames"))
if tool.options.frames < 1 or tool.options.frames > 32:
    usage("--frames must be from 1 to 32")

SPIN, READ, WRITE, RT, PERCPU, MUTEX = [1 << bit for bit in range(6)]
KINDS = {
    0: "semaphore",
    SPIN: "spinlock",
    SPIN | READ: "rwlock:read",
    SPIN | WRITE: "rwlock:write",
    READ: "rwsem:read",
    WRITE: "rwsem:write",
    RT: "rt_mutex",
    RT | READ: "rt_rwlock:read",
    RT | WRITE: "rt_rwlock:write",
    PERCPU | READ: "percpu_rwsem:read",
    PERCPU | WRITE: "percpu_rwsem:write",
    MUTEX: "mutex",
    MUTEX | SPIN: "mutex",
}

# The kernel keeps the functions that take locks in these two sections.
LOCKING_CODE = [
    (kernel.address("__%s_text_start" % name), kernel.address("__%s_text_end" % name))
    for name in ("lock", "sched")
]
MOST_LOCKING_FRAMES = 10

waiting = maps.hash(max_entries = 65536)
waits = maps.stats()

# A mutex begins again when it stops spinning to sleep. One wait may also interrupt another.
def on_begin(ctx):
    key = (task_key(current.task), ctx.arg0)
    if key not in waiting:
        waiting[key] = struct(since = nsecs(), flags = ctx.flags)

def on_end(ctx):
    wait, now = waiting.pop((task_key(current.task), ctx.arg0)), nsecs()
    if wait.since:
        stack = current.kstack_top(MOST_LOCKING_FRAMES + tool.options.frames)
        waits[wait.flags, stack].add(now - wait.since)

def is_locking(address):
    return any([start <= address and address < end for start, end in LOCKING_CODE])

def caller(stack):
    """The frames that follow the first stretch of locking code."""
    locking = [is_locking(address) for address in stack.addresses] + [False]
    first = locking.index(False, locking.index(True)) if True in locking else 0
    return " < ".join(stack.symbols[first:first + tool.options.frames])

def report(tick):
    rows = {}
    for (flags, stack), each in waits.drain().items():
        labels = {"lock": KINDS.get(flags, "other"), "caller": caller(stack)}
        row = rows.setdefault(tuple(labels.values()), labels | dict(count = 0, total_ns = 0))
        row["count"] += each.count
        row["total_ns"] += each.sum
        row["max_ns"] = max(row.get("max_ns", 0), each.max)
    tool.rows(tick, sorted(rows.values(), key = lambda row: -row["total_ns"]))

tool.attach("rawtracepoint:contention_begin", on_begin)
attach("rawtracepoint:contention_end", on_end)
tool.run(report)
