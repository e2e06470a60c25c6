"""Arithmetic in a probe gives Starlark's result or counts an overflow, and never both."""

load("probe_helpers.star", "evaluate", "faults", "load_probe", "only_fault")

MIN, MAX, TOP = -(1 << 63), (1 << 63) - 1, (1 << 64) - 1
BYTES = btf.pointer(btf.u8)
EDGES = {
    "s64": [MIN, MIN + 1, -(1 << 32), -2, -1, 0, 1, 63, 3037000500, MAX],
    "u64": [0, 1, 2, 64, (1 << 32) - 1, (1 << 32) + 1, MAX, MAX + 1, MAX + 2, TOP],
}

def check_edges(operation, left, right, unsigned):
    """Runs an operation on edge values. unsigned says how its result is held."""
    low, high = (0, TOP) if unsigned else (MIN, MAX)
    out = maps.var(TOP if unsigned else 0)

    def probe(ctx):
        out.value = operation(cast(ctx.arg0, getattr(btf, left)), cast(ctx.arg1, getattr(btf, right)))

    prog = load_probe(probe)
    for x in EDGES[left]:
        for y in EDGES[right]:
            want, undefined = catch(lambda: operation(x, y))
            if undefined:
                continue
            before = faults(prog, "overflowed")
            prog.run(args = [x, y])
            got = "counted" if faults(prog, "overflowed") > before else out.value
            assert.eq((left, x, right, y, got), (left, x, right, y, want if low <= want and want <= high else "counted"))

def check_signs(operation, unsigned_if):
    for left in EDGES:
        for right in EDGES:
            check_edges(operation, left, right, unsigned_if(left == "u64", right == "u64"))

