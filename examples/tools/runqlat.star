"""Shows how long runnable threads wait for a CPU, as a histogram.

A wait starts when a thread wakes, is preempted or yields.
"""

load("@bpfsh/sched.star", "on_queue_wait")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(by_process = (False, "keep processes apart"))

latency = maps.hist()

def on_wait(task, ns, previous):
    if tool.options.by_process:
        latency[tool.pid_of(task), task.group_leader.comm].add(micros(ns))
    else:
        latency.add(micros(ns))

def report(tick):
    keys = ["pid", "comm"] if tool.options.by_process else []
    tool.histograms(tick, latency, keys, "us")

on_queue_wait(tool, on_wait)
tool.run(report)
