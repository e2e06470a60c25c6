#!/usr/bin/env bpfsh
"""Counts perf events for each cgroup, with its descendants, as perf stat --for-each-cgroup does."""

load("@bpfsh/cgroups.star", "count_cgroups")

options = flags(
    cgroups = (["/*"], "paths or patterns, such as /system.slice/*.service or /**"),
    events = (["cpu-clock", "context-switches", "page-faults", "cycles", "instructions"], "perf's names for them"),
    interval = (0.0, "print what was added every so many seconds; 0 prints once"),
    duration = (0.0, "stop after so many seconds; 0 waits for Ctrl-C"),
)
events = []
for piece in options.events:  # A comma within pmu/.../ does not end an event.
    events.append(events.pop() + "," + piece if events and events[-1].count("/") == 1 else piece)

# When nothing matches, cgroup.open fails with near matches.
groups = [group for pattern in options.cgroups for group in cgroup.find(pattern) or [cgroup.open(pattern)]]
counters, before, end = count_cgroups(events, groups), {}, nsecs()

def matching():
    return {group.path: group for pattern in options.cgroups for group in cgroup.find(pattern)}

counters.follow(lambda paths: set(paths) & set(matching()))
for group in matching().values():  # In case one was made meanwhile.
    counters.add(group)

def describe(key, now):  # The count since the last report, and the share of that time for which it had a counter.
    if now.status == "unsupported":
        return "<not supported>", ""
    last, before[key] = before.get(key, struct(value = 0, enabled = 0, running = 0)), now
    if now.status == "unscaled":
        return now.value - last.value, "unscaled"
    value, enabled, running = now.value - last.value, now.enabled - last.enabled, now.running - last.running
    if not enabled:
        return value, ""
    return value * enabled // running if running else "<not counted>", sprintf("%.2f%%", 100 * running / enabled)

for tick in every(options.interval or 1e9, duration = options.duration or None):
    start, end = end, nsecs()
    readings = counters.read()
    rows = [(path, event) + describe((path, event), now) for path in readings for event, now in readings[path].items()]
    print(table(rows, columns = ["cgroup", "event", "count", "running"]))
    printf("%.3f seconds\n\n", (end - start) / 1e9)
    for key in [key for key in before if key[0] not in readings]:  # Removed since.
        before.pop(key)
