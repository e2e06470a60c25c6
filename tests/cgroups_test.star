"""Cgroups and their counters, checked with exact counts of write(2) on every kernel and cgroup layout."""

load("@bpfsh/cgroups.star", "count_cgroups")
load("workload.star", "writer")

BPFSH = "/proc/%d/exe" % os.pid
WRITES = "syscalls:sys_enter_write"

def family(*names):
    parent = cgroup.create("bpfsh-test-%d" % os.pid)
    return [parent] + [cgroup.create(name, parent = parent) for name in names]

def writes(counters, *groups):
    readings = counters.read()
    return [readings[group.path][WRITES].value for group in groups]

def exists(path):
    return catch(lambda: os.read_file(path))[1] == None

def spinner(group, first, second):
    """Starts a process that writes, spins without leaving its CPU until finish(), and writes again."""
    folder = run(["mktemp", "-d", "-p", "/dev/shm"], capture = True).stdout.strip()
    script = "echo;" * first + ': >"$0/ready"; until [ -e "$0/go" ]; do :; done;' + "echo;" * second
    child = spawn(["sh", "-c", "exec >/dev/null;" + script, folder], cgroup = group, cpu = kernel.cpus[-1]).start()
    while not exists(folder + "/ready"):
        sleep(0.01)

    def finish():
        os.write_file(folder + "/go", "")
        child.wait()
        run(["rm", "-r", folder])

    return struct(pid = child.pid, go = folder + "/go", finish = finish)

def move_and_release(task, group):
    """The spinner writes at once, for a switch after the move would end its slice anyway."""
    run(["sh", "-c", 'echo $0 >"$1/cgroup.procs"; : >"$2"', str(task.pid), group.dir, task.go], cpu = kernel.cpus[0])

def test_counts_include_descendants_at_any_depth():
    parent, a, b, idle = family("a", "b", "idle")
    deep = b
    for _ in range(70):
        deep = cgroup.create("d", parent = deep)
    counters = count_cgroups([WRITES], [parent, a, b.path, idle, deep])
    unwatched = cgroup.create("unwatched", parent = a)
    for cpu in kernel.cpus[:2]:
        writer(100, cgroup = a, cpu = cpu).wait()
        writer(20, cgroup = unwatched, cpu = cpu).wait()
        writer(3, cgroup = deep, cpu = cpu).wait()
    writer(1000).wait()
    n = len(kernel.cpus[:2])
    assert.eq(writes(counters, parent, a, b, deep, idle), [123 * n, 120 * n, 3 * n, 3 * n, 0])

# The reader is the one task that is sure to be on its CPU during a read. kernel.release makes one uname call.
COUNT_ITSELF = """
load("@bpfsh/cgroups.star", "count_cgroups")
path, event = argv[1], "syscalls:sys_enter_newuname"
counters = count_cgroups([event], [path])
def count():
    return counters.read()[path][event].value
before = count()
print([kernel.release and count() - before for _ in range(20)])
"""

def test_a_read_counts_a_task_that_is_still_running():
    [group] = family()
    counts = run([BPFSH, "-e", COUNT_ITSELF, group.path], cgroup = group, capture = True).stdout
    assert.eq(json.decode(counts), list(range(1, 21)))

def test_nothing_from_before_the_start_or_before_add():
    parent, early, late = family("early", "late")
    task = spinner(early, 5, 3)
    counters = count_cgroups([WRITES], [parent, early])
    task.finish()
    task = spinner(late, 7, 2)
    counters.add(late)
    counters.add(early)
    task.finish()
    assert.eq(writes(counters, parent, early, late), [12, 3, 2])

COUNT_SET_UP = """
load("@bpfsh/cgroups.star", "count_cgroups")
path, event = argv[1], "syscalls:sys_enter_bpf"
print(count_cgroups([event], [path]).read()[path][event].value)
"""

def test_counting_begins_when_the_set_up_ends():
    _, group, other = family("reader", "other")
    cpu, calls = kernel.cpus[-1], maps.stream()
    spawn(["sh", "-c", "while :; do sleep 0.001; done"], cgroup = other, cpu = cpu).start()  # so that slices begin
    reader = spawn([BPFSH, "-e", COUNT_SET_UP, group.path], cgroup = group, cpu = cpu, capture = True)
    attach("tracepoint:syscalls:sys_enter_bpf", lambda ctx: calls.emit(cmd = ctx.cmd), pid = reader.pid)
    counted = json.decode(reader.wait().stdout)
    command = btf.kernel["enum bpf_cmd"].values
    backwards = [call.cmd for call in calls.read()][::-1]
    from_last_attach_to_last_flush = backwards.index(command["BPF_RAW_TRACEPOINT_OPEN"]) - backwards.index(command["BPF_PROG_TEST_RUN"])
    assert.gt(counted, 0)
    assert.le(counted, from_last_attach_to_last_flush)

