"""Counts perf events by cgroup, with one counter for each event and CPU.

Each CPU's time is cut into slices, each spent in one cgroup. What the counters
gained in a slice goes to that cgroup and to its ancestors, if they are watched.
"""

# `waiting` is the time enabled less the time running. It stays 0 without multiplexing, so a read
# that races with a switch scales nothing.
_COUNT = btf.struct("count", {"value": btf.s64, "enabled": btf.s64, "waiting": btf.s64})
_NOTHING = struct(value = 0, enabled = 0, running = 0)
_UNSUPPORTED = struct(
    status = "unsupported",
    value = None,
    enabled = None,
    running = None,
    scaled = None,
)

_CGROUP = btf.pointer(btf.kernel["struct cgroup"])
_PARENT = "parent" if btf.kernel["struct kernfs_node"].has("parent") else "__parent"
_PERF_CONTROLLER = None
if cgroup.version == 1:
    _PERF_CONTROLLER = btf.kernel["enum cgroup_subsys_id"].values["perf_event_cgrp_id"]

_NO_PREALLOC = 1
_MOST_CGROUPS = 65536
_MOST_EVENTS = 56  # Each is a map to the probes, and a program may use 64.
_STARTED, _HOTPLUGS = 0, 1  # the slots of the `state` array

# A running task can change cgroup without a switch: it moves itself, or another task moves it and
# its CPU is interrupted.
_MOVES = ["cgroup_attach_task", "call_function_single_entry", "ipi_entry"]

# A sandbox's kernel may hide the switch away from a task of its own. The next task's return from
# the scheduler then ends the slice.
_RETURNS = ["sched_exit_tp"]

def count_cgroups(events, cgroups):
    """Starts counting perf events in cgroups.

    The result has add(cgroup), follow(choose), close(), and read(), which gives
    {path: {event: reading}}.
    """
    if type(events) == "string" or type(cgroups) in ("string", "cgroup"):
        fail('count_cgroups takes two lists, as in count_cgroups(["cpu-clock"], ["/system.slice"])')
    events = set(events)
    cgroups = [cgroup.open(group) for group in cgroups]
    counters = _open_supported(events)
    timed = _probes_can_read_times(counters)

    row = btf.array(_COUNT, max(len(counters), 1))  # a count for each event
    totals = maps.new(  # by cgroup id
        "percpu_hash",
        btf.u64,
        row,
        max_entries = _MOST_CGROUPS,
        flags = _NO_PREALLOC,
    )
    slicer = _slicer(counters.values(), timed, row, totals)
    ids = {}  # by path
    earlier = {}  # by path, the summed row of the cgroups that had that path before
    followers = []

    def add(group):
        group = cgroup.open(group)
        if group.version != cgroup.version:
            fail("%s is in the v2 hierarchy, and perf events follow the v1 one here" % group.dir)
        if group.id not in totals:
            slicer.flush()
            totals[group.id] = row.unpack(b"\0" * row.size)
        watch(group.path, group.id)

    def watch(path, id):
        if path in ids and ids[path] != id:  # made again at the same path, it carries on the count
            rows = totals.pop(ids[path])  # one for each CPU
            if path in earlier:
                rows = rows + [earlier[path]]
            earlier[path] = _sum_rows(rows)
        ids[path] = id

    def forget(path):
        totals.pop(ids.pop(path))
        earlier.pop(path, None)

    def follow(choose):
        if followers:
            fail("these counters already follow new cgroups")
        followers.append(_follow_changes(totals, ids, choose, watch, forget))

    def read():
        if slicer.saw_hotplug():
            warn("CPUs went offline or online; " +
                 "one that came online after count_cgroups began is not counted")
        scalable = [timed or _never_waited(counter) for counter in counters.values()]
        slicer.flush()
        for follower in followers:
            follower.catch_up()

        sums = totals.totals()
        readings = {}
        for path, id in ids.items():
            counts = sums[id]
            if path in earlier:
                counts = _sum_rows([counts, earlier[path]])
            readings[path] = _readings(events, zip(counters, counts, scalable))
        return readings

    def close():
        for resource in [slicer] + followers + [totals] + counters.values():
            resource.close()

    for group in cgroups:
        add(group)
    slicer.start()
    return struct(add = add, follow = follow, read = read, close = close)

