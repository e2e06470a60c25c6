"""Hardware events, on the PMU of the emulated arm64 guest. `make test-pmu` runs this.

That PMU has seven counters. A cycle takes a nanosecond, and an instruction eight cycles, however
busy the host is. So a count is checked against time, and against the kernel's own count of it.
"""

load("@bpfsh/cgroups.star", "count_cgroups")

CPU = kernel.cpus[-1]
SPELLINGS = ["cycles", "cpu-cycles", "r11", "cpu_cycles"]
SPELLINGS.extend(["r%s11" % ("0" * zeros) for zeros in range(1, 7)])

def count_to(limit, **options):
    """A held child that does a fixed amount of work, mostly in user mode."""
    loop = "i=0; while [ $i -lt %d ]; do i=$((i+1)); done" % limit
    return spawn(["sh", "-c", loop], cpu = CPU, **options)

def assert_near(got, want, what):
    """Unscaled, the counts here would be 30% or more too low."""
    assert.true(abs(got - want) <= want // 10, "%s is %d, want %d" % (what, got, want))

def test_a_group_counts_a_process():
    child = count_to(1000)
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
    count_to(4000, cgroup = job).wait()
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

def test_a_hook_samples_once_in_each_period():
    period, samples = 10000000, maps.counter()

    def on_sample(ctx):
        if current.cpu == CPU:
            samples["kernel" if cast(ctx.ip, btf.s64) < 0 else "user", ctx.period].add()

    child = count_to(2000)
    around = perf.open("cycles:u", cpus = [CPU])
    link = attach("hardware:cycles:u:%d" % period, on_sample)
    within = perf.open("cycles:u", cpus = [CPU])
    child.wait()
    fewest = within.read().value // period
    link.detach()
    assert.gt(fewest, 10)
    assert.true(fewest <= samples.total() and samples.total() <= around.read().value // period)

    # The interrupt may come after a system call has begun.
    assert.gt(samples["user", period], samples.total() * 3 // 4)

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
    for _ in range(2):
        before = theirs.read().value
        count_to(4000, cgroup = job).wait()
        gains = counters.interval().readings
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

def test_a_probe_gets_no_estimate_of_an_event_that_never_ran():
    hog = perf.open("{%s}:D" % ",".join(SPELLINGS[:7]))
    starved, seen = perf.open("cycles"), maps.counter()

    def probe(ctx):
        reading = starved.read()
        seen["read"].add()
        if hasattr(reading, "scaled"):  # Some kernels give a probe no times.
            seen["timed"].add()
            if reading.running:
                seen["guarded"].add(reading.scaled + 1)
            seen["unguarded"].add(reading.scaled + 1)

    reader = program(probe, "rawtracepoint")
    reader.run(cpu = CPU)
    hog.close()
    assert.eq((seen["read"], seen["guarded"], seen["unguarded"]), (1, 0, 0))
    errors = [count for text, count in reader.errors.items() if "has not had its turn" in text]
    assert.eq(errors, [1] * seen["timed"])

def test_compare_gives_a_probes_cost_in_instructions():
    workload = bench.syscall("getuid")
    variants = {"probe": lambda: attach(workload.uprobe, lambda ctx: None, pid = workload.pid)}
    result = bench.compare(workload, variants, 6, 500, events = "{instructions:u,instructions:k}")
    in_loop = result["baseline"].events["instructions:u"].count
    assert.true(4 <= in_loop and in_loop < 5, "a loop of four instructions took %s" % in_loop)
    assert.gt(result["probe"].events["instructions:k"].low, 100)