def test_a_running_process_changes_cgroup():
    _, a, b, c, d = family("a", "b", "c", "d")
    counters = count_cgroups([WRITES], [a, b, c, d])
    run(["sh", "-c", 'exec >/dev/null; echo; echo; echo $$ >"$0/cgroup.procs"; echo; echo; echo; echo', b.dir], cgroup = a)
    assert.eq(writes(counters, a, b), [3, 4], "it moves itself")
    for n in range(1, 4):
        task = spinner(c, 5, 2)
        move_and_release(task, d)
        task.finish()
        assert.eq(writes(counters, c, d), [5 * n, 2 * n], "another moves it")

def writes_by_name(readings, parent):
    return {path.removeprefix(parent.path): each[WRITES].value for path, each in readings.items()}

def brief_job(name, parent, count):
    job = cgroup.create(name, parent = parent)
    writer(count, cgroup = job).wait()
    job.remove()

def test_new_cgroups_are_followed_from_their_start():
    [parent] = family()
    counters = count_cgroups([WRITES], [cgroup.pattern("job*", under = parent)])
    for name, count in [("job-a", 3), ("job-a", 4), ("other", 5)]:
        brief_job(name, parent, count)
    lasting = cgroup.create("job-b", parent = parent)
    writer(6, cgroup = lasting).wait()
    for read in (counters.read, counters.read, lambda: counters.interval().readings):
        assert.eq(writes_by_name(read(), parent), {"/job-a": 7, "/job-b": 6})
    assert.eq(writes_by_name(counters.interval().readings, parent), {"/job-b": 0})
    brief_job("job-a", parent, 2)
    assert.eq(writes_by_name(counters.interval().readings, parent), {"/job-a": 2, "/job-b": 0})

def test_a_pattern_is_followed_through_parents_that_come_and_go():
    parent, old, kept = family("old", "kept")
    cgroup.create("x.job", parent = kept)
    counters = count_cgroups([WRITES], [parent.dir + "/**/*.job"])
    new = cgroup.create("new", parent = parent)
    brief_job("a.job", old, 1)
    brief_job("b.job", cgroup.create("deep", parent = new), 2)
    brief_job("c.other", new, 3)
    old.remove()
    new.remove()
    expected = {"/kept/x.job": 0, "/old/a.job": 1, "/new/deep/b.job": 2}
    assert.eq(writes_by_name(counters.read(), parent), expected)

def test_a_path_is_followed_when_it_is_made_again():
    parent, outer = family("outer")
    inner = cgroup.create("[a]", parent = outer)
    by_value, by_path = count_cgroups([WRITES], [inner]), count_cgroups([WRITES], [inner.path])
    writer(1, cgroup = inner).wait()
    outer.remove()
    brief_job("[a]", cgroup.create("outer", parent = parent), 2)
    assert.eq(writes(by_value, inner) + writes(by_path, inner), [3, 3])

def test_a_pattern_counts_from_when_it_is_added():
    [parent] = family()
    counters = count_cgroups([WRITES], [])
    job = cgroup.create("job", parent = parent)
    writer(9, cgroup = job).wait()
    counters.add(parent.path + "/*")
    writer(2, cgroup = job).wait()
    assert.eq(writes_by_name(counters.read(), parent), {"/job": 2})

def test_a_cgroup_that_is_gone_already_reads_as_zero():
    _, gone = family("gone")
    gone.remove()
    assert.eq(writes(count_cgroups([WRITES], [gone]), gone), [0])

def test_patterns():
    parent, a, odd = family("a", "[a]*")
    inner = cgroup.create("x", parent = odd)
    assert.eq(cgroup.pattern(".", under = odd).find(), [odd])
    assert.eq(cgroup.pattern("*", under = odd).find(), [inner])
    assert.eq(cgroup.pattern("*/x", under = parent).parents(), [cgroup.open("/"), parent, odd, a])
    everything = cgroup.find(parent.path + "/**")
    for text in ("*", "**", "**/x", "*/*", "a", "**/**/?", "[a]*", "a/**", "cgroup.procs"):
        pattern = cgroup.pattern(text, under = parent)
        assert.eq([group for group in everything if pattern.matches(group.path)], pattern.find(), text)