def interval_reader(counters):
    """Returns a function like `counters.read`, whose readings hold the gain since its last call."""
    previous = {}

    def read():
        current_readings = counters.read()
        gains = {}
        for path, readings in current_readings.items():
            before = previous.get(path, {})
            gains[path] = {}
            for event, now in readings.items():
                gains[path][event] = _gain(before.get(event, _NOTHING), now)
        previous.clear()
        previous.update(current_readings)
        return gains

    return read

def _slicer(counters, timed, row, totals):
    """The probes that cut each CPU's time into slices, and add each slice to `totals`."""
    slices = maps.percpu_array(btf.struct("slice", {"owner": btf.u64, "start": row}))
    state = maps.array(btf.u64, max_entries = 2)
    links = []

    # In the kernel.

    def end_slice(new_owner):
        owner = cast(slices[0].owner, _CGROUP)
        slices[0].owner = new_owner
        gains = [restart(i, counter.read()) for i, counter in enumerate(counters)]
        if owner:
            charge(owner, gains)

    def restart(i, reading):
        """Notes where counter i starts the new slice, and returns what it gained in the old one."""
        if timed:
            enabled, waiting = reading.enabled, reading.enabled - reading.running
        else:
            enabled, waiting = nsecs(), 0
        start = slices[0].start[i]
        slices[0].start[i] = (reading.value, enabled, waiting)
        return [
            ("value", reading.value - start.value),
            ("enabled", enabled - start.enabled),
            ("waiting", waiting - start.waiting),
        ]

    def charge(group, gains):
        """Adds the gains to a cgroup and its ancestors, where they are watched."""
        node = group.kn
        for _ in range(group.level + 1):
            id, node = node.id, node[_PARENT]
            if id in totals:
                add_gains(id, gains)

    def add_gains(id, gains):
        for i in range(len(gains)):
            for member, amount in gains[i]:
                if amount:
                    totals[id][i][member] += amount

    def now_running(task):
        owner = _cgroup_of(task)
        if owner != slices[0].owner and state[_STARTED]:
            end_slice(owner)

    def on_flush(ctx):
        end_slice(_cgroup_of(current.task))

    def on_hotplug(ctx):
        state[_HOTPLUGS] += 1

    # In the script.

    flusher = program(on_flush, "rawtracepoint", name = "cgroup_flush")

    def start():
        links.append(attach("rawtracepoint:cpuhp_exit", on_hotplug))
        links.append(attach("tp_btf:sched_switch", lambda ctx: now_running(ctx.next)))

        # These get a program each, as one may interrupt the other and a program never nests.
        for events in (_MOVES, _RETURNS):
            present = [name for name in events if "btf_trace_" + name in btf.kernel]
            if present:
                hooks = ["rawtracepoint:" + name for name in present]
                links.append(attach(hooks, lambda ctx: now_running(current.task)))

        state[_STARTED] = 1  # Only now, as loading the probes takes longer than a short interval.
        flush()

    def flush():
        """Ends the slice on each CPU, so that the totals hold everything up to now."""
        if not state[_STARTED]:
            return
        for cpu in kernel.cpus:
            _, error = catch(lambda: flusher.run(cpu = cpu))
            if error:
                warn("cannot flush a CPU, so its slices are counted only when they end: " +
                     error.message)

    def saw_hotplug():
        return state[_HOTPLUGS] > 0

    def close():
        for link in links:
            link.detach()
        for resource in (flusher, slices, state):
            resource.close()

    return struct(start = start, flush = flush, saw_hotplug = saw_hotplug, close = close)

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

