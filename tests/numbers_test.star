"""Ways in which a tracer can give a wrong number without saying so."""

load("probe_helpers.star", "evaluate", "faults", "load_probe", "only_fault")
load("workload.star", "writer")

WRITE = "tracepoint:syscalls:sys_enter_write"
BPFSH = run(["readlink", "/proc/%d/exe" % os.pid], capture = True).stdout.strip()
MIN, MAX = -(1 << 63), (1 << 63) - 1

def pointer_to(m, type):
    """In a probe, the address of slot 0, to be read as the kernel's memory is."""
    return cast(bpf.map_lookup_elem(m, bpf.buffer(btf.u32)), btf.pointer(type))

def feed(aggregation, values, type = btf.s64):
    prog = load_probe(lambda ctx: aggregation.add(cast(ctx.arg0, type)))
    for value in values:
        prog.run(args = [value])
    return aggregation.total()

def filled(summary):
    return [bucket for bucket in summary.buckets if bucket[2]]

def test_equal_keys_are_one_whatever_lies_after_the_nul_or_in_padding():
    padded = btf.struct("padded", {"small": btf.u8, "name": btf.string(6), "large": btf.u64})
    memory = maps.array(value = btf.array(btf.u8, padded.size), max_entries = 1)
    strings, tuples, structs = maps.counter(), maps.counter(), maps.counter()

    def probe(ctx):
        p = pointer_to(memory, padded)
        strings[str(cast(p, btf.u64) + 1, 6)] += 1
        tuples[p.small == 7, p.name, p.large] += 1
        structs[p[0]] += 1

    prog = load_probe(probe)
    for junk in (0, 0x55, 0xff):
        memory[0] = bytes([7, 97, 98, 0, junk, junk, junk, junk, 1, 0, 0, 0, 0, 0, 0, 0])
        prog.run()
    assert.eq(strings.items(), [("ab", 3)])
    assert.eq(tuples.items(), [((True, "ab", 1), 3)])
    assert.eq([(key.small, key.name, key.large, n) for key, n in structs.items()], [(7, "ab", 1, 3)])

def test_a_constant_and_a_read_string_are_one_key():
    counts = maps.counter()
    name = evaluate(lambda ctx: current.comm)

    def probe(ctx):
        counts[current.comm] += 1
        counts[name] += 1
        counts[current.task.comm] += 1

    load_probe(probe).run()
    assert.eq(counts.items(), [(name, 3)])

def test_a_key_too_long_for_its_map_is_not_merged_with_another():
    counts, text = maps.counter(), maps.var("x" * 16)
    load_probe(lambda ctx: counts[current.comm].add(0))
    prog = load_probe(lambda ctx: counts[text.value].add())
    prog.run()
    text.value = "x" * 17
    prog.run()
    assert.eq((counts.items(), counts.lost), ([("x" * 16, 1)], 1))
    only_fault(prog, "key does not fit", 1)

