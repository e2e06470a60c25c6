"""Workloads and bench.compare, by exact counts of events and never by times."""

def counting(hook, counter, **scope):
    return lambda: attach(hook, lambda ctx: counter.add(1), **scope)

def test_workload_makes_its_call_on_one_thread_and_no_other_calls():
    workload = bench.syscall("getppid")
    calls = maps.counter()

    def on_enter(ctx):
        if current.tid == pid:
            calls[ctx.id, current.cpu] += 1

    pid = workload.pid
    attach("rawtracepoint:sys_enter", on_enter, pid = pid)
    workload.run(5000)
    counts = sorted(calls.values())
    assert.eq(counts[-1], 5000)
    assert.le(sum(counts[:-1]), 5)  # two clock reads, the reply, and waiting before and after
    assert.eq(set([cpu for _, cpu in calls.keys()]), set([kernel.cpus[-1]]))

def test_every_workload_makes_exactly_the_calls_asked_for():
    for name in ("read", "write", "getpid"):
        workload, calls = bench.syscall(name, cpu = 0), maps.counter()
        counting("tracepoint:syscalls:sys_enter_" + name, calls, pid = workload.pid)()
        workload.run(1)
        workload.run(300)
        workload.timestamps(20)
        assert.eq(calls.per_cpu(None)[0], 321)
        assert.eq(calls.total(), 321)

def test_long_run_is_exact_across_batches():
    workload, calls = bench.syscall("getuid"), maps.counter()
    counting("tracepoint:syscalls:sys_enter_getuid", calls, pid = workload.pid)()
    workload.run(131073)
    assert.eq(calls.total(), 131073)

def test_timestamps_share_the_clock_of_probes():
    workload, times = bench.syscall("getuid"), maps.stream()
    attach("tracepoint:syscalls:sys_enter_getuid", lambda ctx: times.emit(at = nsecs()), pid = workload.pid)
    calls, probed = workload.timestamps(50), times.read()
    assert.eq([before <= p.at and p.at <= after for (before, after), p in zip(calls, probed)], [True] * 50)

def check_each_variant_sees_its_own_calls(workload, hooks):
    counters = {hook: maps.counter() for hook in hooks}
    result = bench.compare(workload, {hook: counting(hook, counters[hook], pid = workload.pid) for hook in hooks}, rounds = 6, calls = 100)
    for hook in hooks:
        assert.eq(result[hook].unsupported, None)
        assert.eq((hook, counters[hook].total(), result[hook].calls, len(result[hook].samples)), (hook, 900, 900, 6))

def test_compare_undoes_each_setup():
    workload = bench.syscall("getuid")
    check_each_variant_sees_its_own_calls(workload, ["tracepoint:syscalls:sys_enter_getuid", workload.uprobe])

def test_compare_with_kprobes_and_trampolines():
    workload = bench.syscall("write")
    hooks = ["kprobe:vfs_write", "kretprobe:vfs_write", "fentry:vfs_write", "fexit:vfs_write"]
    for hook in hooks:
        program(lambda ctx: None, hook)  # skips where the kernel lacks it
    check_each_variant_sees_its_own_calls(workload, hooks)

def test_calibration_is_counted_too():
    workload, calls = bench.syscall("getuid"), maps.counter()
    result = bench.compare(workload, {"uprobe": counting(workload.uprobe, calls, pid = workload.pid)}, rounds = 6)
    assert.eq(calls.total(), result["uprobe"].calls)

def test_rounds_are_interleaved_and_shuffled():
    turns, names = [], list("abcde".elems())
    bench.compare(bench.syscall("getuid"), {n: lambda n = n: turns.append(n) for n in names}, rounds = 10, calls = 1)
    rounds = [tuple(turns[i:i + 5]) for i in range(0, len(turns), 5)]
    assert.eq([sorted(r) for r in rounds], [names] * 10)
    assert.gt(len(set(rounds)), 1)

def test_figures_follow_from_the_samples():
    result = bench.compare(bench.syscall("getuid"), {"a": lambda: None, "<b>": lambda: None}, rounds = 9, calls = 10)
    assert.eq(list(result), ["baseline", "a", "<b>"])
    for reference in result:
        row = result.against(reference)["a"]
        added = sorted([x - y for x, y in zip(row.samples, result[reference].samples)])
        assert.eq((row.ns, row.added_ns, row.low, row.high), (sorted(row.samples)[4], added[4], added[1], added[7]))
        assert.eq(row.significant, row.low > 0 or row.high < 0)
    assert.eq(json.decode(json.encode(result))["rows"][1]["samples"], result["a"].samples)
    assert.eq("emulated" in str(result), result.emulated)
    assert.true("a" in result and "c" not in result)
    assert.fails(lambda: result["baselin"], "did you mean baseline")

def test_unsupported_variant_is_a_row():
    lacking = [h for h in ("kprobe:vfs_read", "hardware:cycles:1000000") if not kernel.has(h)]
    workload = bench.syscall("getuid")
    variants = {hook: lambda hook = hook: attach(hook, lambda ctx: None, pid = workload.pid) for hook in lacking}
    result = bench.compare(workload, variants | {"nothing": lambda: None}, rounds = 6, calls = 10)
    assert.eq(len(result["nothing"].samples), 6)
    for hook in lacking:
        assert.eq((result[hook].ns, result[hook].significant, result[hook].samples), (None, False, []))
        assert.contains(str(result), result[hook].unsupported)
        assert.fails(lambda: result.against(hook), "was not measured")