def _follow_changes(totals, ids, choose, watch, forget):
    """Has the kernel count every new cgroup at once, until `catch_up` decides on it."""
    stream = maps.stream(size = 1 << 20)
    changes = []
    removed = {}  # ids by path, of the cgroups that the last read gave for the last time

    def on_change(ctx):
        node = ctx.cgrp.kn
        made = current.hook == "rawtracepoint:cgroup_mkdir"
        if ctx.cgrp.root != cast(_cgroup_of(current.task), _CGROUP).root:
            return
        if made:
            totals[node.id][0].value = 0  # creates the row
        if node.id in totals:
            name = str(node.name, 256)
            stream.emit(made = made, id = node.id, parent = node[_PARENT].id, name = name)

    def paths_of(births):
        """The paths of new cgroups, by id."""
        known = {id: path for path, id in ids.items()}
        born = set([birth.id for birth in births])
        if any([birth.parent not in known and birth.parent not in born for birth in births]):
            for group in [cgroup.open("/")] + cgroup.find("/**"):
                known[group.id] = group.path
        for birth in births:
            if birth.parent in known:  # or else it is outside the cgroup namespace
                known[birth.id] = known[birth.parent].rstrip("/") + "/" + birth.name
        return {birth.id: known[birth.id] for birth in births if birth.id in known}

    def keep_wanted(births):
        paths = paths_of(births)
        watched = set(ids.values())
        wanted = set(choose(paths.values())) if paths else []
        for birth in births:
            if birth.id in watched or birth.id not in totals:
                continue  # add() has been there first
            if paths.get(birth.id) in wanted:
                watch(paths[birth.id], birth.id)
            else:
                totals.pop(birth.id)

    def retire(gone):
        """Forgets the cgroups that were gone at the last read, and notes those that are now."""
        for path, id in removed.items():
            if ids[path] == id:
                forget(path)
        removed.clear()
        for path, id in ids.items():
            if id in gone:
                removed[path] = id

    def catch_up():
        changes.extend(stream.read())
        keep_wanted([change for change in changes if change.made])
        retire(set([change.id for change in changes if not change.made]))
        changes.clear()

    def close():
        link.detach()
        stream.close()

    stream.on(changes.append)
    link = attach(["rawtracepoint:cgroup_mkdir", "rawtracepoint:cgroup_rmdir"], on_change)
    return struct(catch_up = catch_up, close = close)

def _cgroup_of(task):
    """In the kernel: the address of the task's cgroup. Idle time is nobody's."""
    if cgroup.version == 1:
        group = task.cgroups.subsys[_PERF_CONTROLLER].cgroup
    else:
        group = task.cgroups.dfl_cgrp
    return cast(group, btf.u64) if task.pid else 0

def _open_supported(events):
    """Returns a counter for each event that this machine has, and warns of the others."""
    if len(events) > _MOST_EVENTS:
        fail("count_cgroups was given %d events; the most is %d" % (len(events), _MOST_EVENTS))
    counters = {}
    for event in events:
        counter, error = catch(lambda: perf.open(event, cpus = kernel.cpus))
        if not error:
            counters[event] = counter
        elif error.unsupported:
            warn(error.message.removeprefix("perf.open: "))
        else:
            # At the prompt, they would otherwise hold their hardware until the end.
            for counter in counters.values():
                counter.close()
            fail(error.message.removeprefix("perf.open: "))
    return counters

def _probes_can_read_times(counters):
    if not counters:
        return True
    counter = counters.values()[0]

    def read_time(ctx):
        return counter.read().enabled

    _, error = catch(lambda: program(read_time, "rawtracepoint").close())
    if error:
        warn("this kernel refuses bpf_perf_event_read_value: " +
             "times come from the clock, and a multiplexed event cannot be scaled")
    return not error

def _never_waited(counter):
    reading = counter.read()
    return reading.running == reading.enabled

def _readings(events, counts):
    """A reading for each event, from (event, count, scalable) for those that are supported."""
    readings = {event: _UNSUPPORTED for event in events}
    for event, count, scalable in counts:
        running = count.enabled - count.waiting if scalable else None
        readings[event] = _reading(count.value, count.enabled, running)
    return readings

def _reading(value, enabled, running):
    """Scales a count up to the whole time enabled. `running` is None if it is unknown."""
    if running == None:
        status, scaled = "unscaled", None
    elif running == enabled:
        status, scaled = "counted", value
    elif running:
        status, scaled = "counted", value * enabled // running
    else:
        status, scaled = "never scheduled", None
    return struct(
        status = status,
        value = value,
        enabled = enabled,
        running = running,
        scaled = scaled,
    )

def _gain(before, now):
    """The reading for the time between two readings."""
    if now.status == "unsupported":
        return now
    running = None if now.status == "unscaled" else now.running - before.running
    return _reading(now.value - before.value, now.enabled - before.enabled, running)
