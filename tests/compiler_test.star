"""The language of compiled probes, run by the kernel's test run."""

load("probe_helpers.star", "evaluate", "faults", "load_probe", "only_fault")

def test_unsigned_values_keep_their_value():
    top = (1 << 64) - 1
    assert.eq(evaluate(lambda ctx: ctx.arg0, top), top)
    assert.eq(evaluate(lambda ctx: (ctx.arg0 >> 4, ctx.arg0 & ~0xff, max(ctx.arg0, -1)), top), (top >> 4, top - 255, top))
    compared = lambda n: (n > 5, n > -1, n == -1, n == top)
    assert.eq(evaluate(lambda ctx: compared(ctx.arg0), top), (True, True, False, True))
    assert.eq(evaluate(lambda ctx: ctx.arg0 - ctx.arg1, 3, 5), -2)

def test_casts_have_their_width_and_sign():
    got = evaluate(lambda ctx: [cast(ctx.arg0, t) for t in (btf.s8, btf.u8, btf.s32, btf.u32, btf.bool)], 0x1fffffffe)
    assert.eq(got, (-2, 254, -2, 0xfffffffe, True))

def test_division_by_zero_ends_the_run_and_is_counted():
    reached = maps.counter()

    def probe(ctx):
        for i in range(ctx.arg1):
            reached["before"] += 1
            reached["after"] += 10 // ctx.arg0

    prog = load_probe(probe)
    prog.run(args = [0, 3])
    assert.eq(dict(reached.items()), {"before": 1})
    only_fault(prog, "division by zero", 1)

def test_a_huge_value_among_negative_ones_is_counted():
    out = maps.var(0)

    def probe(ctx):
        out.value = ctx.arg0 if ctx.arg1 else -1

    prog = load_probe(probe)
    prog.run(args = [5, 1])
    assert.eq((out.value, prog.errors), (5, {}))
    prog.run(args = [1 << 63, 1])
    only_fault(prog, "2^63 or more wrapped", 1)

def test_loops_with_run_time_bounds():
    def triangle(n):
        total = 0
        for i in range(n):
            for j in range(i, -1, -1):
                if j == 500:
                    return -total
                total += j
        return total

    for n in (0, 1, 40, 600):
        assert.eq(evaluate(lambda ctx: triangle(ctx.arg0), n), triangle(n))

def test_a_loop_beyond_the_kernels_limit_is_counted():
    def probe(ctx):
        for i in range(ctx.arg0):
            if i == ctx.arg1:
                return i
        return -1

    prog = load_probe(probe)
    assert.eq((prog.run(args = [1 << 40, 7]), prog.errors), (7, {}))
    assert.eq(prog.run(args = [1 << 40, 1 << 30]), 0)
    only_fault(prog, "limit of 8388608 iterations", 1)

def test_a_loop_that_the_verifier_knows_to_be_empty():
    def probe(ctx):
        n, total = ctx.arg0 & 1, 5
        if n == 0:
            for i in range(n):
                total += i
        return total

    assert.eq(load_probe(probe).run(args = [2]), 5)

def test_strings_change_in_a_loop():
    def last_name(n):
        name, before = "", ""
        for i in range(n):
            name, before = ("even" if i % 2 == 0 else "a rather odd one"), name
        return name, before

    for n in range(4):
        assert.eq(evaluate(lambda ctx: last_name(ctx.arg0), n), last_name(n))

def test_a_branch_not_taken_is_not_typed():
    def probe(ctx):
        if hasattr(current.task, "no_such_member"):
            return current.task.no_such_member
        return hasattr(current.task, "tgid") and getattr(ctx, "nothing", 7)

    assert.eq(evaluate(probe), 7)

def test_captures_are_taken_when_compiled():
    box = [1]
    prog = load_probe(lambda ctx: box[0])
    box[0] = 2
    assert.eq(prog.run(), 1)

def test_calls_closures_and_defaults():
    def scale(x, by = 10, *more):
        return x * by + len(more)

    def adder(n):
        return lambda x: x + n

    def factorial(n):
        return n * factorial(n - 1) if n else 1

    add_three = adder(3)
    got = evaluate(lambda ctx: (scale(ctx.arg0), scale(by = 2, x = ctx.arg0), scale(*(1, 2, 3, 4)), add_three(ctx.arg0), adder(ctx.arg0)(1), factorial(5)), 4)
    assert.eq(got, (40, 8, 4, 7, 5, 120))

def test_constants_searched_at_run_time():
    names = {1: "one", 20: "twenty"}
    look = lambda ctx: (names.get(ctx.arg0, "?"), ctx.arg0 in names, ["a", "bb", "ccc"][ctx.arg1 - 2])
    assert.eq(evaluate(look, 20, 1), ("twenty", True, "ccc"))
    assert.eq(evaluate(look, 2, 2), ("?", False, "a"))
    prog = load_probe(lambda ctx: len(names[ctx.arg0]))
    assert.eq((prog.run(args = [20]), prog.run(args = [3])), (6, 0))
    only_fault(prog, "not in the dict", 1)

