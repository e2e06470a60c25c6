#!/usr/bin/env bpfsh
"""Counts perf events for each cgroup and its descendants, as perf stat --for-each-cgroup does."""

load("@bpfsh/cgroups.star", "count_cgroups", "interval_reader")

DEFAULT_EVENTS = ["cpu-clock", "context-switches", "page-faults", "cycles", "instructions"]
FOREVER = 1e9

options = flags(
    cgroups = (["/*"], "paths or patterns, such as /system.slice/*.service or /**"),
    events = (DEFAULT_EVENTS, "perf's names for them"),
    interval = (0.0, "print what was added every so many seconds; 0 prints once"),
    duration = (0.0, "stop after so many seconds; 0 waits for Ctrl-C"),
)

def event_names():
    """The flag is split at commas, but a comma within pmu/.../ does not end an event."""
    events = []
    for piece in options.events:
        if events and events[-1].count("/") == 1:
            events[-1] += "," + piece
        else:
            events.append(piece)
    return events

def first_cgroups():
    """If a pattern matches nothing, cgroup.open fails and suggests near matches."""
    groups = []
    for pattern in options.cgroups:
        groups += cgroup.find(pattern) or [cgroup.open(pattern)]
    return groups

def matching_cgroups():
    """The cgroups that match now, by path."""
    groups = {}
    for pattern in options.cgroups:
        for group in cgroup.find(pattern):
            groups[group.path] = group
    return groups

def describe(reading):
    """Returns the count, and the share of the time for which the event had a counter."""
    if reading.status == "unsupported":
        return "<not supported>", ""
    if not reading.enabled:
        return reading.value, ""
    share = sprintf("%.2f%%", 100 * reading.running / reading.enabled)
    if reading.status == "never scheduled":
        return "<not counted>", share
    return reading.scaled, share

def report(gains, seconds):
    rows = []
    for path, readings in gains.items():
        for event, reading in readings.items():
            count, share = describe(reading)
            rows.append((path, event, count, share))
    print(table(rows, columns = ["cgroup", "event", "count", "running"]))
    printf("%.3f seconds\n\n", seconds)

counters = count_cgroups(event_names(), first_cgroups())
start = nsecs()

counters.follow(lambda paths: set(paths) & set(matching_cgroups()))
for group in matching_cgroups().values():  # in case one was made meanwhile
    counters.add(group)

read_gains = interval_reader(counters)
for tick in every(options.interval or FOREVER, duration = options.duration or None):
    end = nsecs()
    report(read_gains(), (end - start) / 1e9)
    start = end