def test_a_cgroup_vanishes_and_returns():
    parent, child = family("child")
    counters = count_cgroups([WRITES], [parent, child])
    writer(10, cgroup = child).wait()
    child.remove()
    assert.eq(writes(counters, parent, child), [10, 10])
    assert.fails(child.cpu_ns, "has been removed")
    again = cgroup.create("child", parent = parent)
    counters.add(again)
    writer(5, cgroup = again).wait()
    assert.eq(writes(counters, parent, again), [15, 15])

    # The old value stands for the cgroup that is at its path now.
    assert.eq(cgroup.open(child), again)
    counters.add(child)
    late = count_cgroups([WRITES], [child])
    writer(2, cgroup = again).wait()
    assert.eq(writes(counters, again) + writes(late, again), [17, 2])
    again.remove()
    counters.add(again)
    assert.eq(writes(counters, again), [17])

def test_reads_that_race_with_switches():
    parent, a, b = family("a", "b")
    counters = count_cgroups([WRITES], [parent, a, b])
    children = [writer(2000, cgroup = group, cpu = kernel.cpus[-1]).start() for group in (a, b)]
    last = 0
    while [child for child in children if child.status == None]:
        reading = counters.read()[parent.path][WRITES]
        assert.ge(reading.value, last)
        assert.eq(reading.scaled, reading.value)
        last = reading.value
    assert.eq(writes(counters, parent, a, b), [4000, 2000, 2000])

def test_zero_and_unsupported_are_distinct():
    _, busy, idle = family("busy", "idle")
    counters = count_cgroups(["absent_unit/event=1/", "page-faults", "page-faults"], [busy, idle])
    run(["true"], cgroup = busy)
    readings = counters.read()
    assert.eq(readings[idle.path], {
        "absent_unit/event=1/": struct(status = "unsupported", value = None, enabled = None, running = None, scaled = None),
        "page-faults": struct(status = "counted", value = 0, enabled = 0, running = 0, scaled = 0),
    })
    faults = readings[busy.path]["page-faults"]
    assert.gt(min(faults.value, faults.enabled), 0)
    assert.eq((faults.status, faults.running, faults.scaled), ("counted", faults.enabled, faults.value))
    assert.fails(lambda: count_cgroups(["page-fault"], [busy]), 'unknown perf event "page-fault"; did you mean page-faults')
    assert.fails(lambda: count_cgroups("page-faults", [busy]), "takes two lists")
    assert.fails(lambda: count_cgroups(["page-faults"], busy), "takes two lists")

def test_descriptors_do_not_grow_with_cgroups_and_close_returns_them():
    def descriptors():  # ls fails if one of the pipes to it closes as it looks.
        listing = run(["ls", "-l", "/proc/%d/fd" % os.pid], capture = True, check = False).stdout
        return [listing.count(kind) for kind in ("anon_inode:[perf_event]", "anon_inode:bpf", "/sys/fs/cgroup")]

    groups = family(*[str(i) for i in range(10)])
    before = descriptors()
    assert.fails(lambda: count_cgroups(["cpu-clock", "page-fault"], groups), "unknown perf event")
    assert.fails(lambda: count_cgroups(["cpu-clock"], [groups[0].path + "/absent"]), "no cgroup")
    assert.fails(lambda: count_cgroups(["r%d" % i for i in range(57)], groups), "57 events; the most is 56")
    assert.eq(descriptors(), before)
    counters = count_cgroups(["cpu-clock", "page-faults"], groups[:1])
    with_one = descriptors()
    assert.eq(with_one[0] - before[0], 2 * len(kernel.cpus))
    for group in groups:
        counters.add(group)
    assert.eq(descriptors(), with_one)
    counters.close()
    assert.eq(descriptors(), before)
    assert.fails(counters.read, "closed")

def test_find():
    parent, a, ab, escaped = family("a.service", "ab.service", "x\\x2dy")
    inner = cgroup.create("a.service", parent = ab)
    assert.eq(cgroup.find(parent.path + "/*.service"), [a, ab])
    assert.eq(cgroup.find(parent.dir + "/a?.service/*"), [inner])
    assert.eq(cgroup.find(parent.path + "/**"), [parent, a, ab, inner, escaped])
    assert.eq(cgroup.find(parent.path + "/**/**/a.*"), [a, inner])
    assert.eq(cgroup.find(escaped.path), [escaped])
    assert.eq(cgroup.find(parent.path + "/cgroup.*"), [])
    assert.fails(lambda: cgroup.find("/[a"), "malformed")
    assert.fails(lambda: cgroup.open(parent.path + "x/ab.service"), "no cgroup .*did you mean " + ab.path)
    assert.fails(lambda: cgroup.open("ab"), "did you mean .*" + ab.path)