def test_string_operations():
    text = maps.var("")
    prefix = maps.var("0123456789")

    def probe(ctx):
        s = text.value
        return s == "01234567", s != "", s.startswith("0123"), s.startswith(("x", "012345678")), s.startswith(prefix.value), len(s), bool(s)

    for s in ("", "012", "01234567", "012345678", "0123456789abcdefghij", "x\u00e9"):
        text.value = s
        assert.eq(evaluate(probe), probe(None))

def test_tuples_join():
    assert.eq(evaluate(lambda ctx: (1, ctx.arg0) + () + (ctx.arg0 + 1,), 5), (1, 5, 6))

def test_a_char_array_is_also_memory():
    def probe(ctx):
        comm = current.task.comm
        return cast(comm, btf.u64) - cast(current.task, btf.u64), len(bytes(comm)), str(bytes(comm)) == comm

    assert.eq(evaluate(probe), (btf.kernel["struct task_struct"].offsetof("comm"), 16, True))

def test_kernel_memory():
    def probe(ctx):
        task = current.task
        return task.tgid == task.group_leader["pid"], task.comm == current.comm, task.cred.uid.val == current.uid, str(task.fs.root.dentry.d_name.name) != ""

    assert.eq(evaluate(probe), (True, True, True, True))
    assert.eq(evaluate(lambda ctx: current.pid), os.pid)

def test_members_of_every_shape():
    inner = btf.union("", {"word": btf.u32, "octets": btf.array(btf.u8, 4)})
    state = btf.enum("state", {"DOWN": -1, "UP": 1})
    shapes = btf.struct("shapes", [
        ("tag", btf.u8),
        ("small", btf.bits(btf.s32, 3)),
        ("wide", btf.bits(btf.u64, 40)),
        ("", inner),
        ("state", state),
        ("grid", btf.array(btf.array(btf.s16, 2), 3)),
    ], packed = True)
    m = maps.array(value = shapes, max_entries = 2)
    m[0] = {"tag": 9, "small": -3, "wide": (1 << 40) - 2, "word": 0x04030201, "state": -1, "grid": [[1, 2], [3, -4], [5, 6]]}

    def read(v, i):
        return v.tag, v.small, v.wide, v.octets[i], v.state == state.values["DOWN"], v.grid[i][-1]

    def through_a_pointer(ctx):
        slot = bpf.buffer(btf.u32)
        return read(cast(bpf.map_lookup_elem(m, slot), btf.pointer(shapes)), ctx.arg0)

    want = (9, -3, (1 << 40) - 2, 2, True, -4)
    assert.eq(evaluate(lambda ctx: read(m[0], ctx.arg0), 1), want)
    assert.eq(evaluate(through_a_pointer, 1), want)

    def write(ctx):
        m[1].small = -2
        m[1].wide = ctx.arg0
        m[1].grid[ctx.arg1][0] = -7

    load_probe(write).run(args = [1 << 39, 2])
    assert.eq((m[1].tag, m[1].small, m[1].wide, m[1].word, m[1].grid[2][0]), (0, -2, 1 << 39, 0, -7))

def test_an_index_out_of_range_is_counted():
    m = maps.array(value = btf.array(btf.u64, 4), max_entries = 1)
    m[0] = [1, 2, 3, 4]
    prog = load_probe(lambda ctx: m[0][cast(ctx.arg0, btf.s64)])
    assert.eq([prog.run(args = [i]) for i in (0, 3, -1, 4, -5)], [1, 4, 4, 0, 0])
    only_fault(prog, "index was out of range", 2)

def test_map_operations():
    m = maps.hash()

    def probe(ctx):
        before = (ctx.arg0 in m, m[ctx.arg0], m.get(ctx.arg0, -1))
        m[ctx.arg0] = 5
        m[ctx.arg0] += 2
        m[ctx.arg0 + 1] -= 3
        return before, m.pop(ctx.arg0), m.pop(ctx.arg0), m.pop(ctx.arg0, 9)

    assert.eq(evaluate(probe, 10), ((False, 0, -1), 7, 0, 9))
    assert.eq(m.items(), [(11, -3)])

def test_inferred_structs_and_tuples():
    records, pairs = maps.hash(), maps.hash()

    def first(ctx):
        records[1].calls += 1
        records[1].name = "x"
        records[2] = struct(name = current.comm, task = current.task)
        pairs["k", -1] = (ctx.arg0, "v")

    load_probe(first).run(args = [1 << 63])
    assert.eq((records[1].calls, records[1].name, records[1].task), (1, "x", 0))
    assert.eq(pairs.items(), [(("k", -1), (1 << 63, "v"))])

    def second(ctx):
        n, text = pairs["k", -1]
        return records[2].task.comm == records[2].name, n, text

    assert.eq(evaluate(second), (True, 1 << 63, "v"))

