"""Counts perf events by cgroup, with one counter for each event and CPU.

See docs/cgroup-counters.md.
"""

load("@bpfsh/cgroup_events.star", "open_events", "reading_maker")
load("@bpfsh/cgroup_follow.star", "follow_cgroups", "to_pattern")
load("@bpfsh/cgroup_slices.star", "make_slicer")

# `waiting` is the time enabled less the time running. It stays 0 without multiplexing, so a read
# that races with a switch scales nothing.
_COUNT = btf.struct("count", {"value": btf.s64, "enabled": btf.s64, "waiting": btf.s64})

_NO_PREALLOC = 1
_MOST_CGROUPS = 65536

# A snapshot that takes longer than this has been interrupted. An interval takes it again.
_NS_FOR_A_CPU, _NS_FOR_A_CGROUP = 250000, 20000

def count_cgroups(events, cgroups):
    """Starts counting perf events in cgroups, given as values, paths or patterns.

    The result has read(), which gives {path: {event: reading}}; interval(), for what was gained
    since its last call; add(cgroup); and close().
    """
    if type(events) == "string" or type(cgroups) in ("string", "cgroup", "cgroup.pattern"):
        fail('count_cgroups takes two lists, as in count_cgroups(["cpu-clock"], ["/system.slice"])')
    patterns = [to_pattern(given) for given in cgroups]
    events = open_events(events)

    row = btf.array(_COUNT, max(len(events.sources), 1))  # a count for each event
    total = btf.struct("total", {"counts": row})
    zeros = total.unpack(b"\0" * total.size)
    totals = maps.new(  # by cgroup id
        "percpu_hash",
        btf.u64,
        total,
        max_entries = _MOST_CGROUPS,
        flags = _NO_PREALLOC,
    )
    slicer = make_slicer(events, row, totals)
    watched = {}  # paths by id
    removed = {}  # by path, the rows of the removed cgroups that had it, or None
    no_rows = [zeros.counts] * len(kernel.possible_cpus)
    last = {"rows": {}, "time": 0}  # where the present interval began

    def watch(id, path):
        if id not in totals:
            slicer.flush()
            totals[id] = zeros
        watched[id] = path
        removed.setdefault(path)

    def retire(id):
        slicer.flush()  # Its last task may not have left its CPU yet.
        path, rows = watched.pop(id), _rows_of(totals.pop(id))
        if not events.hardware:
            rows = [_sum_rows(rows)]
        removed[path] = _add_rows(removed[path], rows)

    def snapshot(tries):
        """Returns the totals by id, and their time, which is vague if the script was held up."""
        allowed = _NS_FOR_A_CPU * len(no_rows) + _NS_FOR_A_CGROUP * len(watched)
        for _ in range(tries):
            start = nsecs()
            slicer.flush()

            # Hardware events are scaled CPU by CPU. The others need only their sum.
            if events.hardware:
                by_id = {id: _rows_of(per_cpu) for id, per_cpu in totals.items()}
            else:
                by_id = {id: [summed.counts] for id, summed in totals.totals().items()}
            if nsecs() - start <= allowed:
                break
        return by_id, start

    def take_rows(tries):
        """Returns the rows of each path, and the time at which they were taken."""
        follower.catch_up()
        by_id, now = snapshot(tries)
        by_path = dict(removed)
        for id, path in watched.items():
            by_path[path] = _add_rows(by_path[path], by_id[id])
        return {path: rows or no_rows for path, rows in by_path.items()}, now

    def readings_between(before, now):
        readings_of = reading_maker(events)
        return {path: readings_of(before.get(path, no_rows), rows) for path, rows in now.items()}

    def read():
        rows, _ = take_rows(tries = 1)
        return readings_between({}, rows)

    def interval():
        rows, now = take_rows(tries = 3)
        readings, elapsed = readings_between(last["rows"], rows), now - last["time"]
        for path in set(rows) - set(watched.values()):  # They are gone, and all is now reported.
            removed.pop(path)
            rows.pop(path)
        last.update(rows = rows, time = now)
        return struct(readings = readings, elapsed = elapsed)

    def add(patterns):
        for pattern in patterns:
            slicer.reach(_top_level(pattern))
            if not pattern.has_wildcards:
                removed.setdefault(pattern.text)  # in case it has gone already
        follower.add(patterns)

    def close():
        for resource in (follower, slicer, totals, events):
            resource.close()

    follower = follow_cgroups(totals, watch, retire)
    add(patterns)
    last["time"] = slicer.start()
    return struct(
        read = read,
        interval = interval,
        add = lambda given: add([to_pattern(given)]),
        close = close,
    )

def stat_table(interval):
    """A table like perf stat's: each cgroup's counts in an interval, and what they come to."""
    rows = []
    for path, readings in sorted(interval.readings.items()):
        for event, reading in readings.items():
            rows.append((path, event, _count_text(reading), _running_text(reading)))
        for name, figure in perf.derive(readings, interval.elapsed).items():
            if figure != None:
                rows.append((path, name, sprintf("%.3f", figure), ""))
    return table(rows, columns = ["cgroup", "event", "count", "running"])

def _count_text(reading):
    missing = {"unsupported": "<not supported>", "never scheduled": "<not counted>"}
    return missing.get(reading.status, reading.scaled)

def _running_text(reading):
    """The share of the cgroup's time for which the event had a counter."""
    return sprintf("%.2f%%", 100 * reading.running / reading.enabled) if reading.enabled else ""

def _rows_of(per_cpu):
    return [total.counts for total in per_cpu]

def _top_level(pattern):
    """The least depth of a match. A cgroup namespace only makes the true one greater."""
    return len([name for name in pattern.text.split("/") if name not in ("", "**")])

def _add_rows(earlier, rows):
    """Adds two lists of rows, CPU by CPU. The first may be None."""
    return [_sum_rows(pair) for pair in zip(earlier, rows)] if earlier else rows

def _sum_rows(rows):
    """Adds up rows of counts, event by event."""
    summed = []
    for counts in zip(*rows):
        summed.append(struct(
            value = sum([count.value for count in counts]),
            enabled = sum([count.enabled for count in counts]),
            waiting = sum([count.waiting for count in counts]),
        ))
    return summed
