#!/usr/bin/env bpfsh
"""Counts perf events for each cgroup and its descendants, as perf stat --for-each-cgroup does."""

load("@bpfsh/cgroups.star", "count_cgroups", "stat_table")

DEFAULT_EVENTS = ["cpu-clock", "context-switches", "page-faults", "cycles", "instructions"]
FOREVER = 1e9

options = flags(
    cgroups = (["/*"], "paths or patterns, such as /system.slice/*.service or /**"),
    events = (DEFAULT_EVENTS, "perf's names for them, or {groups}"),
    interval = (0.0, "print what was added every so many seconds; 0 prints once"),
    duration = (0.0, "stop after so many seconds; 0 waits for Ctrl-C"),
)

counters = count_cgroups(options.events, options.cgroups)
for tick in every(options.interval or FOREVER, duration = options.duration or None):
    interval = counters.interval()
    print(stat_table(interval))
    printf("%.3f seconds\n\n", interval.elapsed / 1e9)
