"""Opens the events of cgroups.star, and turns their counts into readings."""

_MOST_COUNTERS = 56  # Each is a map to the probes, and a program may use 64.
_CLOCK = "software/config=0,name=running/"  # cpu-clock, by a name that no script uses
_UNSUPPORTED = struct(
    status = "unsupported",
    value = None,
    enabled = None,
    running = None,
    scaled = None,
)

def open_events(events):
    """Opens a system-wide counter for each event that this machine has, and warns of the others.

    The result has `names`, of all the events; `sources`, with a `counter` and a `clock` for each
    that opened; `hardware`, if any may have to take turns; and `timed`, if probes can read a
    counter's times.

    Where they cannot, a hardware event gets a clock in its group. The kernel runs that clock only
    while the group is on the hardware, so it tells how long the event ran.
    """
    groups = perf.groups(events)
    names = [name for group in groups for name in group]
    if len(names) > _MOST_COUNTERS:
        fail("count_cgroups was given %d events; the most is %d" % (len(names), _MOST_COUNTERS))
    timed = _probes_can_read_times()
    sources = []
    clocks = 0

    def close():
        for source in sources:
            source.counter.close()

    for group in groups:
        opened, error = catch(lambda: _open_group(group, timed))
        if not error:
            sources.extend(opened)
            clocks += 1 if opened and opened[0].clock else 0
        elif error.unsupported:
            warn(error.message.removeprefix("perf.open: "))
        else:
            close()  # At the prompt, they would otherwise hold their hardware until the end.
            fail(error.message.removeprefix("perf.open: "))
    if len(sources) + clocks > _MOST_COUNTERS:
        close()
        fail("on this kernel each hardware event or {group} needs a clock too, which makes " +
             "%d counters; the most is %d" % (len(sources) + clocks, _MOST_COUNTERS))
    return struct(
        names = names,
        sources = sources,
        timed = timed,
        hardware = any([source.counter.hardware for source in sources]),
        close = close,
    )

def _probes_can_read_times():
    counter = perf.open("dummy", cpus = kernel.cpus[:1])
    _, error = catch(lambda: program(lambda ctx: counter.read().enabled, "rawtracepoint").close())
    counter.close()
    return not error

def _open_group(names, timed):
    counters = perf.open("{%s}" % ",".join(names))
    if counters[names[0]].cpus != kernel.cpus:
        counters.close()
        warn("%s cannot be counted by cgroup, as its PMU lacks some CPUs" % ",".join(names))
        return []
    clock = None
    if not timed and any([counters[name].hardware for name in names]):
        counters.close()
        counters = perf.open("{%s}" % ",".join(names + [_CLOCK]))
        clock = counters[_CLOCK]
    return [struct(counter = counters[name], clock = clock) for name in names]

def reading_maker(events):
    """Returns a function from rows of counts, one for each CPU, to {event: reading}.

    Make it after the slices have been flushed. Without hardware events, one summed row will do.
    """
    totals = [source.counter.read() for source in events.sources]

    # A clock is not read at quite the same moment as the time, so it is used only if need be.
    waited = [total.running < total.enabled for total in totals]
    counted = [source.counter.event for source in events.sources]
    unsupported = {name: _UNSUPPORTED for name in events.names}

    def software_readings(rows):
        readings = dict(unsupported)
        for name, count in zip(counted, rows[0]):
            readings[name] = _exact_reading(count.value, count.enabled)
        return readings

    def hardware_readings(rows):
        readings = dict(unsupported)
        for name, source, counts, has_waited in zip(counted, events.sources, zip(*rows), waited):
            per_cpu = [_part(count, has_waited) for count in counts]
            readings[name] = _scaled_reading(source.counter, per_cpu)
        return readings

    return hardware_readings if events.hardware else software_readings

def gain(events, name, before, now):
    """The reading of an event for the time between two readings. `before` may be None."""
    if before == None or now.status == "unsupported":
        return now
    if not hasattr(now, "per_cpu"):
        return _exact_reading(now.value - before.value, now.enabled - before.enabled)
    per_cpu = []
    for old, new in zip(before.per_cpu, now.per_cpu):
        per_cpu.append(tuple([max(later - earlier, 0) for earlier, later in zip(old, new)]))
    [counter] = [source.counter for source in events.sources if source.counter.event == name]
    return _scaled_reading(counter, per_cpu)

def _part(count, has_waited):
    """One CPU's (value, enabled, running)."""
    waiting = min(max(count.waiting, 0), count.enabled) if has_waited else 0
    return count.value, count.enabled, count.enabled - waiting

def _exact_reading(value, enabled):
    return struct(
        status = "counted",
        value = value,
        enabled = enabled,
        running = enabled,
        scaled = value,
    )

def _scaled_reading(counter, per_cpu):
    total = counter.total(per_cpu)
    return struct(
        status = "never scheduled" if total.scaled == None else "counted",
        value = total.value,
        enabled = total.enabled,
        running = total.running,
        scaled = total.scaled,
        per_cpu = per_cpu,
    )