def test_failed_setup_is_an_error_and_is_undone():
    workload, calls = bench.syscall("getuid"), maps.counter()

    def setup():
        counting("rawtracepoint:sys_enter", calls, pid = workload.pid)()
        fail("no luck")

    assert.fails(lambda: bench.compare(workload, {"bad": setup}, calls = 1), "no luck")
    before = calls.total()
    workload.run(10)
    assert.eq(calls.total(), before)

def test_pingpong_writes_once_in_each_cgroup():
    groups = [cgroup.create("bpfsh-pingpong-" + side) for side in ("a", "b")]
    workload, writes = bench.pingpong(cgroups = groups), maps.counter()

    def on_write(ctx):
        writes[current.cgroup] += 1

    for group in groups:
        attach("tracepoint:syscalls:sys_enter_write", on_write, cgroup = group)
    workload.run(200)
    assert.eq(writes.items(), [(group.id, 200) for group in groups])

def test_command_runs_in_its_cgroup():
    group, writes = cgroup.create("bpfsh-command"), maps.counter()
    workload = bench.command(["dd", "if=/dev/zero", "bs=1", "count=7", "status=none"], cgroup = group)
    counting("tracepoint:syscalls:sys_enter_write", writes, cgroup = group)()
    workload.run(3)
    assert.eq((workload.pid, writes.total()), (None, 21))

def test_bad_input():
    workload = bench.syscall("getuid")
    for fn, message in [
        (lambda: bench.syscall("getuidd"), "did you mean getuid"),
        (lambda: bench.syscall("reboot"), "harmless to repeat"),
        (lambda: bench.syscall("getuid", cpu = 999), "CPU 999 is not online"),
        (lambda: bench.pingpong(cgroups = ["/"]), "want two cgroups"),
        (lambda: bench.pingpong(cgroups = "/a"), "want a list of two"),
        (lambda: bench.command(["no-such-program"]), "not found"),
        (lambda: bench.command(["sh", "-c", "echo broken >&2; exit 3"]).run(1), "status 3\nbroken"),
        (lambda: bench.command(["true"]).timestamps(1), "bench.syscall"),
        (lambda: workload.run(0), "calls is 0"),
        (lambda: bench.compare(workload, {}, rounds = 5), "rounds is 5"),
        (lambda: bench.compare(workload, {}, calls = -1), "calls is -1"),
        (lambda: bench.compare(workload, {"a": None}), "want a function"),
        (lambda: bench.compare(workload, {"baseline": len}), "choose another"),
    ]:
        assert.fails(fn, message)
    workload.close()
    assert.fails(lambda: workload.run(1), "closed")

def test_estimate_is_the_median_with_the_sign_tests_interval():
    ns = bench.estimate(list(range(30, 0, -1)))
    assert.eq((ns.median, ns.low, ns.high, ns.significant), (15.5, 10, 21, True))
    assert.eq(bench.estimate([-1, 1, 2, 3, 4, 5]).significant, False)
    assert.fails(lambda: bench.estimate([1] * 5), "fewer than 6")
    assert.fails(lambda: bench.estimate([1, "2"] * 3), "sample 1 is not a number")

def test_compare_counts_events_in_the_timed_calls_of_the_workload():
    reads, writes = "syscalls:sys_enter_read", "syscalls:sys_enter_write"
    variants = {"nothing": lambda: None}
    result = bench.compare(bench.syscall("read"), variants, 6, 50, events = [reads, writes])
    costs = result["nothing"].events
    assert.eq({name: cost.count for name, cost in costs.items()}, {reads: 1, writes: 0})
    assert.eq((costs[reads].added, costs[reads].high, costs[reads].significant), (0, 0, False))
    assert.contains(str(result), "added " + reads)
    assert.eq(json.decode(json.encode(result))["rows"][1]["events"][reads]["count"], 1)

    both = bench.compare(bench.pingpong(), {}, 6, 50, events = writes)
    assert.eq(both["baseline"].events[writes].count, 2)

def test_compare_counts_what_a_variant_adds_to_a_command_and_its_children():
    writes = "syscalls:sys_enter_write"
    group = cgroup.create("bpfsh-test-events-%d" % os.pid)
    dd = "dd if=/dev/zero of=/dev/null bs=1 count=3 status=none"

    # The command writes once more while the variant's cgroup exists.
    command = ["sh", "-c", dd + '; test ! -d "$0" || echo', group.dir + "/more"]
    variants = {"more": lambda: cgroup.create("more", parent = group)}
    result = bench.compare(bench.command(command, cgroup = group), variants, 6, 1, events = writes)
    cost = result["more"].events[writes]
    assert.eq((cost.added, cost.low, cost.high, cost.significant), (1, 1, 1, True))
    assert.eq(result.against("more")["baseline"].events[writes].added, -1)

    assert.fails(lambda: bench.compare(bench.command(["true"]), {}, 6, 1, events = writes), "cgroup=")
    assert.fails(lambda: bench.compare(bench.pingpong(), {}, events = "cylces"), "cylces")
