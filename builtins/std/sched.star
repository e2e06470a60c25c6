"""Run queues and interrupts."""

load("@bpfsh/task.star", "is_idle", "is_runnable", "task_key")

_IN_INTERRUPT = 0xff0100  # the bits of the kernel's count for an NMI, an interrupt and a soft one

def on_queue_wait(tool, done):
    """Calls `done(task, ns, previous)` in a probe as a chosen task gets a CPU from `previous`.

    A wait starts when a thread wakes, is preempted or yields.
    """
    waiting = tool.per_task(value = btf.s64)

    # The current task is the waker or a bystander. A thread that was preempted on
    # its way to sleep is waiting already.
    def on_wakeup(ctx):
        if tool.chosen(ctx.p) and not is_idle(ctx.p) and task_key(ctx.p) not in waiting:
            waiting[task_key(ctx.p)] = nsecs()

    def on_switch(ctx):
        now = nsecs()
        preempted = ctx.preempt or is_runnable(ctx.prev)
        if preempted and not is_idle(ctx.prev) and tool.chosen(ctx.prev):
            waiting[task_key(ctx.prev)] = now
        else:
            waiting.pop(task_key(ctx.prev))  # it may have been woken while it still ran
        since = waiting.pop(task_key(ctx.next))
        if since:
            done(ctx.next, now - since, ctx.prev)

    attach(["rawtracepoint:sched_wakeup", "rawtracepoint:sched_wakeup_new"], on_wakeup)
    attach("rawtracepoint:sched_switch", on_switch)

def irq_vectors():
    """The interrupts that have tracepoints of their own, NAME_entry and NAME_exit, as on x86."""
    hooks = kernel.hooks("tracepoint:irq_vectors:*_entry")
    return [hook.split(":")[2].removesuffix("_entry") for hook in hooks]

def interrupt_finder():
    """Returns a function for probes that says whether an interrupt, hard or soft, is running.

    The current task is then a bystander.
    """
    if btf.kernel["struct thread_info"].has("preempt_count"):
        return lambda: current.task.thread_info.preempt_count & _IN_INTERRUPT != 0
    if not catch(lambda: kernel.var("__preempt_count"))[1]:
        return lambda: kernel.var("__preempt_count").value & _IN_INTERRUPT != 0
    if not catch(lambda: kernel.var("pcpu_hot"))[1]:
        return lambda: kernel.var("pcpu_hot").value.preempt_count & _IN_INTERRUPT != 0

    # The kernel does not list its variables, so its own count is out of reach.
    depth = maps.percpu_array(btf.s64)

    def step(by):
        depth[0] = max(depth[0] + by, 0)

    # A program never interrupts itself, so hard and soft interrupts each have their own.
    for handlers in [["irq_handler"] + (irq_vectors() or ["hrtimer_expire"]), ["softirq"]]:
        attach(["rawtracepoint:%s_exit" % name for name in handlers], lambda: step(-1))
        attach(["rawtracepoint:%s_entry" % name for name in handlers], lambda: step(1))
    return lambda: depth[0] > 0

def handler_reporter(tool, times, name):
    """Returns a `report` for a histogram of nanoseconds: a table, or with --histogram itself."""

    def report(tick):
        if tool.options.histogram:
            tool.histograms(tick, times, [name], "ns")
            return
        longest = sorted(times.drain().items(), key = lambda item: -item[1].sum)
        tool.rows(tick, [
            {name: key, "count": each.count, "total_ns": each.sum, "max_ns": each.max}
            for key, each in longest
            if each.count
        ])

    return report
