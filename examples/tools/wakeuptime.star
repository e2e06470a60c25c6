"""Adds up the time that threads sleep, by the stack that woke them.

offcputime shows where a thread waited, and this shows what it waited for. The filters choose the
sleepers. A sleep that began before the start, or lasts beyond the end, is left out.
"""

load("@bpfsh/profiles.star", "STACK_FLAGS", "stack_reporter")
load("@bpfsh/sched.star", "interrupt_finder")
load("@bpfsh/task.star", "is_runnable", "task_key")
load("@bpfsh/tool.star", "setup")

tool = setup(
    min_us = (0, "leave out shorter sleeps"),
    count = (False, "count the wake-ups in place of the time"),
    **STACK_FLAGS
)

show = stack_reporter(tool, "wakeups" if tool.options.count else "ns")
in_interrupt = interrupt_finder()

asleep = tool.per_task(value = btf.s64)  # since when
by_task = maps.counter(max_entries = tool.options.max_stacks)
by_interrupt = maps.counter(max_entries = tool.options.max_stacks)
whole = maps.counter()  # the same in all, even if a stack found no room

def on_switch(ctx):
    if not ctx.preempt and not is_runnable(ctx.prev) and tool.chosen(ctx.prev):
        asleep[task_key(ctx.prev)] = nsecs()
    asleep.pop(task_key(ctx.next))  # it may have been woken before it had left

# Unlike sched_wakeup, this always runs in the waker.
def on_waking(ctx):
    since = asleep.pop(task_key(ctx.p))
    ns = nsecs() - since
    if not since or ns < tool.options.min_us * 1000 or not tool.running.value:
        return
    weight = 1 if tool.options.count else ns
    whole.add(weight)
    if in_interrupt():
        by_interrupt[ctx.p.comm + " woken by an interrupt", current.kstack] += weight
    else:
        by_task[ctx.p.comm + " woken by " + current.comm, current.ustack, current.kstack] += weight

def report(tick):
    weights = by_task.drain() | by_interrupt.drain()
    show(tick, weights, by_task.lost + by_interrupt.lost, whole.total())

attach("rawtracepoint:sched_switch", on_switch)
attach("rawtracepoint:sched_waking", on_waking)
tool.run(report)
