"""Hardware events, on the PMU of the emulated arm64 guest. `make test-pmu` runs this.

That PMU has seven counters. A cycle takes a nanosecond, and an instruction eight cycles, however
busy the host is. So a count is checked against time, and against the kernel's own count of it.
"""

load("@bpfsh/cgroups.star", "count_cgroups", "interval_reader")

CPU = kernel.cpus[-1]
SPELLINGS = ["cycles", "cpu-cycles", "r11", "cpu_cycles"]
SPELLINGS.extend(["r%s11" % ("0" * zeros) for zeros in range(1, 7)])

def spinner(**options):
    return spawn(["sh", "-c", "while :; do :; done"], cpu = CPU, **options)

def wait_until(condition):
    for _ in every(0.05, duration = 5):
        if condition():
            return
    fail("it did not happen in time")

def spin(clock, seconds, **options):
    """Keeps a CPU busy until `clock()` has gained this much."""
    goal = clock() + seconds * 1e9
    child = spinner(**options).start()
    wait_until(lambda: clock() >= goal)
    child.kill()

def assert_near(got, want, what):
    """Unscaled, the counts here would be 30% or more too low."""
    assert.true(abs(got - want) <= want // 10, "%s is %d, want %d" % (what, got, want))

def test_a_group_counts_a_process():
    child = spawn(["sh", "-c", "i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done"])
    counters = perf.open("{cycles,cycles:u,r11:u,cycles:k,instructions,task-clock}", pid = child.pid)
    child.wait()
    counts = {event: reading.scaled for event, reading in counters.read().items()}
    assert_near(counts["cycles"], counts["task-clock"], "cycles")
    assert_near(counts["cycles:u"] + counts["cycles:k"], counts["cycles"], "user and kernel")
    assert_near(counts["r11:u"], counts["cycles:u"], "the other spelling")
    assert.lt(counts["cycles:u"], counts["cycles"])
    derived = counters.derived()
    assert.eq((derived.keys(), round(derived["ipc"] * 8, 2)), (["cpus_used", "ipc"], 1.0))

def test_groups_take_turns_as_wholes():
    job = cgroup.create("turns")
    first, second = SPELLINGS[:5], SPELLINGS[5:]
    counters = perf.open(["{%s}" % ",".join(names) for names in (first, second)], cgroup = job)
    spin(job.cpu_ns, 0.5, cgroup = job)
    readings = counters.read()
    for names in (first, second):
        assert.eq(len(set([readings[name].running for name in names])), 1)
    for event, reading in readings.items():
        assert.lt(reading.running, reading.enabled)
        assert_near(reading.scaled, reading.enabled, event)

def test_what_the_pmu_cannot_do_is_refused():
    def refusal(action):
        _, error = catch(action)
        assert.true(error.unsupported, error.message)
        return error.message

    too_many = "{%s}" % ",".join(SPELLINGS)
    assert.contains(refusal(lambda: perf.open(too_many)), "cannot join its group")
    precise = "hardware:cycles:pp:1000000"
    assert.contains(refusal(lambda: attach(precise, lambda ctx: 0)), "no precise samples")

def test_hooks_sample_the_mode_that_they_name():
    hooks = ["hardware:cycles:u:5000000", "hardware:cycles:k:5000000"]
    samples = maps.counter()

    def on_sample(ctx):
        samples[current.hook, cast(ctx.ip, btf.s64) < 0, ctx.period].add()

    attach(hooks, on_sample)
    spinner().start()
    wanted = [(hooks[0], False, 5000000), (hooks[1], True, 5000000)]
    wait_until(lambda: min([samples.get(key, 0) for key in wanted]) >= 10)
    for hook, in_kernel in zip(hooks, (False, True)):
        # The interrupt may come after the mode has changed.
        assert.gt(samples[hook, in_kernel, 5000000], samples.get((hook, not in_kernel, 5000000), 0))

def test_a_probe_reads_a_counter():
    cycles, seen = perf.open("cycles", cpus = [CPU]), maps.var(0)

    def probe(ctx):
        seen.value = cycles.read().value

    reader = program(probe, "rawtracepoint")
    before = cycles.read().value
    reader.run(cpu = CPU)
    assert.true(before < seen.value and seen.value < cycles.read().value)

def test_multiplexed_cgroups_agree_with_the_kernels_own_events():
    job, idle = cgroup.create("job"), cgroup.create("idle")
    counters = count_cgroups(SPELLINGS[:8] + ["{%s,%s}" % tuple(SPELLINGS[8:])], [job, idle])
    theirs = perf.open("cycles:D", cgroup = job)
    read_gains = interval_reader(counters)
    for _ in range(2):
        before = theirs.read().value
        spin(job.cpu_ns, 0.75, cgroup = job)
        gains = read_gains()
        for event, reading in gains[job.path].items():
            assert.lt(reading.running, reading.enabled)
            assert_near(reading.scaled, theirs.read().value - before, event)
        assert.eq([reading.scaled for reading in gains[idle.path].values()], [0] * len(SPELLINGS))

def test_an_event_that_never_has_a_counter_gives_no_number():
    job = cgroup.create("starved")
    hog = perf.open("{%s}:D" % ",".join(SPELLINGS[:7]))
    counters, theirs = count_cgroups(["cycles"], [job]), perf.open("cycles", cgroup = job)
    run(["true"], cgroup = job)
    reading = counters.read()[job.path]["cycles"]
    assert.eq((reading.status, reading.scaled, theirs.read().scaled), ("never scheduled", None, None))
    hog.close()
