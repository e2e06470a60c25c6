"""Adds up the time that threads spend off the CPUs, by the stack at which they left.

A wait counts as it ends, or else at the end of the run. One that began before the start is
unknown.
"""

load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_reporter")
load("@bpfsh/task.star", "is_idle", "is_runnable", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup(
    blocked = (False, "leave out threads that were preempted"),
    min_us = (0, "leave out shorter waits"),
    max_threads = (8192, "make room for this many waiting threads"),
    **STACK_FLAGS
)

min_ns = tool.options.min_us * 1000
show = stack_reporter(tool, "ns")

away = tool.per_task(max_entries = max(tool.options.max_threads, 1))  # when and where each left
waited = maps.counter(max_entries = tool.options.max_stacks)  # nanoseconds by stack
whole = maps.counter()  # the same in all, even if a stack found no room

# Threads that find no room in `away` are still timed, so that the loss is known.
crowded = tool.per_task(value = btf.s64)
unplaced = maps.counter()

def start_wait(thread, now):
    away[thread] = struct(
        since = now,
        comm = current.comm,
        ustack = current.ustack,
        kstack = current.kstack,
    )
    if thread not in away:
        crowded[thread] = now

def end_wait(thread, now):
    if thread in away:
        left = away.pop(thread)
        ns = now - left.since
        if ns >= min_ns:
            whole.add(ns)
            waited[left.comm, left.ustack, left.kstack] += ns
    elif thread in crowded:
        ns = now - crowded.pop(thread)
        if ns >= min_ns:
            unplaced.add(ns)

def on_switch(ctx):
    now, prev = nsecs(), ctx.prev
    preempted = ctx.preempt or is_runnable(prev)
    if tool.chosen(prev) and not is_idle(prev) and not prev.exit_state:
        if not (preempted and tool.options.blocked):
            start_wait(task_key(prev), now)
    if tool.running.value:
        end_wait(task_key(ctx.next), now)

def add_unfinished(weights, now):
    """Adds the waits that are still going on to `weights`, and returns their sum."""
    total = 0
    for left in away.values():
        ns = now - left.since
        if ns >= min_ns:
            key = (left.comm, left.ustack, left.kstack)
            weights[key] = weights.get(key, 0) + ns
            total += ns
    return total

def unfinished_without_room(now):
    waits = [now - since for since in crowded.values()]
    return sum([ns for ns in waits if ns >= min_ns])

def report(tick):
    now = nsecs()
    weights = waited.drain()
    total = whole.total()
    missing = unplaced.total()
    if tick.last:
        total += add_unfinished(weights, now)
        missing += unfinished_without_room(now)
        if missing:
            warn("the results are incomplete: " +
                 "%d ns of waits found no room for their thread; raise --max-threads" % missing)
    show(tick, weights, waited.lost, total, {"[lost: no room for the thread]": missing})

attach("rawtracepoint:sched_switch", on_switch)
tool.run(report)