def test_per_cpu_maps_give_this_cpus_value():
    m = maps.percpu_array(value = btf.u64, max_entries = 1)

    def probe(ctx):
        m[0] += 1 + current.cpu

    prog = load_probe(probe)
    for cpu in kernel.cpus:
        prog.run(cpu = cpu)
    assert.eq(m[0], [1 + cpu if cpu in kernel.cpus else 0 for cpu in kernel.possible_cpus])

def test_values_and_keys_that_do_not_fit_are_counted():
    m = maps.hash(key = btf.u8, value = btf.u32)

    def probe(ctx):
        m[ctx.arg0] = ctx.arg1
        m[ctx.arg0] += ctx.arg2
        return ctx.arg0 + 256 in m

    prog = load_probe(probe)
    assert.eq((prog.run(args = [1, 5, 1]), m.items(), prog.errors), (0, [(1, 6)], {}))
    prog.run(args = [257, 9, 0])
    assert.eq((m.items(), faults(prog, "key does not fit")), ([(1, 6)], 2))
    prog.run(args = [2, 1 << 32, 0])
    prog.run(args = [3, (1 << 32) - 1, 1])
    assert.eq(faults(prog, "was cut to fit"), 2)

def test_a_full_hash_is_counted():
    m = maps.hash(max_entries = 4)

    def probe(ctx):
        m[ctx.arg0] = 1
        m[ctx.arg0] += 1

    prog = load_probe(probe)
    for key in range(10):
        prog.run(args = [key])
    assert.eq((sorted(m.items()), faults(prog, "map was full")), ([(key, 2) for key in range(4)], 12))

def test_a_refused_probe_leaves_its_maps_untyped():
    m = maps.hash()

    def bad(ctx):
        m[1] = 2
        return ctx.nothing

    assert.fails(lambda: load_probe(bad), "no ctx.nothing")
    m["key"] = "value"
    assert.eq(evaluate(lambda ctx: m["key"]), "value")

def test_a_variable_retunes_a_live_probe():
    threshold, hits = maps.var(10), maps.var(0)

    def probe(ctx):
        if ctx.arg0 > threshold.value:
            hits.value += 1

    prog = load_probe(probe)
    prog.run(args = [5])
    threshold.value = -1
    prog.run(args = [5])
    assert.eq(hits.value, 1)

def test_helpers_and_kfuncs():
    def name(ctx):
        buffer = bpf.buffer(btf.string(16))
        bpf.get_current_comm(buffer, 16)
        return str(buffer) == current.comm, bpf.get_current_task_btf().pid == current.task.pid

    assert.eq(evaluate(name), (True, True))

def test_each_function_and_line_reaches_the_kernel():
    def summed(ctx):
        total = 0
        for i in range(ctx.arg0):
            total += i
        return total

    prog = load_probe(summed)
    assert.eq((prog.run(args = [5]), prog.funcs), (10, ["summed", "summed_loop1"]))
    assert.contains([(line.file.split("/")[-1], line.text.strip()) for line in prog.lines], ("compiler_test.star", "total += i"))

def test_many_branches_pass_the_verifier():
    def mix(x):
        h, ones = 0, 0
        for bit in range(60):
            if x >> bit & 1:
                h = (h * 3 + bit) % 1000003
                ones += 1
            if h % 7 == 3:
                ones += 100
        return h, ones

    assert.eq(evaluate(lambda ctx: mix(ctx.arg0), 0x9e3779b97f4a7c15), mix(0x9e3779b97f4a7c15))

def test_many_combinations_of_constants_pass_the_verifier():
    def gather(x):
        n = 0
        for bit in range(60):
            if x >> bit & 1:
                n += 1 << (59 - bit)
        return n if n != 12345 else -1

    def votes(x):
        ballots = [x >> bit & 3 == 1 for bit in range(40)]
        for i in range(40):
            if ballots[i] and ballots[39 - i]:
                return i
        return -1

    def retests(x):
        parts = [x >> bit & 0xff for bit in range(30)]
        for _ in range(2):
            for part in parts:
                if part > 100:
                    seen.add()
        return 0

    seen = maps.counter()
    x = 0x9e3779b97f4a7c15
    assert.eq(evaluate(lambda ctx: (gather(ctx.arg0), votes(ctx.arg0)), x), (gather(x), votes(x)))
    evaluate(lambda ctx: retests(ctx.arg0), x)
    assert.eq(seen.total(), 2 * len([bit for bit in range(30) if x >> bit & 0xff > 100]))

def test_loops_nest_to_their_limit():
    def count(n, levels):
        total = 0
        for _ in range(n):
            total += count(n, levels - 1) if levels > 1 else 1
        return total

    assert.eq(evaluate(lambda ctx: count(ctx.arg0, 6), 3), 729)
    assert.fails(lambda: load_probe(lambda ctx: count(ctx.arg0, 7)), "nest at most 6 deep")
