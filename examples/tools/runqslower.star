"""Shows each long wait for a CPU, and the thread that had the CPU last.

A wait starts when a thread wakes, is preempted or yields.
"""

load("@bpfsh/sched.star", "on_queue_wait")
load("@bpfsh/task.star", "pid_finder")
load("@bpfsh/tool.star", "micros", "setup")

tool = setup(min_us = (10000, "show only waits this long"))

COLUMNS = {"pid": 7, "tid": 7, "comm": -15, "cpu": 3, "us": 9, "prev_tid": 8, "prev_comm": 0}

emit = tool.events(COLUMNS)
tid_of = pid_finder(thread = True)

def on_wait(task, ns, previous):
    if micros(ns) >= tool.options.min_us:
        emit(
            pid = tool.pid_of(task),
            tid = tid_of(task),
            comm = task.comm,
            cpu = current.cpu,
            us = micros(ns),
            prev_tid = tid_of(previous),
            prev_comm = previous.comm,
        )

on_queue_wait(tool, on_wait)
tool.run()