def test_histogram_extremes():
    total = feed(maps.hist(), [MIN, -3, -1, 0, 1, 2, 3, MAX])
    assert.eq(filled(total), [(MIN, MIN // 2, 1), (-4, -2, 1), (-1, 0, 1), (0, 1, 1), (1, 2, 1), (2, 4, 2), (1 << 62, 1 << 63, 1)])
    assert.eq((total.count, total.min, total.max, total.sum), (8, MIN, MAX, 1))
    total = feed(maps.hist(), [MAX, 1 << 63, (1 << 64) - 1], btf.u64)
    assert.eq(filled(total), [(1 << 62, 1 << 63, 1), (1 << 63, 1 << 64, 2)])
    assert.eq((total.min, total.max, total.sum), (MAX, (1 << 64) - 1, (1 << 65) - 2))

def test_every_sample_is_in_a_bucket_that_holds_it():
    values = [sign * ((1 << shift) + nudge) for sign in (1, -1) for shift in (0, 1, 2, 3, 5, 8, 31, 32, 33, 62) for nudge in (-1, 0, 1)]
    for options in ({"precision": 1}, {"precision": 3}, {"linear": (-10, 35, 4)}, {"linear": (MIN, MAX, 1 << 61)}):
        total = feed(maps.hist(**options), values)
        assert.eq((total.count, total.sum), (len(values), sum(values)))
        for low, high, count in total.buckets:
            assert.eq(count, len([v for v in values if (low == None or v >= low) and (high == None or v < high)]))

def test_empty_and_overflow_only_histograms_print():
    empty, over = maps.hist(), maps.hist(linear = (-20, -10, 5))
    assert.eq(feed(empty, []).count, 0)
    assert.contains(str(empty.total()), "no samples")
    assert.eq([count for _, _, count in filled(feed(over, [-10, 99]))], [2])
    assert.contains(str(over.total()), ">= -10  2 |")

def test_min_and_max_are_signed_and_ignore_idle_cpus():
    for values in ([5, 1 << 40], [-5, -(1 << 40)], [MAX], [MIN], [MAX, MAX, MAX], [MIN, MIN, 7]):
        stats = maps.stats()
        prog = load_probe(lambda ctx: stats["k"].add(cast(ctx.arg0, btf.s64)))
        for value in values:
            prog.run(args = [value], cpu = kernel.cpus[-1])
        got = stats["k"]
        assert.eq((got.count, got.min, got.max, got.sum), (len(values), min(values), max(values), sum(values)))

def test_a_failed_read_gives_zero_and_is_counted_at_its_line():
    out = maps.stream()

    def probe(ctx):
        task = cast(ctx.arg0, btf.pointer(btf.kernel["struct task_struct"]))
        out.emit(pid = task.pid, name = str(ctx.arg0), raw = bytes(ctx.arg0, 2))

    prog = load_probe(probe)
    for address in (0, 0xffff800000000000 - (1 << 62)):
        prog.run(args = [address])
    assert.eq([(r.pid, r.name, r.raw) for r in out.read()], [(0, "", b"\0\0")] * 2)
    only_fault(prog, "memory read failed", 6)
    assert.contains(prog.errors.keys()[0], "numbers_test.star:")

def test_truncation_is_counted_only_when_something_is_cut():
    text, out = maps.array(value = btf.string(32), max_entries = 1), maps.stream()

    def probe(ctx):
        p = pointer_to(text, btf.char)
        out.emit(text = str(p, limit = 8), raw = bytes(p, ctx.arg0, limit = 8))

    prog = load_probe(probe)
    for length, cut in ((7, 0), (8, 0), (9, 1)):
        text[0] = "x" * length
        prog.run(args = [length])
        record = out.read()[0]
        assert.eq((record.text, record.raw), ("x" * min(length, 8), bytes("x" * min(length, 8))))
        assert.eq((faults(prog, "string was truncated"), faults(prog, "bytes were truncated")), (cut, cut))

def test_a_stack_that_is_too_deep_is_counted():
    stacks = maps.counter()
    prog = load_probe(lambda ctx: stacks[current.ustack].add())

    def descend(levels):
        return descend(levels - 1) if levels else prog.run()

    descend(0)
    assert.eq(prog.errors, {})
    descend(300)
    only_fault(prog, "lost its outer frames", 1)

    def depth(stack):  # an inlined function repeats an address
        addresses = list(stack.addresses)
        return len([a for a, outer in zip(addresses, addresses[1:] + [None]) if a != outer])

    assert.eq((len(stacks), max([depth(stack) for stack in stacks])), (2, 512 + 1))  # and the mark

def test_counts_are_exact_with_every_cpu_on_one_key():
    writes = 2000 if os.getenv("BPFSH_GUEST") else 200000
    group = cgroup.create("bpfsh-numbers-%d" % os.pid)
    counts, sizes, shared, total = maps.counter(), maps.hist(), maps.hash(), maps.var(0)

    def probe(ctx):
        counts["one"] += 1
        sizes["one"].add(ctx.count)
        shared["one"] += 1
        total.value += 1

    link = attach(WRITE, probe, cgroup = group)
    children = [writer(writes, cpu = cpu, cgroup = group) for cpu in kernel.cpus[:4]]
    [child.start() for child in children]
    [child.wait() for child in children]
    assert.eq([counts["one"], sizes["one"].count, sizes["one"].sum, shared["one"], total.value], [writes * len(children)] * 5)
    assert.eq((counts.lost, sizes.lost, link.errors), (0, 0, {}))

def test_drains_under_load_add_up():
    writes = 20000 if os.getenv("BPFSH_GUEST") else 1000000
    counts, sizes = maps.counter(), maps.hist()

    def probe(ctx):
        counts[nsecs() % 64] += 1
        sizes.add(ctx.count)

    child = writer(writes, size = 3)
    attach(WRITE, probe, pid = child.pid)
    child.start()
    drained = []
    for _ in every(0.005, until = child):
        interval = sizes.drain().get(None)
        drained.append((sum(counts.drain().values()), interval.count if interval else 0, interval.sum if interval else 0))
    assert.eq([sum(column) for column in zip(*drained)], [writes, writes, 3 * writes])
    assert.eq([count * 3 - size for _, count, size in drained], [0] * len(drained))
    assert.eq((counts.total(), counts.lost), (0, 0))

def test_events_queued_at_detach_are_delivered():
    events, got = maps.stream(), []
    child = writer(100)
    link = attach(WRITE, lambda ctx: events.emit(fd = ctx.fd), pid = child.pid)
    child.wait()
    events.on(got.append)
    link.detach()
    assert.eq((len(got), events.lost), (100, 0))

def test_large_values_survive_preemption():
    """Two processes share a CPU and a uprobe, which the kernel may preempt."""
    group = cgroup.create("bpfsh-scratch-%d" % os.pid)
    outcomes = maps.counter()

    def probe(ctx):
        total = 0
        for i in range(ctx.arg2 * 100):
            total += current.pid
        outcomes[total == current.pid * ctx.arg2 * 100] += 1

    link = attach("uprobe:libc:write", probe, cgroup = group)
    children = [writer(100, size = 5, cpu = kernel.cpus[0], cgroup = group) for _ in range(2)]
    [child.start() for child in children]
    [child.wait() for child in children]
    assert.eq((outcomes.items(), link.errors), ([(True, 200)], {}))

IN_NAMESPACE = """
ids = maps.counter()
def probe(ctx):
    if ctx.count == 4093:
        ids[current.pid, current.tid] += 1
attach("%s", probe, pid = PID)
""" % WRITE

def test_pids_inside_a_pid_namespace():
    dd = '["dd", "if=/dev/zero", "of=/dev/null", "bs=4093", "count=3", "status=none"]'

    # The second child is alone in a namespace below, where it calls itself 1.
    code = "child = spawn(%s)\n%s\nchild.wait()\n" % (dd, IN_NAMESPACE.replace("PID", "child.pid")) + """
assert.eq(ids.items(), [((child.pid, child.pid), 3)])
""" + IN_NAMESPACE.replace("PID", "None") + """
outer = run(["unshare", "--pid", "--fork"] + %s)
assert.eq([key for key, _ in ids.items() if key != (0, 0)], [(outer.pid + 1, outer.pid + 1)])
print(os.pid)
""" % dd
    assert.eq(run(["unshare", "--pid", "--fork", "--mount-proc", BPFSH, "-e", code], capture = True).stdout, "1\n")

LOSSES = """
full, ring, table = maps.counter(max_entries = 1), maps.stream(size = 4096), maps.hash(max_entries = 1)
def probe(ctx):
    full[ctx.arg0] += 1
    table[ctx.arg0] = str(0)
    ring.emit(name = str(current.task.fs.root.dentry.d_name.name, 2000), text = str(ctx.arg1))
prog = program(probe, "rawtracepoint")
for key in range(3):
    prog.run(args = [key, 0])
"""

def test_losses_are_warned_of_unless_the_script_looked():
    warnings = run([BPFSH, "-e", LOSSES], capture = True).stderr.splitlines()
    assert.eq([line.startswith("warning: ") for line in warnings], [True] * 5)
    for words in ("counter", "lost 2 records", "1 record still queued", "map was full", "memory read failed"):
        assert.eq(len([line for line in warnings if words in line]), 1)
    looked = run([BPFSH, "-e", LOSSES + "ring.read()\nprint(full.lost, ring.lost, sorted(prog.errors.values()))"], capture = True)
    assert.eq((looked.stdout, looked.stderr), ("2 2 [2, 3]\n", ""))

PRINTING = r"""
name = maps.var("a\x1b[2J\nb")
def probe(ctx):
    n = cast(ctx.arg0, btf.s64)
    print("n is", n, (n > 0, "x"), "%d%%" % n + "!", hex(ctx.arg0), sep = ", ")
    printf("%-4d|%s\n", n, name.value)
program(probe, "rawtracepoint").run(args = [-2])
"""

def test_printing_is_formatted_in_the_script_and_inert():
    got = run([BPFSH, "-e", PRINTING], capture = True)
    assert.eq(got.stdout.splitlines(), ['n is, -2, (False, "x"), -2%!, 0xfffffffffffffffe', r"-2  |a\x1b[2J\nb"])

def test_a_total_that_wraps_is_counted():
    top = (1 << 64) - 1
    for make, type, steps in [
        (maps.counter, btf.u64, [top, 1]),
        (maps.counter, btf.s64, [MIN, -1]),
        (maps.hash, btf.u64, [MAX, 1]),
        (maps.hash, btf.s64, [MAX, 1]),
        (lambda: maps.hash(value = btf.u64), btf.s64, [5, -6]),
    ]:
        totals = make()

        def probe(ctx):
            totals[0] += cast(ctx.arg0, type)

        prog = load_probe(probe)
        prog.run(args = steps[:1], cpu = kernel.cpus[0])
        assert.eq((totals[0], prog.errors), (steps[0], {}))
        prog.run(args = steps[1:], cpu = kernel.cpus[0])
        only_fault(prog, "wrapped", 1)

REPEATED_LOSS = """
rounds = []
def setup():
    rounds.append(1)
    full = maps.counter(max_entries = 1)
    add = program(lambda ctx: full[ctx.arg0].add(), "rawtracepoint")
    for key in range(2 + len(rounds)):
        add.run(args = [key])
bench.compare(bench.syscall("getuid"), {"lossy": setup}, rounds = 6, calls = 2)
"""

def test_a_variants_warning_comes_once_with_how_often():
    [warning] = run([BPFSH, "-e", REPEATED_LOSS], capture = True).stderr.splitlines()
    assert.contains(warning, 'the variant "lossy", 6 times; the first: the counter made at')

def test_a_counter_finds_its_process_where_proc_is_of_another_namespace():
    code = """
child = spawn(["dd", "if=/dev/zero", "of=/dev/null", "count=7", "status=none"])
theirs, own = [perf.open("syscalls:sys_enter_" + name, pid = pid) for name, pid in (("write", child.pid), ("newuname", os.pid))]
child.wait()
for _ in range(20):
    sleep(0.001)  # so that any thread may go on
    kernel.release
print(theirs.read().value, own.read().value)
"""
    assert.eq(run(["unshare", "--pid", "--fork", BPFSH, "-e", code], capture = True).stdout, "7 20\n")

def test_a_ring_written_through_a_helper_does_not_claim_no_loss():
    events = maps.stream(btf.u64)
    load_probe(lambda ctx: bpf.ringbuf_output(events, bpf.buffer(btf.u64), 8, 0)).run()
    assert.eq((events.read(), events.lost), ([0], None))
