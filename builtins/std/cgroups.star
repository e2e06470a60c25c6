"""Counts perf events by cgroup, with one counter for each event and CPU.

Each CPU's time is cut into slices, each spent in one cgroup. What the counters
gained in a slice goes to that cgroup and to its ancestors, if they are watched.
"""

# Waiting is enabled less running. It stays 0 without multiplexing, so a read that races with a switch scales nothing.
_COUNT = btf.struct("count", {"value": btf.s64, "enabled": btf.s64, "waiting": btf.s64})
_UNSUPPORTED = struct(status = "unsupported", value = None, enabled = None, running = None, scaled = None)
_CGROUP = btf.pointer(btf.kernel["struct cgroup"])
_PARENT = "parent" if btf.kernel["struct kernfs_node"].has("parent") else "__parent"
_PERF_CONTROLLER = btf.kernel["enum cgroup_subsys_id"].values["perf_event_cgrp_id"] if cgroup.version == 1 else None
_NO_PREALLOC = 1
_MOST_EVENTS = 56  # Each is a map to the probes, and a program may use 64.
_STARTED, _HOTPLUGS = 0, 1

# A running task can change cgroup without a switch: it moves itself, or its CPU is interrupted with the news.
_MOVES = ["cgroup_attach_task", "call_function_single_entry", "ipi_entry"]

# A sandbox's kernel may withhold the switch away from a task of its own, so the next task reports its return.
_RETURNS = ["sched_exit_tp"]

def count_cgroups(events, cgroups):
    """Starts counting. The result has add(cgroup), follow(choose), close(), and read(), which gives {path: {event: reading}}."""
    if type(events) == "string" or type(cgroups) in ("string", "cgroup"):
        fail('count_cgroups takes two lists, as in count_cgroups(["cpu-clock"], ["/system.slice"])')
    events, cgroups = set(events), [cgroup.open(group) for group in cgroups]
    counters = _open_supported(events)
    timed = _probes_can_read_times(counters)
    row = btf.array(_COUNT, max(len(counters), 1))  # a count for each event
    slices = maps.percpu_array(btf.struct("slice", {"owner": btf.u64, "start": row}))
    totals = maps.new("percpu_hash", btf.u64, row, max_entries = 65536, flags = _NO_PREALLOC)  # by cgroup id
    state = maps.array(btf.u64, max_entries = 2)
    ids = {}  # by path
    earlier = {}  # by path, the counts of the cgroups that had it before
    followers = []

    # In the kernel.

    def end_slice(new_owner):
        owner = cast(slices[0].owner, _CGROUP)
        slices[0].owner = new_owner
        gains = [restart(i, counter.read()) for i, counter in enumerate(counters.values())]
        if owner:
            charge(owner, gains)

    def restart(i, reading):
        """Notes where counter i starts the new slice, and returns what it gained in the old one."""
        enabled, waiting = (reading.enabled, reading.enabled - reading.running) if timed else (nsecs(), 0)
        start = slices[0].start[i]
        slices[0].start[i] = (reading.value, enabled, waiting)
        return [("value", reading.value - start.value), ("enabled", enabled - start.enabled), ("waiting", waiting - start.waiting)]

    def charge(group, gains):
        node = group.kn
        for _ in range(group.level + 1):
            id, node = node.id, node[_PARENT]
            if id in totals:
                for i in range(len(gains)):
                    for member, amount in gains[i]:
                        if amount:
                            totals[id][i][member] += amount

    def now_running(task):
        owner = _cgroup_of(task)
        if owner != slices[0].owner and state[_STARTED]:
            end_slice(owner)

    def on_hotplug(ctx):
        state[_HOTPLUGS] += 1

    # In the script.

    def flush():
        """Ends the slice on each CPU, so that the totals hold everything up to now."""
        for cpu in kernel.cpus:
            _, error = catch(lambda: flusher.run(cpu = cpu))
            if error:
                warn("cannot flush a CPU, so its slices are counted only when they end: " + error.message)

    def add(group):
        group = cgroup.open(group)
        if group.version != cgroup.version:
            fail("%s is in the v2 hierarchy, and perf events follow the v1 one here" % group.dir)
        if group.id not in totals:
            if state[_STARTED]:
                flush()
            totals[group.id] = row.unpack(b"\0" * row.size)
        watch(group.path, group.id)

    def watch(path, id):
        if ids.get(path, id) != id:  # A cgroup made again at the same path carries on the count.
            earlier[path] = _sum_rows(totals.pop(ids[path]) + earlier.get(path, []))
        ids[path] = id

    def forget(path):
        totals.pop(ids.pop(path))
        earlier.pop(path, None)

    def follow(choose):
        if followers:
            fail("these counters already follow new cgroups")
        followers.append(_follow_changes(totals, ids, choose, watch, forget))

    def read():
        if state[_HOTPLUGS]:
            warn("CPUs went offline or online; one that came online after count_cgroups began is not counted")
        scalable = [timed or _never_waited(counter) for counter in counters.values()]
        flush()
        for follower in followers:
            follower.catch_up()
        sums = totals.totals()
        for path, rows in earlier.items():
            [sums[ids[path]]] = _sum_rows([sums[ids[path]]] + rows)
        return {path: _readings(events, zip(counters, sums[id], scalable)) for path, id in ids.items()}

    def close():
        for link in links:
            link.detach()
        for resource in followers + [flusher, totals, slices, state] + counters.values():
            resource.close()

    for group in cgroups:
        add(group)
    flusher = program(lambda ctx: end_slice(_cgroup_of(current.task)), "rawtracepoint", name = "cgroup_flush")
    links = [attach("rawtracepoint:cpuhp_exit", on_hotplug), attach("tp_btf:sched_switch", lambda ctx: now_running(ctx.next))]
    for names in (_MOVES, _RETURNS):  # Apart, for one may interrupt the other, and a program never nests.
        hooks = ["rawtracepoint:" + name for name in names if "btf_trace_" + name in btf.kernel]
        if hooks:
            links.append(attach(hooks, lambda ctx: now_running(current.task)))
    state[_STARTED] = 1  # Only now, for loading the probes takes longer than a short interval.
    flush()
    return struct(add = add, follow = follow, read = read, close = close)

