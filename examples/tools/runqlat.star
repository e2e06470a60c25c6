"""Shows how long runnable threads wait for a CPU, as a histogram.

A wait starts when a thread wakes, is preempted or yields.
"""

load("@bpfsh/task.star", "is_idle", "is_runnable", "task_key")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(by_process = (False, "keep processes apart"))

waiting = tool.per_task(value = btf.s64)
latency = maps.hist()

# The current task is the waker or a bystander. A thread that was preempted on
# its way to sleep is waiting already.
def on_wakeup(ctx):
    if tool.chosen(ctx.p) and not is_idle(ctx.p) and task_key(ctx.p) not in waiting:
        waiting[task_key(ctx.p)] = nsecs()

def record(task, ns):
    if tool.options.by_process:
        latency[tool.pid_of(task), task.group_leader.comm].add(micros(ns))
    else:
        latency.add(micros(ns))

def on_switch(ctx):
    now = nsecs()
    preempted = ctx.preempt or is_runnable(ctx.prev)
    if preempted and not is_idle(ctx.prev) and tool.chosen(ctx.prev):
        waiting[task_key(ctx.prev)] = now
    else:
        waiting.pop(task_key(ctx.prev))  # it may have been woken while it still ran
    since = waiting.pop(task_key(ctx.next))
    if since:
        record(ctx.next, now - since)

def report(tick):
    keys = ["pid", "comm"] if tool.options.by_process else []
    tool.histograms(tick, latency, keys, "us")

attach(["rawtracepoint:sched_wakeup", "rawtracepoint:sched_wakeup_new"], on_wakeup)
attach("rawtracepoint:sched_switch", on_switch)
tool.run(report)
