"""The probes of cgroups.star, which share counts out among cgroups.

Each CPU's time is cut into slices, each spent in one cgroup. What the counters
gained in a slice goes to that cgroup and to its ancestors, if they are watched.
"""

_CGROUP = btf.pointer(btf.kernel["struct cgroup"])
PARENT = "parent" if btf.kernel["struct kernfs_node"].has("parent") else "__parent"
_PERF_CONTROLLER = None
if cgroup.version == 1:
    _PERF_CONTROLLER = btf.kernel["enum cgroup_subsys_id"].values["perf_event_cgrp_id"]

_STARTED, _TOP_LEVEL = 0, 1  # the slots of the `state` array
_DEEPEST = 1 << 30

# The step of a CPU's going offline that ends its perf events.
_PERF_STEP = btf.kernel["enum cpuhp_state"].values["CPUHP_AP_PERF_ONLINE"]

# A running task can change cgroup without a switch: it moves itself, or another task moves it and
# its CPU is interrupted.
_MOVES = ["cgroup_attach_task", "call_function_single_entry", "ipi_entry"]

# A sandbox's kernel may hide the switch away from a task of its own. The next task's return from
# the scheduler then ends the slice.
_RETURNS = ["sched_exit_tp"]

def make_slicer(events, row, totals):
    """The probes that cut each CPU's time into slices, and add each slice to `totals`."""
    slices = maps.percpu_array(btf.struct("slice", {
        "task": btf.u64,
        "owner": btf.u64,
        "began": btf.s64,
        "start": row,
    }))
    state = maps.array(btf.u32, max_entries = 2)
    state[_TOP_LEVEL] = _DEEPEST
    links = []

    # In the kernel.

    def end_slice(new_owner):
        owner = cast(slices[0].owner, _CGROUP)
        slices[0].owner = new_owner
        elapsed = 0 if events.timed else restart_time()
        gains = [restart(i, source, elapsed) for i, source in enumerate(events.sources)]
        if owner and gains:
            charge(owner, gains)

    def restart_time():
        began, now = slices[0].began, nsecs()
        slices[0].began = now
        return _unchecked(now - began)

    def restart(i, source, elapsed):
        """Notes where counter i starts the new slice, and returns what it gained in the old one."""
        if source.name == "cpu-clock" and not events.hardware:
            return struct(value = elapsed, enabled = elapsed, waiting = 0)  # It is the time itself.
        reading = source.counter.read(times = events.timed)
        if events.timed:
            enabled = gain_of(i, "enabled", reading.enabled)
            waiting = gain_of(i, "waiting", reading.enabled - reading.running)
        elif source.clock != None:
            running = gain_of(i, "waiting", source.clock.read(times = False).value)
            enabled, waiting = elapsed, elapsed - running
        else:
            enabled, waiting = elapsed, 0
        value = gain_of(i, "value", reading.value)
        return struct(value = value, enabled = enabled, waiting = waiting)

    def gain_of(i, field, count):
        gain, mark = _advance(slices[0].start[i][field], count)
        slices[0].start[i][field] = mark
        return gain

    def charge(group, gains):
        """Adds the gains to a cgroup and its ancestors, where they are watched."""
        ancestors = group.level - state[_TOP_LEVEL]
        if ancestors < 0:
            return
        node = group.kn
        add_gains(node.id, gains)
        if ancestors:  # Even a loop of no turns is a call.
            for _ in range(ancestors):
                node = node[PARENT]
                add_gains(node.id, gains)

    def add_gains(id, gains):
        if id in totals:
            counts = totals[id].counts  # Each look-up takes time, so the row goes whole.
            totals[id].counts = [_add(counts[i], gain) for i, gain in enumerate(gains)]

    def now_running(task):
        slices[0].task = cast(task, btf.u64)
        owner = _cgroup_of(task)
        if owner != slices[0].owner and state[_STARTED]:
            end_slice(owner)

    def on_switch(ctx):
        now_running(ctx.next)

    def on_move(ctx):
        now_running(current.task)

    def on_return(ctx):
        if cast(current.task, btf.u64) != slices[0].task:  # or else on_switch has seen it
            now_running(current.task)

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
        """Returns the time at which counting began."""
        links.append(attach("rawtracepoint:cpuhp_exit", on_hotplug))
        links.append(attach("tp_btf:sched_switch", on_switch))

        # These get a program each, as one may interrupt the other and a program never nests.
        for names, probe in ((_MOVES, on_move), (_RETURNS, on_return)):
            present = [name for name in names if "btf_trace_" + name in btf.kernel]
            if present:
                hooks = ["rawtracepoint:" + name for name in present]
                links.append(attach(hooks, probe))

        began = nsecs()
        state[_STARTED] = 1  # Only now, as loading the probes takes longer than a short interval.
        flush()
        return began

    def flush():
        """Ends the slice on each CPU, so that the totals hold everything up to now."""
        if not state[_STARTED]:
            return
        for cpu in kernel.cpus:
            _, error = catch(lambda: flusher.run(cpu = cpu))
            if error:
                warn("cannot flush a CPU, so its slices are counted only when they end: " +
                     error.message)

    def reach(level):
        """Has the probes look this far up among a cgroup's ancestors. The root's level is 0."""
        state[_TOP_LEVEL] = min(state[_TOP_LEVEL], level)

    def close():
        for link in links:
            link.detach()
        for resource in (flusher, slices, state):
            resource.close()

    return struct(start = start, flush = flush, reach = reach, close = close)

def _add(count, gain):
    return [_unchecked(count[field] + gain[field]) for field in ("value", "enabled", "waiting")]

def _unchecked(count):
    """In the kernel: spares a test for overflow, as 63 bits of nanoseconds last for centuries."""
    return cast(count, btf.s64)

def _advance(mark, count):
    """In the kernel: what a count has gained since a mark, and the mark for next time.

    A counter stops for good when its CPU goes offline. Once the CPU is back, perf.open puts a new
    one in its place, which starts from 0. So any change to an ended count is all gain.
    """
    still_ended = mark == ~count
    start = count if still_ended else max(mark, 0)
    return _unchecked(count - start), mark if still_ended else count

def _ended(mark):
    """In the kernel: the mark of a counter that has stopped is the complement of its count."""
    return min(mark, ~mark)

def _cgroup_of(task):
    """In the kernel: the address of the task's cgroup. Idle time is nobody's."""
    if cgroup.version == 1:
        group = task.cgroups.subsys[_PERF_CONTROLLER].cgroup
    else:
        group = task.cgroups.dfl_cgrp
    return cast(group, btf.u64) if task.pid else 0

def in_perf_hierarchy(group):
    """In the kernel: whether a cgroup is in the hierarchy that perf events follow."""
    return group.root == cast(_cgroup_of(current.task), _CGROUP).root
