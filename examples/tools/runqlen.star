"""Samples how many threads are waiting for each CPU, as a histogram.

The thread that runs is not counted. With a filter, a CPU is sampled only while it runs a chosen
task, so the histogram is of the queues behind those.
"""

load("@bpfsh/task.star", "is_idle")
load("@bpfsh/tool.star", "setup", "usage")

tool = setup(
    hz = (99, "samples a second on each CPU"),
    by_cpu = (False, "keep CPUs apart"),
)
if tool.options.hz < 1:
    usage("--hz must be 1 or more")

lengths = maps.hist(linear = (0, 64, 1), max_entries = len(kernel.possible_cpus))

def runnable(queue):
    """Since Linux 6.12, a thread that has gone to sleep may stay in the queue for a while."""
    if hasattr(queue.cfs, "h_nr_runnable"):
        return queue.nr_running - (queue.cfs.h_nr_queued - queue.cfs.h_nr_runnable)
    return queue.nr_running - getattr(queue.cfs, "h_nr_delayed", 0)

def this_queue():
    if hasattr(current.task.se, "cfs_rq"):  # this needs no list of the kernel's variables
        return current.task.se.cfs_rq.rq
    return kernel.var("runqueues").value

def on_sample(ctx):
    waiting = max(runnable(this_queue()) - (0 if is_idle(current.task) else 1), 0)
    if tool.options.by_cpu:
        lengths[current.cpu].add(waiting)
    else:
        lengths.add(waiting)

def report(tick):
    tool.histograms(tick, lengths, ["cpu"] if tool.options.by_cpu else [], "threads")

tool.attach("profile:hz:%d" % tool.options.hz, on_sample)
tool.run(report)
