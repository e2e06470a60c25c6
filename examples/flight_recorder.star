"""Keeps the last scheduler events, and prints those that led up to a slow system call."""

options = flags(
    syscall = ("fsync", "the system call to watch"),
    slower_than = (10.0, "the milliseconds from which a call is slow"),
    events = (20, "how many scheduler events to print for each"),
    args = ([], "a command to run and watch; by default, watch every process until Ctrl-C"),
)

NS_PER_MS = 1000000
SLOW_NS = int(options.slower_than * NS_PER_MS)

recorder = maps.stream(overwrite = True)
slow_calls = maps.stream()
started = maps.hash(key = btf.u32, value = btf.s64)

# The recording. It costs the script nothing until a call is slow.

def record(what, task):
    recorder.emit(
        at = nsecs(),
        cpu = current.cpu,
        running = current.comm,
        is_wakeup = what == "wakeup",
        other = task.comm,
    )

def on_switch(ctx):
    record("switch", ctx.next)

def on_wakeup(ctx):
    record("wakeup", ctx.p)

# The trigger.

def on_entry(ctx):
    started[current.tid] = nsecs()

def on_return(ctx):
    start, end = started.pop(current.tid), nsecs()
    if start and end - start >= SLOW_NS:
        slow_calls.emit(comm = current.comm, pid = current.pid, start = start, end = end)

# The report.

later = []  # events that were read for one call, and came after it

def events_until(end):
    events = later + recorder.read()
    later.clear()
    later.extend([event for event in events if event.at > end])
    return [event for event in events if event.at <= end]

def report(call):
    took = (call.end - call.start) / NS_PER_MS
    printf("%s in %s (%d) took %.1f ms\n", options.syscall, call.comm, call.pid, took)

    rows = []
    for event in events_until(call.end)[-options.events:]:
        action = "wakes" if event.is_wakeup else "switches to"
        ms = (event.at - call.end) / NS_PER_MS
        rows.append([ms, event.cpu, event.running, action, event.other])
    print(table(rows, ["ms", "cpu", "task", "event", "other task"]) if rows else "no events kept")
    print()

child = spawn(options.args) if options.args else None
pid = child.pid if child else None

slow_calls.on(report)
attach("rawtracepoint:sched_switch", on_switch)
attach("rawtracepoint:sched_wakeup", on_wakeup)
attach("tracepoint:syscalls:sys_exit_" + options.syscall, on_return, pid = pid)
attach("tracepoint:syscalls:sys_enter_" + options.syscall, on_entry, pid = pid)

if child:
    child.wait()
else:
    wait()
