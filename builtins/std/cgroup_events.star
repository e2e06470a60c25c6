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
    that opened; `hardware`, if any may have to take turns; and `timed`, if probes are to read each
    counter's times. Software events need none, as they always run.

    Where probes cannot read times, a hardware event gets a clock in its group. The kernel runs that
    clock only while the group is on the hardware, so it tells how long the event ran.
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
    hardware = any([source.counter.hardware for source in sources])
    return struct(
        names = names,
        sources = sources,
        timed = timed and hardware,
        hardware = hardware,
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
    return [struct(name = name, counter = counters[name], clock = clock) for name in names]

def reading_maker(events):
    """Returns a function that gives {event: reading} for what was gained between two counts.

    Each count is a row for each CPU. Without hardware events, one summed row will do.
    Make the function after the slices have been flushed.
    """
    totals = [source.counter.read() for source in events.sources]

    # A clock is not read at quite the same moment as the time, so it is used only if need be.
    waited = [total.running < total.enabled for total in totals]
    counted = [source.name for source in events.sources]
    unsupported = {name: _UNSUPPORTED for name in events.names}

    def software_readings(rows_before, rows):
        readings = dict(unsupported)
        for name, before, now in zip(counted, rows_before[0], rows[0]):
            value, enabled = now.value - before.value, now.enabled - before.enabled
            readings[name] = struct(
                status = "counted",
                value = value,
                enabled = enabled,
                running = enabled,
                scaled = value,
            )
        return readings

    def hardware_readings(rows_before, rows):
        readings = dict(unsupported)
        for i, source in enumerate(events.sources):
            pairs = zip(rows_before, rows)
            per_cpu = [_gain(before[i], now[i], waited[i]) for before, now in pairs]
            readings[counted[i]] = _scaled_reading(source.counter, per_cpu)
        return readings

    return hardware_readings if events.hardware else software_readings

def _gain(before, now, has_waited):
    """One CPU's (value, enabled, running)."""
    enabled = now.enabled - before.enabled
    waiting = min(max(now.waiting - before.waiting, 0), enabled) if has_waited else 0
    return now.value - before.value, enabled, enabled - waiting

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
