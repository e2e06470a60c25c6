"""Strings in probes. The compiler's differential test compares their meaning with the interpreter's."""

load("probe_helpers.star", "evaluate", "faults", "load_probe", "only_fault")

def holding(text):
    """Returns a function that gives a probe a pointer to this text."""
    slot = maps.array(value = btf.string(len(text) + 1), max_entries = 1)
    slot[0] = text
    return lambda: cast(bpf.map_lookup_elem(slot, bpf.buffer(btf.u32)), btf.u64)

def test_a_path_is_searched_and_sliced():
    seen, child = maps.counter(), spawn(["cat", "/etc/passwd", "/etc/group"], capture = True)

    def on_exit(ctx):
        name = str(ctx.filename)
        if "pass" in name or name.endswith("oup"):
            seen[current.comm + ":" + name[name.rfind("/") + 1:]] += 1

    attach("tracepoint:syscalls:sys_exit_openat", on_exit, pid = child.pid)
    child.wait()
    assert.eq(seen.items(), [("cat:group", 1), ("cat:passwd", 1)])

def test_fixed_bytes_are_sliced_with_constant_bounds():
    text = holding("0123456789ab")

    def slices(ctx):
        whole = bytes(text(), 12)
        return whole[:2], whole[3:-1], whole[::-5], whole[7:9] == b"78", len(whole[5:2])

    assert.eq(evaluate(slices), (b"01", b"3456789a", b"b61", True, 0))

def test_bytes_beyond_ascii_count_one_each():
    text = holding("né/é")
    assert.eq(evaluate(lambda ctx: (str(text()).rfind("é"), str(text())[-2:], "è" in str(text()))), (4, "é", False))

def test_any_bound_is_brought_within_the_string():
    text = holding("abc")

    def slices(ctx):
        s, n = str(text(), 8), cast(ctx.arg0, btf.s64)
        return s[:ctx.arg0], s[n:], s[n::-1], s[:0][n::-1]

    assert.eq(evaluate(slices, 1 << 63), ("abc", "abc", "", ""))
    assert.eq(evaluate(slices, (1 << 63) - 1), ("abc", "", "cba", ""))

def test_a_length_may_be_known_only_at_run_time():
    text, out = holding("x" * 300), maps.stream()

    def probe(ctx):
        n = cast(ctx.arg0, btf.s32)
        out.emit((len(str(text(), n)), len(str(text(), n, limit = 400))))

    prog = load_probe(probe)
    for n in (0, 5, 256):
        prog.run(args = [n])
    assert.eq((out.read(), prog.errors), ([(0, 0), (5, 5), (256, 256)], {}))
    prog.run(args = [350])
    assert.eq(out.read(), [(256, 300)])
    only_fault(prog, "truncated to 256", 1)
    prog.run(args = [-1])
    assert.eq((out.read(), faults(prog, "negative length")), ([(0, 0)], 2))

def test_a_prefix_read_on_purpose_is_no_truncation():
    text = holding("abcd" * 100)
    assert.eq(evaluate(lambda ctx: (str(text(), 3), str(text())[1:3], len(str(text(), 1000)[:300]))), ("abc", "bc", 300))

    def named(ctx):
        whole = str(text())
        return len(whole[:3]) + len(whole)

    for probe in (named, lambda ctx: len(str(text())[-3:]), lambda ctx: len(str(text(), 300)), lambda ctx: len(str(text(), limit = 3))):
        prog = load_probe(probe)
        prog.run()
        only_fault(prog, "truncated", 1)

def test_a_loop_appends_up_to_the_longest_string():
    def repeat(ctx):
        s = ""
        for _ in range(ctx.arg0):
            s += "ab"
        return len(s)

    prog = load_probe(repeat)
    assert.eq((prog.run(args = [3]), prog.run(args = [2048]), prog.errors), (6, 4096, {}))
    assert.eq(prog.run(args = [2049]), 4096)
    only_fault(prog, "truncated to 4096", 1)

def test_a_sum_that_is_only_printed_takes_no_room():
    def uses_scratch(probe):
        return "bpf_map_lookup_elem" in load_probe(probe).disassemble()

    assert.eq(uses_scratch(lambda ctx: print(current.comm + "!" + "?")), False)
    assert.eq(uses_scratch(lambda ctx: len(current.comm + "!")), True)

def test_a_tuple_is_sliced():
    assert.eq(evaluate(lambda ctx: (ctx.arg0, 2, ctx.arg1)[::-2], 1, 3), (3, 1))