def _sum_rows(rows):
    """A list of one row, the sum of these."""
    members = ["value", "enabled", "waiting"]
    return [[struct(**{name: sum([count[name] for count in counts]) for name in members}) for counts in zip(*rows)]]

def _follow_changes(totals, ids, choose, watch, forget):
    """Has the kernel count every new cgroup at once, until `catch_up` finds whether it is wanted."""
    stream, changes = maps.stream(size = 1 << 20), []
    removed = {}  # ids by path, which the last read gave for the last time

    def on_change(ctx):
        node, made = ctx.cgrp.kn, current.hook == "rawtracepoint:cgroup_mkdir"
        if ctx.cgrp.root != cast(_cgroup_of(current.task), _CGROUP).root:
            return
        if made:
            totals[node.id][0].value = 0
        if node.id in totals:
            stream.emit(made = made, id = node.id, parent = node[_PARENT].id, name = str(node.name, 256))

    def paths_of(births):
        known = {id: path for path, id in ids.items()}
        born = set([birth.id for birth in births])
        if any([birth.parent not in known and birth.parent not in born for birth in births]):
            known |= {group.id: group.path for group in [cgroup.open("/")] + cgroup.find("/**")}
        for birth in births:
            if birth.parent in known:  # or else it is outside the cgroup namespace
                known[birth.id] = known[birth.parent].rstrip("/") + "/" + birth.name
        return {birth.id: known[birth.id] for birth in births if birth.id in known}

    def catch_up():
        changes.extend(stream.read())
        births = [change for change in changes if change.made]
        paths, watched = paths_of(births), set(ids.values())
        wanted = set(choose(paths.values())) if paths else []
        for birth in births:
            if birth.id in watched or birth.id not in totals:
                continue  # add() has been there first
            if paths.get(birth.id) in wanted:
                watch(paths[birth.id], birth.id)
            else:
                totals.pop(birth.id)
        for path, id in removed.items():
            if ids[path] == id:
                forget(path)
        gone = set([change.id for change in changes if not change.made])
        removed.clear()
        removed.update({path: id for path, id in ids.items() if id in gone})
        changes.clear()

    def close():
        link.detach()
        stream.close()

    stream.on(changes.append)
    link = attach(["rawtracepoint:cgroup_mkdir", "rawtracepoint:cgroup_rmdir"], on_change)
    return struct(catch_up = catch_up, close = close)

def _cgroup_of(task):
    """In the kernel: the address of the task's cgroup. Idle time is nobody's."""
    group = task.cgroups.dfl_cgrp if _PERF_CONTROLLER == None else task.cgroups.subsys[_PERF_CONTROLLER].cgroup
    return cast(group, btf.u64) if task.pid else 0

def _open_supported(events):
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
            for counter in counters.values():  # At the prompt they would hold their hardware until the end.
                counter.close()
            fail(error.message.removeprefix("perf.open: "))
    return counters

def _probes_can_read_times(counters):
    if not counters:
        return True
    counter = counters.values()[0]
    _, error = catch(lambda: program(lambda ctx: counter.read().enabled, "rawtracepoint").close())
    if error:
        warn("this kernel refuses bpf_perf_event_read_value: times come from the clock, and a multiplexed event cannot be scaled")
    return not error

def _never_waited(counter):
    reading = counter.read()
    return reading.running == reading.enabled

def _readings(events, counts):
    readings = {event: _UNSUPPORTED for event in events}
    for event, count, scalable in counts:
        running = count.enabled - count.waiting
        if not scalable:
            status, running, scaled = "unscaled", None, None
        elif running == count.enabled:
            status, scaled = "counted", count.value
        elif running:
            status, scaled = "counted", count.value * count.enabled // running
        else:
            status, scaled = "never scheduled", None
        readings[event] = struct(status = status, value = count.value, enabled = count.enabled, running = running, scaled = scaled)
    return readings
