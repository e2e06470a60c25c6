"""Counts hardware interrupts, and the time in their handlers.

With a filter, it counts those that interrupt a chosen task, whoever they are for.
"""

load("@bpfsh/sched.star", "handler_reporter", "irq_vectors")
load("@bpfsh/tool.star", "setup")

tool = setup(histogram = (False, "show a histogram of each one's times"))

times = maps.hist(max_entries = 2048)  # a large machine has one for each queue of each device
started = maps.percpu_array(btf.s64)  # handlers do not nest

# On x86, the timer and the interrupts between CPUs have tracepoints of their own.
VECTORS = irq_vectors()
VECTOR_EXITS = {"rawtracepoint:%s_exit" % name: name for name in VECTORS}

def on_entry(ctx):
    started[0] = nsecs()

def finish(name):
    if started[0]:
        times[name].add(nsecs() - started[0])
        started[0] = 0

attach("rawtracepoint:irq_handler_exit", lambda ctx: finish(str(ctx.action.name, 63)))
if VECTORS:
    attach(list(VECTOR_EXITS), lambda ctx: finish(VECTOR_EXITS[current.hook]))
tool.attach(["rawtracepoint:%s_entry" % name for name in ["irq_handler"] + VECTORS], on_entry)
tool.run(handler_reporter(tool, times, "irq"))