def test_create_and_remove():
    parent, child = family("child")
    for name in ("", "..", "a/b", "a\nb"):
        assert.fails(lambda: cgroup.create(name, parent = parent), "not the name of one cgroup")
    assert.fails(lambda: cgroup.create("child", parent = parent), "already made")
    assert.fails(lambda: cgroup.create("cgroup.procs", parent = parent), "is a file")
    run(["mkdir", child.dir + "/theirs"])
    assert.fails(lambda: cgroup.create("theirs", parent = child), "bpfsh did not make it")
    assert.fails(cgroup.open(child.path + "/theirs").remove, "did not make")
    sleeper = spawn(["sleep", "100"], cgroup = child).start()
    child.remove()
    child.remove()
    assert.eq(cgroup.find(parent.path + "/*"), [])
    assert.eq(os.read_file(parent.dir + "/cgroup.procs").split(), [str(sleeper.pid)])
    assert.fails(lambda: cgroup.create("x", parent = child), "has been removed")

def test_cpu_ns_is_the_kernels_figure():
    [group] = family()
    if cgroup.version == 2:
        assert.eq(group.cpu_ns(), 0)
        run(["true"], cgroup = group)
        stat = lambda: 1000 * int(os.read_file(group.dir + "/cpu.stat").split()[1])
    else:
        assert.fails(group.cpu_ns, "only cpuacct keeps CPU time")
        twin = "/sys/fs/cgroup/cpu,cpuacct" + group.path
        run(["mkdir", twin])
        stranger = spawn(["true"], cgroup = group)
        assert.fails(group.cpu_ns, "with the same processes")
        run(["sh", "-c", 'echo $0 >"$1/cgroup.procs"', str(stranger.pid), twin])
        stranger.wait()
        stat = lambda: int(os.read_file(twin + "/cpuacct.usage").strip())
    low, got, high = stat(), group.cpu_ns(), stat()
    if cgroup.version == 1:
        run(["rmdir", twin])
    assert.true(0 < low and low <= got and got <= high, str((low, got, high)))

def ids_at_exit(group, **scope):
    """Returns current.cgroup, and cgroup_at for -1 to 3, of a child in the group."""
    seen, child = maps.counter(), writer(1, cgroup = group)

    def note(ctx):
        seen[current.cgroup, tuple([current.cgroup_at(level) for level in range(-1, 4)])] += 1

    link = attach("tracepoint:syscalls:sys_enter_exit_group", note, pid = child.pid, **scope)
    child.wait()
    assert.eq(link.errors, {})
    return seen.keys()

def test_a_probe_knows_a_cgroup_by_its_id():
    parent, child = family("child")
    assert.eq(ids_at_exit(child), [(child.id, (0, cgroup.open("/").id, parent.id, child.id, 0))])

def test_an_id_has_a_path():
    parent, gone = family("gone")
    gone.remove()
    assert.eq((names.cgroup(parent.id), names.cgroup(gone.id)), (parent.path, None))
    later = cgroup.create("later", parent = parent)
    assert.eq(names.cgroup(later.id), later.path)

def test_a_one_liner_counts_by_the_path():
    _, child = family("child")
    words = ["trace", "t:syscalls:sys_enter_exit_group", "count(cgroup)", "--json", "--", "true"]
    row = json.decode(run([BPFSH] + words, cgroup = child, capture = True).stdout)
    assert.eq((row["cgroup"], row["count"]), (child.path, 1))

def v2_mounts():
    return [line.split()[1] for line in os.read_lines("/proc/mounts") if line.split()[2] == "cgroup2"]

def test_a_full_path_in_a_v2_tree():
    for mount in v2_mounts()[:1]:
        top = cgroup.open(mount)
        job = cgroup.create("bpfsh-test-%d" % os.pid, parent = top)
        assert.eq((job.version, cgroup.open(job.dir), cgroup.find(job.dir + "*")), (2, job, [job]))
        assert.eq(ids_at_exit(job.dir, cgroup = job.dir), [(job.id, (0, top.id, job.id, 0, 0))])
        assert.eq(names.cgroup(job.id), job.path)
        if cgroup.version == 1:
            assert.ne(top, cgroup.open("/"))
            assert.fails(lambda: cgroup.open("/").id, "already takes current.cgroup from v2")
    assert.eq(cgroup.open("/").version, cgroup.version)
