"""Counts soft interrupts, and the time in their handlers.

The time includes any hardware interrupt meanwhile. With a filter, it counts those that run on a
chosen task's time, whoever they are for.
"""

load("@bpfsh/sched.star", "handler_reporter")
load("@bpfsh/tool.star", "setup")

tool = setup(histogram = (False, "show a histogram of each one's times"))

NAMES = {
    btf.kernel.constant(name.upper() + "_SOFTIRQ"): name
    for name in "hi timer net_tx net_rx block irq_poll tasklet sched hrtimer rcu".split()
}

times = maps.hist(max_entries = 16)
started = maps.percpu_array(btf.s64)  # handlers do not nest

def on_entry(ctx):
    started[0] = nsecs()

def on_exit(ctx):
    if started[0]:
        times[NAMES.get(ctx.vec_nr, "other")].add(nsecs() - started[0])
        started[0] = 0

attach("rawtracepoint:softirq_exit", on_exit)
tool.attach("rawtracepoint:softirq_entry", on_entry)
tool.run(handler_reporter(tool, times, "softirq"))
