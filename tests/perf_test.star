"""Groups, modifiers and derived figures of perf events. tests/pmu has the hardware events."""

load("@bpfsh/cgroups.star", "count_cgroups")
load("workload.star", "writer")

WRITES, DONE = "syscalls:sys_enter_write", "syscalls:sys_exit_write"

def test_a_list_of_events_and_groups():
    child = writer(100)
    counters = perf.open(["{" + WRITES, DONE + "}", "task-clock"], pid = child.pid)
    child.wait()
    readings = counters.read()
    assert.eq(readings.keys(), [WRITES, DONE, "task-clock"])
    assert.eq((readings[WRITES].scaled, counters[DONE].read().scaled, readings[DONE].unit), (100, 100, None))
    assert.gt(counters.derived()["cpus_used"], 0)
    counters[DONE].close()
    assert.fails(counters[WRITES].read, "closed")
    assert.eq(counters["task-clock"].read().value, readings["task-clock"].value)
    counters.close()
    assert.fails(counters.read, "closed")

def test_idle_cpus_are_not_called_used():
    assert.eq(perf.open(["cpu-clock"]).derived(), {})

def test_count_cgroups_takes_groups():
    job = cgroup.create("groups-%d" % os.pid)
    counters = count_cgroups(["{%s,%s}" % (WRITES, DONE), "cpu-clock"], [job])
    writer(100, cgroup = job).wait()
    readings = counters.read()[job.path]
    assert.eq((readings[WRITES].scaled, readings[DONE].scaled), (100, 100))
    assert.eq(perf.derive(readings, 2 * readings["cpu-clock"].value), {"cpus_used": 0.5})

def test_gains_are_scaled_cpu_by_cpu():
    counter = perf.open("cs")

    def total_of(per_cpu):
        total = counter.total(per_cpu)
        return total.value, total.scaled

    assert.eq(total_of([(1000, 100, 50), (0, 100, 100)]), (1000, 2000))
    assert.eq(total_of([(0, 30, 0), (0, 0, 0)]), (0, None))
    assert.eq(total_of([(0, 0, 0), (0, 0, 0)]), (0, 0))

def test_a_probe_reads_a_member_of_a_group():
    counters, seen = perf.open("{cs,cpu-clock}"), maps.var(0)

    def probe(ctx):
        seen.value = counters["cpu-clock"].read().value

    program(probe, "rawtracepoint").run(cpu = kernel.cpus[0])
    assert.true(0 < seen.value and seen.value < counters["cpu-clock"].read().value)

def test_hooks_that_differ_in_a_modifier_are_both_attached():
    modes, hits = ["page-faults:u", "page-faults:k"], maps.counter()
    child = writer(1, size = 1 << 22)
    counters = perf.open(modes, pid = child.pid)
    hooks = ["software:%s:1" % mode for mode in modes]
    attach(hooks, lambda ctx: hits[current.hook].add(), pid = child.pid)
    child.wait()
    assert.eq([hits[hook] for hook in hooks], [counters[mode].read().value for mode in modes])

def test_a_modifier_that_would_be_ignored_is_refused():
    assert.fails(lambda: perf.open("page-faults:p"), "the modifier p is for samples")
    assert.fails(lambda: perf.open(WRITES + ":k"), "do not divide a tracepoint")
    assert.fails(lambda: attach("software:page-faults:G:1", lambda ctx: 0), "only hardware events")
    assert.fails(lambda: attach("software:page-faults:x:1", lambda ctx: 0), "unknown modifier")

def test_bad_lists_and_counts():
    assert.fails(lambda: perf.open("{cs,faults"), "write a group as")
    assert.fails(lambda: perf.open(["cs", 1]), "want the name of an event")
    assert.fails(lambda: perf.open("cs").total([(1, 2)]), "value, enabled, running")
    assert.fails(lambda: perf.derive({"cycles": "many"}), "want a reading or a number")
    assert.fails(lambda: perf.derive({}, -1), "positive number")
