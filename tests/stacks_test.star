"""Kernel stacks, and what is made of stacks."""

load("probe_helpers.star", "faults", "load_probe")
load("workload.star", "writer")

def exits(key):
    """Returns the count by key(ctx) of one child's exit, once its probe is gone."""
    seen, child = maps.counter(), writer(1)
    link = attach("rawtracepoint:sched_process_exit", lambda ctx: seen[key(ctx)].add(), pid = child.pid)
    child.wait()
    assert.eq(faults(link, "could not walk"), 0)
    link.detach()
    return seen

def test_a_kernel_stack_starts_at_the_hook():
    seen = exits(lambda ctx: current.kstack)
    stack = seen.keys()[0]
    assert.eq(stack.symbols[:2], ["do_exit", "do_group_exit"])
    assert.eq((len(stack.addresses), len(str(stack).splitlines())), (len(stack.symbols),) * 2)
    assert.eq(seen[stack], 1)
    assert.eq(json.decode(json.encode(stack)), stack.symbols)
    assert.true(str(seen).startswith("    do_exit+0x"), seen)
    assert.contains(str(table(seen)), " < do_group_exit+0x")

def test_a_kernel_stack_has_frames_or_counts_as_lost():
    seen, child = maps.counter(), writer(5)
    link = attach("tracepoint:syscalls:sys_enter_write", lambda ctx: seen[current.kstack].add(), pid = child.pid)
    child.wait()
    empty = sum([count for stack, count in seen.items() if not stack])
    assert.eq((seen.total(), faults(link, "a stack was lost")), (5, empty))

def test_folded_puts_labels_then_user_then_kernel():
    seen = exits(lambda ctx: (current.kstack, 7, current.ustack, current.comm))
    kernel, _, user, _ = seen.keys()[0]
    assert.eq(export.folded(seen), ";".join(["7", "dd"] + user.symbols[::-1] + kernel.symbols[::-1]) + " 1\n")

def test_folded_keeps_text_inert():
    assert.eq(export.folded({("a;b", "c\n\x1b"): 2, ("a", "b"): 3, (): 1}), "[no frames] 1\na;b 3\na\\x3bb;c\\n\\x1b 2\n")

def test_a_live_process_is_named():
    seen = maps.counter()
    load_probe(lambda ctx: seen[current.ustack].add()).run()
    assert.contains(seen.keys()[0].symbols, "go.starlark.net/starlark.Call")

def test_bad_input():
    for call, message in [
        (lambda: export.folded({"a": -1}), "must be an int from 0"),
        (lambda: export.folded({"a": 1 << 62, "b": 1 << 62}), "add up to more"),
        (lambda: export.folded({1.5: 1}), "a key holds a float"),
        (lambda: plot.flame(maps.hist()), "want a counter"),
        (lambda: plot.flame(3), "want an aggregation, a dict or a list"),
        (lambda: plot.hist({"a": 1}), "want a histogram"),
        (lambda: plot.bars([("a", "b")]), "row 0: got string"),
        (lambda: plot.bars([("a", 1, 2)]), r"want \(label, value\)"),
        (lambda: plot.lines({"a": [1, float("nan")]}), "line a: point 1: NaN cannot be drawn"),
        (lambda: plot.bars({}).save("/nonexistent/a.svg"), "no such file"),
    ]:
        assert.fails(call, message)

def test_a_picture_owns_up_to_losses():
    path = run(["mktemp", "lost-XXXXXX.svg"], capture = True).stdout.strip()
    full = maps.counter(max_entries = 1)
    probe = load_probe(lambda ctx: full[ctx.arg0].add())
    for key in range(4):
        probe.run(args = [key])
    for draw in [plot.flame, plot.bars, plot.lines]:
        draw(full).save(path)
        assert.contains(os.read_file(path), "lost 3 updates")
    assert.eq(full.lost, 3)
    run(["rm", path])

def test_the_innermost_frames_of_a_kernel_stack():
    whole, top = exits(lambda ctx: (current.kstack, current.kstack_top(2))).keys()[0]
    assert.eq(top.addresses, whole.addresses[:2])
    assert.fails(lambda: load_probe(lambda ctx: print(current.ustack_top(ctx.arg0))), "must be a constant from 1 to 512")

def test_stacks_are_small():
    kept = maps.hash()

    def keep(ctx):
        kept[current.kstack] = current.ustack

    load_probe(keep).run()
    assert.eq((kept.key_type.size, kept.value_type.size), (8, 24))

def test_a_probe_assigns_to_a_buffer():
    pair = btf.struct("pair", {"total": btf.u32, "squares": btf.array(btf.u64, 100)})

    def probe(ctx):
        buffer = bpf.buffer(pair)
        for i in range(ctx.arg0):
            buffer.squares[i] = i * i
            buffer.total += i
        return buffer.total * 1000 + buffer.squares[9]

    assert.eq(load_probe(probe).run([10]), 45081)

    def writes_the_kernel(ctx):
        current.task.pid = 1

    assert.fails(lambda: load_probe(writes_the_kernel), "a probe can assign only")
