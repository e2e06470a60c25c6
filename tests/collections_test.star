"""Hashes, structs and arrays as wholes in a probe, and how a probe ends a wait."""

load("probe_helpers.star", "evaluate", "load_probe")

def test_a_hash_has_a_length():
    seen = maps.hash()

    def add(ctx):
        if len(seen) < 3:
            seen[current.comm, ctx.arg0] = 1
        return len(seen)

    prog = load_probe(add)
    assert.eq([prog.run(args = [n]) for n in (1, 1, 2, 3, 4)], [1, 1, 2, 3, 3])

def test_a_loop_goes_over_keys_values_and_items():
    pair = btf.struct("pair", {"small": btf.u8, "large": btf.u64})
    table, copied = maps.hash(key = btf.string(12), value = pair, max_entries = 64), maps.hash()
    for n in range(20):
        table["k" * (n % 10 + 1) + str(n // 10)] = struct(small = n, large = n * n)

    def totals(ctx):
        letters, small, pairs = 0, 0, 0
        for key in table:
            letters += len(key)
            for other in table.keys():
                pairs += int(other in key)
        for value in table.values():
            if value.small < 10:
                continue
            small += value.small
        for key, value in table.items():
            copied[key] = value.large
        return letters, small, pairs

    assert.eq(evaluate(totals), (130, 145, 110))
    assert.eq(copied.items(), [(key, value.large) for key, value in table.items()])

def test_a_loop_pops_and_stops_early():
    table = maps.hash(key = btf.u32, value = btf.u64, max_entries = 128)
    for n in range(100):
        table[n] = n + 1000

    def find(ctx):
        for key, value in table.items():
            if value == ctx.arg0:
                return key
        return -1

    def prune(ctx):
        for key in table:
            if key % 10:
                table.pop(key)

    prog = load_probe(find)
    assert.eq([prog.run(args = [n]) for n in (1042, 7)], [42, -1])
    load_probe(prune).run()
    assert.eq(table.keys(), list(range(0, 100, 10)))

def test_structs_and_arrays_compare_by_their_members():
    inner = btf.struct("inner", {"flag": btf.u8, "counts": btf.array(btf.s32, 2)})
    outer = btf.struct("outer", {"name": btf.string(8), "inner": inner, "mac": btf.array(btf.u8, 3)})
    model = dict(name = "ab", inner = dict(flag = 1, counts = [-1, 2]), mac = b"xyz")
    slots = maps.array(value = outer, max_entries = 5)
    for slot, change in enumerate([{}, {}, dict(name = "abc"), dict(mac = b"xy\0"), dict(inner = dict(flag = 1, counts = [-1, 3]))]):
        slots[slot] = model | change
    first = slots[0]

    def compare(ctx):
        a, b = slots[0], slots[ctx.arg0]
        return a == b, a != b, b == model, b == first, a.mac == b.mac, b.mac == b"xyz", b.inner.counts == [-1, 2]

    assert.eq([[int(x) for x in evaluate(compare, slot)] for slot in range(1, 5)], [
        [1, 0, 1, 1, 1, 1, 1],
        [0, 1, 0, 0, 1, 1, 1],
        [0, 1, 0, 0, 0, 0, 1],
        [0, 1, 0, 0, 1, 1, 0],
    ])

def test_padding_and_what_follows_a_nul_do_not_count():
    padded = btf.struct("padded", {"name": btf.string(3), "n": btf.u32})

    def compare(ctx):
        a, b = bpf.buffer(btf.array(btf.u8, 8)), bpf.buffer(padded)
        a[ctx.arg0] = 1
        return cast(a, padded) == b

    assert.eq([evaluate(compare, at) for at in range(5)], [False, True, True, True, False])

def test_kernel_structs_compare():
    def compare(ctx):
        task = current.task
        return task.fs.root == task.group_leader.fs.root, task.tasks == task.real_parent.tasks

    assert.eq(evaluate(compare), (True, False))

def test_exit_ends_the_run_and_one_wait():
    ran = maps.counter()

    def probe(ctx):
        for i in range(ctx.arg0):
            if i == 2:
                exit()
            ran.add()

    prog = load_probe(probe)
    prog.run(args = [9])
    sleep(0.03)
    wait()
    assert.eq(ran.total(), 2)
    lasts = []
    for tick in every(0.03):
        lasts.append(tick.last)
        if tick.count == 2:
            prog.run(args = [9])
    assert.eq((lasts[:2], lasts[-1]), ([False, False], True))

def test_an_aggregation_is_cleared():
    counts = maps.counter()
    prog = load_probe(lambda ctx: counts[ctx.arg0].add())
    prog.run(args = [1])
    assert.eq((counts.clear(), counts.items()), (None, []))
    prog.run(args = [2])
    assert.eq(counts.items(), [(2, 1)])