def test_sums_products_and_quotients():
    for operation in [lambda x, y: x + y, lambda x, y: sum((x, y)), lambda x, y: x * y, lambda x, y: x // y]:
        check_signs(operation, lambda x, y: x and y)
    check_signs(lambda x, y: x - y, lambda x, y: False)
    check_signs(lambda x, y: x % y, lambda x, y: y)

def test_bitwise_operations():
    check_signs(lambda x, y: x | y, lambda x, y: x and y)
    check_signs(lambda x, y: x ^ y, lambda x, y: x and y)
    check_signs(lambda x, y: x & y, lambda x, y: x or y)
    check_signs(lambda x, y: x << (y & 127), lambda x, y: x)
    check_signs(lambda x, y: x >> (y & 127), lambda x, y: x)

def test_one_operand_and_constants():
    for type in EDGES:
        for operation in [lambda x, _: -x, lambda x, _: ~x, lambda x, _: x // -1, lambda x, _: x // -3, lambda x, _: x - 1]:
            check_edges(operation, type, "s64", False)
        for factor in [-1, -2, -3037000500, MIN]:
            check_edges(lambda x, _: factor * x, type, "s64", False)
        for factor in [2, (1 << 32) - 1, 3037000500, MAX, TOP]:
            check_edges(lambda x, _: x * factor, type, "s64", type == "u64")
        for operation in [lambda x, _: x << 1, lambda x, _: x << 64, lambda x, _: x // (1 << 63), lambda x, _: x + 1]:
            check_edges(operation, type, "s64", type == "u64")
        check_edges(lambda x, _: abs(x), type, "s64", True)

def test_an_overflow_is_counted_on_its_own_line():
    out = maps.var(0)

    def probe(ctx):
        n = ctx.arg0
        n *= n
        out.value = n // 1000 & 0xffff

    prog = load_probe(probe)
    prog.run(args = [5000000000])
    only_fault(prog, "overflowed", 1)
    [squaring] = [n for n, line in enumerate(os.read_file(prog.lines[0].file).splitlines(), 1) if line.strip() == "n *= n"]
    assert.contains(prog.errors.keys()[0], ":%d: " % squaring)

def rolling_hash(x, turns):
    h = -7
    for i in range(turns):
        h = (h ^ x) * 0x100000001b3 + (h << 5) if i else x
    return h & 0xffffffff

def test_what_is_masked_is_right_and_not_counted():
    x = 0xfedcba9876543211
    for expression in [
        lambda x, n: x * x & TOP,
        lambda x, n: (x * x + x << 3) % 4096,
        lambda x, n: x * x >> 32 & 0xffffffff,
        lambda x, n: x * x // 256 & 0xff,
        lambda x, n: x * x & (n - 1),
        lambda x, n: x & ~(x << 1),
        lambda x, n: x & ((1 << (n + 59)) - 1),
        lambda x, n: (x * x if n else -1) & 0xff,
        rolling_hash,
    ]:
        assert.eq(evaluate(lambda ctx: expression(ctx.arg0, ctx.arg1), x, 5), expression(x, 5))
    assert.eq(evaluate(lambda ctx: cast(ctx.arg0 * ctx.arg0, btf.u32), x), x * x & 0xffffffff)
    assert.eq(evaluate(lambda ctx: cast(ctx.arg0 - 8, BYTES), x), x - 8)

def test_a_mask_that_keeps_lost_bits_is_no_excuse():
    out = maps.var(TOP)
    for expression in [lambda x: x * x >> 60 & 0xff, lambda x: x * x % 1000, lambda x: x * x & ~0xff, lambda x: x * x & -x, lambda x: int(x * x > 5) & 1]:
        def probe(ctx):
            out.value = expression(ctx.arg0)

        prog = load_probe(probe)
        prog.run(args = [1 << 40])
        only_fault(prog, "overflowed", 1)

def test_addresses_and_differences_are_not_counted():
    address = 0xffff888000001000
    pointer = lambda ctx: cast(ctx.arg0, BYTES)
    offset = lambda ctx: cast(ctx.arg1, btf.s32)
    assert.eq(evaluate(lambda ctx: pointer(ctx) + offset(ctx), address, -8), address - 8)
    assert.eq(evaluate(lambda ctx: offset(ctx) + pointer(ctx) + 16 - 4, address, -8), address + 4)
    assert.eq(evaluate(lambda ctx: ctx.arg0 - ctx.arg1, address, address + 5), -5)
    assert.true(evaluate(lambda ctx: nsecs() - ctx.arg0 < 0, MAX))
    name = lambda ctx: int(cast(current.task.comm, BYTES))
    assert.true(evaluate(lambda ctx: str(name(ctx) + 1 - 1, 16) == current.comm))

def test_code_that_cannot_overflow_has_no_test():
    out = maps.var(0)
    for expression, tested in [
        (lambda ctx: current.uid * 1000 + current.cpu, False),
        (lambda ctx: nsecs() - nsecs(), False),
        (lambda ctx: (ctx.arg0 >> 1) * -1, False),
        (lambda ctx: 1 << (ctx.arg0 & 63) >> 1, False),
        (lambda ctx: ctx.arg0 * ctx.arg1 & 0xff, False),
        (lambda ctx: ctx.arg0 - ctx.arg1, True),
    ]:
        def probe(ctx):
            out.value = expression(ctx)

        assert.eq("lock" in load_probe(probe).disassemble(), tested)  # as an error is counted atomically

def test_many_tests_do_not_multiply_the_verifiers_paths():
    def mix(x, y):
        total = 0
        for i in range(60):
            if x >> i & 1:
                total += y * i - (x >> 8)
        return total

    assert.eq(evaluate(lambda ctx: mix(ctx.arg0, ctx.arg1), 0x5555555555, 77), mix(0x5555555555, 77))

def test_a_range_from_negative_to_huge_is_counted():
    turns = maps.counter()

    def probe(ctx):
        for _ in range(-2, ctx.arg0):
            turns.add()

    prog = load_probe(probe)
    prog.run(args = [TOP])
    only_fault(prog, "range overflowed", 1)

def test_a_step_of_one_that_wraps_a_total_is_counted():
    for make, start in [(maps.counter, TOP), (lambda: maps.hash(value = btf.u64), TOP), (lambda: maps.hash(value = btf.s64), MAX)]:
        totals = make()

        def add(amount):
            totals[0] += amount

        load_probe(lambda ctx: add(start - 1)).run(cpu = kernel.cpus[0])
        step = load_probe(lambda ctx: add(1))
        step.run(cpu = kernel.cpus[0])
        assert.eq((totals[0], step.errors), (start, {}))
        step.run(cpu = kernel.cpus[0])
        only_fault(step, "wrapped", 1)

def test_masking_a_value_in_place():
    flags, negative = maps.var(TOP), maps.var(-1)

    def clear(ctx):
        flags.value &= ~(1 << ctx.arg0)

    def keep(ctx):
        negative.value &= ctx.arg0

    clearing, keeping = load_probe(clear), load_probe(keep)
    clearing.run(args = [63])
    assert.eq((flags.value, clearing.errors), (MAX, {}))
    keeping.run(args = [TOP])
    only_fault(keeping, "cut to fit", 1)

def test_a_counter_too_large_for_a_sign_refuses_to_take_one():
    total = maps.counter()
    load_probe(lambda ctx: total["key"].add(ctx.arg0)).run(args = [MAX + 1])
    subtract = lambda: load_probe(lambda ctx: total["key"].add(-1))
    assert.fails(subtract, "no bit for a sign")
    assert.eq(total.drain()["key"], MAX + 1)
    subtract().run()
    assert.eq(total["key"], -1)

def test_run_gives_the_whole_result():
    prog = load_probe(lambda ctx: cast(ctx.arg0, btf.s64) if ctx.arg1 else ctx.arg0)
    for n in [1 << 40, 0, 1 << 31, (1 << 31) - 1, MAX, TOP]:
        assert.eq(prog.run(args = [n, 0]), n)
    for n in [MIN, 0, -1, -(1 << 31), -(1 << 31) - 1, 1 << 31, MAX]:
        assert.eq(prog.run(args = [n, 1]), n)
    assert.eq((load_probe(lambda: TOP).run(), prog.errors), (TOP, {}))
