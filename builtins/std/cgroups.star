"""Counts perf events by cgroup, with one counter for each event and CPU.

Each CPU's time is cut into slices, each spent in one cgroup. What the counters
gained in a slice goes to that cgroup and to its ancestors, if they are watched.
"""

load("@bpfsh/cgroup_events.star", "gain", "open_events", "reading_maker")

# `waiting` is the time enabled less the time running. It stays 0 without multiplexing, so a read
# that races with a switch scales nothing.
_COUNT = btf.struct("count", {"value": btf.s64, "enabled": btf.s64, "waiting": btf.s64})

_CGROUP = btf.pointer(btf.kernel["struct cgroup"])
_PARENT = "parent" if btf.kernel["struct kernfs_node"].has("parent") else "__parent"
_PERF_CONTROLLER = None
if cgroup.version == 1:
    _PERF_CONTROLLER = btf.kernel["enum cgroup_subsys_id"].values["perf_event_cgrp_id"]

_NO_PREALLOC = 1
_MOST_CGROUPS = 65536
_STARTED = 0  # the slot of the `state` array

# The step of a CPU's going offline that ends its perf events.
_PERF_STEP = btf.kernel["enum cpuhp_state"].values["CPUHP_AP_PERF_ONLINE"]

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
    cgroups = [cgroup.open(group) for group in cgroups]
    events = open_events(events)

    row = btf.array(_COUNT, max(len(events.sources), 1))  # a count for each event
    totals = maps.new(  # by cgroup id
        "percpu_hash",
        btf.u64,
        row,
        max_entries = _MOST_CGROUPS,
        flags = _NO_PREALLOC,
    )
    slicer = _slicer(events, row, totals)
    ids = {}  # by path
    earlier = {}  # by path, the rows of the cgroups that had that path before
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
            if not events.hardware:
                rows = [_sum_rows(rows)]
            earlier[path] = with_earlier(path, rows)
        ids[path] = id

    def with_earlier(path, rows):
        return [_sum_rows(pair) for pair in zip(rows, earlier[path])] if path in earlier else rows

    def forget(path):
        totals.pop(ids.pop(path))
        earlier.pop(path, None)

    def follow(choose):
        if followers:
            fail("these counters already follow new cgroups")
        followers.append(_follow_changes(totals, ids, choose, watch, forget))

    def read():
        slicer.flush()
        for follower in followers:
            follower.catch_up()

        # Hardware events are scaled CPU by CPU. The others need only their sum.
        if events.hardware:
            rows = dict(totals.items())
        else:
            rows = {id: [summed] for id, summed in totals.totals().items()}
        readings_of = reading_maker(events)
        return {path: readings_of(with_earlier(path, rows[id])) for path, id in ids.items()}

    def close():
        for resource in [slicer] + followers + [totals, events]:
            resource.close()

    for group in cgroups:
        add(group)
    slicer.start()
    return struct(
        add = add,
        follow = follow,
        read = read,
        gain = lambda event, before, now: gain(events, event, before, now),
        close = close,
    )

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
                gains[path][event] = counters.gain(event, before.get(event), now)
        previous.clear()
        previous.update(current_readings)
        return gains

    return read

def _slicer(events, row, totals):
    """The probes that cut each CPU's time into slices, and add each slice to `totals`."""
    slice = btf.struct("slice", {"owner": btf.u64, "began": btf.s64, "start": row})
    slices = maps.percpu_array(slice)
    state = maps.array(btf.u64, max_entries = 1)
    links = []

    # In the kernel.

    def end_slice(new_owner):
        owner = cast(slices[0].owner, _CGROUP)
        slices[0].owner = new_owner
        elapsed = 0 if events.timed else restart_time()
        gains = [restart(i, source, elapsed) for i, source in enumerate(events.sources)]
        if owner:
            charge(owner, gains)

    def restart_time():
        began, now = slices[0].began, nsecs()
        slices[0].began = now
        return now - began

    def restart(i, source, elapsed):
        """Notes where counter i starts the new slice, and returns what it gained in the old one."""
        reading, start = source.counter.read(), slices[0].start[i]
        value, value_mark = _advance(start.value, reading.value)
        if events.timed:
            enabled, enabled_mark = _advance(start.enabled, reading.enabled)
            waiting, waiting_mark = _advance(start.waiting, reading.enabled - reading.running)
        elif source.clock != None:
            running, waiting_mark = _advance(start.waiting, source.clock.read().value)
            enabled, enabled_mark, waiting = elapsed, 0, elapsed - running
        else:
            enabled, enabled_mark, waiting, waiting_mark = elapsed, 0, 0, 0
        slices[0].start[i] = (value_mark, enabled_mark, waiting_mark)
        return [("value", value), ("enabled", enabled), ("waiting", waiting)]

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
        going_offline = ctx.state < ctx.idx
        if ctx.idx == _PERF_STEP and going_offline and state[_STARTED]:
            end_slice(_cgroup_of(current.task))
            for i in range(len(events.sources)):
                start = slices[0].start[i]
                marks = (_ended(start.value), _ended(start.enabled), _ended(start.waiting))
                slices[0].start[i] = marks

    # In the script.

    flusher = program(on_flush, "rawtracepoint", name = "cgroup_flush")

    def start():
        links.append(attach("rawtracepoint:cpuhp_exit", on_hotplug))
        links.append(attach("tp_btf:sched_switch", lambda ctx: now_running(ctx.next)))

        # These get a program each, as one may interrupt the other and a program never nests.
        for names in (_MOVES, _RETURNS):
            present = [name for name in names if "btf_trace_" + name in btf.kernel]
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

    def close():
        for link in links:
            link.detach()
        for resource in (flusher, slices, state):
            resource.close()

    return struct(start = start, flush = flush, close = close)

def _advance(mark, count):
    """In the kernel: what a count has gained since a mark, and the mark for next time.

    A counter stops for good when its CPU goes offline. Once the CPU is back, perf.open puts a new
    one in its place, which starts from 0. So any change to an ended count is all gain.
    """
    still_ended = mark == ~count
    start = count if still_ended else max(mark, 0)
    return count - start, mark if still_ended else count

def _ended(mark):
    """In the kernel: the mark of a counter that has stopped is the complement of its count."""
    return min(mark, ~mark)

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
